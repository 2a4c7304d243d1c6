//! Batches of BLS signatures on distinct messages, against blst.

use anylane::bls::{self, SecretKey};
use anylane::curve::bls12_381::{G1Affine, G2Affine};

use crate::table::same;
use crate::{Bench, Outcome, symbol};

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Right,
    OneWrong,
    AllWrong,
    TwoThreads,
}

pub fn rows(bench: &Bench) -> Outcome {
    [1, 2, 4, 64, 1024].into_iter().try_for_each(|len| row(bench, len, Kind::Right))?;
    row(bench, 64, Kind::OneWrong)?;
    row(bench, 64, Kind::AllWrong)?;
    row(bench, 1024, Kind::TwoThreads)
}

fn row(bench: &Bench, len: usize, kind: Kind) -> Outcome {
    let work =
        &format!("BLS signatures, {len}{}", ["", ", one wrong", ", all wrong", ", on two threads"][kind as usize]);
    if !bench.table.wants(work) {
        return Ok(());
    }
    let messages: Vec<[u8; 32]> = (0..len).map(|item| std::array::from_fn(|at| (item >> at) as u8)).collect();
    let secrets = messages.iter().map(|seed| SecretKey::from_seed(seed)).collect::<Result<Vec<_>, _>>()?;
    let is_right = |item: usize| kind != Kind::AllWrong && (kind, item) != (Kind::OneWrong, len / 3);
    let sign = |item: usize| secrets[item].sign(if is_right(item) { &messages[item] } else { b"another" });
    let (keys, signatures): (Vec<_>, Vec<_>) = (0..len).map(|item| (secrets[item].public_key(), sign(item))).unzip();
    let verify = |session, verdicts: &mut _| {
        Ok(bls::verify_batch(session, &keys, &messages, &signatures).map(|found| *verdicts = found)?)
    };

    let (mut ours, mut theirs) = (Vec::new(), vec![false; len]);
    if kind == Kind::TwoThreads {
        bench.table.compare(
            work,
            || verify(&bench.two_threads, &mut ours),
            "one thread",
            || verify(&bench.session, &mut theirs),
        )?;
    } else {
        let (g1, g2): (Vec<_>, Vec<_>) =
            (0..len).map(|item| (keys[item].to_point(), signatures[item].to_point())).unzip();
        let peer: unsafe extern "C" fn(usize, *const G1Affine, *const [u8; 32], *const G2Affine, *mut bool) =
            symbol(&bench.peers, "blst_verify")?;
        bench.table.compare(
            work,
            || verify(&bench.session, &mut ours),
            "blst",
            || {
                // SAFETY: the arrays have that length, and both libraries keep points in one form.
                unsafe { peer(len, g1.as_ptr(), messages.as_ptr(), g2.as_ptr(), theirs.as_mut_ptr()) };
                Ok(())
            },
        )?;
    }
    same(work, &ours, &theirs).and(same(work, &ours, &(0..len).map(is_right).collect()))
}
