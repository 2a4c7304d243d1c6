//! Points as bytes, alone and in lanes.

use anylane_field::algebra::{Algebra, Field};
use anylane_field::curve::decode::Check;
use anylane_field::curve::{Affine, Encoding, bls12_381, pallas, vesta};
use ark_ec::AffineRepr;
use ark_ff::{BigInteger, PrimeField, Zero};
use pasta_curves::arithmetic::CurveAffine;
use pasta_curves::group::GroupEncoding;
use pasta_curves::group::ff::PrimeField as _;
use rand_chacha::rand_core::Rng;

use crate::oracle::{Theirs, Twinned, decode, every_curve, is_in_group, point, points, random, times};

every_curve!(formats, damage);

/// The compressed and the uncompressed form, as each specification words them.
fn specified<C: Twinned>(point: Theirs<C>) -> [Vec<u8>; 2] {
    let coefficients = |value: <Theirs<C> as AffineRepr>::BaseField| {
        ark_ff::Field::to_base_prime_field_elements(&value).collect::<Vec<_>>()
    };
    let big_endian =
        |value| -> Vec<u8> { coefficients(value).iter().rev().flat_map(|c| c.into_bigint().to_bytes_be()).collect() };
    let (x, y) = point.xy().unwrap_or_default();
    let is_greater = big_endian(y) > big_endian(-y);
    let is_odd = coefficients(y).iter().find(|c| !c.is_zero()).is_some_and(|c| c.into_bigint().is_odd());
    let (mut short, mut long) = (big_endian(x), [big_endian(x), big_endian(y)].concat());
    match (C::ENCODING, point.is_zero()) {
        (Encoding::Zcash, true) => (short[0], long[0]) = (0xc0, 0x40),
        (Encoding::Zcash, false) => short[0] |= if is_greater { 0xa0 } else { 0x80 },
        (Encoding::Eip196, true) => short[0] = 0x40,
        (Encoding::Eip196, false) => short[0] |= if is_greater { 0xc0 } else { 0x80 },
        (Encoding::Pasta, _) => {
            short[0] |= u8::from(is_odd) << 7;
            short.reverse();
            long.chunks_mut(32).for_each(<[u8]>::reverse);
        }
        (Encoding::Sec1, is_identity) => {
            short.insert(0, if is_identity { 0 } else { 2 + u8::from(is_odd) });
            long.insert(0, if is_identity { 0 } else { 4 });
        }
    }
    [short, long]
}

fn formats<C: Twinned>() {
    let (mut encodings, mut on_curve, mut in_group) = (Vec::new(), Vec::new(), Vec::new());
    for theirs in points::<C>() {
        let ours = point::<C>(theirs);
        assert_eq!([ours.to_compressed().as_ref(), ours.to_uncompressed().as_ref()], specified::<C>(theirs));
        encodings.extend(specified::<C>(theirs));
        on_curve.extend([Ok(ours); 2]);
        in_group.extend([if is_in_group::<C>(theirs) { Ok(ours) } else { Err(-10) }; 2]);
    }
    assert_eq!(decode::<C>(&encodings, Check::Curve), on_curve);
    assert_eq!(decode::<C>(&encodings, Check::Group), in_group);
}

/// Encodings with every value of the flags, with a flipped bit, with a byte too few or too many, and with the modulus
/// added to a number.
fn damaged<C: Twinned>() -> Vec<Vec<u8>> {
    let (random, points, mut all) = (&mut random(), points::<C>(), vec![vec![]]);
    let modulus = anylane_field::curve::decode::Coefficient::<C>::MODULUS;
    let modulus = num_bigint::BigUint::from_bytes_le(
        &modulus.as_ref().iter().flat_map(|limb| limb.to_le_bytes()).collect::<Vec<_>>(),
    );
    for bytes in points.iter().step_by(2).flat_map(|&point| specified::<C>(point)) {
        let mut change = |change: &mut dyn FnMut(&mut Vec<u8>)| {
            all.push(bytes.clone());
            change(all.last_mut().unwrap());
        };
        for flags in 0..8 {
            change(&mut |bytes| match C::ENCODING {
                Encoding::Sec1 => bytes[0] = flags,
                Encoding::Pasta => *bytes.last_mut().unwrap() ^= flags << 5,
                _ => bytes[0] ^= flags << 5,
            });
            let bit = random.next_u32() as usize % (8 * bytes.len());
            change(&mut |bytes| bytes[bit / 8] ^= 1 << (bit % 8));
        }
        change(&mut |bytes| bytes.push(0));
        change(&mut |bytes| bytes.truncate(bytes.len() - 1));
        let width = modulus.to_bytes_le().len();
        for index in 0..bytes.len() / width {
            change(&mut |bytes| {
                let number = bytes.rchunks_mut(width).nth(index).unwrap();
                let turn = |number: &mut [u8]| (C::ENCODING != Encoding::Pasta).then(|| number.reverse());
                turn(number);
                number.copy_from_slice(&(num_bigint::BigUint::from_bytes_le(number) + &modulus).to_bytes_le()[..width]);
                turn(number);
            });
        }
    }
    all
}

/// What is accepted is the one encoding of a point of the curve, and each kind of error occurs.
fn damage<C: Twinned>() {
    let encodings = damaged::<C>();
    let (on_curve, in_group) = (decode::<C>(&encodings, Check::Curve), decode::<C>(&encodings, Check::Group));
    for ((bytes, &loose), &strict) in encodings.iter().zip(&on_curve).zip(&in_group) {
        let Ok(ours) = loose else {
            assert_eq!(strict, loose);
            continue;
        };
        let theirs = ours.coordinates().map_or(Theirs::<C>::identity(), |(x, y)| {
            let [x, y] = [x, y].map(|value| {
                let coefficients = (0..C::Base::DEGREE).map(|index| value.coefficient(index).to_le_bytes());
                let coefficients = coefficients.map(|bytes| PrimeField::from_le_bytes_mod_order(bytes.as_ref()));
                ark_ff::Field::from_base_prime_field_elems(coefficients).unwrap()
            });
            Theirs::<C>::new_unchecked(x, y)
        });
        assert!(theirs.is_on_curve() && specified::<C>(theirs).contains(bytes), "{bytes:02x?}");
        assert_eq!(strict, if is_in_group::<C>(theirs) { loose } else { Err(-10) });
    }
    assert!(on_curve.contains(&Err(-8)) && on_curve.contains(&Err(-9)) && !on_curve.contains(&Err(-10)));
}

#[test]
fn one_zero_byte_is_the_identity_in_sec_1_alone() {
    assert_eq!(decode::<crate::oracle::Jubjub>(&[vec![0], vec![2]], Check::Group), [Ok(Affine::identity()), Err(-8)]);
    assert_eq!(decode::<pallas::G1>(&[vec![0]], Check::Group), [Err(-8)]);
}

#[test]
fn blst_gives_the_same_verdicts() {
    macro_rules! compare {
        ($curve:ty, $theirs:ty) => {
            let encodings = damaged::<$curve>();
            for (bytes, ours) in encodings.iter().zip(decode::<$curve>(&encodings, Check::Group)) {
                let theirs = <$theirs>::from_bytes(bytes).and_then(|point| point.validate(false).map(|()| point));
                let theirs = theirs.map(|point| (point.compress(), point.serialize())).map_err(|error| match error {
                    blst::BLST_ERROR::BLST_POINT_NOT_ON_CURVE => -9,
                    blst::BLST_ERROR::BLST_POINT_NOT_IN_GROUP => -10,
                    _ => -8,
                });
                assert_eq!(ours.map(|point| (point.to_compressed(), point.to_uncompressed())), theirs, "{bytes:02x?}");
            }
        };
    }
    compare!(bls12_381::G1, blst::min_sig::Signature);
    compare!(bls12_381::G2, blst::min_pk::Signature);
}

#[test]
fn pasta_curves_gives_the_same_verdicts() {
    fn compare<C: Twinned, T: CurveAffine + GroupEncoding<Repr = [u8; 32]>>() {
        let mut encodings = damaged::<C>();
        encodings
            .extend((1..20).map(|factor| specified::<C>(times::<C>(Theirs::<C>::generator(), [factor]))[0].clone()));
        encodings.retain(|bytes| bytes.len() == 32);
        for (bytes, ours) in encodings.iter().zip(decode::<C>(&encodings, Check::Group)) {
            let theirs = T::from_bytes(bytes[..].try_into().unwrap()).into_option().map(|point| {
                let both = point.coordinates().into_option().map(|both| [both.x().to_repr(), both.y().to_repr()]);
                both.map_or(vec![0; 64], |[x, y]| [x.as_ref(), y.as_ref()].concat())
            });
            assert_eq!(ours.ok().map(|point| point.to_uncompressed().as_ref().to_vec()), theirs, "{bytes:02x?}");
        }
    }
    compare::<pallas::G1, pasta_curves::pallas::Affine>();
    compare::<vesta::G1, pasta_curves::vesta::Affine>();
}
