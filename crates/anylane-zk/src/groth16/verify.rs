//! The verifier: a sum of the public signals' points, and four pairings.

use std::fmt;
use std::sync::Arc;

use anylane_core::frame::damaged;
use anylane_core::{Error, ErrorExt, Result, during};
use anylane_field::Fp;
use anylane_field::curve::{Affine, Projective};
use anylane_field::pairing::{Bls12_381, Bn254, Pairing};
use anylane_runtime::{Device, Session};

use super::PairingCurve;
use super::json::{KeyText, Proof, PublicSignals};

/// From so many public signals on, an MSM takes less time than a product for each.
const FEWEST_FOR_MSM: usize = 8;

/// A, B and C.
pub(super) type Points<E> = (Affine<<E as Pairing>::G1>, Affine<<E as Pairing>::G2>, Affine<<E as Pairing>::G1>);

/// All its points lie in their groups.
pub(super) struct Verifier<E: Pairing> {
    pub alpha: Affine<E::G1>,
    pub beta: Affine<E::G2>,
    gamma: Affine<E::G2>,
    pub delta: Affine<E::G2>,
    /// One for 1, and one for each public signal.
    inputs: Vec<Affine<E::G1>>,
}

impl<E: Pairing> Clone for Verifier<E> {
    fn clone(&self) -> Self {
        Self { inputs: self.inputs.clone(), ..*self }
    }
}

/// Each name comes with whether that point is the identity.
pub(super) fn refuse_identity(points: &[(&str, bool)]) -> Result<()> {
    points
        .iter()
        .find(|point| point.1)
        .map_or(Ok(()), |(name, _)| Err(damaged(format_args!("the key is unsafe: {name} is the identity"))))
}

impl<E: Pairing> Verifier<E> {
    pub fn new(
        alpha: Affine<E::G1>,
        [beta, gamma, delta]: [Affine<E::G2>; 3],
        inputs: Vec<Affine<E::G1>>,
    ) -> Result<Self> {
        refuse_identity(&[
            ("α1", alpha.is_identity()),
            ("β2", beta.is_identity()),
            ("γ2", gamma.is_identity()),
            ("δ2", delta.is_identity()),
        ])?;
        Ok(Self { alpha, beta, gamma, delta, inputs })
    }

    fn parse(KeyText { alpha, in_g2: [beta, gamma, delta], inputs, .. }: &KeyText) -> Result<Self> {
        let inputs = inputs.iter().map(|input| input.point()).collect::<Result<_>>()?;
        Self::new(alpha.point()?, [beta.point()?, gamma.point()?, delta.point()?], inputs)
    }

    /// There are as many signals as it takes, and the points lie in their groups.
    pub fn accepts(&self, public: &[Fp<E::Order>], (a, b, c): Points<E>) -> Result<bool> {
        let terms: Projective<E::G1> = match public.len() {
            ..FEWEST_FOR_MSM => self.inputs[1..].iter().zip(public).map(|(&point, &signal)| point * signal).sum(),
            _ => crate::msm(&Session::builder().device(&Device::cpu()).threads(1).open()?, &self.inputs[1..], public)?
                .into(),
        };
        Ok(E::check(&[
            (-a, b),
            (self.alpha, self.beta),
            ((terms + self.inputs[0]).to_affine(), self.gamma),
            (c, self.delta),
        ]))
    }
}

/// A verifier on either curve.
trait Verify: Send + Sync {
    fn verify(&self, public: &PublicSignals, proof: &Proof) -> Result<bool>;
}

impl<E: Pairing> Verify for Verifier<E> {
    fn verify(&self, public: &PublicSignals, proof: &Proof) -> Result<bool> {
        self.accepts(&public.signals()?, proof.points::<E>()?)
    }
}

/// What checks the proofs of one circuit. Clones are cheap.
#[derive(Clone)]
pub struct VerifyingKey {
    curve: PairingCurve,
    public_signals: usize,
    verifier: Arc<dyn Verify>,
}

impl VerifyingKey {
    pub(super) fn new<E: Pairing>(curve: PairingCurve, verifier: Verifier<E>) -> Self {
        Self { curve, public_signals: verifier.inputs.len() - 1, verifier: Arc::new(verifier) }
    }

    /// Reads snarkjs's `verification_key.json`, and checks that each point lies in its group.
    pub fn from_json(text: &str) -> Result<Self> {
        during("from_json", || {
            let key = KeyText::parse(text)?;
            match key.curve {
                PairingCurve::Bn254 => Verifier::<Bn254>::parse(&key).map(|own| Self::new(key.curve, own)),
                PairingCurve::Bls12_381 => Verifier::<Bls12_381>::parse(&key).map(|own| Self::new(key.curve, own)),
            }
        })
    }

    /// Its curve.
    pub fn curve(&self) -> PairingCurve {
        self.curve
    }

    /// The number of public signals: the circuit's outputs and public inputs.
    pub fn public_signals(&self) -> usize {
        self.public_signals
    }

    /// Whether `proof` shows these public signals.
    ///
    /// A wrong number of signals, one that is not below the modulus, a proof on another curve, and a point outside its
    /// group are errors, and so refuse the proof too.
    pub fn verify(&self, public: &PublicSignals, proof: &Proof) -> Result<bool> {
        let (given, wanted) = (public.as_slice().len(), self.public_signals);
        during("verify", || match proof.curve {
            Some(other) if other != self.curve => Err(Error::argument(
                "verify",
                format_args!("the proof is on the curve {other}, and the key on {}", self.curve),
            )),
            _ if given != wanted => Err(Error::argument(
                "verify",
                format_args!("there are {given} public signals, and the key takes {wanted}"),
            )),
            _ => self.verifier.verify(public, proof),
        })
    }
}

impl fmt::Debug for VerifyingKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "VerifyingKey on {} for {} public signals", self.curve, self.public_signals)
    }
}
