//! KZG commitments to any polynomial that a reference string covers.

use std::borrow::Cow;
use std::fmt;
use std::sync::OnceLock;

use anylane_core::{Error, ErrorExt, Result, during, memory};
use anylane_field::curve::bls12_381::{Fr, G1Affine, G1Projective, G2Affine};
use anylane_runtime::Session;
use anylane_runtime::internal::{context, get_or_make};
use anylane_runtime::values::Data;
use sha2::{Digest, Sha256};

use crate::lists::same_lengths;
use crate::pairing::{Engine, few_pairings_are_one, random_weights};
use crate::{Bases, Fft, msm};

/// A polynomial over the scalars of BLS12-381.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Polynomial<'a> {
    /// Its coefficients, from the constant one up.
    Coefficients(&'a [Fr]),
    /// Its values at the powers of `Fr::root_of_unity(len)`, in natural order. The length is a power of two.
    Evaluations(&'a [Fr]),
}

/// The claim that a polynomial has `value` at `point`, with its proof.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Opening {
    /// Where the polynomial is opened.
    pub point: Fr,
    /// Its value there.
    pub value: Fr,
    /// The commitment to its quotient by `X - point`.
    pub proof: G1Affine,
}

/// The powers of a secret in both groups, and the session on which commitments to polynomials are made.
pub struct ReferenceString {
    pub(super) session: Session,
    pub(super) g1: Vec<G1Affine>,
    pub(super) g2: Vec<G2Affine>,
    precomputes: bool,
    bases: OnceLock<Bases<G1Affine>>,
}

/// Claims that polynomials leave given remainders over `X^n - root`, where `n` is the length of a remainder. Each
/// claim has a weight that its prover could not foresee.
pub(super) struct Combination<'a> {
    /// The weighted sum of the polynomials.
    pub commitments: (&'a [G1Affine], &'a [Fr]),
    /// That of the remainders.
    pub remainder: &'a [Fr],
    /// For each claim: the commitment to its quotient, its weight and its root.
    pub proofs: &'a [G1Affine],
    pub weights: &'a [Fr],
    pub roots: &'a [Fr],
}

/// The powers of `base`, from 1 on.
pub(super) fn powers(base: Fr) -> impl Iterator<Item = Fr> {
    std::iter::successors(Some(Fr::ONE), move |&power| Some(power * base))
}

/// The Fiat-Shamir challenge: the digest, as a scalar.
pub(super) fn challenge(transcript: Sha256) -> Fr {
    Fr::from_be_bytes_reduced(&transcript.finalize())
}

/// Synthetic division by `X - point` in place, which leaves a zero on top. It gives the remainder.
pub(super) fn divide(coefficients: &mut [Fr], point: Fr) -> Fr {
    coefficients.iter_mut().rfold(Fr::ZERO, |above, coefficient| above * point + std::mem::replace(coefficient, above))
}

impl ReferenceString {
    /// Takes a generator of each group times the powers of one secret, from the zeroth up: at least two of each.
    ///
    /// It checks that they are such powers. They must lie in their groups, as all points do that did not come from an
    /// `_unchecked` call.
    pub fn new(session: &Session, g1: &[G1Affine], g2: &[G2Affine]) -> Result<Self> {
        let string = Self::trusted(session, g1.to_vec(), g2.to_vec());
        string.validate().map_err(|error| error.during("reference string")).map(|()| string)
    }

    /// The string of a known secret, for `len` coefficients. **Whoever knows it can prove anything**: it is for tests.
    pub fn insecure_from_secret(session: &Session, secret: Fr, len: usize) -> Result<Self> {
        during("insecure_from_secret", || {
            if len == 0 || secret.is_zero() {
                return Err(Error::argument("kzg", "neither the length nor the secret can be zero"));
            }
            let mut g1 = memory::filled_vec(len, G1Projective::generator())?;
            Engine::run(session, |engine, _| engine.scale(&mut g1, &powers(secret).take(len).collect::<Vec<_>>()))?;
            let g2 = vec![G2Affine::generator(), (G2Affine::generator() * secret).into()];
            Ok(Self::trusted(session, G1Projective::batch_to_affine(&g1)?, g2))
        })
    }

    pub(super) fn trusted(session: &Session, g1: Vec<G1Affine>, g2: Vec<G2Affine>) -> Self {
        Self { session: session.clone(), g1, g2, precomputes: true, bases: OnceLock::new() }
    }

    /// Under random weights, each point is the secret times the one before.
    pub(super) fn validate(&self) -> Result<()> {
        let refuse = |cause: &str| Err(Error::argument("kzg", cause));
        let (&[g, secret_g, ..], &[h, secret_h, ..]) = (&self.g1[..], &self.g2[..]) else {
            let (in_g1, in_g2) = (self.g1.len(), self.g2.len());
            return refuse(&format!("it needs two points of each group, and has {in_g1} and {in_g2}"));
        };
        if g.is_identity() || h.is_identity() || secret_h.is_identity() {
            return refuse("one of its first points is the identity");
        }
        let weights = random_weights(self.g1.len() - 1)?;
        let [lower, upper] = [0, 1].map(|first| msm(&self.session, &self.g1[first..][..weights.len()], &weights));
        if !few_pairings_are_one([(lower?, secret_h), (-upper?, h)]) {
            return refuse("the points of G1 are not the powers of the secret that those of G2 have");
        }
        let weights = random_weights(self.g2.len() - 1)?;
        let [lower, upper] = context(&self.session).run_natively(|cores| {
            Ok([0, 1].map(|first| msm::on_host(cores, &self.g2[first..][..weights.len()], &weights)))
        })?;
        if !few_pairings_are_one([(secret_g, lower?.into()), (-g, upper?.into())]) {
            return refuse("the points of G2 are not the powers of one secret");
        }
        Ok(())
    }

    /// Whether the first commitment precomputes multiples of the points, as [`Bases`] does by default. Without them it
    /// ends sooner and keeps less, and the later ones take longer.
    #[must_use]
    pub fn precompute(self, precomputes: bool) -> Self {
        Self { precomputes, bases: OnceLock::new(), ..self }
    }

    /// The powers in G1. A polynomial may have as many coefficients.
    pub fn g1_powers(&self) -> &[G1Affine] {
        &self.g1
    }

    /// The powers in G2.
    pub fn g2_powers(&self) -> &[G2Affine] {
        &self.g2
    }

    /// The commitment to `polynomial`.
    pub fn commit(&self, polynomial: Polynomial<'_>) -> Result<G1Affine> {
        self.coefficients(polynomial).and_then(|all| self.commit_to(&all)).map_err(|error| error.during("commit"))
    }

    /// The value of `polynomial` at `point`, with a proof.
    pub fn prove(&self, polynomial: Polynomial<'_>, point: Fr) -> Result<Opening> {
        let prove = |mut quotient: Vec<Fr>| {
            let value = divide(&mut quotient, point);
            self.commit_to(&quotient).map(|proof| Opening { point, value, proof })
        };
        self.coefficients(polynomial).map(Cow::into_owned).and_then(prove).map_err(|error| error.during("prove"))
    }

    /// Whether `opening` holds for the polynomial of `commitment`. Both points must lie in the group.
    pub fn verify(&self, commitment: &G1Affine, opening: &Opening) -> Result<bool> {
        self.verify_batch(&[*commitment], &[*opening]).map_err(|error| error.during("verify"))
    }

    /// Whether each opening holds for its commitment, by two pairings in all. The points must lie in the group.
    pub fn verify_batch(&self, commitments: &[G1Affine], openings: &[Opening]) -> Result<bool> {
        let len = same_lengths("verify_batch", [("commitments", commitments.len()), ("openings", openings.len())])?;
        // The transcript is EIP-4844's.
        let mut transcript = Sha256::new_with_prefix("RCKZGBATCH___V1_");
        [self.g1.len(), len].into_iter().for_each(|count| transcript.update((count as u64).to_be_bytes()));
        for (commitment, Opening { point, value, proof }) in commitments.iter().zip(openings) {
            transcript.update(commitment.to_compressed());
            transcript.update([point.to_be_bytes(), value.to_be_bytes()].as_flattened());
            transcript.update(proof.to_compressed());
        }
        let weights: &Vec<_> = &powers(challenge(transcript)).take(len).collect();
        let (proofs, roots): &(Vec<_>, Vec<_>) = &openings.iter().map(|opening| (opening.proof, opening.point)).unzip();
        let remainder = &[openings.iter().zip(weights).map(|(opening, &weight)| opening.value * weight).sum()];
        self.verify_combination(&Combination { commitments: (commitments, weights), remainder, proofs, weights, roots })
            .map_err(|error| error.during("verify_batch"))
    }

    /// `polynomial - remainder + root * quotient = quotient * X^n`, at the secret.
    pub(super) fn verify_combination(&self, claims: &Combination<'_>) -> Result<bool> {
        let &Combination { commitments, remainder, proofs, weights, roots } = claims;
        let points = [commitments.0, &self.g1[..remainder.len()], proofs].concat();
        let shifted = weights.iter().zip(roots).map(|(&weight, &root)| weight * root);
        let scalars =
            commitments.1.iter().copied().chain(remainder.iter().map(|&value| -value)).chain(shifted).collect();
        let sum = |points: &[G1Affine], scalars: &Vec<Fr>| match proofs.len() {
            0 | 1 => context(&self.session).run_natively(|cores| msm::on_host(cores, points, scalars).map(Into::into)),
            _ => msm(&self.session, points, scalars),
        };
        let (left, right) = (sum(&points, &scalars)?, sum(proofs, &weights.to_vec())?);
        Ok(few_pairings_are_one([(left, self.g2[0]), (-right, self.g2[remainder.len()])]))
    }

    fn coefficients<'a>(&self, polynomial: Polynomial<'a>) -> Result<Cow<'a, [Fr]>> {
        let mut coefficients = match polynomial {
            Polynomial::Coefficients(coefficients) => Cow::from(coefficients),
            Polynomial::Evaluations(values) => {
                let mut values = values.to_vec();
                Fft::new(&self.session, values.len())?.inverse(&mut values)?;
                values.into()
            }
        };
        let len = coefficients.iter().rposition(|coefficient| !coefficient.is_zero()).map_or(0, |degree| degree + 1);
        if len > self.g1.len() {
            let (degree, most) = (len - 1, self.g1.len() - 1);
            let cause = format_args!("the degree is {degree}, and the reference string covers {most}");
            return Err(Error::limit("kzg", cause));
        }
        match &mut coefficients {
            Cow::Borrowed(all) => *all = &all[..len],
            Cow::Owned(all) => all.truncate(len),
        }
        Ok(coefficients)
    }

    fn commit_to(&self, coefficients: &[Fr]) -> Result<G1Affine> {
        self.bases()?.msm_range(..coefficients.len(), coefficients)
    }

    pub(super) fn bases(&self) -> Result<&Bases<G1Affine>> {
        get_or_make(&self.bases, || self.prepare(&self.g1, self.g1.len()))
    }

    /// `points`, for sums of `span` of them.
    pub(super) fn prepare(&self, points: &[G1Affine], span: usize) -> Result<Bases<G1Affine>> {
        let builder = if self.precomputes { Bases::builder() } else { Bases::builder().memory(size_of_val(points)) };
        builder.build_for(&self.session, Data::Host(points), span)
    }
}

impl fmt::Debug for ReferenceString {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ReferenceString of {} powers on {}", self.g1.len(), self.session.device())
    }
}
