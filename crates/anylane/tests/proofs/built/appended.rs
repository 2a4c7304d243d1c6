//! The user's own source, and the arithmetic that it calls, against arkworks.
#![allow(unsafe_code)]

use anylane::prelude::*;
use anylane_build::{Foreign, Limbs, SourceBuilder, build};
use ark_bn254::{Fq2, Fr, G1Affine, G1Projective, G2Affine, G2Projective};
use ark_ec::AffineRepr;
use ark_ff::{AdditiveGroup, BigInt, BigInteger, Field, PrimeField};

use super::{embed, embedded};
use crate::support::{Executor, assert_refused, skip};

on!(fields_in_both_widths: opencl, cuda);
on!(curves: cuda; slow: opencl);
on!(mistakes: opencl, cuda);

/// The program of `text` for this executor's language, if its compiler is here.
fn program(executor: &Executor, source: SourceBuilder, text: &str) -> Result<Option<anylane::Program>> {
    let is_cuda = executor.device().backend() == Backend::Cuda;
    let built =
        build(&if is_cuda { source.append_cuda_source(text) } else { source.append_opencl_source(text) }, None)?;
    built.warnings.iter().for_each(|warning| skip(if is_cuda { "nvrtc" } else { "opencl" }, warning));
    built.warnings.is_empty().then(|| embed(built.bytes).open(&**executor)).transpose()
}

const FIELD: &str = "\u{feff}typedef int u32;\r
KERNEL void each(GLOBAL const F* in, F b, GLOBAL F* out, uint exponent, GLOBAL uint* facts) {
    const uint i = GET_GLOBAL_ID();
    const F a = in[i];
    const F all[11] = {
        F_add(a, b), F_sub(a, b), F_mul(a, b), F_sqr(a), F_double(a), F_pow(a, exponent),
        F_unmont(a), F_mont(F_unmont(a)), F_add(F_ONE, F_ZERO), F_P, F_mul(F_R2, F_unmont(a))
    };
    for (uint j = 0; j < 11; j++) out[11 * i + j] = all[j];
    const F_repr n = F_unmont(a);
    const uint some[5] = {F_eq(a, b), F_gte(n, F_unmont(b)), F_get_bit(n, F_BITS - 1), F_get_bits(n, 59, 13), F_LIMB_BITS};
    for (uint j = 0; j < 5; j++) facts[5 * i + j] = some[j];
}";

fn fields_in_both_widths(executor: &Executor) -> Result<()> {
    for (limbs, bits) in [(Limbs::Bits32, 32), (Limbs::Bits64, 64)] {
        let source = SourceBuilder::new().add_field_as::<Foreign<Fr>>("F").add_field::<blstrs::Scalar>().limbs(limbs);
        let Some(program) = program(executor, source, FIELD)? else { return Ok(()) };
        let b = Fr::from(3).pow([1000]);
        let given = [Fr::ZERO, Fr::ONE, -Fr::ONE, b, b - Fr::ONE, b.square()];
        let (mut found, mut facts) = ([[BigInt::<4>::zero(); 11]; 6], Buffer::<[u32; 5]>::zeros(executor, 6)?);
        let call =
            program.call("each").input(&given).value(&b).output(&mut found).value(&0x8000_0005u32).output(&mut facts);
        // SAFETY: the arguments are those that the source declares.
        unsafe { call.launch(2, 3) }?;
        for ((a, found), facts) in given.into_iter().zip(found).zip(facts.to_vec()?) {
            let (n, values) = (a.into_bigint(), [a + b, a - b, a * b, a.square(), a.double(), a.pow([0x8000_0005])]);
            assert_eq!(found[..], [&values.map(|value| value.0)[..], &[n, a.0, Fr::ONE.0, Fr::MODULUS, a.0]].concat());
            let window = (n >> (256 - 59 - 13)).0[0] as u32 & 0x1fff;
            assert_eq!(facts, [(a == b).into(), (a >= b).into(), n.is_odd().into(), window, bits]);
        }
    }
    assert_eq!(SourceBuilder::name::<blstrs::Scalar>(), "blstrs__scalar__Scalar");
    Ok(())
}

const CURVES: &str = "
#define SUMS(P) KERNEL void P##_sums(GLOBAL const P##_affine* in, GLOBAL P##_jacobian* out) { \\
    const uint i = GET_GLOBAL_ID(); \\
    P##_jacobian sum = P##_ZERO; \\
    for (uint j = 0; j < 2; j++) out[4 * i + j] = sum = P##_add_mixed(sum, in[2 * i + j]); \\
    out[4 * i + 2] = P##_double(sum); \\
    out[4 * i + 3] = P##_add(out[4 * i + 2], out[4 * i]); \\
}
SUMS(G1) SUMS(G2)
KERNEL void square(GLOBAL G2_base* x) { *x = G2_base_sub(G2_base_sqr(*x), G2_base_ONE); }";

fn curves(executor: &Executor) -> Result<()> {
    use anylane::curve::bn254;
    let source = SourceBuilder::new().add_curve_as::<bn254::G1Affine>("G1").add_curve_as::<bn254::G2Affine>("G2");
    let Some(program) = program(executor, source, CURVES)? else { return Ok(()) };
    macro_rules! sums {
        ($($name:literal $affine:ident $sum:ident),*) => {$(
            let pairs = [[3, 5], [2, 2], [4, -4], [0, 7], [7, 0], [0, 0]];
            let given = pairs.map(|pair| pair.map(|n: i64| $affine::from($affine::generator() * Fr::from(n))));
            let (coordinates, mut found) = (given.map(|pair| pair.map(|p| [p.x, p.y])), [[[Default::default(); 3]; 4]; 6]);
            // SAFETY: the arguments are those that the source declares.
            unsafe { program.call($name).input(&coordinates).output(&mut found).launch(6, 1) }?;
            for ([p, q], found) in given.into_iter().zip(found) {
                let expected = [p.into(), p + q, (p + q).double(), (p + q).double() + p];
                assert_eq!(found.map(|[x, y, z]| $sum::new_unchecked(x, y, z)), expected);
            }
        )*};
    }
    sums!("G1_sums" G1Affine G1Projective, "G2_sums" G2Affine G2Projective);
    let x = G2Affine::generator().x;
    let mut found = [[x.c0, x.c1]];
    // SAFETY: as above.
    unsafe { program.call("square").output(&mut found).launch(1, 1) }?;
    assert_eq!(Fq2::new(found[0][0], found[0][1]), x.square() - Fq2::ONE);
    Ok(())
}

fn mistakes(executor: &Executor) -> Result<()> {
    const FILL: &str = "KERNEL void fill(GLOBAL uint* out, uint n) {\n    out[GET_GLOBAL_ID()] = n;\n}";
    let Some(program) = program(executor, SourceBuilder::new(), FILL)? else { return Ok(()) };
    let (mut out, is_cuda) = ([0u32; 2], executor.device().backend() == Backend::Cuda);
    // SAFETY: each is refused before it runs, or has the arguments that the source declares.
    unsafe {
        assert_refused(program.call("fil").output(&mut out).value(&1u32).launch(1, 2), -1, &["no kernel \"fil\""]);
        assert_refused(program.call("fill").output(&mut out).launch(1, 2), -1, &["takes 2 arguments", "given 1"]);
        assert!(
            program
                .call("fill")
                .output(&mut out)
                .value(&1u64)
                .launch(1, 2)
                .unwrap_err()
                .to_string()
                .contains("argument 2")
        );
        assert_refused(program.call("fill").output(&mut out).value(&1u32).launch(1, 0), -1, &["not empty"]);
        assert_refused(program.call("fill").output(&mut out).value(&1u32).launch(1, 1 << 20), -2, &["workgroup"]);
        assert_refused(program.call("fill").output(&mut out).value(&1u32).launch(usize::MAX, 2), -2, &["limit"]);
        let before = executor.stats().compilations();
        [8u32, 9].iter().try_for_each(|n| program.call("fill").output(&mut out).value(n).launch(2, 1))?;
        assert_eq!((out, executor.stats().compilations() - before), ([9; 2], 1));

        let without = embedded(&SourceBuilder::new())?;
        assert_refused(without.open(&**executor)?.call("fill").launch(1, 1), -1, &["appended no"]);
        assert_refused(without.open(&Device::cpu())?.call("fill").launch(1, 1), -1, &["CUDA and OpenCL", "cpu:0"]);
    }
    let typo =
        self::program(executor, SourceBuilder::new().add_field::<blstrs::Scalar>(), &FILL.replace("= n", "= nn"));
    assert_refused(typo, -1, &[if is_cuda { "appended source 1(2)" } else { "appended source 1:2:" }, "nn"]);
    Ok(())
}
