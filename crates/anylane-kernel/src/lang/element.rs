//! The host types that a kernel can work on, and the traits that sort them.
#![allow(unsafe_code)]

use half::{bf16, f16};

use super::{Representation, Sealed};
use crate::ir::{Field, Layout, Type};
use crate::trace::{Node, Nodes};

/// A type that kernels compute with and buffers hold: a [`Scalar`], an array of elements, a `#[derive(Struct)]`
/// struct, or `()`.
///
/// # Safety
/// Do not implement it by hand; derive `Struct`. Kernels read and write memory as the hidden items describe it.
#[diagnostic::on_unimplemented(
    message = "a kernel cannot work on `{Self}`",
    note = "use numbers of a fixed width, `bool`, arrays of them, or a struct with `#[derive(Clone, Copy, Struct)]`"
)]
pub unsafe trait Element: Copy + Send + Sync + 'static {
    /// What a `Val<Self>` holds.
    #[doc(hidden)]
    type Traced: Copy;

    /// Adds the scalars of a value that starts at `offset`.
    #[doc(hidden)]
    fn describe(offset: usize, fields: &mut Vec<Field>);

    /// Adds what `describe` does not tell apart, such as a modulus, each with its offset.
    #[doc(hidden)]
    fn explain(_offset: usize, _meanings: &mut Vec<(usize, String)>) {}

    /// Hands over the bits of each scalar, in the order of `describe`.
    #[doc(hidden)]
    fn leaves(&self, take: &mut impl FnMut(u64));

    #[doc(hidden)]
    fn flatten(traced: Self::Traced, nodes: &mut Nodes);

    #[doc(hidden)]
    fn assemble(next: &mut impl FnMut(Type) -> Node) -> Self::Traced;
}

/// A struct whose `Val` derefs to a `Val` of each field. Implement it with `#[derive(Struct)]`.
pub trait Struct: Element {
    /// The struct of `Val`s that the derive declares beside this one, with `Fields` added to its name.
    type Fields: Copy;

    #[doc(hidden)]
    fn fields(traced: &Self::Traced) -> &Self::Fields;
}

/// How `T` lies in memory.
pub fn layout_of<T: Element>() -> Layout {
    let mut fields = Vec::new();
    T::describe(0, &mut fields);
    Layout { size: size_of::<T>(), fields }
}

/// `bool`, a [`Number`], or a type that is only stored and cast: `u8`, `i8`, `u16`, `i16`, `f16` and `bf16`.
pub trait Scalar: Element<Traced = Node> + Represented + Sealed {}

/// What the tracer needs of a [`Scalar`].
pub trait Represented {
    /// How it is held in a register.
    const REPRESENTATION: Representation;
}

/// A 32- or 64-bit integer or float.
#[diagnostic::on_unimplemented(
    message = "a kernel has no arithmetic on `{Self}`",
    note = "8- and 16-bit types are for storage: `cast` to a 32- or 64-bit type first"
)]
pub trait Number: Scalar + Numeric<Component = Self> {}
/// `u32`, `i32`, `u64` or `i64`.
pub trait Integer: Number + Bits {
    /// The unsigned integer of the same width.
    type Unsigned: Unsigned;
    /// The signed one.
    type Signed: Integer + Signed;
}
/// `u32` or `u64`.
pub trait Unsigned: Integer {}
/// `i32`, `i64`, `f32` or `f64`.
pub trait Signed: Number {}
/// `f32` or `f64`.
pub trait Float: Signed {}
/// An [`Integer`] or `bool`.
pub trait Bits: Scalar {}

/// A scalar or an array of scalars: what operators work on, component by component.
pub trait Numeric: Element + Sealed {
    /// The scalar.
    type Component: Scalar;
}

macro_rules! scalars {
    ($($scalar:ty: $($class:ident)*, $representation:expr, $bits:expr;)*) => {$(
        // SAFETY: the one field covers the value, and a kernel stores only valid bits: for `bool`, 0 or 1.
        unsafe impl Element for $scalar {
            type Traced = Node;

            fn describe(offset: usize, fields: &mut Vec<Field>) {
                fields.push(Field { offset, bytes: size_of::<Self>(), ty: Self::REPRESENTATION.ty() });
            }

            fn explain(offset: usize, meanings: &mut Vec<(usize, String)>) {
                meanings.extend((size_of::<Self>() < 4).then(|| (offset, stringify!($scalar).into())));
            }

            #[inline]
            fn leaves(&self, take: &mut impl FnMut(u64)) {
                take(u64::from($bits(*self)));
            }

            fn flatten(traced: Node, nodes: &mut Nodes) {
                nodes.push(traced);
            }

            fn assemble(next: &mut impl FnMut(Type) -> Node) -> Node {
                next(Self::REPRESENTATION.ty())
            }
        }

        impl Scalar for $scalar {}

        impl Represented for $scalar {
            const REPRESENTATION: Representation = $representation;
        }

        impl Numeric for $scalar {
            type Component = Self;
        }

        impl Sealed for $scalar {}
        $(impl $class for $scalar {})*
    )*};
}

scalars! {
    bool: Bits, Representation::Native(Type::Bool), u8::from;
    u32: Number Bits Unsigned, Representation::Native(Type::U32), u32::from;
    u64: Number Bits Unsigned, Representation::Native(Type::U64), u64::from;
    i32: Number Bits Signed, Representation::Native(Type::I32), i32::cast_unsigned;
    i64: Number Bits Signed, Representation::Native(Type::I64), i64::cast_unsigned;
    f32: Number Signed Float, Representation::Native(Type::F32), f32::to_bits;
    f64: Number Signed Float, Representation::Native(Type::F64), f64::to_bits;
    u8: , Representation::Narrow { bits: 8, signed: false }, u8::from;
    i8: , Representation::Narrow { bits: 8, signed: true }, i8::cast_unsigned;
    u16: , Representation::Narrow { bits: 16, signed: false }, u16::from;
    i16: , Representation::Narrow { bits: 16, signed: true }, i16::cast_unsigned;
    f16: , Representation::Half, f16::to_bits;
    bf16: , Representation::BrainFloat, bf16::to_bits;
}

macro_rules! integers {
    ($($($integer:ty),* => $unsigned:ty, $signed:ty;)*) => {$($(
        impl Integer for $integer {
            type Unsigned = $unsigned;
            type Signed = $signed;
        }
    )*)*};
}

integers! {
    u32, i32 => u32, i32;
    u64, i64 => u64, i64;
}

impl<T: Scalar, const N: usize> Sealed for [T; N] {}

impl<T: Scalar, const N: usize> Numeric for [T; N] {
    type Component = T;
}

// SAFETY: it has no bytes.
unsafe impl Element for () {
    type Traced = ();

    fn describe(_: usize, _: &mut Vec<Field>) {}

    fn leaves(&self, _: &mut impl FnMut(u64)) {}

    fn flatten((): (), _: &mut Nodes) {}

    fn assemble(_: &mut impl FnMut(Type) -> Node) {}
}
