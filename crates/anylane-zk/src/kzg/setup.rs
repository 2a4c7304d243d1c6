//! Ethereum's trusted setup: the mainnet's, and the two formats of its files.

use anylane_core::{Error, ErrorExt, Result};
use anylane_field::curve::Affine;
use anylane_field::curve::bls12_381::{G1, G1Affine, G1Projective, G2, G2Affine};
use anylane_runtime::Session;

use super::ReferenceString;
use super::bytes::{BLOB, CELL};
use super::point_fft::{self, reversed};
use crate::lists::borrow_all;
use crate::pairing::by_blst::Group;
use crate::pairing::compressed::decode_each;
use crate::pairing::{Engine, random_weights};
use crate::{Fft, msm};

const G2_POWERS: usize = CELL + 1;
/// The bytes of a file. The ceremony's has under one MiB, and twice that in UTF-16.
pub(super) const LARGEST: usize = 8 << 20;

/// The points of a crate that ships them. The tests compare them with the ceremony's file, so no load validates them.
#[cfg(feature = "mainnet-setup")]
pub(super) fn mainnet(session: &Session) -> Result<ReferenceString> {
    let setup = ekzg_trusted_setup::TrustedSetup::default();
    let g1 = setup.g1_monomial.iter().map(|point| G1Affine::from_bytes_unchecked(&point.to_uncompressed()));
    let g2 = setup.g2_monomial.iter().map(|point| G2Affine::from_bytes_unchecked(&point.to_uncompressed()));
    Ok(ReferenceString::trusted(session, g1.collect::<Result<_>>()?, g2.collect::<Result<_>>()?))
}

fn malformed(cause: impl std::fmt::Display) -> Error {
    Error::encoding("setup", cause)
}

/// Points in hexadecimal, each after where the file has it.
type Listed = Vec<(String, String)>;

/// A file's points, of which the monomial ones of G1 may be absent.
struct Lists {
    lagrange: Listed,
    g2: Listed,
    monomial: Listed,
}

impl Lists {
    /// The numbers of points in G1 and G2, and then the lists in the order of the fields.
    fn from_text(text: &str) -> Result<Self> {
        let lines = text.lines().flat_map(|line| line.split('\r')).zip(1..);
        let mut words = lines.flat_map(|(line, number)| {
            line.split_whitespace().map(move |word| (format!("line {number}"), word.into()))
        });
        for (group, count) in [("G1", BLOB), ("G2", G2_POWERS)] {
            let (place, word): (_, String) = words.next().ok_or_else(|| malformed("it holds no points"))?;
            if word.parse() != Ok(count) {
                let stated = word.parse::<u64>().map_or("missing".into(), |stated| stated.to_string());
                return Err(malformed(format_args!(
                    "{place}: the number of points in {group} is {stated}, and must be {count}"
                )));
            }
        }
        let [lagrange, g2] = [BLOB, G2_POWERS].map(|len| words.by_ref().take(len).collect());
        Ok(Self { lagrange, g2, monomial: words.collect() })
    }

    fn from_json(text: &str) -> Result<Self> {
        let json: serde_json::Value =
            serde_json::from_str(text).map_err(|cause| malformed(format_args!("bad JSON: {cause}")))?;
        let list = |key: &str| {
            let entries =
                json[key].as_array().ok_or_else(|| malformed(format_args!("it has no list named {key:?}")))?;
            let word =
                |entry: &serde_json::Value| entry.as_str().map_or_else(|| entry.to_string(), |word| word.trim().into());
            Ok(entries.iter().enumerate().map(|(index, entry)| (format!("{key}[{index}]"), word(entry))).collect())
        };
        let monomial = if json["g1_monomial"].is_null() { Vec::new() } else { list("g1_monomial")? };
        Ok(Self { lagrange: list("g1_lagrange")?, g2: list("g2_monomial")?, monomial })
    }
}

fn decode<C: Group>(session: &Session, name: &str, listed: &Listed, len: usize) -> Result<Vec<Affine<C>>> {
    if listed.len() != len {
        return Err(malformed(format_args!("it has {} {name}, and must have {len}", listed.len())));
    }
    let unhex = |(place, word): &(String, String)| {
        let digits = word.strip_prefix("0x").or(word.strip_prefix("0X")).unwrap_or(word);
        hex::decode(digits).map_err(|cause| malformed(format_args!("{place}: not hexadecimal bytes: {cause}")))
    };
    let encodings = listed.iter().map(unhex).collect::<Result<Vec<_>>>()?;
    let points = decode_each(session, &borrow_all(&encodings))?.into_iter().zip(listed);
    points.map(|(point, (place, _))| point.map_err(|error| error.within(place))).collect()
}

pub(super) fn read(session: &Session, contents: &[u8]) -> Result<ReferenceString> {
    if contents.len() > LARGEST {
        return Err(malformed(format_args!("it is over {} MiB, and so no trusted setup", LARGEST >> 20)));
    }
    // A byte-order mark overrides the encoding.
    let text = encoding_rs::UTF_8.decode(contents).0;
    let lists = if text.trim_start().starts_with('{') { Lists::from_json(&text) } else { Lists::from_text(&text) }?;
    let lagrange = decode::<G1>(session, "Lagrange points of G1", &lists.lagrange, BLOB)?;
    let g2 = decode::<G2>(session, "points of G2", &lists.g2, G2_POWERS)?;
    let refuse = |cause| Err(Error::argument("setup", cause));
    if lagrange[0] == G1Affine::generator() {
        return refuse("it has monomial points of G1 where the Lagrange points belong");
    }
    let g1 = match lists.monomial.len() {
        0 => to_monomial(session, &lagrange)?,
        _ => decode::<G1>(session, "monomial points of G1", &lists.monomial, BLOB)?,
    };
    if (g1[0], g2[0]) != (G1Affine::generator(), G2Affine::generator()) {
        return refuse("the monomial points do not start with the generators");
    }
    let string = ReferenceString::trusted(session, g1, g2);
    string.validate()?;

    let values = random_weights(BLOB)?;
    let mut coefficients = values.clone();
    Fft::new(session, BLOB)?.inverse(&mut coefficients)?;
    if msm(session, &lagrange, &values)? != msm(session, &string.g1, &coefficients)? {
        return refuse("the Lagrange points, in natural order, do not match the monomial ones");
    }
    Ok(string)
}

fn to_monomial(session: &Session, lagrange: &[G1Affine]) -> Result<Vec<G1Affine>> {
    let mut points: Vec<_> = lagrange.iter().copied().map(G1Projective::from).collect();
    Engine::run(session, |engine, _| point_fft::forward(engine, &mut points, BLOB))?;
    G1Projective::batch_to_affine(&(0..BLOB).map(|power| points[reversed(power, BLOB)]).collect::<Vec<_>>())
}
