//! Matrices of every width in each kind of lane, beside the sums that define the transform.

use anylane_field::packed::kinds;
use anylane_field::small::{BabyBearModulus, GoldilocksModulus};
use rand_chacha::ChaCha8Rng;
use rand_core::{Rng, SeedableRng};

use super::*;

fn widths<M: Modulus, A: Arithmetic<Word: TryFrom<u64> + Into<u64>>>(field: A, greatest: u64) -> Result<()> {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let levels = Vec::from_iter(kinds().chain([Level::best(Capabilities::SKYLAKE)]));
    let sizes =
        (1..=18).flat_map(|width| [0, 1, 2, 5, 8, 9, 12].map(|log_len| (log_len, width))).chain([(15, 1), (7, 300)]);
    for (log_len, width) in sizes {
        let (len, shift) = (1usize << log_len, Fp::<M>::GENERATOR);
        let root = Fp::<M>::root_of_unity(len).unwrap();
        let word = |_| match random.next_u32() % 4 {
            0 => greatest - random.next_u64() % 2,
            1 => random.next_u64() % 2,
            _ => random.next_u64() % greatest,
        };
        let given: Vec<A::Word> = (0..len * width).map(word).flat_map(TryFrom::try_from).collect();
        let element = |word: &A::Word| Fp::<M>::from((*word).into());
        for &level in &levels {
            let (plan, mut values) = (Plan::new(field, level, log_len, root), given.clone());
            let options = |inverse, output| Options { inverse, coset: Some(shift), input: Order::Natural, output };
            plan.columns(Threads::ONE, &mut values, width, Steps::new(&options(false, Order::Natural), log_len))?;
            for (row, column) in (0..6).map(|_| (random.next_u32() as usize % len, random.next_u32() as usize % width))
            {
                let point = shift * root.pow([row as u64]);
                let sum =
                    given[column..].iter().step_by(width).rfold(Fp::ZERO, |sum, word| sum * point + element(word));
                assert_eq!(element(&values[row * width + column]), sum, "{level:?}: 2^{log_len} x {width}");
            }
            let (expected, mut again) = (values.clone(), values.clone());
            plan.columns(Threads::ONE, &mut values, width, Steps::new(&options(true, Order::BitReversed), log_len))?;
            plan.evaluate(Threads::ONE, &values, &[[1, integer(shift)]], &mut again)?;
            for (found, expected) in [(values, &given), (again, &expected)] {
                let is_same = |at: usize| {
                    element(&found[reversed(at / width, log_len) * width + at % width]) == element(&expected[at])
                };
                assert!((0..len * width).all(is_same), "{level:?}: 2^{log_len} x {width}");
            }
        }
    }
    Ok(())
}

#[test]
fn baby_bear() -> Result<()> {
    widths::<BabyBearModulus, _>(Shoup(0x7800_0001), 0x7800_0000)
}

/// Its words may be above the prime.
#[test]
fn goldilocks() -> Result<()> {
    widths::<GoldilocksModulus, _>(Solinas, u64::MAX)
}
