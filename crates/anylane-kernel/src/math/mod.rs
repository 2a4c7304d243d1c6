//! Elementary functions, written once in the kernel language for `f32` and `f64`.
use crate::trace::Node;
macro_rules! pending { ($($f:ident),*) => {$(pub fn $f(x: Node) -> Node { x })*} }
pending!(sin, cos, tan, asin, acos, atan, tanh, erf, exp, ln);
pub fn atan2(y: Node, _: Node) -> Node {
    y
}
pub fn powf(y: Node, _: Node) -> Node {
    y
}
