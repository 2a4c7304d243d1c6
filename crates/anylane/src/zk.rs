//! What provers are built from: FFTs, multi-scalar multiplications and polynomials.

pub use anylane_zk::{
    Bases, BasesBuilder, Fft, Order, PrimeField, Transform, Values, ValuesMut, Watch, msm, msm_with, polynomial,
};
