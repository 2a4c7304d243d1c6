//! What is common to the lanes that hold eight elements as digits, with a vector for each digit.

/// Repeats `$body` for each index below a constant of at most 15, whatever the compiler thinks of unrolling it.
macro_rules! unrolled {
    ($index:ident < $len:expr, $body:block) => {
        unrolled!($index < $len, $body, 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14)
    };
    ($index:ident < $len:expr, $body:block, $($value:literal)*) => {$(
        if const { $value < $len } {
            let $index: usize = $value;
            #[allow(unconditional_panic, reason = "the lint does not see that the condition rules an index out")]
            $body
        }
    )*};
}
pub(super) use unrolled;

/// Repeats `$body` with `$row` as each index of the caller's `Digits<L>`.
macro_rules! for_rows {
    ($row:ident, $body:block) => {
        unrolled!($row < Digits::<L>::LEN, $body)
    };
}
pub(super) use for_rows;

/// Calls a `#[target_feature]` function of a kind of lane.
macro_rules! with_target {
    ($call:expr) => {
        // SAFETY: only `widest` names the type of the lanes, on a CPU that has the instructions.
        unsafe { $call }
    };
}
pub(super) use with_target;

/// Implements `Packed` but for its butterflies, through the modules `digits` and `products` where it is called.
///
/// The type has the `FIELD` that those take, the radix `D` of its digits as `ONE`, `D^2` over the radix of the limbs as
/// `TO_RADIX`, and the functions `from_memory`, `from_rows` and `to_memory`.
macro_rules! packed_in_digits {
    ($name:ident, $with_features:ident, fewest = $fewest:literal) => {
        use $crate::algebra::{Algebra, Bundle, Prime, operators, select};
        use $crate::limbs::narrow;
        use $crate::packed::in_digits::with_target;
        use $crate::packed::{MOST_LANES, Packed};

        impl<M: Modulus> $name<M> {
            #[inline(always)]
            fn broadcast(limbs: &[u64]) -> Self {
                Self(with_target!(digits::broadcast::<M::Limbs>(limbs)))
            }
        }

        impl<M: Modulus> Bundle for $name<M> {
            type Prime = Self;

            #[inline(always)]
            fn zip(self, other: Self, function: &mut impl FnMut(Self, Self) -> Self) -> Self {
                function(self, other)
            }
        }

        impl<M: Modulus> Algebra for $name<M> {
            type Scalar = Fp<M>;

            #[inline(always)]
            fn splat(value: Fp<M>) -> Self {
                // The residue of the digits' radix over that of the limbs.
                let ratio = const { Fp::from_residue(narrow(Self::ONE)) };
                let scaled = match value {
                    _ if value.zeros() => value,
                    _ if value == Fp::ONE => ratio,
                    _ => value * ratio,
                };
                Self::broadcast(scaled.residue().as_ref())
            }

            #[inline(always)]
            fn from_coefficients(mut coefficient: impl FnMut(usize) -> Self) -> Self {
                coefficient(0)
            }

            #[inline(always)]
            fn coefficient(self, _: usize) -> Self {
                self
            }

            #[inline(always)]
            fn zeros(self) -> u8 {
                with_target!(digits::zeros::<M::Limbs>(Self::FIELD, &self.0))
            }

            #[inline(always)]
            fn times(&self, other: &Self) -> Self {
                Self(with_target!(products::multiply::<M::Limbs>(Self::FIELD, &self.0, &other.0)))
            }

            #[inline(always)]
            fn square(self) -> Self {
                Self(with_target!(products::square::<M::Limbs>(Self::FIELD, &self.0)))
            }

            #[inline(always)]
            fn loose_difference(self, negated: Option<u8>, other: Self) -> Self {
                let negated = negated.unwrap_or(0);
                Self(with_target!(digits::subtract_loosely::<M::Limbs>(Self::FIELD, self.0, negated, &other.0)))
            }
        }

        impl<M: Modulus> Prime for $name<M> {
            type Mask = u8;

            #[inline(always)]
            fn select(mask: u8, then: Self, otherwise: Self) -> Self {
                Self(with_target!(digits::select::<M::Limbs>(mask, then.0, &otherwise.0)))
            }

            #[inline(always)]
            fn branch<T: Bundle<Prime = Self>>(mask: u8, then: impl FnOnce() -> T, otherwise: impl FnOnce() -> T) -> T {
                if mask == u8::MAX {
                    return then();
                }
                let otherwise = otherwise();
                if mask == 0 { otherwise } else { select(mask, then(), otherwise) }
            }

            #[inline(always)]
            fn complex_product([a, b]: [&Self; 2], [c, d]: [&Self; 2]) -> Option<[Self; 2]> {
                let [real, imaginary] =
                    with_target!(products::multiply_complex::<M::Limbs>(Self::FIELD, [&a.0, &b.0], [&c.0, &d.0]));
                Some([Self(real), Self(imaginary)])
            }
        }

        impl<M: Modulus> Packed for $name<M> {
            const LANES: usize = 8;
            const FEWEST: usize = $fewest;

            #[inline(always)]
            fn vectorize<R>(work: impl FnOnce() -> R) -> R {
                $with_features! {
                    fn with_features<R>(work: impl FnOnce() -> R) -> R {
                        work()
                    }
                }
                with_target!(with_features(work))
            }

            #[inline(always)]
            fn load_scaled(values: &[Fp<M>]) -> Self {
                with_target!(Self::from_memory(&values.as_chunks().0[0]))
            }

            #[inline(always)]
            fn gather_scaled(rows: [&Fp<M>; MOST_LANES]) -> Self {
                with_target!(Self::from_rows(rows))
            }

            #[inline(always)]
            fn store_scaled(self, values: &mut [Fp<M>]) {
                with_target!(self.to_memory(&mut values.as_chunks_mut().0[0]));
            }

            #[inline(always)]
            fn load(values: &[Fp<M>]) -> Self {
                Self::load_scaled(values) * Self::broadcast(Self::TO_RADIX)
            }

            #[inline(always)]
            fn store(self, values: &mut [Fp<M>]) {
                (self * Self::broadcast(&M::FIELD.one)).store_scaled(values);
            }

            #[inline(always)]
            fn to_bits(mask: u8) -> u32 {
                mask.into()
            }

            #[inline(always)]
            fn from_bits(bits: u32) -> u8 {
                bits as u8
            }
        }

        operators! {
            impl<M: Modulus> $name<M> {
                #[inline(always)]
                Add::add(self, other) = Self(with_target!(digits::add::<M::Limbs>(Self::FIELD, self.0, &other.0)));
                #[inline(always)]
                Sub::sub(self, other) = Self(with_target!(digits::subtract::<M::Limbs>(Self::FIELD, self.0, &other.0)));
                #[inline(always)]
                Mul::mul(self, other) = self.times(&other);
                #[inline(always)]
                Neg::neg(self) = Self::broadcast(&[]) - self;
            }
        }
    };
}
pub(super) use packed_in_digits;
