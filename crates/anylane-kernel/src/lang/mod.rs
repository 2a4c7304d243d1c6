//! The typed language that users write kernels in.

mod array;
mod control;
pub mod define;
mod description;
mod element;
mod field;
mod float;
#[cfg(feature = "glam-0_34")]
mod glam;
mod group;
mod integer;
mod memory;
mod operators;
mod representation;
mod seq;
mod signature;
mod val;
mod vector;

pub use control::{Subroutine, When, select, when};
pub use description::{Described, Part, Signature};
pub use element::{
    Bits, Element, Float, Integer, Number, Numeric, Represented, Scalar, Signed, Struct, Unsigned, layout_of,
};
pub use field::{Residue, Traced};
pub use group::Group;
pub use memory::{Declare, Input, Input2d, Local, Output, Shared, Table, uncleared_local};
pub use operators::{IntoOperand, Operand};
pub use representation::Representation;
pub use seq::{Bounded, Seq, Unbounded};
pub use signature::{Allocate, Collections, Columns, Parameters, Planes, Sources};
pub use val::{Flatten, IntoVal, TracedForm, Val, Vals};
pub use vector::{Xy, Xyz, Xyzw, vec2, vec3, vec4};

/// What users are given of the language.
pub mod public {
    pub use super::{
        Bits, Bounded, Columns, Element, Float, Group, Input, Input2d, Integer, IntoVal, Local, Number, Numeric,
        Operand, Output, Parameters, Planes, Scalar, Seq, Shared, Signature, Signed, Sources, Struct, Subroutine,
        Table, Unbounded, Unsigned, Val, Vals, When, Xy, Xyz, Xyzw, select, vec2, vec3, vec4, when,
    };
}

/// Closes the language's traits to other crates.
pub trait Sealed {}
