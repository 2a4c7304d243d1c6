//! Proofs, public signals and verification keys as snarkjs writes them. Numbers stay text until their field is known.

use std::collections::BTreeMap;
use std::fmt::Display;

use anylane_core::{Error, ErrorExt, Result, during};
use anylane_field::algebra::{Algebra, Field};
use anylane_field::curve::{Affine, Curve};
use anylane_field::pairing::Pairing;
use anylane_field::{Fp, Modulus, limbs};
use serde_json::value::RawValue;

use super::PairingCurve;
use super::container::kind_of;
use super::verify::Points;

type Object<'a> = BTreeMap<String, &'a RawValue>;

fn malformed(cause: impl Display) -> Error {
    Error::encoding("from_json", cause)
}

/// Says what `text` holds in the place of `wanted`.
fn impostor(text: &str, wanted: &str) -> Error {
    let found = match (serde_json::from_str::<Object<'_>>(text), serde_json::from_str::<&RawValue>(text)) {
        _ if text.trim().is_empty() => "it is empty".into(),
        (Ok(object), _) if object.contains_key("pi_a") => "it holds a proof".into(),
        (Ok(object), _) if object.contains_key("vk_alpha_1") => "it holds a verification key".into(),
        (_, Ok(list)) if list.get().starts_with('[') => "it holds a list, as public signals are".into(),
        (_, Ok(_)) => "it holds other JSON".into(),
        (_, Err(cause)) => {
            kind_of(text.as_bytes()).map_or(format!("it is not whole JSON: {cause}"), |kind| format!("it holds {kind}"))
        }
    };
    malformed(format_args!("it is not {wanted}: {found}"))
}

/// The object of `wanted`, which has the field `mark`; and any curve that it names.
fn object<'a>(text: &'a str, wanted: &str, mark: &str) -> Result<(Object<'a>, Option<PairingCurve>)> {
    let object: Object<'_> = serde_json::from_str(text).map_err(|_| impostor(text, wanted))?;
    let word = |name: &str| object.get(name).map(|word| word.get().trim_matches('"').to_lowercase());
    if let Some(protocol) = word("protocol").filter(|protocol| protocol != "groth16") {
        return Err(Error::unsupported(
            "from_json",
            format_args!("it is for {:.40}, not for Groth16", protocol.to_uppercase().escape_debug().to_string()),
        ));
    }
    if !object.contains_key(mark) {
        return Err(impostor(text, wanted));
    }
    let curve = word("curve").map(|name| match &*name.replace(['-', '_'], "") {
        "bn128" | "bn254" | "altbn128" => Ok(PairingCurve::Bn254),
        "bls12381" => Ok(PairingCurve::Bls12_381),
        _ => Err(Error::unsupported("from_json", "its curve is neither BN254 nor BLS12-381")),
    });
    Ok((object, curve.transpose()?))
}

fn list(value: &RawValue) -> Option<Vec<&RawValue>> {
    serde_json::from_str(value.get()).ok()
}

/// A whole number of any size, in quotes or bare.
fn number(value: &RawValue) -> Option<String> {
    let text = value.get().trim_matches('"');
    (!matches!(limbs::parse(text), Err(limbs::Malformed::NoNumber))).then(|| text.to_owned())
}

/// The coefficients of `x`, `y` and `z`, where `z` is 1, or 0 for the identity.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct PointText {
    name: &'static str,
    coordinates: [Vec<String>; 3],
}

impl PointText {
    fn new<C: Curve>(name: &'static str, point: Affine<C>) -> Self {
        let (zero, one) = (C::Base::ZERO, C::Base::ONE);
        let coordinates = point.coordinates().map_or([zero, one, zero], |(x, y)| [x, y, one]);
        Self {
            name,
            coordinates: coordinates
                .map(|value| (0..C::Base::DEGREE).map(|at| value.coefficient(at).to_string()).collect()),
        }
    }

    fn parse(name: &'static str, value: Option<&RawValue>, degree: usize) -> Result<Self> {
        let coordinate = |value| {
            let parts = if degree == 1 { vec![value] } else { list(value).filter(|parts| parts.len() == degree)? };
            parts.into_iter().map(number).collect()
        };
        let coordinates = || {
            let mut given = list(value?)?.into_iter().map(coordinate).collect::<Option<Vec<Vec<_>>>>()?;
            given.extend((given.len() == 2).then(|| ["1", "0"][..degree].iter().map(|&part| part.into()).collect()));
            given.try_into().ok()
        };
        Ok(Self {
            name,
            coordinates: coordinates()
                .ok_or_else(|| malformed(format_args!("{name} is missing, or is not a point")))?,
        })
    }

    /// A point of the group.
    pub fn point<C: Curve>(&self) -> Result<Affine<C>> {
        let coordinate = |at: usize| {
            let parts = self.coordinates[at].iter().map(|part| part.parse()).collect::<Result<Vec<_>>>()?;
            Ok(C::Base::from_coefficients(|index| parts[index]))
        };
        let point = || match [coordinate(0)?, coordinate(1)?, coordinate(2)?] {
            [x, y, z] if z == C::Base::ONE => Affine::new(x, y),
            [x, y, z] if [x, y, z] == [C::Base::ZERO, C::Base::ONE, C::Base::ZERO] => Ok(Affine::identity()),
            _ => Err(malformed("its third coordinate is not 1")),
        };
        point().map_err(|error| error.within(self.name))
    }

    fn to_json(&self) -> String {
        let coordinate =
            |parts: &Vec<String>| if let [only] = &parts[..] { format!("{only:?}") } else { format!("{parts:?}") };
        format!(" \"{}\": [{}],\n", self.name, self.coordinates.each_ref().map(coordinate).join(", "))
    }

    /// Each coordinate with its highest coefficient first, and zeros for the identity.
    fn for_solidity(&self) -> String {
        let is_identity = self.coordinates[2].iter().all(|part| part == "0");
        let coordinate = |parts: &Vec<String>| {
            let words =
                Vec::from_iter(parts.iter().rev().map(|part| word(if is_identity { "0" } else { part }))).join(", ");
            if parts.len() == 1 { words } else { format!("[{words}]") }
        };
        let separator = if self.coordinates[0].len() == 1 { ", " } else { "," };
        format!("[{}{separator}{}]", coordinate(&self.coordinates[0]), coordinate(&self.coordinates[1]))
    }
}

/// A number in quotes, as at least 64 hexadecimal digits. One of over 768 bits stays as it is.
fn word(number: &str) -> String {
    let Ok(integer) = limbs::parse(number) else { return format!("{number:?}") };
    let digits: String = integer.iter().rev().map(|limb| format!("{limb:016x}")).collect();
    format!("\"0x{:0>64}\"", digits.trim_start_matches('0'))
}

/// The three points of a proof. They are checked when it is verified.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Proof {
    /// rapidsnark names none.
    pub(super) curve: Option<PairingCurve>,
    points: [PointText; 3],
}

impl Proof {
    pub(super) fn new<E: Pairing>(curve: PairingCurve, (a, b, c): Points<E>) -> Self {
        Self {
            curve: Some(curve),
            points: [PointText::new("pi_a", a), PointText::new("pi_b", b), PointText::new("pi_c", c)],
        }
    }

    pub(super) fn points<E: Pairing>(&self) -> Result<Points<E>> {
        Ok((self.points[0].point()?, self.points[1].point()?, self.points[2].point()?))
    }

    /// Reads the `proof.json` of snarkjs or rapidsnark.
    pub fn from_json(text: &str) -> Result<Self> {
        let (object, curve) = object(text, "a proof", "pi_a")?;
        let point = |name, degree| PointText::parse(name, object.get(name).copied(), degree);
        Ok(Self { curve, points: [point("pi_a", 1)?, point("pi_b", 2)?, point("pi_c", 1)?] })
    }

    /// snarkjs's `proof.json`.
    pub fn to_json(&self) -> String {
        let curve = self.curve.map_or("", |curve| match curve {
            PairingCurve::Bn254 => ",\n \"curve\": \"bn128\"",
            PairingCurve::Bls12_381 => ",\n \"curve\": \"bls12381\"",
        });
        format!(
            "{{\n{} \"protocol\": \"groth16\"{curve}\n}}\n",
            self.points.each_ref().map(PointText::to_json).concat()
        )
    }

    /// The arguments of `verifyProof` in snarkjs's Solidity verifier, as its `zkey export soliditycalldata` prints them.
    pub fn solidity_arguments(&self, public: &PublicSignals) -> String {
        let signals = Vec::from_iter(public.0.iter().map(|signal| word(signal))).join(",");
        format!("{},[{signals}]", self.points.each_ref().map(PointText::for_solidity).join(","))
    }
}

/// A circuit's outputs, and then its public inputs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PublicSignals(Vec<String>);

impl PublicSignals {
    /// From elements of the curve's scalar field.
    pub fn from_signals<M: Modulus>(signals: &[Fp<M>]) -> Self {
        Self(signals.iter().map(Fp::to_string).collect())
    }

    /// Reads the `public.json` of snarkjs or rapidsnark.
    pub fn from_json(text: &str) -> Result<Self> {
        let values: Option<Vec<&RawValue>> =
            serde_json::from_str(text).map_err(|_| impostor(text, "a list of public signals"))?;
        let signal = |(index, value)| {
            number(value).ok_or_else(|| {
                malformed(format_args!("public signal {index} is not a whole number from 0 up")).at(index)
            })
        };
        values.into_iter().flatten().enumerate().map(signal).collect::<Result<_>>().map(Self)
    }

    /// snarkjs's `public.json`.
    pub fn to_json(&self) -> String {
        format!("{:?}\n", self.0)
    }

    /// Each as text, which is decimal unless it was read otherwise.
    pub fn as_slice(&self) -> &[String] {
        &self.0
    }

    /// Each as an element of the curve's scalar field.
    pub fn signals<M: Modulus>(&self) -> Result<Vec<Fp<M>>> {
        let signal = |(index, text): (usize, &String)| {
            text.parse().map_err(|error: Error| error.within(format_args!("public signal {index}")).at(index))
        };
        during("signals", || self.0.iter().enumerate().map(signal).collect())
    }
}

pub(super) struct KeyText {
    pub curve: PairingCurve,
    pub alpha: PointText,
    /// β, γ and δ.
    pub in_g2: [PointText; 3],
    /// There is at least one.
    pub inputs: Vec<PointText>,
}

impl KeyText {
    pub fn parse(text: &str) -> Result<Self> {
        let (object, curve) = object(text, "a verification key", "vk_alpha_1")?;
        let point = |name, degree| PointText::parse(name, object.get(name).copied(), degree);
        let inputs = object.get("IC").and_then(|inputs| list(inputs)).unwrap_or_default();
        let stated = object.get("nPublic").map(|count| number(count).and_then(|count| count.parse::<usize>().ok()));
        if inputs.is_empty() || stated.is_some_and(|count| count != Some(inputs.len() - 1)) {
            return Err(malformed("IC does not have a point for 1 and for each of the nPublic signals"));
        }
        Ok(Self {
            curve: curve.ok_or_else(|| malformed("it names no curve"))?,
            alpha: point("vk_alpha_1", 1)?,
            in_g2: [point("vk_beta_2", 2)?, point("vk_gamma_2", 2)?, point("vk_delta_2", 2)?],
            inputs: inputs.into_iter().map(|input| PointText::parse("IC", Some(input), 1)).collect::<Result<_>>()?,
        })
    }
}
