//! Hands the pieces of a job to whichever members are free.
//!
//! A piece owns its operands and runs on a thread of its own, so that a call need not wait for a member whose piece
//! another has finished first.

use std::any::Any;
use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anylane_core::{Error, ErrorExt, Result};
use anylane_runtime::Session;
use anylane_runtime::watch::Meter;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::Watch;

/// How often the caller's hooks are polled.
const POLL: Duration = Duration::from_millis(2);
/// A free member does a piece again once that has taken this many times as long as its own last one.
const LATE: u32 = 2;
/// What stands for that time until it has done a piece of this call.
const ASSUMED_PACE: Duration = Duration::from_millis(500);

/// The work of one piece.
pub(super) type Piece<T> = Box<dyn FnOnce(&Session, &Watch<'_>) -> Result<T> + Send>;

/// A job of some pieces.
pub(super) trait SharedJob {
    type Done: Send + 'static;

    fn piece(&self, session: &Session, piece: usize) -> Result<Piece<Self::Done>>;

    /// Takes the result of a piece, once.
    fn accept(&mut self, session: &Session, piece: usize, done: Self::Done) -> Result<()>;
}

#[derive(Default)]
struct Flags {
    unwanted: AtomicBool,
    ended: AtomicBool,
}

struct Running {
    thread: JoinHandle<Result<Box<dyn Any + Send>>>,
    flags: Arc<Flags>,
    piece: usize,
    start: Instant,
}

impl Running {
    fn is_wanted(&self) -> bool {
        !self.flags.unwanted.load(Ordering::Relaxed)
    }

    fn abandon(&self) {
        self.flags.unwanted.store(true, Ordering::Relaxed);
    }
}

pub(super) struct Member {
    pub session: Session,
    running: Option<Running>,
    /// A rayon pool for calls from a rayon worker. That runs no jobs as it waits here, and may be its pool's only one.
    threads: Option<Arc<ThreadPool>>,
    /// In this call: whether it has failed, and how long its last piece took.
    failed: bool,
    pace: Duration,
}

impl Member {
    pub fn new(session: Session) -> Self {
        Self { session, running: None, threads: None, failed: false, pace: ASSUMED_PACE }
    }

    fn start<T: Send + 'static>(&mut self, piece: usize, task: Piece<T>) -> Result<()> {
        let (flags, session, caller) = (Arc::<Flags>::default(), self.session.clone(), thread::current());
        let refusal = |cause: &dyn Display| Error::limit("share", format_args!("no thread can start: {cause}"));
        if self.threads.is_none() && rayon::current_thread_index().is_some() {
            let threads = ThreadPoolBuilder::new().num_threads(rayon::current_num_threads()).build();
            self.threads = Some(Arc::new(threads.map_err(|cause| refusal(&cause))?));
        }
        let (shared, threads) = (Arc::clone(&flags), self.threads.clone());
        let work = move || {
            let run = || task(&session, &Watch::new().cancel_when(|| shared.unwanted.load(Ordering::Relaxed)));
            let outcome = if let Some(threads) = threads { threads.install(run) } else { run() };
            shared.ended.store(true, Ordering::Release);
            caller.unpark();
            outcome.map(|done| Box::new(done) as _)
        };
        let thread = thread::Builder::new().name("anylane-pool".into()).spawn(work).map_err(|cause| refusal(&cause))?;
        self.running = Some(Running { thread, flags, piece, start: Instant::now() });
        Ok(())
    }

    /// Its piece and what became of it, if that has ended and is still wanted.
    fn collect<T: 'static>(&mut self) -> Option<(usize, Result<T>)> {
        let has_ended =
            |running: &mut Running| running.flags.ended.load(Ordering::Acquire) || running.thread.is_finished();
        let running = self.running.take_if(has_ended)?;
        let (wanted, taken) = (running.is_wanted(), running.start.elapsed());
        let outcome = running.thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        if !wanted {
            return None;
        }
        (self.failed, self.pace) = (outcome.is_err(), taken);
        Some((running.piece, outcome.map(|done| *done.downcast().expect("a wanted piece is of this job"))))
    }
}

/// No driver is left running when the process ends.
impl Drop for Member {
    fn drop(&mut self) {
        if let Some(running) = self.running.take() {
            running.abandon();
            drop(running.thread.join());
        }
    }
}

fn wanted(members: &[Member]) -> impl Iterator<Item = &Running> {
    members.iter().filter_map(|member| member.running.as_ref()).filter(|running| running.is_wanted())
}

/// Does the `count` pieces of `job`.
pub(super) fn share(members: &mut [Member], count: usize, job: &mut impl SharedJob, meter: Meter<'_>) -> Result<()> {
    // A hook that panicked may have left pieces behind.
    wanted(members).for_each(Running::abandon);
    members.iter_mut().for_each(|member| (member.failed, member.pace) = (false, ASSUMED_PACE));
    let outcome = hand_out(members, count, job, meter);
    wanted(members).for_each(Running::abandon);
    outcome
}

fn hand_out(members: &mut [Member], count: usize, job: &mut impl SharedJob, meter: Meter<'_>) -> Result<()> {
    let (mut waiting, mut left) = ((0..count).rev().collect::<Vec<_>>(), count);
    while left > 0 {
        for index in 0..members.len() {
            match members[index].collect() {
                Some((piece, Ok(done))) => {
                    wanted(members).filter(|twin| twin.piece == piece).for_each(Running::abandon);
                    job.accept(&members[index].session, piece, done)?;
                    left -= 1;
                    meter.each(count).finish()?;
                }
                Some((_, Err(error))) if members.iter().all(|member| member.failed) => {
                    let last = members[index].session.device();
                    return Err(error.within(format_args!("every device of the pool has failed, and lastly {last}")));
                }
                Some((piece, Err(error))) => {
                    let device = members[index].session.device();
                    log::warn!("{device} has failed, and leaves its work to the others: {error}");
                    waiting.extend(wanted(members).all(|twin| twin.piece != piece).then_some(piece));
                }
                None => {}
            }
        }
        for index in 0..members.len() {
            let Member { running: None, failed: false, pace, .. } = members[index] else { continue };
            let is_late = |running: &&Running| {
                let mut twins = wanted(members).filter(|twin| twin.piece == running.piece);
                twins.all(|twin| twin.start.elapsed() > LATE * pace)
            };
            if let Some(piece) = waiting.pop().or_else(|| wanted(members).find(is_late).map(|late| late.piece)) {
                let task = job.piece(&members[index].session, piece)?;
                members[index].start(piece, task)?;
            }
        }
        if left > 0 {
            thread::park_timeout(POLL);
            meter.poll()?;
        }
    }
    Ok(())
}
