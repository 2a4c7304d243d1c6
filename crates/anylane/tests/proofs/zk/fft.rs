//! FFTs, against ark-poly.

use anylane::curve::bn254::Fr;
use anylane::curve::{bls12_381, bn254, pallas};
use anylane::field::{Fp, Modulus};
use anylane::prelude::*;
use anylane::zk::{Fft, Order, Transform};
use anylane_runtime::internal::{Restrictions, restricted};
use ark_poly::{EvaluationDomain, Radix2EvaluationDomain};

use super::{assert_ran_on_its_device, elements, is_cpu, to_ark};
use crate::support::{Executor, assert_refused, assert_same};

const ORDERS: [Order; 2] = [Order::Natural, Order::BitReversed];

fn in_order<T: Copy>(order: Order, values: &[T]) -> Vec<T> {
    let reversed = |index: usize| index.reverse_bits().unbounded_shr(usize::BITS - values.len().ilog2());
    (0..values.len()).map(|index| values[if order == Order::Natural { index } else { reversed(index) }]).collect()
}

fn equals_arkworks<M: Modulus, F: ark_ff::PrimeField>(session: &Session, log_len: u32) -> Result<()> {
    let (len, given) = (1 << log_len, elements::<M>(log_len.into(), 1 << log_len));
    let (fft, domain) = (Fft::<Fp<M>>::new(session, len)?, Radix2EvaluationDomain::<F>::new(len).unwrap());
    let mut values = given.clone();
    fft.forward(&mut values)?;
    assert_same(&to_ark(&values), domain.fft(&to_ark::<M, F>(&given)));
    let mut buffer = Buffer::from_slice(session, &given)?;
    fft.inverse(&mut buffer)?;
    assert_same(&to_ark(&buffer.to_vec()?), domain.ifft(&to_ark::<M, F>(&given)));
    Ok(())
}

fn sizes(executor: &Executor) -> Result<()> {
    for log_len in (0..=11).chain(is_cpu(executor).then_some(17)) {
        equals_arkworks::<bn254::FrModulus, ark_bn254::Fr>(executor, log_len)?;
    }
    equals_arkworks::<bls12_381::FrModulus, ark_bls12_381::Fr>(executor, 7)?;
    equals_arkworks::<pallas::FqModulus, ark_vesta::Fr>(executor, 7)?;
    assert_ran_on_its_device(executor);
    Ok(())
}

/// Each direction, with and without a coset, between each two orders, on a slice and on a buffer in turn.
fn every_option(session: &Session, log_len: u32, count: usize) -> Result<()> {
    let (len, given, shift) = (1 << log_len, elements(1, count << log_len), elements(2, 1)[0]);
    let (fft, domain) = (Fft::<Fr>::new(session, len)?, Radix2EvaluationDomain::<ark_bn254::Fr>::new(len).unwrap());
    for case in 0..16 {
        let [inverse, on_coset] = [case & 1 == 1, case & 2 == 2];
        let (input, output) = (ORDERS[case >> 2 & 1], ORDERS[case >> 3]);
        let plain = if inverse { Transform::inverse() } else { Transform::forward() };
        let transform =
            if on_coset { plain.coset(shift) } else { plain }.input(input).output(output).polynomials(count);
        let domain = if on_coset { domain.get_coset(to_ark(&[shift])[0]).unwrap() } else { domain };
        let mut values = given.clone();
        if case.count_ones() % 2 == 0 {
            fft.run(&mut values, &transform)?;
        } else {
            let mut buffer = Buffer::from_slice(session, &given)?;
            fft.run(&mut buffer, &transform)?;
            values = buffer.to_vec()?;
        }
        let expected = |polynomial: &[Fr]| {
            let entries: Vec<ark_bn254::Fr> = to_ark(&in_order(input, polynomial));
            in_order(output, &if inverse { domain.ifft(&entries) } else { domain.fft(&entries) })
        };
        assert_same(&to_ark(&values), given.chunks(len).flat_map(expected));
    }
    Ok(())
}

fn options(executor: &Executor) -> Result<()> {
    [(0, 2), (1, 0), (4, 3), (5, 37)]
        .into_iter()
        .try_for_each(|(log_len, count)| every_option(executor, log_len, count))
}

/// The table of a tile's roots fills the binding, which holds a quarter of the longer polynomial.
fn beyond_one_binding(executor: &Executor) -> Result<()> {
    let session = executor.shrunk(16 << 10, 4)?;
    every_option(&session, 11, 1)?;
    every_option(&session, 7, 9)
}

fn the_polynomial_x_on_a_coset(executor: &Executor) -> Result<()> {
    for (log_len, input, output) in (1..=10).map(|log_len| (log_len, ORDERS[log_len % 2], ORDERS[log_len / 2 % 2])) {
        let (fft, shift) = (Fft::<Fr>::new(executor, 1 << log_len)?, Fr::GENERATOR);
        let x: Vec<Fr> = (0..fft.len()).map(|index| Fr::from(u64::from(index == 1))).collect();
        let points: Vec<Fr> = (0..fft.len() as u64).map(|index| shift * fft.root().pow([index])).collect();
        let mut values = in_order(input, &x);
        fft.run(&mut values, &Transform::forward().coset(shift).input(input).output(output))?;
        assert_same(&values, in_order(output, &points));
        fft.run(&mut values, &Transform::inverse().coset(shift).input(output))?;
        assert_same(&values, x);
    }
    Ok(())
}

fn the_callers_own_root(executor: &Executor) -> Result<()> {
    let (root, given) = (Fr::root_of_unity(64).unwrap().pow([27]), elements(1, 64));
    let mut values = given.clone();
    Fft::with_root(executor, 64, root)?.forward(&mut values)?;
    let (coefficients, root): (Vec<ark_bn254::Fr>, ark_bn254::Fr) = (to_ark(&given), to_ark(&[root])[0]);
    let at = |x: ark_bn254::Fr| {
        coefficients.iter().rev().fold(0.into(), |sum: ark_bn254::Fr, coefficient| sum * x + coefficient)
    };
    assert_same(&to_ark(&values), (0..64).map(|index| at(ark_ff::Field::pow(&root, [index]))));
    Ok(())
}

/// Elements of 8 and of 48 bytes, which have tiles of other sizes.
fn odd_fields(executor: &Executor) -> Result<()> {
    anylane::prime_field!(Small, modulus = "0x78000001", generator = 31);
    anylane::prime_field!(
        Wide,
        modulus = "0x1ae3a4617c510eac63b05c06ca1493b1a22d9f300f5138f1ef3622fba094800170b5d44300000008508c00000000001",
        generator = 15
    );
    fn compare<M: Modulus>(session: &Session, given: Vec<Fp<M>>) -> Result<()> {
        let (fft, mut values) = (Fft::<Fp<M>>::new(session, given.len())?, given.clone());
        fft.forward(&mut values)?;
        let at = |x: Fp<M>| given.iter().rev().fold(Fp::ZERO, |sum, &coefficient| sum * x + coefficient);
        (0..given.len()).step_by(37).for_each(|index| assert_eq!(values[index], at(fft.root().pow([index as u64]))));
        Ok(())
    }
    compare(executor, elements(1, 1 << 11) as Vec<Small>)?;
    compare(executor, elements(1, 1 << 10) as Vec<Wide>)
}

in_all_lanes!(sizes, options, the_polynomial_x_on_a_coset, the_callers_own_root, odd_fields);
on!(beyond_one_binding: simulator, webgpu; slow: opencl, cuda);

/// With tiles of four entries, there are from three passes to five.
fn many_passes(executor: &Executor) -> Result<()> {
    let restrictions = Restrictions { shared_bytes: Some(128), ..Restrictions::default() };
    let session = restricted(executor.builder(), restrictions).open()?;
    [5, 8, 9].into_iter().try_for_each(|log_len| every_option(&session, log_len, 1))
}

on!(many_passes: simulator, cuda);

fn refusals(executor: &Executor) -> Result<()> {
    let fft = Fft::<Fr>::new(executor, 16)?;
    for len in [8, 17, 32] {
        let mut values = vec![Fr::ONE; len];
        assert_refused(fft.forward(&mut values), -1, &["fft", &format!("{len} values"), "for 16"]);
        assert_eq!(values, vec![Fr::ONE; len]);
    }
    let mut values = [Fr::ONE; 16];
    assert_refused(fft.run(&mut values, &Transform::inverse().polynomials(usize::MAX)), -1, &["polynomials of 16"]);
    assert_refused(fft.run(&mut values, &Transform::forward().coset(Fr::ZERO)), -1, &["zero"]);
    assert_refused(fft.forward(&mut Buffer::zeros(&executor.reopen()?, 16)?), -3, &["fft"]);
    [0, 12].into_iter().for_each(|len| assert_refused(Fft::<Fr>::new(executor, len), -1, &["not a power of two"]));
    assert_refused(Fft::<Fr>::new(executor, 1 << 29), -1, &["2^29", "2^28"]);
    assert_refused(Fft::<bls12_381::Fr>::new(executor, 1 << 31), -2, &["limit"]);
    for (len, root) in
        [(16, Fr::root_of_unity(8)), (16, Fr::root_of_unity(32)), (1, Some(-Fr::ONE)), (2, Some(Fr::ONE))]
    {
        assert_refused(Fft::with_root(executor, len, root.unwrap()), -1, &[&format!("of order {len}")]);
    }
    Ok(())
}

on!(refusals: serial, simulator);
