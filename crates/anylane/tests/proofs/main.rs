//! Fields, curves, FFT, MSM, hashes, signatures and KZG.

#[macro_use]
#[path = "../support/mod.rs"]
mod support;

#[cfg(all(feature = "blstrs-0_8", feature = "ark-0_6"))]
mod built;
#[path = "../support/circom.rs"]
mod circom;
mod decoding;
mod javascript;
mod vectors;
mod zk;
