//! KZG commitments on BLS12-381: a [`ReferenceString`] for any polynomial, and [`Ethereum`] for blobs and cells.
//!
//! Nothing here has been audited, its time may depend on the values, and memory on a device is not wiped.
//!
//! ```
//! use anylane::curve::bls12_381::Fr;
//! use anylane::kzg::{Polynomial, ReferenceString};
//! use anylane::prelude::*;
//!
//! let string = ReferenceString::insecure_from_secret(&Session::auto()?, Fr::from(1234), 8)?;
//! let polynomial = Polynomial::Coefficients(&[1, 2, 3].map(Fr::from));
//! let (commitment, opening) = (string.commit(polynomial)?, string.prove(polynomial, Fr::from(10))?);
//! assert_eq!(opening.value, Fr::from(321));
//! assert!(string.verify(&commitment, &opening)?);
//! # Ok::<(), Error>(())
//! ```

pub use anylane_zk::kzg::{Ethereum, Opening, Polynomial, ReferenceString};
