//! An element of four bytes inside a kernel. It is traced as the low word of an `Fp`, whose high one is always zero.
#![allow(unsafe_code)]

use anylane_field::small::SmallFp;
use anylane_field::{Fp, Modulus, RawField};

use super::{Element, Flatten, Unsigned, Val};
use crate::ir::{self, FieldOperation, Type};
use crate::trace::{Node, Nodes};

// SAFETY: it is one word, for which all bits are valid.
unsafe impl<M: Modulus> Element for SmallFp<M> {
    type Traced = Node;

    fn describe(offset: usize, fields: &mut Vec<ir::Field>) {
        u32::describe(offset, fields);
    }

    fn explain(offset: usize, meanings: &mut Vec<(usize, String)>) {
        Fp::<M>::explain(offset, meanings);
    }

    fn leaves(&self, take: &mut impl FnMut(u64)) {
        take(Fp::from(*self).residue().as_ref()[0]);
    }

    fn flatten(traced: Node, nodes: &mut Nodes) {
        nodes.push(traced);
    }

    fn assemble(next: &mut impl FnMut(Type) -> Node) -> Node {
        next(Type::U32)
    }
}

impl<M: Modulus> Val<SmallFp<M>> {
    #[track_caller]
    fn widened(self) -> Val<Fp<M>> {
        Val::from_nodes(&[self.0, Node::zero(Type::U32)])
    }

    #[track_caller]
    fn narrowed(wide: Val<Fp<M>>) -> Self {
        // This refuses a prime that is too large, while compiling.
        _ = SmallFp::<M>::ZERO;
        Val(wide.nodes()[0])
    }

    #[track_caller]
    pub(super) fn apply(self, operation: FieldOperation, other: Self) -> Self {
        Self::narrowed(self.widened().apply(operation, other.widened()))
    }

    /// The integer, modulo the prime.
    #[track_caller]
    pub fn from_integer<T: Unsigned>(integer: Val<T>) -> Self {
        Self::narrowed(Val::<Fp<M>>::from_integer(integer))
    }

    /// The integer below the prime.
    #[track_caller]
    pub fn to_u32(self) -> Val<u32> {
        self.widened().to_words()[0]
    }

    /// `1 / self`, or zero for zero. It costs about as much as a power with an exponent as large as the prime.
    #[track_caller]
    pub fn recip(self) -> Self {
        Self::narrowed(self.widened().recip())
    }
}
