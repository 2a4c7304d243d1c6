//! Every prime field of arkworks in Montgomery form, and every short Weierstrass curve over one or over its quadratic
//! extension.
#![allow(long_running_const_eval)]

use ark_ec::AffineRepr;
use ark_ec::short_weierstrass::{self, SWCurveConfig};
use ark_ff::{BigInt, FftField, Fp2Config, MontBackend, MontConfig};

use super::{Counterpart, FieldCounterpart, Marker, OnCurve, Point, PrimeField, probe};
use crate::curve::{Affine, Curve, Encoding, RawPoint};
use crate::limbs::{self, Limbs, widen};
use crate::{Extension, Fp, Fp2, Modulus, Montgomery, Roots};

type Prime<Q, const N: usize> = ark_ff::Fp<MontBackend<Q, N>, N>;

// SAFETY: the number of limbs is asserted.
unsafe impl<Q: MontConfig<N>, const N: usize> Modulus for Marker<Prime<Q, N>>
where
    [u64; N]: Limbs,
{
    type Limbs = [u64; N];
    type Bytes = [u8; 0];

    const NAME: &'static str = "the field";
    const FIELD: &'static Montgomery = &{
        let field = Montgomery::new(widen(&Q::MODULUS.0)).expect("the modulus must be an odd prime");
        assert!(field.len == N && limbs::is_equal(&Q::R.0, &field.one), "the field has more limbs than its modulus");
        field
    };
    const ROOTS: &'static Roots = &Roots::given(widen(&Q::GENERATOR.0.0), widen(&Q::TWO_ADIC_ROOT_OF_UNITY.0.0));
}

const fn prime<Q: MontConfig<N>, const N: usize>(value: Prime<Q, N>) -> Fp<Marker<Prime<Q, N>>>
where
    [u64; N]: Limbs,
{
    Fp::from_residue(value.0.0)
}

// SAFETY: the layout is probed.
unsafe impl<Q: MontConfig<N>, const N: usize> Counterpart for Prime<Q, N>
where
    [u64; N]: Limbs,
{
    type Own = Fp<Marker<Self>>;

    #[inline]
    fn to_own(&self) -> Self::Own {
        prime(*self)
    }

    #[inline]
    fn from_own(own: Self::Own) -> Self {
        Self::new_unchecked(BigInt(*own.residue()))
    }

    fn shares_layout() -> bool {
        probe::<Self>(&[Fp::ONE, -Fp::ONE])
    }
}

impl<Q: MontConfig<N>, const N: usize> FieldCounterpart for Prime<Q, N>
where
    [u64; N]: Limbs,
{
    type Modulus = Marker<Self>;

    fn usual_root(log_len: u32) -> Option<Self> {
        Self::get_root_of_unity(1u64.checked_shl(log_len)?)
    }
}

impl<E: Fp2Config<Fp = Prime<Q, N>>, Q: MontConfig<N>, const N: usize> Extension for Marker<ark_ff::Fp2<E>>
where
    [u64; N]: Limbs,
{
    type Modulus = Marker<Prime<Q, N>>;

    const NON_RESIDUE: Fp<Self::Modulus> = prime(E::NONRESIDUE);
    const NAME: &'static str = "the extension";
}

const fn quadratic<E: Fp2Config<Fp = Prime<Q, N>>, Q: MontConfig<N>, const N: usize>(
    value: ark_ff::Fp2<E>,
) -> Fp2<Marker<ark_ff::Fp2<E>>>
where
    [u64; N]: Limbs,
{
    Fp2::new(prime(value.c0), prime(value.c1))
}

// SAFETY: the layout is probed.
unsafe impl<E: Fp2Config<Fp = Prime<Q, N>>, Q: MontConfig<N>, const N: usize> Counterpart for ark_ff::Fp2<E>
where
    [u64; N]: Limbs,
{
    type Own = Fp2<Marker<Self>>;

    #[inline]
    fn to_own(&self) -> Self::Own {
        quadratic(*self)
    }

    #[inline]
    fn from_own(own: Self::Own) -> Self {
        Self::new(Prime::from_own(own.c0), Prime::from_own(own.c1))
    }

    fn shares_layout() -> bool {
        probe::<Self>(&[Fp2::ONE])
    }
}

/// A curve is marked with its base field too, since constants over each kind are converted by a function of their own.
macro_rules! curves {
    ($([$($generics:tt)*] $base:ty, $own:ident, $convert:ident;)*) => {$(
        impl<P, $($generics)* Q: MontConfig<N>, const N: usize> Curve for Marker<(P, $base)>
        where
            P: SWCurveConfig<BaseField = $base, ScalarField: PrimeField>,
            [u64; N]: Limbs,
        {
            type Base = $own<Marker<$base>>;
            type Order = <P::ScalarField as FieldCounterpart>::Modulus;
            type Compressed = [u8; 0];
            type Uncompressed = [u8; 0];

            const A: Self::Base = $convert(P::COEFF_A);
            const B: Self::Base = $convert(P::COEFF_B);
            const A_IS_ZERO: bool = Self::A.equals(&$own::ZERO);
            const GENERATOR: [Self::Base; 2] = [$convert(P::GENERATOR.x), $convert(P::GENERATOR.y)];
            const NAME: &'static str = "the curve";
            const ENCODING: Encoding = Encoding::Sec1;
        }
    )*};
}

curves! {
    [] Prime<Q, N>, Fp, prime;
    [E: Fp2Config<Fp = Prime<Q, N>>,] ark_ff::Fp2<E>, Fp2, quadratic;
}

// SAFETY: the layout is probed.
unsafe impl<P: SWCurveConfig<BaseField: Counterpart>> Counterpart for short_weierstrass::Affine<P>
where
    Marker<(P, P::BaseField)>: Curve<Base = <P::BaseField as Counterpart>::Own>,
{
    type Own = Affine<Marker<(P, P::BaseField)>>;

    #[inline]
    fn to_own(&self) -> Self::Own {
        self.xy().map_or_else(Affine::default, |(x, y)| Affine::from_raw([x.to_own(), y.to_own()]))
    }

    #[inline]
    fn from_own(own: Self::Own) -> Self {
        let point = |(x, y)| Self::new_unchecked(Counterpart::from_own(x), Counterpart::from_own(y));
        own.coordinates().map_or_else(Self::identity, point)
    }

    fn shares_layout() -> bool {
        probe::<Self>(&[Self::Own::generator(), Self::Own::default()])
    }
}

impl<P: SWCurveConfig<BaseField: Counterpart, ScalarField: PrimeField>> Point for short_weierstrass::Affine<P>
where
    Marker<(P, P::BaseField)>:
        Curve<Base = <P::BaseField as Counterpart>::Own, Order = <P::ScalarField as FieldCounterpart>::Modulus>,
{
    type Scalar = P::ScalarField;
}

impl<P: SWCurveConfig<BaseField: Counterpart>> OnCurve for short_weierstrass::Affine<P>
where
    Marker<(P, P::BaseField)>: Curve<Base = <P::BaseField as Counterpart>::Own>,
{
    type Curve = Marker<(P, P::BaseField)>;
}
