#![doc = include_str!("../kernels.md")]

pub use anylane_kernel::lang::{
    Bits, Bounded, Columns, Element, Float, Group, Input, Input2d, Integer, IntoVal, Local, Number, Numeric, Operand,
    Output, Parameters, Planes, Scalar, Seq, Shared, Signed, Sources, Struct, Subroutine, Table, Unbounded, Unsigned,
    Val, Vals, When, Xy, Xyz, Xyzw, select, vec2, vec3, vec4, when,
};
pub use anylane_macros::Struct;
pub use anylane_runtime::{Arguments, Function, Grid, Kernel, OnDevice, OnHost, Sink, Source, Target};

pub use crate::builtin::Builtin;
