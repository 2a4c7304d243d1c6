//! Progress and cancellation.

use anylane::curve::bn254::{Fr, G1Affine};
use anylane::prelude::*;
use anylane::zk::{self, Bases, Fft, Transform};

use super::{elements, is_cpu};
use crate::support::{Executor, watched};

fn long_calls(executor: &Executor) -> Result<()> {
    let (session, len) =
        if is_cpu(executor) { (executor.reopen()?, 1 << 14) } else { (executor.shrunk(48 << 10, 64)?, 1 << 7) };
    let (points, scalars) = (vec![G1Affine::generator(); len], elements(1, len));
    watched(|watch| zk::msm_with(&session, &points, &scalars, watch).map(drop))?;
    let builder = Bases::builder().memory(4 * size_of_val(&*points));
    watched(|watch| builder.clone().watch(watch).build(&session, &points).map(drop))?;
    let bases = builder.build(&session, &points)?;
    watched(|watch| bases.msm_with(.., &[&scalars, &scalars], watch).map(drop))?;
    let (fft, values) = (Fft::<Fr>::new(&session, 16 * len)?, elements(2, 16 * len));
    watched(|watch| fft.run(&mut values.clone(), &Transform::forward().watch(watch)))?;
    // The session is as good as before.
    assert_eq!(bases.msm(&scalars)?, (G1Affine::generator() * scalars.iter().sum::<Fr>()).to_affine());
    Ok(())
}

on!(long_calls: haswell, icelake, simulator; slow: serial);
