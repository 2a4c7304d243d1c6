//! Decompressing points of BLS12-381 and checking their subgroup, against blst.

use anylane::curve::{Affine, Curve, Projective, bls12_381};
use anylane::zk::decode_points;

use crate::table::same;
use crate::{Bench, Outcome, symbol};

const LEN: usize = 1024;

pub fn rows(bench: &Bench) -> Outcome {
    row::<bls12_381::G1>(bench, "G1")?;
    row::<bls12_381::G2>(bench, "G2")
}

fn row<C: Curve>(bench: &Bench, group: &str) -> Outcome {
    let work = &format!("Decode {LEN} points of BLS12-381 {group}");
    if !bench.table.wants(work) {
        return Ok(());
    }
    let multiples = std::iter::successors(Some(Projective::<C>::generator()), |point| Some(point.double()));
    let points = Projective::batch_to_affine(&multiples.take(LEN).collect::<Vec<_>>())?;
    let encodings: Vec<_> = points.iter().map(|point| point.to_compressed()).collect();

    let decode: unsafe extern "C" fn(usize, *const C::Compressed, *mut Affine<C>) -> bool =
        symbol(&bench.peers, &format!("blst_decode_{}", group.to_lowercase()))?;
    let (mut ours, mut theirs) = (Vec::new(), vec![Affine::identity(); LEN]);
    let run_ours = || Ok(decode_points(&bench.session, &encodings).map(|points| ours = points)?);
    let run_peer = || {
        // SAFETY: both arrays have that length, and both libraries keep points in one form.
        let is_valid = unsafe { decode(LEN, encodings.as_ptr(), theirs.as_mut_ptr()) };
        Ok(is_valid.then_some(()).ok_or("blst refused a point")?)
    };
    bench.table.compare(work, run_ours, "blst", run_peer)?;
    same(work, [&ours, &theirs], [&points; 2])
}
