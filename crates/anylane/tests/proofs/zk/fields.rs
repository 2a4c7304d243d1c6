//! Closures over fields of many widths.

use anylane::curve::{bls12_381, bn254, pallas};
use anylane::field::{Extension, Fp, Fp2, Modulus};
use anylane::kernel::{Function, Kernel, Output, Seq, Struct, Table, Val, select, when};
use anylane::prelude::*;
use num_bigint::BigUint;

use super::elements;
use crate::support::{Executor, assert_same};

anylane::prime_field!(
    #[allow(dead_code)]
    BabyBear,
    modulus = "0x78000001",
    generator = 31
);
anylane::prime_field!(Goldilocks, modulus = "0xffffffff00000001", generator = 7);
anylane::prime_field!(Mersenne127, modulus = "170141183460469231731687303715884105727", generator = 43);
anylane::prime_field!(
    #[allow(dead_code)]
    Secp256k1,
    modulus = "0xfffffffffffffffffffffffffffffffffffffffffffffffffffffffefffffc2f",
    generator = 3
);
anylane::prime_field!(
    #[allow(dead_code)]
    Mnt753,
    modulus = "0x1c4c62d92c41110229022eee2cdadb7f997505b8fafed5eb7e8f96c97d87307fdb925e8a0ed8d99d124d9a15af79db11\
        7e776f218059db80f0da5cb537e38685acce9767254a4638810719ac425f0e39d54522cdd119f5e9063de245e8001",
    generator = 17
);
anylane::quadratic_extension!(Goldilocks2, base = Goldilocks, non_residue = "7");

fn integer<M: Modulus>(element: Fp<M>) -> BigUint {
    BigUint::from_bytes_le(element.to_le_bytes().as_ref())
}

fn prime<M: Modulus>() -> BigUint {
    integer(-Fp::<M>::ONE) + 1u32
}

/// Elements that are held as numbers at each boundary of a word, a digit or the prime; and random ones.
fn samples<M: Modulus>() -> Vec<Fp<M>> {
    let unit = Fp::<M>::from(2).pow([8 * size_of::<Fp<M>>() as u64]).inverse().unwrap();
    let boundaries = (0..Fp::<M>::BITS).filter(|bit| bit % 32 == 0 || bit % 52 == 0 || bit + 1 == Fp::<M>::BITS);
    let near =
        boundaries.map(|bit| unit * Fp::from(2).pow([bit.into()])).flat_map(|at| [at, at - unit, -at, unit - at]);
    near.chain(elements(1, 8)).collect()
}

fn arithmetic_in<M: Modulus>(session: &Session) -> Result<()> {
    let (samples, p) = (samples::<M>(), prime::<M>());
    let beside = |shift: usize| samples.iter().zip(samples.iter().cycle().skip(shift)).map(|(&a, &b)| (a, b));
    let (left, right): (Vec<_>, Vec<_>) = [0, 1, 2, 3, 7].into_iter().flat_map(beside).unzip();
    let function = Function::map(|(a, b): (Val<Fp<M>>, Val<Fp<M>>)| ([a + b, a - b, a * b], a.eq(b)));
    let (results, equal) = function.run(session, (&left, &right))?;
    for (index, (a, b)) in left.into_iter().map(integer).zip(right.into_iter().map(integer)).enumerate() {
        let expected =
            [&a + &b, &a + &p - &b, &a * &b].map(|result| Fp::from_le_bytes_reduced(&(result % &p).to_bytes_le()));
        assert_eq!((results[index], equal[index]), (expected, a == b), "{a} and {b} modulo {p}");
    }
    Ok(())
}

fn arithmetic(executor: &Executor) -> Result<()> {
    arithmetic_in::<BabyBearModulus>(executor)?;
    arithmetic_in::<GoldilocksModulus>(executor)?;
    arithmetic_in::<Mersenne127Modulus>(executor)?;
    arithmetic_in::<bls12_381::FrModulus>(executor)?;
    arithmetic_in::<pallas::FqModulus>(executor)?;
    arithmetic_in::<Secp256k1Modulus>(executor)?;
    arithmetic_in::<bls12_381::FqModulus>(executor)?;
    arithmetic_in::<Mnt753Modulus>(executor)
}

/// Long enough to be rolled or outlined, with values that are used again, a choice in its midst, and two fields.
fn long_formulas(executor: &Executor) -> Result<()> {
    type Pair = (Val<bn254::Fr>, Val<Goldilocks>);
    let function = Function::map(|(x, y): Pair| {
        let (mut a, mut b, mut c) = (x, x.double(), y);
        for turn in 0..40u64 {
            (a, b, c) = (b, a * b - x + bn254::Fr::from(turn), c.square() - y);
            b = if turn % 16 == 5 { select(a.is_zero(), x, -b) } else { b };
        }
        (a + b, c)
    });
    let (xs, ys) = ([elements(1, 9), vec![Fp::ZERO]].concat(), elements(2, 10));
    let (found_x, found_y) = function.run(executor, (&xs, &ys))?;
    let (p, q) = (prime::<bn254::FrModulus>(), prime::<GoldilocksModulus>());
    for (index, (x, y)) in xs.into_iter().map(integer).zip(ys.into_iter().map(integer)).enumerate() {
        let (mut a, mut b, mut c) = (x.clone(), &x * 2u32 % &p, y.clone());
        for turn in 0..40u64 {
            (a, b, c) = (b.clone(), (a * b + &p - &x + turn) % &p, (&c * &c + &q - &y) % &q);
            if turn % 16 == 5 {
                b = if a == BigUint::ZERO { x.clone() } else { (&p - b) % &p };
            }
        }
        assert_eq!((integer(found_x[index]), integer(found_y[index])), ((a + b) % &p, c));
    }
    Ok(())
}

fn powers_and_integers(executor: &Executor) -> Result<()> {
    let (values, p) = ([vec![Mersenne127::ZERO], elements(1, 6)].concat(), prime::<Mersenne127Modulus>());
    let powers = Function::map(|x: Val<Mersenne127>| [x.pow([0]), x.pow([5]), x.pow([1 << 40 | 3, 1]), x.recip()]);
    for (&x, found) in values.iter().zip(powers.run(executor, &values)?) {
        let exponents = [0u128, 5, 1 << 64 | 1 << 40 | 3, (1 << 127) - 3];
        assert_eq!(found.map(integer), exponents.map(|exponent| integer(x).modpow(&exponent.into(), &p)));
    }
    let through = Function::map(|n: Val<u64>| {
        (Val::<BabyBear>::from_integer(n).to_words()[0], Val::<Mersenne127>::from_integer(n.cast::<u32>()))
    });
    let integers = [0, 1, 0x7800_0001, 1 << 32, u64::MAX];
    let (residues, widened) = through.run(executor, &integers)?;
    assert_same(&residues, integers.map(|n| (n % 0x7800_0001) as u32));
    assert_same(&widened.into_iter().map(integer).collect::<Vec<_>>(), integers.map(|n| (n as u32).into()));
    Ok(())
}

fn extension<E: Extension>(session: &Session) -> Result<()> {
    let (p, square) = (prime::<E::Modulus>(), integer(E::NON_RESIDUE));
    let values: Vec<Fp2<E>> = elements(1, 10).chunks(2).map(|pair| Fp2::new(pair[0], pair[1])).collect();
    let integers = |x: Fp2<E>| [integer(x.c0), integer(x.c1)];
    let product = |x: Fp2<E>, y: Fp2<E>| {
        let ([a, b], [c, d]) = (integers(x), integers(y));
        [(&a * &c + &b * &d * &square) % &p, (a * d + b * c) % &p]
    };
    let function = Function::map_with(|y: Val<Fp2<E>>, x: Val<Fp2<E>>| {
        [x * y, x.square(), x.recip(), Fp2::new(x.c1, x.c0).into_val()]
    });
    for (&x, [times, squared, inverse, swapped]) in values.iter().zip(function.run_with(session, &values, &values[0])?)
    {
        assert_eq!([times, squared].map(integers), [product(x, values[0]), product(x, x)]);
        assert_eq!((product(x, inverse), swapped), (integers(Fp2::ONE), Fp2::new(x.c1, x.c0)));
    }
    Ok(())
}

fn extensions(executor: &Executor) -> Result<()> {
    assert_eq!(Goldilocks2::ONE.c0, Goldilocks::ONE);
    extension::<Goldilocks2Extension>(executor)?;
    extension::<bn254::Fq2Extension>(executor)
}

/// An element goes wherever a number does: structs, tables, loops, branches, shuffles and workgroup memory.
fn in_every_place(executor: &Executor) -> Result<()> {
    #[derive(Clone, Copy, Struct)]
    struct Settings {
        negates: bool,
        start: Mersenne127,
    }
    let (weights, mut values) = (elements(1, 3), elements(2, 32));
    let kernel = Kernel::with_config(32, |settings: Val<Settings>, group, values: Output<Mersenne127>| {
        let (shared, weights, index) = (group.shared::<Mersenne127>(32), Table::new(&weights), group.local_index());
        let own = values.read(index);
        shared.write(index, own * group.shuffle_xor(own, 1));
        group.barrier();
        let sum = Seq::range(0u32, 3u32)
            .fold(settings.start, |sum, turn| sum + weights.read(turn) * shared.read((index + turn) % 32));
        values.write(index, when(settings.negates, || -sum).otherwise(|| sum));
    });
    let (p, given) = (prime::<Mersenne127Modulus>(), values.iter().copied().map(integer).collect::<Vec<_>>());
    kernel.launch_with(executor, 1, &mut values, &Settings { negates: true, start: Fp::from(9) })?;
    for (index, found) in values.into_iter().enumerate() {
        let terms =
            (0..3).map(|turn| integer(weights[turn]) * &given[(index + turn) % 32] * &given[((index + turn) % 32) ^ 1]);
        assert_eq!(integer(found), &p - (terms.sum::<BigUint>() + 9u32) % &p);
    }
    Ok(())
}

in_all_lanes!(arithmetic, long_formulas, powers_and_integers, extensions, in_every_place);
