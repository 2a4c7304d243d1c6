//! Arithmetic modulo a word, for constants and tables; and the search for primes and their roots of unity.

use std::iter::successors;

pub(crate) fn multiply(a: u64, b: u64, modulus: u64) -> u64 {
    (u128::from(a) * u128::from(b) % u128::from(modulus)) as u64
}

pub(crate) fn power(base: u64, exponent: u64, modulus: u64) -> u64 {
    (0..u64::BITS - exponent.leading_zeros()).rev().fold(1, |result, bit| {
        let square = multiply(result, result, modulus);
        if exponent >> bit & 1 == 1 { multiply(square, base, modulus) } else { square }
    })
}

/// By Fermat's little theorem.
pub(crate) fn inverse(value: u64, prime: u64) -> u64 {
    power(value, prime - 2, prime)
}

/// The geometric sequence from `first`.
pub(crate) fn series(first: u64, ratio: u64, modulus: u64) -> impl Iterator<Item = u64> {
    successors(Some(first), move |&term| Some(multiply(term, ratio, modulus)))
}

/// The residue of a finite float that is an integer.
pub(crate) fn residue(integer: f64, modulus: u64) -> u64 {
    let small = integer as i64;
    if small.unsigned_abs() < modulus {
        return (small + (small >> 63 & modulus as i64)) as u64;
    }
    let excess = (integer.abs().to_bits() >> 52).saturating_sub(1023 + 62);
    let leading = f64::from_bits(integer.to_bits() - (excess << 52)) as i64;
    multiply(leading.rem_euclid(modulus as i64) as u64, power(2, excess, modulus), modulus)
}

/// The Miller-Rabin test. With these twelve bases no composite number of 64 bits passes (Sorenson and Webster, 2017).
pub(crate) fn is_prime(number: u64) -> bool {
    const BASES: [u64; 12] = [2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37];
    if number < 2 || BASES.iter().any(|&base| number.is_multiple_of(base)) {
        return BASES.contains(&number);
    }
    let twos = (number - 1).trailing_zeros();
    BASES.into_iter().all(|base| {
        let start = power(base, (number - 1) >> twos, number);
        let squares = successors(Some(start), |&x| Some(multiply(x, x, number)));
        start == 1 || squares.take(twos as usize).any(|x| x == number - 1)
    })
}

/// The primes below `end` that have a root of unity of `order`, from the greatest down.
pub(crate) fn primes_below(end: u64, order: u64) -> impl Iterator<Item = u64> {
    (1..=end.saturating_sub(2) / order).rev().map(move |times| times * order + 1).filter(|&number| is_prime(number))
}

/// Those from `start` up.
pub(crate) fn primes_from(start: u64, order: u64) -> impl Iterator<Item = u64> {
    (start.saturating_sub(1).div_ceil(order)..).map(move |times| times * order + 1).filter(|&number| is_prime(number))
}

/// The least number of exactly that order, which is a power of two above 1 that divides `prime - 1`.
pub(crate) fn least_root(prime: u64, order: u64) -> u64 {
    let mut candidates = (2..prime).map(|base| power(base, (prime - 1) / order, prime));
    let root = candidates.find(|&root| power(root, order / 2, prime) == prime - 1).unwrap_or(1);
    series(root, multiply(root, root, prime), prime).take(order as usize / 2).fold(root, u64::min)
}

/// The bit reversal of `index`, among `len` indices. That is a power of two.
#[inline]
pub(crate) fn reversed(index: usize, len: usize) -> usize {
    index.reverse_bits() >> 1 >> len.leading_zeros()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn primes_are_those_of_trial_division() {
        let by_division = |n: u64| n > 1 && (2..).take_while(|d| d * d <= n).all(|d| !n.is_multiple_of(d));
        assert!((0..20_000).all(|n| is_prime(n) == by_division(n)));
        // The least that fools the first nine bases, and two Mersenne numbers.
        assert_eq!([3_825_123_056_546_413_051, (1 << 61) - 1, (1 << 59) - 1].map(is_prime), [false, true, false]);
    }

    #[test]
    fn residues_of_floats_of_any_size() {
        for modulus in [12_289, (1 << 61) - 1] {
            for integer in [0i128, -1, 12_289, -12_289, 1 << 62, -(1 << 63), 1 << 63, -(12_345 << 100)] {
                assert_eq!(i128::from(residue(integer as f64, modulus)), integer.rem_euclid(modulus.into()));
            }
        }
    }
}
