//! Checks FFTs against arkworks on each device and on all together, or on those of the back end that is named, and
//! prints the devices that ran one.

use anylane::prelude::*;
use ark_ff::{BigInteger, PrimeField};
use ark_poly::{EvaluationDomain, Radix2EvaluationDomain};

fn main() -> Result<()> {
    let programs = Device::all().iter().map(|device| anylane::program!(device)).filter_map(Result::ok).collect();
    anylane::zk::FftKernel::<blstrs::Scalar>::create(programs)?;

    let mut programs: Vec<_> = Device::all().iter().flat_map(|device| anylane::program!(device)).collect();
    if let Some(backend) = std::env::args().nth(1) {
        programs.retain(|program| program.session().device().backend().name() == backend);
    }
    // In a pool, a device that is still compiling loses its piece to the others.
    for program in &programs {
        check(anylane::zk::FftKernel::create(vec![program.clone()])?)?;
        if program.session().stats().launches() > 0 {
            print!("{} ", program.session().device());
        }
    }
    check(anylane::zk::FftKernel::create(programs)?)
}

fn check(mut kernel: anylane::zk::FftKernel<'_, blstrs::Scalar>) -> Result<()> {
    let convert = |value: &ark_bls12_381::Fr| {
        blstrs::Scalar::from_bytes_le(&value.into_bigint().to_bytes_le().try_into().unwrap()).unwrap()
    };
    let (log_len, domain) = (11, Radix2EvaluationDomain::<ark_bls12_381::Fr>::new(1 << 11).unwrap());
    let given: Vec<_> = domain.elements().map(|x| x * x + ark_bls12_381::Fr::from(3) / (x + x + x + x * x)).collect();
    let (mut coefficients, omega): (Vec<_>, _) = (given.iter().map(convert).collect(), convert(&domain.group_gen));
    let mut others = [coefficients.clone(), coefficients.clone(), coefficients.clone()];
    kernel.radix_fft_many(&mut others.each_mut().map(|values| &mut values[..]), &[omega; 3], &[log_len; 3])?;
    kernel.radix_fft_many(&mut [&mut coefficients], &[omega], &[log_len])?;
    assert!(coefficients.iter().copied().eq(domain.fft(&given).iter().map(convert)));
    assert!(others.iter().all(|values| *values == coefficients));
    Ok(())
}
