//! What the crates of cryptographic operations share: their operands, their hooks and the helpers of their device bodies.

pub mod kernels;
pub mod values;
pub mod watch;
