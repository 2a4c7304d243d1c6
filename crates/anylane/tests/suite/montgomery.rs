//! A kernel of the size of a G2 point addition: thirty dependent Montgomery products of 381 bits.

use anylane::kernel::{Function, Seq, Subroutine, Val, select};
use anylane::prelude::*;
use num_bigint::BigUint;

use crate::support::{Executor, Random};

const LIMBS: usize = 12;
const PRODUCTS: usize = 30;
/// The base field of BLS12-381.
const MODULUS: &[u8] =
    b"1a0111ea397fe69a4b1ba7b6434bacd764774b84f38512bf6730d2a0f6b0f6241eabfffeb153ffffb9feffffffffaaab";

type Number = Val<[u32; LIMBS]>;

fn limbs(number: &BigUint) -> [u32; LIMBS] {
    std::array::from_fn(|index| number.iter_u32_digits().nth(index).unwrap_or(0))
}

/// `a * b / 2^384`, a limb of `b` in each turn of a loop. The modulus leaves the top bits free, so no carry is lost.
fn product(a: Number, b: Number, modulus: [u32; LIMBS], negative_inverse: u32) -> Number {
    let (sum, _) = Seq::range(0u32, LIMBS as u32).fold((Number::zero(), b), |(mut sum, mut rest), _| {
        let (low, mut carry) = a[0].carrying_mul_add(rest[0], 0, sum[0]);
        let multiple = low * negative_inverse;
        let (_, mut other_carry) = multiple.carrying_mul_add(modulus[0], 0, low);
        for index in 1..LIMBS {
            (sum[index], carry) = a[index].carrying_mul_add(rest[0], carry, sum[index]);
            (sum[index - 1], other_carry) = multiple.carrying_mul_add(modulus[index], other_carry, sum[index]);
        }
        sum[LIMBS - 1] = carry + other_carry;
        (1..LIMBS).for_each(|index| rest[index - 1] = rest[index]);
        (sum, rest)
    });
    let (mut reduced, mut borrow) = (sum, Val::from(false));
    (0..LIMBS).for_each(|index| (reduced[index], borrow) = sum[index].borrowing_sub(modulus[index], borrow));
    select(borrow, sum, reduced)
}

fn thirty_products(executor: &Executor) -> Result<()> {
    let (modulus, word) = (BigUint::parse_bytes(MODULUS, 16).unwrap(), BigUint::from(1u64 << 32));
    let (modulus_limbs, negative_inverse) = (limbs(&modulus), limbs(&modulus.modinv(&word).unwrap())[0].wrapping_neg());
    let multiply = Subroutine::new(move |(a, b): (Number, Number)| product(a, b, modulus_limbs, negative_inverse));
    let function = Function::map(|pair: Val<[[u32; LIMBS]; 2]>| {
        (0..PRODUCTS).fold((pair[0], pair[1]), |(a, b), _| (b, multiply.call((a, b)))).1
    });

    let mut random = Random::new(381);
    let mut number = || BigUint::new((0..LIMBS).map(|_| random.bits() as u32).collect()) % &modulus;
    let pairs: Vec<[BigUint; 2]> = (0..40).map(|_| [number(), number()]).collect();
    let found = function.run(executor, &pairs.iter().map(|pair| pair.each_ref().map(limbs)).collect::<Vec<_>>())?;
    let inverse_radix = word.pow(LIMBS as u32).modinv(&modulus).unwrap();
    for ([a, b], found) in pairs.into_iter().zip(found) {
        let (_, expected) = (0..PRODUCTS).fold((a, b), |(a, b), _| (b.clone(), a * b * &inverse_radix % &modulus));
        assert_eq!(found, limbs(&expected));
    }
    Ok(())
}

everywhere!(thirty_products);
