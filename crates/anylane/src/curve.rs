//! Elliptic curves: four that are built in, and any short Weierstrass curve of your own.
//!
//! An [`Affine`] point is what is stored and encoded. Sums and multiples are [`Projective`].
//!
//! ```
//! use anylane::curve::bls12_381::{Fr, G1Affine};
//!
//! let generator = G1Affine::generator();
//! let point = (generator * Fr::from(5) - generator).to_affine();
//! let bytes: [u8; 48] = point.to_compressed();
//! assert_eq!(G1Affine::from_bytes(&bytes)?, point);
//!
//! let (x, y) = point.coordinates().unwrap();
//! assert_eq!(G1Affine::new(x, -y)?, -point);
//! assert_eq!(G1Affine::new(y, x).unwrap_err().code(), -9); // off the curve
//! # Ok::<(), anylane::Error>(())
//! ```
//!
//! The time that any of this takes may depend on the values, and none of it has been audited.
//!
//! # A curve of your own
//!
//! [`weierstrass_curve!`](crate::weierstrass_curve) takes any `a`. This is NIST's P-256:
//!
//! ```
//! use anylane::curve::Affine;
//!
//! anylane::prime_field!(Fq, modulus = "0xffffffff00000001000000000000000000000000ffffffffffffffffffffffff", generator = 6);
//! anylane::prime_field!(Fr, modulus = "0xffffffff00000000ffffffffffffffffbce6faada7179e84f3b9cac2fc632551", generator = 7);
//! anylane::weierstrass_curve!(
//!     P256,
//!     base = Fq,
//!     scalar = Fr,
//!     a = "-3",
//!     b = "0x5ac635d8aa3a93e7b3ebbd55769886bc651d06b0cc53b0f63bce3c3e27d2604b",
//!     generator = (
//!         "0x6b17d1f2e12c4247f8bce6e563a440f277037d812deb33a0f4a13945d898c296",
//!         "0x4fe342e2fe1a7f9b8ee7eb4a7c0f9e162bce33576b315ececbb6406837bf51f5",
//!     )
//! );
//!
//! let generator = Affine::<P256>::generator();
//! assert!((generator * -Fr::ONE + generator).is_identity()); // its order, which the build does not check
//! assert_eq!(generator.to_compressed()[..3], [0x03, 0x6b, 0x17]);
//! ```
//!
//! Over a quadratic extension, each constant is a pair:
//!
//! ```
//! anylane::prime_field!(Fq, modulus = "13", generator = 2);
//! anylane::prime_field!(Fr, modulus = "31", generator = 3);
//! anylane::quadratic_extension!(Fq2, base = Fq, non_residue = "2");
//! anylane::weierstrass_curve!(
//!     Toy, base = Fq2, scalar = Fr, a = ["1", "1"], b = ["0", "4"], generator = (["0", "1"], ["2", "5"])
//! );
//!
//! let generator = anylane::curve::Affine::<Toy>::generator();
//! assert!((generator * -Fr::ONE + generator).is_identity());
//! ```
//!
//! A generator that is off the curve fails the build:
//!
//! ```compile_fail,E0080
//! use anylane::curve::bn254::{Fq, Fr};
//! anylane::weierstrass_curve!(Wrong, base = Fq, scalar = Fr, a = "0", b = "3", generator = ("1", "3"));
//! ```
//!
//! So does a singular curve:
//!
//! ```compile_fail,E0080
//! use anylane::curve::bn254::{Fq, Fr};
//! anylane::weierstrass_curve!(Node, base = Fq, scalar = Fr, a = "-3", b = "2", generator = ("2", "2"));
//! ```

pub use anylane_field::curve::{Affine, Curve, Projective, bls12_381, bn254, pallas, vesta};
