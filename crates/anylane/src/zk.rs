//! What provers are built from: FFTs, multi-scalar multiplications and polynomials.

pub use anylane_zk::{
    Bases, BasesBuilder, Fft, Order, PrimeField, Transform, Values, ValuesMut, Watch, decode_points,
    decode_points_unchecked, msm, msm_with, polynomial,
};
