//! The types of `blstrs`, `halo2curves` and `pasta_curves`, for the curves that are built in here too.
//!
//! Their conversions go through documented calls, and the probe then finds that slices need none.

use super::{Counterpart, FieldCounterpart, OnCurve, Point, probe};
use crate::Fp;
use crate::algebra::Field;
use crate::curve::subgroup::is_whole_curve;
use crate::curve::{Affine, RawPoint};

/// Fields whose `Repr` is little-endian, by the `PrimeField` of either version of `ff`.
macro_rules! fields {
    ($ff:path: $($theirs:ty => $own:ty),*) => {$(const _: () = {
        use $ff as Theirs;

        // SAFETY: the layout is probed.
        unsafe impl Counterpart for $theirs {
            type Own = $own;

            fn to_own(&self) -> $own {
                <$own>::from_le_bytes_reduced(self.to_repr().as_ref())
            }

            fn from_own(own: $own) -> Self {
                let mut repr = <Self as Theirs>::Repr::default();
                AsMut::<[u8]>::as_mut(&mut repr).copy_from_slice(&own.to_le_bytes());
                Self::from_repr_vartime(repr).expect("both fields have one modulus")
            }

            fn shares_layout() -> bool {
                probe::<Self>(&[Fp::ONE, -Fp::ONE])
            }
        }

        impl FieldCounterpart for $theirs {
            type Modulus = <$own as Field>::Modulus;

            fn usual_root(log_len: u32) -> Option<Self> {
                let squarings = <Self as Theirs>::S.checked_sub(log_len)?;
                Some((0..squarings).fold(<Self as Theirs>::ROOT_OF_UNITY, |root, _| root * root))
            }
        }
    };)*};
}

/// Points whose identity has both coordinates zero, as ours has. The flag says whether their library checks the group.
macro_rules! points {
    ($is_checked:literal: $($theirs:ty => $curve:ty, $scalar:ty, |$point:ident| $read:expr, |$x:ident, $y:ident| $make:expr;)*) => {$(
        // SAFETY: the layout is probed.
        unsafe impl Counterpart for $theirs {
            type Own = Affine<$curve>;

            fn to_own(&self) -> Self::Own {
                let $point = self;
                Affine::from_raw($read)
            }

            fn from_own(own: Self::Own) -> Self {
                let [$x, $y] = own.raw();
                $make
            }

            fn shares_layout() -> bool {
                probe::<Self>(&[Affine::generator(), Affine::identity()])
            }
        }

        impl Point for $theirs {
            type Scalar = $scalar;
        }

        impl OnCurve for $theirs {
            type Curve = $curve;

            const IS_IN_GROUP: bool = $is_checked || is_whole_curve::<$curve>();
        }
    )*};
}

#[cfg(feature = "blstrs-0_8")]
mod of_blstrs {
    use blstrs::{G1Affine, G2Affine, Scalar};

    use super::*;
    use crate::curve::bls12_381::{self, Fq, Fq2};

    fields!(ff::PrimeField: Scalar => bls12_381::Fr);

    // Its coordinates are private, but for blst's structs, whose header gives their form.
    points! { true:
        G1Affine => bls12_381::G1, Scalar, |point| [point.as_ref().x, point.as_ref().y].map(|c| Fq::from_residue(c.l)),
        |x, y| {
            let mut point = Self::default();
            (point.as_mut().x.l, point.as_mut().y.l) = (*x.residue(), *y.residue());
            point
        };
        G2Affine => bls12_381::G2, Scalar,
        |point| {
            [point.as_ref().x, point.as_ref().y].map(|c| Fq2::new(Fq::from_residue(c.fp[0].l), Fq::from_residue(c.fp[1].l)))
        },
        |x, y| {
            let mut point = Self::default();
            let raw = point.as_mut();
            for (theirs, own) in [(&mut raw.x, x), (&mut raw.y, y)] {
                (theirs.fp[0].l, theirs.fp[1].l) = (*own.c0.residue(), *own.c1.residue());
            }
            point
        };
    }
}

#[cfg(feature = "halo2curves-0_10")]
mod of_halo2curves {
    use halo2curves::{bls12381, bn256, pasta};

    use super::*;
    use crate::Fp2;
    use crate::curve::{bls12_381, bn254, pallas, vesta};

    fields!(halo2curves::ff::PrimeField:
        bn256::Fr => bn254::Fr, bn256::Fq => bn254::Fq, bls12381::Fr => bls12_381::Fr,
        bls12381::Fq => bls12_381::Fq, pasta::Fp => pallas::Fq, pasta::Fq => pallas::Fr
    );

    points! { false:
        bn256::G1Affine => bn254::G1, bn256::Fr, |point| [point.x.to_own(), point.y.to_own()],
        |x, y| Self { x: Counterpart::from_own(x), y: Counterpart::from_own(y) };
        bn256::G2Affine => bn254::G2, bn256::Fr,
        |point| [point.x, point.y].map(|c| Fp2::new(c.c0().to_own(), c.c1().to_own())),
        |x, y| {
            let [x, y] = [x, y].map(|c| bn256::Fq2::new(Counterpart::from_own(c.c0), Counterpart::from_own(c.c1)));
            Self { x, y }
        };
        bls12381::G1Affine => bls12_381::G1, bls12381::Fr, |point| [point.x.to_own(), point.y.to_own()],
        |x, y| Self { x: Counterpart::from_own(x), y: Counterpart::from_own(y) };
        bls12381::G2Affine => bls12_381::G2, bls12381::Fr,
        |point| [point.x, point.y].map(|c| Fp2::new(c.c0().to_own(), c.c1().to_own())),
        |x, y| {
            let [x, y] = [x, y].map(|c| bls12381::Fq2::new(Counterpart::from_own(c.c0), Counterpart::from_own(c.c1)));
            Self { x, y }
        };
        pasta::PallasAffine => pallas::G1, pasta::Fq, |point| [point.x.to_own(), point.y.to_own()],
        |x, y| Self { x: Counterpart::from_own(x), y: Counterpart::from_own(y) };
        pasta::VestaAffine => vesta::G1, pasta::Fp, |point| [point.x.to_own(), point.y.to_own()],
        |x, y| Self { x: Counterpart::from_own(x), y: Counterpart::from_own(y) };
    }
}

#[cfg(feature = "pasta_curves-0_6")]
mod of_pasta_curves {
    use pasta_curves::arithmetic::{Coordinates, CurveAffine};
    use pasta_curves::{EpAffine, EqAffine, Fq};

    use super::*;
    use crate::curve::{pallas, vesta};

    fields!(ff::PrimeField: pasta_curves::Fp => pallas::Fq, Fq => pallas::Fr);

    fn read<P: CurveAffine<Base: FieldCounterpart>>(point: &P) -> [<P::Base as Counterpart>::Own; 2] {
        let coordinates: Option<Coordinates<P>> = point.coordinates().into();
        coordinates.map_or([Fp::ZERO; 2], |coordinates| [coordinates.x().to_own(), coordinates.y().to_own()])
    }

    points! { false:
        EpAffine => pallas::G1, Fq, |point| read(point),
        |x, y| Self::from_xy_unchecked(Counterpart::from_own(x), Counterpart::from_own(y));
        EqAffine => vesta::G1, pasta_curves::Fp, |point| read(point),
        |x, y| Self::from_xy_unchecked(Counterpart::from_own(x), Counterpart::from_own(y));
    }
}
