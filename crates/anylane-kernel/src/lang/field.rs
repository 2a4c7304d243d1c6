//! Field elements and points inside a kernel. An element is traced as the 32-bit words of its residue.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ops;

use anylane_field::algebra::{Algebra, Bundle, Field, Prime};
use anylane_field::curve::{Affine, Curve, Projective};
use anylane_field::limbs::{self, Array, Limbs};
use anylane_field::small::SmallFp;
use anylane_field::{Extension, Fp, Fp2, Modulus, RawField};

use super::{Element, Flatten, IntoVal, Seq, Struct, Table, Unsigned, Val, select, when};
use crate::ir::{self, FieldOperation, Type};
use crate::trace::{self, Node, Nodes};

/// A field of any degree, inside a kernel.
pub type Traced<F> = <F as Field>::Over<Val<Fp<<F as Field>::Modulus>>>;

// SAFETY: the words cover the limbs, for which all bits are valid.
unsafe impl<M: Modulus> Element for Fp<M> {
    type Traced = <M::Limbs as Limbs>::Words<Node>;

    fn describe(offset: usize, fields: &mut Vec<ir::Field>) {
        (0..2 * M::Limbs::LEN).for_each(|word| u32::describe(offset + 4 * word, fields));
    }

    fn explain(offset: usize, meanings: &mut Vec<(usize, String)>) {
        meanings.push((offset, format!("{:x?}", Self::MODULUS)));
    }

    fn leaves(&self, take: &mut impl FnMut(u64)) {
        (0..2 * M::Limbs::LEN).for_each(|word| take(limbs::bits(self.residue().as_ref(), 32 * word, 32)));
    }

    fn flatten(traced: Self::Traced, nodes: &mut Nodes) {
        nodes.extend_from_slice(traced.as_ref());
    }

    fn assemble(next: &mut impl FnMut(Type) -> Node) -> Self::Traced {
        M::Limbs::words(|_| next(Type::U32))
    }
}

/// The elements of the prime field in a value, in order.
fn primes<T: Bundle>(value: T) -> Vec<T::Prime> {
    let mut primes = Vec::new();
    value.zip(value, &mut |prime, _| {
        primes.push(prime);
        prime
    });
    primes
}

fn words<M: Modulus>(value: impl Bundle<Prime = Val<Fp<M>>>) -> Nodes {
    let mut nodes = Nodes::new();
    primes(value).into_iter().for_each(|prime| prime.flatten(&mut nodes));
    nodes
}

/// Implements `Element` for a type that is nothing but elements of one prime field, end to end.
macro_rules! bundles {
    ($([$parameter:ident: $bound:ident] $plain:ty, $traced:ty, $modulus:ty, $empty:expr, $constants:expr;)*) => {$(
        // SAFETY: the type is `repr(C)`, and its parts are described in their order.
        unsafe impl<$parameter: $bound> Element for $plain {
            type Traced = $traced;

            fn describe(offset: usize, fields: &mut Vec<ir::Field>) {
                let starts = (offset..offset + size_of::<Self>()).step_by(size_of::<Fp<$modulus>>());
                starts.for_each(|start| Fp::<$modulus>::describe(start, fields));
            }

            fn explain(offset: usize, meanings: &mut Vec<(usize, String)>) {
                Fp::<$modulus>::explain(offset, meanings);
                meanings.push((offset, format!("{:?}", $constants)));
            }

            fn leaves(&self, take: &mut impl FnMut(u64)) {
                primes(*self).iter().for_each(|prime| prime.leaves(take));
            }

            fn flatten(traced: Self::Traced, nodes: &mut Nodes) {
                nodes.extend(words(traced));
            }

            fn assemble(next: &mut impl FnMut(Type) -> Node) -> Self::Traced {
                <$traced>::zip($empty, $empty, &mut |_, _| Val::assemble(next))
            }
        }
    )*};
}

bundles! {
    [E: Extension] Fp2<E>, Fp2<E, Val<Fp<E::Modulus>>>, E::Modulus, Algebra::splat(Fp2::ZERO), E::NON_RESIDUE;
    [C: Curve] Affine<C>, Affine<C, Traced<C::Base>>, <C::Base as Field>::Modulus, Affine::identity(), [C::A, C::B];
    [C: Curve] Projective<C>, Projective<C, Traced<C::Base>>, <C::Base as Field>::Modulus, Projective::identity(), [C::A, C::B];
}

impl<E: Extension> Struct for Fp2<E> {
    type Fields = Self::Traced;

    fn fields(traced: &Self::Traced) -> &Self::Fields {
        traced
    }
}

impl<E: Extension> IntoVal for Fp2<E, Val<Fp<E::Modulus>>> {
    type Val = Val<Fp2<E>>;

    fn into_val(self) -> Self::Val {
        Val(self)
    }
}

impl<M: Modulus> Val<Fp<M>> {
    #[track_caller]
    pub(super) fn apply(self, operation: FieldOperation, other: Self) -> Self {
        Self::from_nodes(&trace::field(operation, M::FIELD, &(self, other).nodes()))
    }

    /// The integer, modulo the prime.
    #[track_caller]
    pub fn from_integer<T: Unsigned>(integer: Val<T>) -> Self {
        let is_small = M::FIELD.bits <= trace::small_field::MOST_BITS;
        let node = if is_small { integer.node() % M::FIELD.modulus[0] } else { integer.node() };
        let words: Nodes = (0..node.ty().bits()).step_by(32).map(|shift| (node >> shift).cast(Type::U32)).collect();
        Self::from(Fp::from_residue(limbs::narrow(&M::FIELD.radix))) * Self::from_nodes(&words)
    }

    /// The integer below the prime, in 32-bit words from the lowest up: two for each of the prime's limbs.
    #[track_caller]
    pub fn to_words(self) -> Vec<Val<u32>> {
        let unit = Fp::from_residue(limbs::narrow(&limbs::widen(&[1])));
        (self * unit).words()
    }

    /// `1 / self`, or zero for zero. It costs about as much as a power with an exponent as large as the prime.
    #[track_caller]
    pub fn recip(self) -> Self {
        let mut exponent = M::FIELD.modulus;
        limbs::subtract(&mut exponent, &limbs::widen(&[2]));
        self.pow(exponent)
    }
}

/// A traced element as the words of its Montgomery form, for Anylane's own crates.
pub trait Residue: Flatten {
    /// The words of the residue.
    #[track_caller]
    fn words(self) -> Vec<Val<u32>> {
        self.nodes().into_iter().map(Val).collect()
    }

    /// Holds any words, on which arithmetic is meaningless unless they are a residue.
    fn from_words(words: &[Val<u32>]) -> Self {
        Self::from_nodes(&words.iter().map(|word| word.0).collect::<Nodes>())
    }
}

impl<M: Modulus> Residue for Val<Fp<M>> {}

impl<E: Extension> Val<Fp2<E>> {
    #[track_caller]
    fn apply(self, operation: FieldOperation, other: Self) -> Self {
        let values = |element: Self| words(element.0).into_iter().map(Node::value);
        Val(match operation {
            FieldOperation::Add => self.0 + other.0,
            FieldOperation::Sub => self.0 - other.0,
            FieldOperation::Mul if values(self).eq(values(other)) => self.0.square(),
            FieldOperation::Mul => self.0 * other.0,
        })
    }

    /// `1 / self`, or zero for zero. It costs about as much as one in the prime field.
    #[track_caller]
    pub fn recip(self) -> Self {
        Val(self.0.conjugate().scale(self.0.norm().recip()))
    }
}

macro_rules! fields {
    ($($name:ident<$parameter:ident: $bound:ident>),*) => {$(
        impl<$parameter: $bound> Val<$name<$parameter>> {
            /// Whether it is zero.
            #[track_caller]
            pub fn is_zero(self) -> Val<bool> {
                Val(self.nodes().into_iter().fold(Node::zero(Type::U32), |any, word| any | word).eq(0))
            }

            /// `self == other`.
            #[track_caller]
            pub fn eq(self, other: impl IntoVal<Val = Self>) -> Val<bool> {
                let differences = trace::zip(&self.nodes(), &other.into_val().nodes(), &ops::BitXor::bitxor);
                Self::from_nodes(&differences).is_zero()
            }

            /// `self != other`.
            #[track_caller]
            pub fn ne(self, other: impl IntoVal<Val = Self>) -> Val<bool> {
                !self.eq(other)
            }

            /// `self * self`.
            #[track_caller]
            pub fn square(self) -> Self {
                self * self
            }

            /// `self + self`.
            #[track_caller]
            pub fn double(self) -> Self {
                self + self
            }

            /// `self` to a constant power, which is given in 64-bit limbs from the lowest up.
            #[track_caller]
            pub fn pow(self, exponent: impl AsRef<[u64]>) -> Self {
                /// Square-and-multiply over a longer exponent is a loop, since each product is a great deal of code.
                const UNROLLED_BITS: usize = 4;
                let exponent = exponent.as_ref();
                let Some(top) = limbs::bit_len(exponent).checked_sub(1) else { return $name::ONE.into() };
                let step = |power: Self, bit: Val<bool>| {
                    let square = power.square();
                    when(bit, || square * self).otherwise(|| square)
                };
                if top < UNROLLED_BITS {
                    return (0..top).rev().fold(self, |power, bit| step(power, (exponent[0] >> bit & 1 == 1).into()));
                }
                let words: Vec<u32> = (0..top).step_by(32).map(|first| limbs::bits(exponent, first, 32) as u32).collect();
                let (words, top) = (Table::new(&words), top as u32);
                let bits = Seq::range(0u32, top).map(move |index| top - 1 - index);
                bits.fold(self, |power, bit| step(power, (words.read(bit / 32) >> bit & 1).eq(1)))
            }
        }

        impl<$parameter: $bound> ops::Neg for Val<$name<$parameter>> {
            type Output = Self;

            #[track_caller]
            fn neg(self) -> Self {
                Self::zero() - self
            }
        }

        fields!(@operators $name $parameter $bound: Add add AddAssign add_assign, Sub sub SubAssign sub_assign, Mul mul MulAssign mul_assign);
    )*};
    (@operators $name:ident $parameter:ident $bound:ident: $($trait:ident $method:ident $assign:ident $assign_method:ident),*) => {$(
        impl<$parameter: $bound, R: IntoVal<Val = Self>> ops::$trait<R> for Val<$name<$parameter>> {
            type Output = Self;

            #[track_caller]
            fn $method(self, other: R) -> Self {
                self.apply(FieldOperation::$trait, other.into_val())
            }
        }

        impl<$parameter: $bound, R: IntoVal<Val = Self>> ops::$assign<R> for Val<$name<$parameter>> {
            #[track_caller]
            fn $assign_method(&mut self, other: R) {
                *self = self.apply(FieldOperation::$trait, other.into_val());
            }
        }

        impl<$parameter: $bound> ops::$trait<Val<Self>> for $name<$parameter> {
            type Output = Val<Self>;

            #[track_caller]
            fn $method(self, other: Val<Self>) -> Val<Self> {
                Val::from(self).apply(FieldOperation::$trait, other)
            }
        }
    )*};
}
fields!(Fp<M: Modulus>, Fp2<E: Extension>, SmallFp<M: Modulus>);

impl<M: Modulus> Bundle for Val<Fp<M>> {
    type Prime = Self;

    fn zip(self, other: Self, function: &mut impl FnMut(Self, Self) -> Self) -> Self {
        function(self, other)
    }
}

impl<M: Modulus> Algebra for Val<Fp<M>> {
    type Scalar = Fp<M>;

    fn splat(value: Fp<M>) -> Self {
        value.into()
    }

    fn from_coefficients(mut coefficient: impl FnMut(usize) -> Self) -> Self {
        coefficient(0)
    }

    fn coefficient(self, _: usize) -> Self {
        self
    }

    fn zeros(self) -> Val<bool> {
        self.is_zero()
    }
}

impl<M: Modulus> Prime for Val<Fp<M>> {
    type Mask = Val<bool>;

    fn select(mask: Val<bool>, then: Self, otherwise: Self) -> Self {
        select(mask, then, otherwise)
    }

    fn branch<T: Bundle<Prime = Self>>(mask: Val<bool>, then: impl FnOnce() -> T, otherwise: impl FnOnce() -> T) -> T {
        let shape = Cell::new(None);
        let flatten = |value: T| {
            shape.set(Some(value));
            words(value)
        };
        let mut chosen = trace::branch(mask.node(), || flatten(then()), || flatten(otherwise())).into_iter();
        let shape = shape.get().expect("a branch traces at least one side");
        shape.zip(shape, &mut |_, _| Self::assemble(&mut |ty| chosen.next().unwrap_or(Node::zero(ty))))
    }
}
