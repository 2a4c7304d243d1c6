//! The kernel language, the IR that it is traced into, the passes over that IR, and the interpreter that defines it.
//!
//! This crate is internal and has no stable interface: depend on `anylane`.

pub mod interpret;
pub mod ir;
pub mod lang;
pub mod math;
pub mod passes;
pub mod trace;

/// What `#[derive(Struct)]` refers to.
pub mod __private {
    pub use crate::ir::{Field, Type};
    pub use crate::lang::{Element, Flatten, IntoVal, Struct, Val};
    pub use crate::trace::{Node, Nodes};
}
