//! FFTs over BN254's scalars against halo2curves, in natural order on both sides.

use anylane::curve::bn254::Fr;
use anylane::zk::Fft;

use crate::ceiling::Ceiling;
use crate::table::same;
use crate::{Bench, Outcome, symbol};

pub fn rows(bench: &Bench) -> Outcome {
    [12, 20].into_iter().try_for_each(|log_len| row(bench, log_len))
}

fn row(bench: &Bench, log_len: u32) -> Outcome {
    let work = &format!("BN254 FFT, 2^{log_len}");
    if !bench.table.wants(work) {
        return Ok(());
    }
    // Each side transforms its own last result, as often as the other.
    let scattered = std::iter::successors(Some(Fr::GENERATOR), |value| Some(value.square() + Fr::ONE));
    let mut ours: Vec<_> = scattered.take(1 << log_len).collect();
    let mut theirs = ours.clone();

    let (fft, peer) = (Fft::new(&bench.session, ours.len())?, "halo2curves");
    let best_fft: unsafe extern "C" fn(u32, *mut Fr, *const Fr) = symbol(&bench.peers, "halo2curves_fft")?;
    let run_peer = || {
        // SAFETY: there are that many elements, and both libraries keep them in one form.
        unsafe { best_fft(log_len, theirs.as_mut_ptr(), &fft.root()) };
        Ok(())
    };
    let butterflies = Ceiling::Products { count: (log_len as usize) << (log_len - 1), bytes: size_of::<Fr>() };
    bench.table.compare_under(Some(butterflies), work, || Ok(fft.forward(&mut ours)?), peer, run_peer)?;
    same(work, &ours, &theirs)?;

    if log_len == 20 {
        let shared = Fft::new(&bench.two_threads, ours.len())?;
        let (both, one) = (|| Ok(shared.forward(&mut ours)?), || Ok(fft.forward(&mut theirs)?));
        bench.table.compare(&format!("{work}, on two threads"), both, "one thread", one)?;
        same(work, &ours, &theirs)?;
    }
    Ok(())
}
