//! Each kind of lane against `num-bigint`, for primes of many widths.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::collections::HashMap;

use anylane_field::algebra::{self, select};
use anylane_field::limbs::Array;
use anylane_field::packed::{self, FieldOperation, Packed, Task, WordLanes};
use anylane_field::{Extension, Fp, Fp2, Modulus, RawField, prime_field, quadratic_extension};
use num_bigint::BigUint;
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};

fn integer(limbs: &[u64]) -> BigUint {
    BigUint::from_bytes_le(&limbs.iter().flat_map(|limb| limb.to_le_bytes()).collect::<Vec<_>>())
}

fn prime<M: Modulus>() -> BigUint {
    integer(Fp::<M>::MODULUS.as_ref())
}

/// The value that an element's bytes in memory stand for, found without the library's arithmetic.
fn value<M: Modulus>(element: Fp<M>) -> BigUint {
    let (p, residue) = (prime::<M>(), integer(element.residue().as_ref()));
    assert!(residue < p, "{element:?} is not reduced");
    thread_local!(static INVERSES: RefCell<HashMap<BigUint, BigUint>> = RefCell::default());
    let inverse_radix = || (BigUint::from(1u32) << (64 * M::Limbs::LEN)).modinv(&p).unwrap();
    INVERSES.with_borrow_mut(|known| residue * &*known.entry(p.clone()).or_insert_with(inverse_radix) % &p)
}

/// Elements whose residues lie at each boundary of a word, a digit or the prime, and random ones.
fn samples<M: Modulus>() -> Vec<Fp<M>> {
    let (p, one) = (prime::<M>(), BigUint::from(1u32));
    let boundaries =
        (0..=p.bits()).filter(|bit| [29, 32, 52].iter().any(|width| bit % width == 0) || bit + 1 == p.bits());
    let near = boundaries.map(|bit| &one << bit).chain([&p / 2u32]).flat_map(|at| [&at - 1u32, at]);
    let residues = near.flat_map(|residue| [(&p - &residue % &p) % &p, residue % &p]);
    let limbs = |residue: BigUint| M::Limbs::from_fn(|limb| residue.iter_u64_digits().nth(limb).unwrap_or(0));
    let mut samples: Vec<Fp<M>> = residues.map(limbs).map(Fp::from_residue).collect();
    let mut generator = ChaCha8Rng::seed_from_u64(1);
    samples.extend([Fp::ONE, -Fp::ONE]);
    samples.resize_with((samples.len() + 16).next_multiple_of(8), || Fp::random(&mut generator));
    samples
}

/// Each sample beside each of a spread of others, itself among them.
fn pairs<M: Modulus>() -> [Vec<Fp<M>>; 2] {
    let samples = samples::<M>();
    let (len, stride) = (samples.len(), samples.len().div_ceil(24));
    let indices = (0..len).step_by(stride).flat_map(|shift| (0..len).map(move |index| (index, (index + shift) % len)));
    let (a, b) = indices.map(|(a, b)| (samples[a], samples[b])).unzip();
    [a, b]
}

struct Arithmetic;

impl<M: Modulus> Task<M> for Arithmetic {
    type Output = ();

    fn run<P: Packed<Scalar = Fp<M>>>(self) {
        let ([left, right], p) = (pairs::<M>(), prime::<M>());
        for (left, right) in left.chunks(P::LANES).zip(right.chunks(P::LANES)) {
            let (a, b, constant) = (P::load(left), P::load(right), right[0]);
            // Differences lie near the top of the lazy range, and `a + -a` may be the prime itself.
            let (high, nothing) = (P::splat(Fp::ZERO) - a, a + -a - a + a);
            let (fixed, turned) = (P::splat(constant), P::settle(P::turn(&high.loosen(), &P::twiddle(constant))));
            let results = [a + b, a - b, a * b, a.square(), high * (high + high), nothing, fixed, turned];
            let results = results.map(packed::scatter::<Fp<M>, P>);
            let mut scaled = [Fp::ZERO; packed::MOST_LANES];
            (P::load_scaled(left) * b - P::load_scaled(right)).store_scaled(&mut scaled);
            let smaller = packed::scatter::<Fp<M>, P>(select(P::from_bits(0x55), a, b));
            assert_eq!(P::to_bits(nothing.zeros()).count_ones() as usize, P::LANES);
            for lane in 0..P::LANES {
                let (x, y, c) = (value(left[lane]), value(right[lane]), value(constant));
                let turned = (&p - &x) * &c;
                let expected = [&x + &y, &x + &p - &y, &x * &y, &x * &x, 2u32 * &x * &x, p.clone(), c, turned];
                assert_eq!(results.map(|lanes| value(lanes[lane])), expected.map(|integer| integer % &p));
                assert_eq!(value(scaled[lane]), (&x * &y + &p - &y) % &p);
                assert_eq!(smaller[lane], if lane % 2 == 0 { left[lane] } else { right[lane] });
                assert_eq!(P::to_bits((a - b).zeros()) >> lane & 1 == 1, x == y);
            }
        }
    }
}

/// Factors that are left unreduced, from elements that are gathered one by one.
struct LooseProducts;

impl<M: Modulus> Task<M> for LooseProducts {
    type Output = ();

    fn run<P: Packed<Scalar = Fp<M>>>(self) {
        let ([left, right], p) = (pairs::<M>(), prime::<M>());
        for (left, right) in left.chunks(P::LANES).zip(right.chunks(P::LANES)) {
            let (a, b) = (P::load(left), P::load(right));
            // Scaled, the samples' own boundaries reach the digits. The map is linear in them, so the factor cancels.
            let (scaled, mut sums) = ([left, right].map(P::load_scaled), [[Fp::ZERO; packed::MOST_LANES]; 2]);
            if let Some(product) = P::complex_product(scaled.each_ref(), [&a, &b]) {
                product.into_iter().zip(&mut sums).for_each(|(part, sums)| part.store_scaled(sums));
                for lane in 0..P::LANES {
                    let (x, y) = (value(left[lane]), value(right[lane]));
                    let expected = [(&x + &y) * (&x + &p - &y) % &p, 2u32 * x * y % &p];
                    assert_eq!(sums.map(|sums| value(sums[lane])), expected);
                }
            }
            let backwards = P::gather_scaled(std::array::from_fn(|lane| &left[P::LANES - 1 - lane % P::LANES]));
            let (high, mut gathered) = (-a, [Fp::ZERO; packed::MOST_LANES]);
            backwards.store_scaled(&mut gathered);
            assert!(gathered[..P::LANES].iter().eq(left.iter().rev()));
            let products =
                [high.loose_difference(None, b) * high, a.loose_difference(Some(P::from_bits(0x55)), b) * high];
            for (index, product) in products.map(packed::scatter::<Fp<M>, P>).iter().enumerate() {
                for lane in 0..P::LANES {
                    let (x, y) = (value(left[lane]), value(right[lane]));
                    let first = if index == 0 || lane % 2 == 0 { x.clone() } else { &p - &x };
                    assert_eq!(value(product[lane]), (first + y) * x % &p);
                }
            }
            let loose = [high.loose_difference(None, b), b.loose_difference(Some(P::from_bits(0xff)), a)];
            if let Some(product) = P::complex_product(loose.each_ref(), [&high, &b]) {
                let [real, imaginary] = product.map(packed::scatter::<Fp<M>, P>);
                for lane in 0..P::LANES {
                    let (x, y) = (value(left[lane]), value(right[lane]));
                    assert_eq!(value(real[lane]), (&x + &y) * (&x + &y) % &p);
                    assert_eq!(value(imaginary[lane]), (&x + &y) * (&x + &p - &y) % &p);
                }
            }
        }
    }
}

fn arithmetic<M: Modulus>() {
    packed::kinds().for_each(|level| packed::widest::<M, _>(level, Arithmetic));
    packed::kinds().for_each(|level| packed::widest::<M, _>(level, LooseProducts));
    let [left, right] = pairs::<M>();
    for (a, b) in left.into_iter().zip(right) {
        let product = Fp::<M>::from_residue(M::FIELD.multiply_portably(a.residue(), b.residue()));
        assert_eq!(value(product), value(a) * value(b) % prime::<M>());
    }
}

fn lanes_of_words<M: Modulus>() {
    let ([left, right], words) = (pairs::<M>(), 2 * M::Limbs::LEN);
    let places: Vec<usize> = (0..3 * words).map(|word| 32 * word).collect();
    let split = |values: &[Fp<M>], word: usize| -> [u32; 8] {
        std::array::from_fn(|lane| (values[lane].residue().as_ref()[word / 2] >> (word % 2 * 32)) as u32)
    };
    for (a, b) in left.chunks(8).zip(right.chunks(8)) {
        for operation in [FieldOperation::Add, FieldOperation::Sub, FieldOperation::Mul] {
            let expected: Vec<Fp<M>> =
                a.iter().zip(b).map(|(&a, &b)| [a + b, a - b, a * b][operation as usize]).collect();
            for level in packed::kinds() {
                let mut memory: Vec<[u32; 8]> =
                    (0..3 * words).map(|word| split([a, b, a][word / words], word % words)).collect();
                let lanes = WordLanes { start: memory.as_mut_ptr().cast(), places: &places };
                // SAFETY: the places are those of `memory`.
                unsafe { packed::WordArithmetic::new(M::FIELD, level).apply(operation, lanes) };
                assert!((0..words).all(|word| memory[2 * words + word] == split(&expected, word)), "{operation:?}");
            }
        }
    }
}

fn inverses_powers_and_roots<M: Modulus>() {
    let (samples, p) = (samples::<M>(), prime::<M>());
    let mut inverses = samples.repeat(5);
    Fp::invert_all(&mut inverses);
    assert_eq!(inverses, inverses[..samples.len()].repeat(5));
    for (index, &x) in samples.iter().enumerate() {
        assert_eq!(x.inverse().map(value), value(x).modinv(&p));
        assert_eq!(inverses[index], x.inverse().unwrap_or_default());
        let exponent = *samples[(index * 7) % samples.len()].residue();
        assert_eq!(value(x.pow(exponent)), value(x).modpow(&integer(exponent.as_ref()), &p));
        assert_eq!(value(algebra::power(x, &[index as u64])), value(x).modpow(&index.into(), &p));
        let is_square = value(x).modpow(&(&p / 2u32), &p) <= 1u32.into();
        assert_eq!(x.sqrt().map(|root| value(root).pow(2) % &p), is_square.then(|| value(x)));
    }
    let order = 1 << Fp::<M>::TWO_ADICITY;
    assert_eq!(value(Fp::<M>::root_of_unity(order).unwrap()), value(Fp::<M>::GENERATOR).modpow(&(&p / order), &p));
    assert_eq!([0, 3, 2 * order].map(Fp::<M>::root_of_unity), [None; 3]);
}

fn bytes_and_text<M: Modulus>() {
    let (p, mut generator) = (prime::<M>(), ChaCha8Rng::seed_from_u64(2));
    let padded = |integer: &BigUint| M::Bytes::from_fn(|index| integer.to_bytes_le().get(index).copied().unwrap_or(0));
    let samples = samples::<M>();
    for (&x, &y) in samples.iter().zip(&samples[1..]) {
        let (n, mut bytes) = (value(x), padded(&value(x)));
        assert_eq!((x.to_le_bytes().as_ref(), Fp::from_le_bytes(bytes.as_ref()).unwrap()), (bytes.as_ref(), x));
        bytes.as_mut().reverse();
        assert_eq!((x.to_be_bytes().as_ref(), Fp::from_be_bytes(bytes.as_ref()).unwrap()), (bytes.as_ref(), x));
        let texts = [format!("{n}"), format!("{n:#x}"), format!("{n:#0200X}")];
        assert_eq!([format!("{x}"), format!("{x:#x}"), format!("{x:#0200X}")], texts);
        assert_eq!(texts.map(|text| text.parse::<Fp<M>>().unwrap()), [x; 3]);
        assert_eq!(x.cmp(&y), n.cmp(&value(y)));
    }
    for len in 0..200 {
        let bytes: Vec<u8> =
            (0..len).map(|_| generator.next_u32() as u8 | if len % 2 == 0 { 0xff } else { 0 }).collect();
        assert_eq!(value(Fp::<M>::from_be_bytes_reduced(&bytes)), BigUint::from_bytes_be(&bytes) % &p);
        assert_eq!(value(Fp::<M>::from_le_bytes_reduced(&bytes)), BigUint::from_bytes_le(&bytes) % &p);
    }
    assert_eq!(value(Fp::<M>::from(u64::MAX)), u64::MAX % &p);

    let refusal = |result: anylane_core::Result<Fp<M>>| result.unwrap_err().message().to_owned();
    assert!(refusal(Fp::from_le_bytes(padded(&p).as_ref())).contains("not below the modulus"));
    assert!(refusal(Fp::from_be_bytes(&[0; 100])).contains("bytes, not 100"));
    for text in [p.to_string(), "9".repeat(400)] {
        assert!(refusal(text.parse()).contains("not below the modulus"));
    }
    for text in ["", "0x", "-1", "1 ", "1f", "0xg", "1.0", "١"] {
        assert!(refusal(text.parse()).contains("is not a decimal"), "{text}");
    }
}

macro_rules! fields {
    ($($name:ident: $modulus:literal, $generator:literal;)*) => {$(
        mod $name {
            super::prime_field!(#[allow(dead_code)] pub Field, modulus = $modulus, generator = $generator);

            #[test]
            fn arithmetic() {
                super::arithmetic::<FieldModulus>();
                super::lanes_of_words::<FieldModulus>();
            }

            #[test]
            fn inverses_powers_and_roots() {
                super::inverses_powers_and_roots::<FieldModulus>();
            }

            #[test]
            fn bytes_and_text() {
                super::bytes_and_text::<FieldModulus>();
            }
        }
    )*};
}

fields! {
    bits_2: "3", 2;
    bits_31: "0x78000001", 31;
    bits_64: "0xffffffff00000001", 7;
    bits_127: "170141183460469231731687303715884105727", 43;
    bits_255: "0x73eda753299d7d483339d80809a1d80553bda402fffe5bfeffffffff00000001", 7;
    bits_256: "0xfffffffffffffffffffffffffffffffffffffffffffffffffffffffefffffc2f", 3;
    bits_320: "0xffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff3b", 2;
    bits_381: "0x1a0111ea397fe69a4b1ba7b6434bacd764774b84f38512bf6730d2a0f6b0f6241eabfffeb153ffffb9feffffffffaaab", 2;
    bits_384: "0xfffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffeffffffff0000000000000000ffffffff", 19;
    bits_753: "0x1c4c62d92c41110229022eee2cdadb7f997505b8fafed5eb7e8f96c97d87307fdb925e8a0ed8d99d124d9a15af79db26\
        c5c28c859a99b3eebca9429212636b9dff97634993aa4d6c381bc3f0057974ea099170fa13a4fd90776e240000001", 17;
    bits_768: "0xffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff\
        fffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffcc7", 7;
}

quadratic_extension!(Complex, base = bits_381::Field, non_residue = "-1");
quadratic_extension!(Goldilocks2, base = bits_64::Field, non_residue = "7");

fn extension<E: Extension>() {
    let (samples, p, square) = (samples::<E::Modulus>(), prime::<E::Modulus>(), value(E::NON_RESIDUE));
    let mut elements: Vec<Fp2<E>> = samples.windows(2).map(|pair| Fp2::new(pair[0], pair[1])).collect();
    elements.extend(samples.iter().map(|&x| Fp2::from(x)).chain([Fp2::ZERO]));
    let values = |x: Fp2<E>| [value(x.c0), value(x.c1)];
    let product = |x: Fp2<E>, y: Fp2<E>| {
        let ([a, b], [c, d]) = (values(x), values(y));
        [(&a * &c + &b * &d * &square) % &p, (a * d + b * c) % &p]
    };
    for (&x, &y) in elements.iter().zip(elements.iter().rev()) {
        assert_eq!((values(x * y), values(x.square())), (product(x, y), product(x, x)));
        assert_eq!(x.inverse().map(|inverse| product(x, inverse)), (!x.is_zero()).then(|| values(Fp2::ONE)));
        let [a, b] = values(x);
        let is_square = ((&a * &a + (&p - &square) * &b * &b) % &p).modpow(&(&p / 2u32), &p) <= 1u32.into();
        assert_eq!(x.sqrt().map(|root| product(root, root)), is_square.then(|| values(x)));
    }
}

#[test]
fn quadratic_extensions() {
    extension::<ComplexExtension>();
    extension::<Goldilocks2Extension>();
}
