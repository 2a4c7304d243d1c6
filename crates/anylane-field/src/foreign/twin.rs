//! Tells while compiling whether two fields, or two curves, differ only in name. Their values then have the same bytes.

use crate::Modulus;
use crate::algebra::Field;
use crate::curve::Curve;
use crate::limbs::{self, Array};

/// Whether they have one prime.
pub const fn same_field<M: Modulus, N: Modulus>() -> bool {
    M::Limbs::LEN == N::Limbs::LEN && limbs::is_equal(&M::FIELD.modulus, &N::FIELD.modulus)
}

const fn words<F: Field>(value: &F) -> &[u64] {
    // SAFETY: an element of either kind of field is its limbs, with no padding.
    unsafe { std::slice::from_raw_parts(std::ptr::from_ref(value).cast(), size_of::<F>() / 8) }
}

/// Whether they have one equation, generator and order. The generator decides an extension's non-residue too.
pub const fn same_curve<C: Curve, D: Curve>() -> bool {
    same_field::<<C::Base as Field>::Modulus, <D::Base as Field>::Modulus>()
        && same_field::<C::Order, D::Order>()
        && C::Base::DEGREE == D::Base::DEGREE
        && limbs::is_equal(words(&C::A), words(&D::A))
        && limbs::is_equal(words(&C::B), words(&D::B))
        && limbs::is_equal(words(&C::GENERATOR[0]), words(&D::GENERATOR[0]))
        && limbs::is_equal(words(&C::GENERATOR[1]), words(&D::GENERATOR[1]))
}
