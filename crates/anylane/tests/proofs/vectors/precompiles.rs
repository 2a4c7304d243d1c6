//! The published cases of Ethereum's curve precompiles (EIP-196 and EIP-2537).

use anylane::curve::{Affine, Curve, bls12_381, bn254};
use anylane::field::Fp;
use anylane::prelude::*;
use anylane::{bls, zk};

use super::{bytes, json, list};
use crate::support::Executor;

on!(every_msm: haswell, icelake, neon; slow: serial);
on!(maps_and_pairings: serial, haswell, icelake, neon);
on!(short_msms: simulator, cuda; slow: webgpu, webgpu_core, opencl);

/// Why a precompile fails: the code of our error, or `None` where the framing is wrong.
type Outcome<T> = std::result::Result<T, Option<i32>>;

pub struct Case {
    name: String,
    input: Vec<u8>,
    expected: Outcome<Vec<u8>>,
}

/// The cases in these files, of which there must be `count`; or none, if the test is skipped.
fn cases(files: &[String], count: usize) -> Vec<Case> {
    let Some(files) = files.iter().map(|file| json(file)).collect::<Option<Vec<_>>>() else { return Vec::new() };
    let case = |case: &serde_json::Value| {
        let expected = match case["ExpectedError"].as_str() {
            None => Ok(bytes(&case["Expected"])),
            Some("invalid input length" | "invalid field element top bytes") => Err(None),
            Some("invalid fp.Element encoding") => Err(Some(-8)),
            Some("invalid point: not on curve") => Err(Some(-9)),
            Some(error) if error.ends_with("not on correct subgroup") => Err(Some(-10)),
            Some(error) => panic!("no code stands for {error:?}"),
        };
        Case { name: case["Name"].to_string(), input: bytes(&case["Input"]), expected }
    };
    let cases: Vec<_> = files.iter().flat_map(list).map(case).collect();
    assert_eq!(cases.len(), count);
    cases
}

fn check(cases: impl IntoIterator<Item = Case>, precompile: impl Fn(&[u8]) -> Outcome<Vec<u8>>) {
    cases.into_iter().for_each(|case| assert_eq!(precompile(&case.input), case.expected, "{}", case.name));
}

fn coded<T>(result: Result<T>) -> Outcome<T> {
    result.map_err(|error| Some(error.code()))
}

fn numbers(bytes: &[u8]) -> Outcome<Vec<bls12_381::Fq>> {
    bytes.chunks(64).map(|bytes| coded(Fp::from_be_bytes(bytes.strip_prefix(&[0; 16]).ok_or(None)?))).collect()
}

/// A group of BLS12-381, with points as EIP-2537 writes them.
pub trait Group: Curve {
    const TITLE: &str;
    /// The bytes of a point.
    const LEN: usize;
    const MSM_CASES: usize;

    fn element(coefficients: &[bls12_381::Fq]) -> Self::Base;
    fn coefficients(element: Self::Base) -> Vec<bls12_381::Fq>;

    /// Both the valid and the failing cases of an operation.
    fn cases(operation: &str, suffix: &str, count: usize) -> Vec<Case> {
        let name = format!("bls{}{operation}.json", Self::TITLE);
        cases(&[format!("eip2537/{name}{suffix}"), format!("eip2537/fail-{name}")], count)
    }

    fn read(bytes: &[u8], new: fn(Self::Base, Self::Base) -> Result<Affine<Self>>) -> Outcome<Affine<Self>> {
        let numbers = numbers(bytes)?;
        let (x, y) = numbers.split_at(numbers.len() / 2);
        let is_identity = numbers.iter().all(|number| number.is_zero());
        if is_identity { Ok(Affine::identity()) } else { coded(new(Self::element(x), Self::element(y))) }
    }

    fn write(point: Affine<Self>) -> Vec<u8> {
        let (x, y) = point.coordinates().unwrap_or_default();
        let numbers = [x, y].into_iter().flat_map(Self::coefficients);
        numbers.flat_map(|number| [0; 16].into_iter().chain(number.to_be_bytes())).collect()
    }

    fn term(bytes: &[u8]) -> Outcome<(Affine<Self>, Fp<Self::Order>)> {
        let (point, scalar) = bytes.split_at_checked(Self::LEN).filter(|(_, scalar)| scalar.len() == 32).ok_or(None)?;
        Ok((Self::read(point, Affine::new)?, Fp::from_be_bytes_reduced(scalar)))
    }
}

impl Group for bls12_381::G1 {
    const TITLE: &str = "G1";
    const LEN: usize = 128;
    const MSM_CASES: usize = 154 + 7;

    fn element(coefficients: &[bls12_381::Fq]) -> Self::Base {
        coefficients[0]
    }

    fn coefficients(element: Self::Base) -> Vec<bls12_381::Fq> {
        vec![element]
    }
}

impl Group for bls12_381::G2 {
    const TITLE: &str = "G2";
    const LEN: usize = 256;
    const MSM_CASES: usize = 153 + 7;

    fn element(coefficients: &[bls12_381::Fq]) -> Self::Base {
        bls12_381::Fq2::new(coefficients[0], coefficients[1])
    }

    fn coefficients(element: Self::Base) -> Vec<bls12_381::Fq> {
        vec![element.c0, element.c1]
    }
}

fn sums_and_multiples<G: Group>() {
    check(G::cases("Add", "", 112 + 6), |input| {
        let (a, b) = input.split_at_checked(G::LEN).filter(|(_, b)| b.len() == G::LEN).ok_or(None)?;
        Ok(G::write((G::read(a, Affine::new_unchecked)? + G::read(b, Affine::new_unchecked)?).to_affine()))
    });
    check(G::cases("Mul", "", 11 + 7), |input| G::term(input).map(|(point, scalar)| G::write((point * scalar).into())));
}

#[test]
fn bls12_381_sums_and_multiples() {
    sums_and_multiples::<bls12_381::G1>();
    sums_and_multiples::<bls12_381::G2>();
}

/// Each input is given often enough to reach the lanes.
fn maps_and_pairings(session: &Executor) -> Result<()> {
    use bls12_381::{G1, G2};
    let both =
        |name: &str, count| cases(&[format!("eip2537/bls{name}.json"), format!("eip2537/fail-bls{name}.json")], count);
    fn element<G: Group>(input: &[u8]) -> Outcome<[G::Base; 3]> {
        if input.len() == G::LEN / 2 { Ok([G::element(&numbers(input)?); 3]) } else { Err(None) }
    }
    check(both("MapG1", 105 + 5), |input| Ok(G1::write(bls::map_to_g1(session, &element::<G1>(input)?).unwrap()[2])));
    check(both("MapG2", 105 + 5), |input| Ok(G2::write(bls::map_to_g2(session, &element::<G2>(input)?).unwrap()[2])));
    check(both("Pairing", 106 + 9), |input| {
        if input.is_empty() || !input.len().is_multiple_of(G1::LEN + G2::LEN) {
            return Err(None);
        }
        let pair =
            |bytes: &[u8]| Ok((G1::read(&bytes[..G1::LEN], Affine::new)?, G2::read(&bytes[G1::LEN..], Affine::new)?));
        let pairs = input.chunks(G1::LEN + G2::LEN).map(pair).collect::<Outcome<Vec<_>>>()?;
        Ok([0; 31].into_iter().chain([bls::pairing_check(session, &pairs.repeat(3)).unwrap().into()]).collect())
    });
    Ok(())
}

/// EIP-196 pads its input with zeros, and ignores what is left over.
fn padded<const N: usize>(input: &[u8]) -> [u8; N] {
    std::array::from_fn(|index| input.get(index).copied().unwrap_or(0))
}

fn bn254_term(input: &[u8]) -> Outcome<(bn254::G1Affine, bn254::Fr)> {
    let input = padded::<96>(input);
    Ok((coded(Affine::from_bytes(&input[..64]))?, Fp::from_be_bytes_reduced(&input[64..])))
}

fn bn254_multiples() -> Vec<Case> {
    cases(&["bn254/bn256ScalarMul.json".into()], 19)
}

#[test]
fn bn254_pairings() {
    check(cases(&["bn254/bn256Pairing.json".into()], 14), |input| {
        let pair =
            |bytes: &[u8]| Ok((coded(Affine::from_bytes(&bytes[..64]))?, coded(Affine::from_bytes(&bytes[64..]))?));
        let pairs = input.chunks(192).map(pair).collect::<Outcome<Vec<_>>>()?;
        Ok([0; 31].into_iter().chain([bn254::pairing_check(&pairs).into()]).collect())
    });
}

#[test]
fn bn254_sums_and_multiples() {
    check(cases(&["bn254/bn256Add.json".into()], 16), |input| {
        let [a, b] = [0, 64].map(|start| coded(bn254::G1Affine::from_bytes(&padded::<128>(input)[start..][..64])));
        Ok((a? + b?).to_affine().to_uncompressed().into())
    });
    check(bn254_multiples(), |input| {
        bn254_term(input).map(|(point, scalar)| (point * scalar).to_affine().to_uncompressed().into())
    });
}

/// The MSM cases that have at most `most_terms` terms, and BN254's multiplications as sums of one term.
fn msms(executor: &Executor, most_terms: usize) -> Result<()> {
    fn group<G: Group>(session: &Session, most_terms: usize) {
        let cases = G::cases("MultiExp", ".gz", G::MSM_CASES).into_iter();
        check(cases.filter(|case| case.input.len() / (G::LEN + 32) <= most_terms), |input| {
            if input.is_empty() || !input.len().is_multiple_of(G::LEN + 32) {
                return Err(None);
            }
            let (points, scalars): (Vec<_>, Vec<_>) = input.chunks(G::LEN + 32).map(G::term).collect::<Outcome<_>>()?;
            Ok(G::write(zk::msm(session, &points, &scalars).unwrap()))
        });
    }
    group::<bls12_381::G1>(executor, most_terms);
    group::<bls12_381::G2>(executor, most_terms);
    check(bn254_multiples(), |input| {
        bn254_term(input)
            .map(|(point, scalar)| zk::msm(executor, &[point], &[scalar]).unwrap().to_uncompressed().into())
    });
    Ok(())
}

fn every_msm(executor: &Executor) -> Result<()> {
    msms(executor, usize::MAX)
}

fn short_msms(executor: &Executor) -> Result<()> {
    msms(executor, 2)
}
