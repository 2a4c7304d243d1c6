//! Lowers the instructions by which threads cooperate: barriers, fences, shuffles and votes.

use super::Checked;
use super::builder::Builder;
use super::lanes::{LANES, Work, each};
use super::program::Action;
use super::statement::{Operand, Statement};
use super::tokens::Literal;
use super::types::{B32, PREDICATE};

#[derive(Clone, Copy)]
enum Shuffle {
    Up,
    Down,
    Butterfly,
    Index,
}

/// The lane of a warp that `lane` reads, if that is in range.
fn shuffle_source(mode: Shuffle, lane: i64, b: i64, c: i64) -> Option<i64> {
    let (b, clamp, segment) = (b & 31, c & 31, c >> 8 & 31);
    let (least, bound) = (lane & segment, lane & segment | clamp & !segment);
    let source = match mode {
        Shuffle::Up => return Some(lane - b).filter(|source| *source >= bound),
        Shuffle::Down => lane + b,
        Shuffle::Butterfly => lane ^ b,
        Shuffle::Index => least | b & !segment,
    };
    (source <= bound).then_some(source)
}

impl Builder<'_> {
    pub fn collective(&mut self, statement: &mut Statement<'_>) -> Checked<()> {
        match statement.opcode {
            "membar" => statement.exactly::<0>().map(drop).and(statement.required("cta gl sys").map(drop)),
            "fence" => {
                statement.flag("sc acq_rel");
                statement.required("cta gpu sys")?;
                statement.exactly::<0>()?;
                self.require(60, 70)
            }
            "shfl" => self.shuffle(statement),
            "vote" => self.vote(statement),
            _ => self.barrier(statement),
        }
    }

    fn barrier(&mut self, statement: &mut Statement<'_>) -> Checked<()> {
        statement.required("sync")?;
        if statement.opcode == "bar" && statement.flag("warp") {
            self.require(60, 30)?;
            let members = self.source(&statement.exactly::<1>()?[0], B32)?;
            self.push(Action::Collective { members, work: Box::new(|_, _, _| Ok(())) });
            return Ok(());
        }
        if statement.opcode == "barrier" {
            self.require(60, 30)?;
        }
        if statement.flag("cta") {
            self.require(78, 30)?;
        }
        let aligned = statement.opcode == "bar" || statement.flag("aligned");
        let [Operand::Literal(Literal::Integer(number @ 0..16))] = statement.operands[..] else {
            return Err("the stand-in knows only barriers of the whole block, with a literal number below 16".into());
        };
        self.kernel.has_barrier = true;
        self.push(Action::Barrier { number: number as usize, aligned });
        Ok(())
    }

    /// In a wave of 64, `shfl.sync.idx` reads any lane of the wave, which is how HIP's shuffles are built.
    fn shuffle(&mut self, statement: &mut Statement<'_>) -> Checked<()> {
        self.require(60, 30)?;
        statement.required("sync")?;
        statement.kind("b32")?;
        let mode = match statement.required(if self.options.warp_size == 32 { "up down bfly idx" } else { "idx" })? {
            "up" => Shuffle::Up,
            "down" => Shuffle::Down,
            "bfly" => Shuffle::Butterfly,
            _ => Shuffle::Index,
        };
        let [value, b, c, members] = self.sources(statement, [B32; 4])?;
        let [target, valid] = self.target_pair(&statement.operands[0], B32)?;
        let wide = self.options.warp_size == LANES;
        let work: Work = Box::new(move |batch, _, active| {
            let (values, mut defined) = (batch.values[value], 0);
            for lane in each(active) {
                let (b, c) = (batch.values[b][lane] as i64, batch.values[c][lane] as i64);
                let within = shuffle_source(mode, lane as i64 % 32, b, c).map(|source| lane & 32 | source as usize);
                let found = if wide { Some(b as usize % LANES) } else { within };
                let source = found.unwrap_or(lane);
                defined |= (active >> source & 1) << lane;
                batch.set(target, lane, values[source]);
                batch.set(valid, lane, found.is_some().into());
            }
            batch.define(target.register, active, defined);
            batch.written[valid.register] |= active;
            Ok(())
        });
        self.push(Action::Collective { members, work });
        Ok(())
    }

    fn vote(&mut self, statement: &mut Statement<'_>) -> Checked<()> {
        self.require(60, 30)?;
        statement.required("sync")?;
        let mode = statement.required("all any uni ballot")?;
        let kind = statement.kind(if mode == "ballot" { "b32" } else { "pred" })?;
        let tally: fn(u64, u64) -> u64 = match mode {
            "all" => |ballot, voters| (ballot == voters).into(),
            "any" => |ballot, _| (ballot != 0).into(),
            "uni" => |ballot, voters| (ballot == 0 || ballot == voters).into(),
            _ => |ballot, _| ballot | ballot >> 32,
        };
        let [predicate, members] = self.sources(statement, [PREDICATE, B32])?;
        let target = self.target(&statement.operands[0], kind)?;
        let work: Work = Box::new(move |batch, _, active| {
            let result = tally(batch.truths(predicate) & active, active);
            each(active).for_each(|lane| batch.set(target, lane, result));
            batch.written[target.register] |= active;
            Ok(())
        });
        self.push(Action::Collective { members, work });
        Ok(())
    }
}
