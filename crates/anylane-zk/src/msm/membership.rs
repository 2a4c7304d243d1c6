//! Whether points lie in the group of prime order, which lets a sum take short cuts.

use anylane_core::Result;
use anylane_field::algebra::Field;
use anylane_field::curve::decode::{Coefficient, are_in_group};
use anylane_field::curve::{Affine, Curve};
use anylane_field::foreign::Point;
use anylane_field::packed::{Packed, Task, dispatch};
use anylane_runtime::internal::Cores;
use anylane_runtime::watch::Meter;

/// The points that one thread checks at a time: some milliseconds.
const CHUNK: usize = 64;

/// What is known of some points of a curve.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Membership {
    /// They lie in the group, where scalars count modulo its order and an endomorphism multiplies by one of them.
    Group,
    Curve,
}

impl Membership {
    /// What the type promises.
    pub fn of<P: Point>() -> Self {
        if P::IS_IN_GROUP { Self::Group } else { Self::Curve }
    }

    /// What a test of each point finds.
    pub fn checked<C: Curve>(cores: &Cores, points: &[Affine<C>], meter: Meter<'_>) -> Result<Self> {
        let verdicts = cores.threads().map(points.chunks(CHUNK), |chunk| {
            let verdict = dispatch(cores.level(), Check(chunk));
            meter.part(chunk.len() as f64 / points.len() as f64).finish().map(|()| verdict)
        })?;
        Ok(if verdicts.contains(&false) { Self::Curve } else { Self::Group })
    }
}

struct Check<'a, C: Curve>(&'a [Affine<C>]);

impl<C: Curve> Task<<C::Base as Field>::Modulus> for Check<'_, C> {
    type Output = bool;

    fn run<P: Packed<Scalar = Coefficient<C>>>(self) -> bool {
        self.0.chunks(P::LANES).all(are_in_group::<C, P>)
    }
}
