//! Polynomials in buffers and slices, against ark-poly.

use anylane::curve::bn254::Fr;
use anylane::prelude::*;
use anylane::zk::polynomial;
use ark_poly::univariate::DensePolynomial;
use ark_poly::{DenseUVPolynomial, Polynomial};

use super::{elements, to_ark};
use crate::support::{Executor, assert_refused, assert_same};

type Theirs = ark_bn254::Fr;

fn divides(session: &Session, len: usize, z: Fr) -> Result<()> {
    let (coefficients, their_z): (Vec<Fr>, Theirs) = (elements(len as u64, len), to_ark(&[z])[0]);
    let (buffer, theirs) =
        (Buffer::from_slice(session, &coefficients)?, DensePolynomial::from_coefficients_vec(to_ark(&coefficients)));
    let (quotient, remainder) = polynomial::divide_by_linear(&buffer, z)?;
    assert_eq!(to_ark::<_, Theirs>(&[remainder, polynomial::evaluate(&buffer, z)?]), [theirs.evaluate(&their_z); 2]);
    let expected = &theirs / &DensePolynomial::from_coefficients_vec(vec![-their_z, 1.into()]);
    assert_same(&to_ark(&quotient.to_vec()?), expected.coeffs);
    assert_eq!(polynomial::divide_by_linear(&coefficients, z)?, (quotient.to_vec()?, remainder));
    assert_eq!(polynomial::evaluate(&coefficients[..], z)?, remainder);
    Ok(())
}

fn division(executor: &Executor) -> Result<()> {
    [0, 1, 2, 16, 17, 256, 257, 700].into_iter().try_for_each(|len| divides(executor, len, elements(1, 1)[0]))?;
    divides(executor, 40, Fr::ZERO)?;
    [1024, 1025, 1500].into_iter().try_for_each(|len| divides(&executor.shrunk(16 << 10, 2)?, len, Fr::GENERATOR))
}

fn entry_by_entry(executor: &Executor) -> Result<()> {
    let (a, b, factor): (Vec<Fr>, _, _) = (elements(1, 70), elements(2, 70), Fr::GENERATOR);
    let (left, right) = (Buffer::from_slice(executor, &a)?, Buffer::from_slice(executor, &b)?);
    let pairs = || to_ark::<_, Theirs>(&a).into_iter().zip(to_ark::<_, Theirs>(&b));
    assert_same(&to_ark(&polynomial::add(&left, &right)?.to_vec()?), pairs().map(|(a, b)| a + b));
    assert_same(&to_ark(&polynomial::subtract(&left, &right)?.to_vec()?), pairs().map(|(a, b)| a - b));
    assert_same(&to_ark(&polynomial::multiply(&left, &right)?.to_vec()?), pairs().map(|(a, b)| a * b));
    assert_same(&to_ark(&polynomial::scale(&left, factor)?.to_vec()?), pairs().map(|(a, _)| a * Theirs::from(5)));
    let on_host = polynomial::scale(
        &polynomial::subtract(&polynomial::multiply(&a, &b[..])?, &polynomial::add(&a, &b)?)?,
        factor,
    )?;
    assert_same(&to_ark(&on_host), pairs().map(|(a, b)| (a * b - a - b) * Theirs::from(5)));
    assert_refused(polynomial::add(&a, &b[1..]), -1, &["add", "70", "69"]);
    assert_refused(polynomial::add(&left, &Buffer::zeros(executor, 69)?), -1, &["add", "70", "69"]);
    Ok(())
}

in_all_lanes!(division, entry_by_entry);
