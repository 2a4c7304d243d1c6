//! The multi-scalar multiplications of blst, halo2curves and arkworks.
//!
//! Each has a function that takes points and scalars in Montgomery form, and converts them outside the timing. What it
//! gives, `msm_run` runs, writing an affine point in that form, and `msm_free` frees.

use std::ptr::null;
use std::slice::from_raw_parts;

use ark_ec::{CurveGroup, VariableBaseMSM};
use ark_ff::{BigInt, Fp};
use blst::*;
use halo2curves::bn256;
use halo2curves::group::Curve;

type Msm = Box<dyn FnMut(*mut u64)>;

fn boxed<R>(mut run: impl FnMut() -> R + 'static) -> *mut Msm {
    Box::into_raw(Box::new(Box::new(move |sum: *mut u64| unsafe { sum.cast::<R>().write(run()) })))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn msm_run(msm: *mut Msm, sum: *mut u64) {
    unsafe { (*msm)(sum) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn msm_free(msm: *mut Msm) {
    drop(unsafe { Box::from_raw(msm) });
}

macro_rules! blst {
    ($($name:ident: $affine:ty, $scratch:ident, $pippenger:ident, $to_affine:ident;)*) => {$(
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name(len: usize, points: *const $affine, scalars: *const blst_fr) -> *mut Msm {
            let mut bytes = vec![blst_scalar::default(); len];
            (0..len).for_each(|index| unsafe { blst_scalar_from_fr(&mut bytes[index], scalars.add(index)) });
            let mut scratch = vec![0; unsafe { $scratch(len) } / 8];
            boxed(move || {
                let (mut sum, mut affine) = (Default::default(), <$affine>::default());
                let (points, scalars) = ([points, null()], [bytes.as_ptr().cast(), null()]);
                unsafe { $pippenger(&mut sum, points.as_ptr(), len, scalars.as_ptr(), 255, scratch.as_mut_ptr()) };
                unsafe { $to_affine(&mut affine, &sum) };
                affine
            })
        }
    )*};
}

blst! {
    blst_g1_msm: blst_p1_affine, blst_p1s_mult_pippenger_scratch_sizeof, blst_p1s_mult_pippenger, blst_p1_to_affine;
    blst_g2_msm: blst_p2_affine, blst_p2s_mult_pippenger_scratch_sizeof, blst_p2s_mult_pippenger, blst_p2_to_affine;
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn halo2curves_msm(
    len: usize,
    points: *const [bn256::Fq; 2],
    scalars: *const bn256::Fr,
) -> *mut Msm {
    let points: Vec<_> =
        unsafe { from_raw_parts(points, len) }.iter().map(|&[x, y]| bn256::G1Affine { x, y }).collect();
    let scalars = unsafe { from_raw_parts(scalars, len) };
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    boxed(move || {
        let sum = pool.install(|| halo2curves::msm::msm_best(scalars, &points)).to_affine();
        [sum.x, sum.y]
    })
}

/// On BLS12-381's G1.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn arkworks_msm(len: usize, points: *const [[u64; 6]; 2], scalars: *const [u64; 4]) -> *mut Msm {
    use ark_bls12_381::{G1Affine, G1Projective};
    let (points, scalars) = unsafe { (from_raw_parts(points, len), from_raw_parts(scalars, len)) };
    let point = |&[x, y]: &[_; 2]| G1Affine::new_unchecked(Fp::new_unchecked(BigInt(x)), Fp::new_unchecked(BigInt(y)));
    let points: Vec<_> = points.iter().map(point).collect();
    let scalars: Vec<_> = scalars.iter().map(|&scalar| Fp::new_unchecked(BigInt(scalar))).collect();
    boxed(move || {
        let sum = G1Projective::msm(&points, &scalars).unwrap().into_affine();
        [sum.x.0.0, sum.y.0.0]
    })
}
