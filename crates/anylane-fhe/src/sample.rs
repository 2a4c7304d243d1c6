//! Secrets and errors from random words, with no branch and no index that depends on them.
//!
//! The system's `ln`, `cos` and `round` have both, so those are series and sums here. Integers wrap, since a check for
//! overflow is a branch too.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_PI_2, LN_2};

const FRACTION_BITS: u32 = f64::MANTISSA_DIGITS - 1;
/// A sum with this has no fraction, and holds a small integer in its low bits.
const ROUNDER: f64 = (3u64 << (FRACTION_BITS - 1)) as f64;

/// -1, 0 or 1, each to within 2^-64 of a third of the time.
pub(crate) fn ternary(word: u64) -> f64 {
    ((u128::from(word).wrapping_mul(3) >> 64) as i64).wrapping_sub(1) as f64
}

/// A normal variable by the Box-Muller transform, rounded to an integer. It reaches 8.5 deviations.
pub(crate) fn rounded_normal([first, second]: [u64; 2], deviation: f64) -> f64 {
    let size = deviation * (-2.0 * ln(uniform(first))).sqrt() * cos(FRAC_PI_2 * uniform(second));
    (f64::from_bits(size.to_bits() ^ second << 63) + ROUNDER) - ROUNDER
}

/// The nearest integer, modulo 2^32, of a float below 2^51 in magnitude.
#[inline(always)]
pub(crate) fn low_word(x: f64) -> u32 {
    (x + ROUNDER).to_bits() as u32
}

/// Above 0 and up to 1, from the high 53 bits.
fn uniform(word: u64) -> f64 {
    ((word >> 11) as i64).wrapping_add(1) as f64 / (1u64 << 53) as f64
}

/// Of a normal number, as `k ln 2 + 2 atanh((m - 1) / (m + 1))` with `m` within a factor of √2 of 1.
fn ln(x: f64) -> f64 {
    let exponent = x.to_bits().wrapping_sub(FRAC_1_SQRT_2.to_bits()) as i64 >> FRACTION_BITS;
    let m = f64::from_bits(x.to_bits().wrapping_sub((exponent << FRACTION_BITS) as u64));
    let ratio = (m - 1.0) / (m + 1.0);
    let series = (0..11).rev().fold(0.0, |sum, term| sum * (ratio * ratio) + 1.0 / f64::from(2 * term + 1));
    exponent as f64 * LN_2 + 2.0 * ratio * series
}

/// From 0 to a right angle, by Taylor's series.
fn cos(x: f64) -> f64 {
    (1..12).rev().fold(1.0, |sum, term| 1.0 - sum * (x * x) * (1.0 / f64::from(2 * term * (2 * term - 1))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_series_agree_with_the_systems_functions() {
        for step in 0..=4096u64 {
            let (share, small) = (step as f64 / 4096.0, uniform(step.pow(5)));
            assert!((cos(share * FRAC_PI_2) - (share * FRAC_PI_2).cos()).abs() < 1e-15, "{share}");
            assert!([small, 1.0 - small / 2.0].iter().all(|&x| (ln(x) - x.ln()).abs() <= -1e-15 * x.ln()), "{small}");
        }
        assert_eq!([0, u64::MAX / 2, u64::MAX].map(ternary), [-1.0, 0.0, 1.0]);
        assert_eq!([[0, 0], [0, 1], [u64::MAX, 0]].map(|words| rounded_normal(words, 100.0)), [857.0, -857.0, 0.0]);
        assert_eq!([-1.0, 5e9].map(low_word), [u32::MAX, 705_032_704]);
    }

    /// Memcheck reports each branch and each address that depends on undefined memory, so the random words are declared
    /// undefined, as in Langley's ctgrind.
    #[cfg(all(target_arch = "x86_64", target_os = "linux"))]
    #[allow(unsafe_code)]
    #[test]
    fn nothing_branches_on_a_secret_or_indexes_by_one() {
        use std::hint::black_box;
        use std::io::Write;

        const RUNNING: usize = 0x1001;
        const COUNT_ERRORS: usize = 0x1201;
        const MAKE_UNDEFINED: usize = 0x4d43_0001;
        let request = |arguments: [usize; 3]| {
            let mut answer = 0usize;
            // SAFETY: this is valgrind's marker for a request. On a real chip it changes nothing but the flags.
            unsafe {
                std::arch::asm!("rol rdi, 3", "rol rdi, 13", "rol rdi, 61", "rol rdi, 51", "xchg rbx, rbx",
                    inout("rdx") answer, in("rax") [arguments, [0; 3]].as_ptr());
            }
            answer
        };
        if request([RUNNING, 0, 0]) == 0 {
            let (name, mut valgrind) = (std::thread::current(), std::process::Command::new("valgrind"));
            match valgrind.arg(std::env::current_exe().unwrap()).args(["--exact", name.name().unwrap()]).output() {
                Ok(output) => assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed"), "{output:?}"),
                Err(cause) => {
                    assert!(!std::env::var("ANYLANE_REQUIRE").unwrap_or_default().contains("valgrind"), "{cause}");
                    writeln!(std::io::stderr(), "skipped {}: valgrind: {cause}", name.name().unwrap()).unwrap();
                }
            }
            return;
        }
        let errors_of = |sampler: fn([u64; 2])| {
            let (mut words, before) = ([0x1234_5678_9abc_def0, u64::MAX / 3], request([COUNT_ERRORS, 0, 0]));
            request([MAKE_UNDEFINED, words.as_mut_ptr().expose_provenance(), size_of_val(&words)]);
            black_box(sampler)(words);
            request([COUNT_ERRORS, 0, 0]) - before
        };
        assert_eq!(errors_of(|words| _ = black_box(ternary(words[0]))), 0);
        assert_eq!(errors_of(|words| _ = black_box(low_word(rounded_normal(words, black_box(3.2))))), 0);
        assert!(errors_of(|words| _ = black_box(uniform(words[0]).ln())) > 0, "the system's `ln` is caught");
    }
}
