//! The methods of integers. Arithmetic wraps; `x / 0` is 0 and `x % 0` is `x`.

use super::{Integer, IntoVal, Unsigned, Val};
use crate::ir::{Operation, Type};
use crate::trace::Node;

impl<T: Integer> Val<T> {
    /// The number of bits that are set.
    #[track_caller]
    pub fn count_ones(self) -> Val<u32> {
        Val(self.node().bits().count_ones().cast(Type::U32))
    }

    /// The number of zeros above the highest set bit.
    #[track_caller]
    pub fn leading_zeros(self) -> Val<u32> {
        Val(self.node().bits().leading_zeros().cast(Type::U32))
    }

    /// The number of zeros below the lowest set bit.
    #[track_caller]
    pub fn trailing_zeros(self) -> Val<u32> {
        let x = self.node();
        Self(!x & (x - 1)).count_ones()
    }

    /// The bits, moved up by `count` and wrapped around.
    #[track_caller]
    pub fn rotate_left(self, count: impl IntoVal<Val = Val<u32>>) -> Self {
        let (x, bits) = (self.node(), self.node().bits());
        let count = count.into_val().node().cast(bits.ty());
        Self((bits << count | bits >> -count).cast(x.ty()))
    }

    /// The bits, moved down by `count` and wrapped around.
    #[track_caller]
    pub fn rotate_right(self, count: impl IntoVal<Val = Val<u32>>) -> Self {
        self.rotate_left(Val::<u32>(-count.into_val().node()))
    }
}

impl<T: Unsigned> Val<T> {
    /// The high half of the whole product.
    #[track_caller]
    pub fn mul_high(self, other: impl IntoVal<Val = Self>) -> Self {
        Self(self.node().mul_high(other.into_val().node()))
    }

    /// `self + other + carry`, and whether it overflowed.
    #[track_caller]
    pub fn carrying_add(
        self,
        other: impl IntoVal<Val = Self>,
        carry: impl IntoVal<Val = Val<bool>>,
    ) -> (Self, Val<bool>) {
        let operands @ [a, b, carry] = [self.node(), other.into_val().node(), carry.into_val().node()];
        (Self(a + b + carry.cast(a.ty())), Val(Node::apply(Operation::Carry, &operands)))
    }

    /// `self - other - borrow`, and whether it went below zero.
    #[track_caller]
    pub fn borrowing_sub(
        self,
        other: impl IntoVal<Val = Self>,
        borrow: impl IntoVal<Val = Val<bool>>,
    ) -> (Self, Val<bool>) {
        let operands @ [a, b, borrow] = [self.node(), other.into_val().node(), borrow.into_val().node()];
        (Self(a - b - borrow.cast(a.ty())), Val(Node::apply(Operation::Borrow, &operands)))
    }

    /// `self * other + carry + addend`, which cannot overflow, as its low half and its high half.
    #[track_caller]
    pub fn carrying_mul_add(
        self,
        other: impl IntoVal<Val = Self>,
        carry: impl IntoVal<Val = Self>,
        addend: impl IntoVal<Val = Self>,
    ) -> (Self, Self) {
        let other = other.into_val();
        let (low, first) = (self * other).carrying_add(carry, false);
        let (low, second) = low.carrying_add(addend, false);
        (low, self.mul_high(other) + first.cast::<T>() + second.cast::<T>())
    }
}
