//! The words of a kernel.

use std::marker::PhantomData;

use anylane_kernel::lang::Val;

use super::{Factor, Prime, Ring, WideningMul, Word, Words, integer_products};

#[derive(Clone, Copy, Default)]
pub(crate) struct Traced<W>(PhantomData<W>);

impl<W: Word> Ring<Traced<W>> {
    pub(crate) fn traced(modulus: Val<W>, inverse: Val<W>) -> Self {
        Self { words: Traced::default(), modulus, inverse }
    }

    /// With its constants compiled in.
    pub(crate) fn constant(prime: &Prime<W>) -> Self {
        Self::traced(Val::from(W::low_bits_of(prime.modulus)), Val::from(prime.inverse))
    }
}

impl<W: Word> Words for Traced<W> {
    type Value = Val<W>;

    fn add(self, a: Val<W>, b: Val<W>) -> Val<W> {
        a + b
    }

    fn sub(self, a: Val<W>, b: Val<W>) -> Val<W> {
        a - b
    }

    fn reduce_once(self, x: Val<W>, bound: Val<W>) -> Val<W> {
        x.min(x - bound)
    }

    integer_products!();
}

impl<W: Word> WideningMul for Traced<W> {
    fn low(self, a: Val<W>, b: Val<W>) -> Val<W> {
        a * b
    }

    fn high(self, a: Val<W>, b: Val<W>) -> Val<W> {
        a.mul_high(b)
    }
}
