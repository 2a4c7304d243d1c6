//! Decoding batches of points.

use anylane::curve::bls12_381::{Fq, G1, G1Affine, G1Projective};
use anylane::prelude::*;
use anylane::zk::{decode_points, decode_points_unchecked};

use crate::support::{Executor, assert_refused};

on!(batches_keep_their_order: serial, haswell, icelake, simulator);
on!(the_first_failure_is_named: serial, haswell, icelake);

/// Multiples of the generator from the identity on, of which every third is uncompressed.
fn batch(len: usize) -> Result<(Vec<G1Affine>, Vec<Vec<u8>>)> {
    let sums = std::iter::successors(Some(G1Projective::identity()), |&sum| Some(sum + G1Affine::generator()));
    let points = G1Projective::batch_to_affine(&sums.take(len).collect::<Vec<_>>())?;
    let encode = |(index, point): (usize, &G1Affine)| match index % 3 {
        2 => point.to_uncompressed().to_vec(),
        _ => point.to_compressed().to_vec(),
    };
    let encodings = points.iter().enumerate().map(encode).collect();
    Ok((points, encodings))
}

fn batches_keep_their_order(executor: &Executor) -> Result<()> {
    for (threads, len) in [(1, 0), (1, 1), (1, 8), (1, 21), (3, 0), (3, 9), (3, 100)] {
        let (session, (points, encodings)) = (executor.builder().threads(threads).open()?, batch(len)?);
        assert_eq!(decode_points(&session, &encodings)?, points);
        assert_eq!(decode_points_unchecked(&session, &encodings)?, points);
    }
    Ok(())
}

fn the_first_failure_is_named(executor: &Executor) -> Result<()> {
    let of_order_3 = G1Affine::new_unchecked(Fq::ZERO, Fq::from(2))?;
    let faults = [(vec![0x80; 47], -8), (vec![1; 96], -9), (of_order_3.to_compressed().to_vec(), -10)];
    for threads in [1, 3] {
        let session = executor.builder().threads(threads).open()?;
        for (index, (bytes, code)) in [0, 7, 8, 42, 69].into_iter().flat_map(|at| faults.clone().map(|bad| (at, bad))) {
            let (_, mut encodings) = batch(70)?;
            encodings[index] = bytes;
            if code == -10 {
                assert_eq!(decode_points_unchecked(&session, &encodings)?[index], of_order_3);
            }
            // These fail at an earlier step, and so sooner.
            encodings[index + 1..].iter_mut().for_each(Vec::clear);
            let outcome = decode_points::<G1>(&session, &encodings);
            assert_eq!(outcome.as_ref().err().and_then(Error::index), Some(index));
            assert_refused(outcome, code, &[&format!("decode_points: at index {index}: ")]);
        }
    }
    assert_eq!(G1Affine::from_bytes(&[]).unwrap_err().index(), None);
    Ok(())
}
