//! Traced functions on encrypted numbers, against plain Rust.

use anylane::fhe::tfhe::{
    self, Circuit, ClientKey, Encrypted, Function, Goal, Numbers, Params, PublicKey, ServerKey, Wires,
};
use anylane::prelude::*;
use anylane_fhe::tfhe::{INSECURE, repeatable_keys};

use super::{cpu, seeded};
use crate::support::{Executor, Random, assert_refused};

on!(every_operation_at_the_ends_of_its_range: serial, opencl; slow: simulator, webgpu);
on!(every_operation_at_every_width: ; slow: haswell, opencl);
on!(a_batch_gives_the_same_bits: simulator, webgpu, cuda);

const GOALS: [Goal; 2] = [Goal::LeastWork, Goal::LeastDepth];
const OPERATIONS: usize = 47;

type Everything<T> = Function<(T, T), [T; OPERATIONS]>;

/// A function of two numbers with every operation, and the same in plain Rust.
struct Suite<T> {
    traced: fn(Goal) -> Everything<T>,
    plain: fn(T, T) -> [T; OPERATIONS],
    from_bits: fn(u64) -> T,
    ends: [T; 5],
}

macro_rules! suite {
    ($type:ident) => {{
        type T = $type;
        const SIGNED: bool = T::MIN != 0;
        fn traced((a, b): (Wires<T>, Wires<T>)) -> [Wires<T>; OPERATIONS] {
            let (sum, difference, mut assigned) = (a.overflowing_add(b), a.overflowing_sub(b), a);
            assigned += b;
            assigned *= 5;
            assigned >>= 1;
            let flags = [a.lt(b), a.le(b), a.gt(b), a.ge(b), a.eq(b), a.ne(b), sum.1, difference.1];
            [
                a + b,
                a - b,
                a * b,
                a / b,
                a % b,
                a & b,
                a | b,
                a ^ b,
                !a,
                -a,
                a << b,
                a >> b,
                a.rotate_left(b),
                a.rotate_right(b),
                a << 67,
                a >> 3u8,
                a.rotate_left(3),
                1 << b,
                a.min(b),
                a.max(b),
                a.abs(),
                a.abs_diff(b),
                a.signum(),
                a.clamp(3, 100),
                a.saturating_add(b),
                a.saturating_sub(b),
                sum.0 ^ difference.0,
                flags.iter().zip(0..).map(|(flag, place)| flag.cast::<T>() << place).sum(),
                a.count_ones().cast(),
                a.count_zeros().cast(),
                a.leading_zeros().cast(),
                a.trailing_zeros().cast(),
                a.reverse_bits(),
                a.swap_bytes(),
                a.bit(2).select(a, 7),
                a.pow(3),
                a * 119 - 7,
                100 - a * a,
                a / 10,
                a % 7,
                100 / b,
                a / 0 + a % 0,
                (a.cast::<i8>().cast::<i64>() * b.cast::<u8>().cast::<i64>() >> 8).cast(),
                b.lookup(&[a, !a, b]),
                a.lookup(&[3 as T, 1, 4, 1, 5]),
                [a, b, a, !b].iter().sum(),
                assigned,
            ]
        }
        fn plain(a: T, b: T) -> [T; OPERATIONS] {
            let divide = |a: T, b: T| if b == 0 { 0 } else { a.wrapping_div(b) };
            let (sum, difference, count) = (a.overflowing_add(b), a.overflowing_sub(b), b as u32);
            let flags = [a < b, a <= b, a > b, a >= b, a == b, a != b, sum.1, difference.1];
            let look_up = |table: &[T], index: T| table.get(index as usize).copied().unwrap_or(0);
            let is_negative = SIGNED && a.leading_zeros() == 0;
            [
                sum.0,
                difference.0,
                a.wrapping_mul(b),
                divide(a, b),
                if b == 0 { a } else { a.wrapping_rem(b) },
                a & b,
                a | b,
                a ^ b,
                !a,
                a.wrapping_neg(),
                a.wrapping_shl(count),
                a.wrapping_shr(count),
                a.rotate_left(count),
                a.rotate_right(count),
                a.wrapping_shl(67),
                a >> 3,
                a.rotate_left(3),
                (1 as T).wrapping_shl(count),
                a.min(b),
                a.max(b),
                if is_negative { a.wrapping_neg() } else { a },
                a.abs_diff(b) as T,
                if is_negative { !0 } else { (a != 0) as T },
                a.clamp(3, 100),
                a.saturating_add(b),
                a.saturating_sub(b),
                sum.0 ^ difference.0,
                flags.iter().rfold(0, |all: T, &flag| all << 1 | flag as T),
                a.count_ones() as T,
                a.count_zeros() as T,
                a.leading_zeros() as T,
                a.trailing_zeros() as T,
                a.reverse_bits(),
                a.swap_bytes(),
                if a & 4 != 0 { a } else { 7 },
                a.wrapping_pow(3),
                a.wrapping_mul(119).wrapping_sub(7),
                (100 as T).wrapping_sub(a.wrapping_mul(a)),
                a / 10,
                a % 7,
                divide(100, b),
                a,
                (i64::from(a as i8) * i64::from(b as u8) >> 8) as T,
                look_up(&[a, !a, b], b),
                look_up(&[3, 1, 4, 1, 5], a),
                a.wrapping_mul(2).wrapping_sub(1),
                sum.0.wrapping_mul(5) >> 1,
            ]
        }
        let ends = [T::MIN, T::MAX, 0, 1, !0 - (!SIGNED) as T];
        Suite { traced: |goal| Function::trace_for(goal, traced), plain, from_bits: |bits| bits as T, ends }
    }};
}

trait Checked {
    fn agrees_on_plain_values(&self) -> Result<()>;
    fn agrees_encrypted(&self, client: &ClientKey, server: &ServerKey) -> Result<()>;
}

impl<T: tfhe::Integer + PartialEq + std::fmt::Debug> Suite<T> {
    fn pairs_of_ends(&self) -> impl Iterator<Item = (T, T)> {
        self.ends.into_iter().flat_map(|a| self.ends.map(|b| (a, b)))
    }
}

impl<T: tfhe::Integer + PartialEq + std::fmt::Debug> Checked for Suite<T> {
    fn agrees_on_plain_values(&self) -> Result<()> {
        let mut random = Random::new(77);
        let words: Vec<_> = match size_of::<T>() {
            1 => (0..1 << 16).map(|both| [both, both >> 8]).collect(),
            _ => (0..300).map(|_| [random.varied(), random.varied()]).collect(),
        };
        let pairs = words.into_iter().map(|words| words.map(self.from_bits).into()).chain(self.pairs_of_ends());
        let functions = GOALS.map(self.traced);
        for (a, b) in pairs {
            for function in &functions {
                assert_eq!(function.run_plain((a, b))?, (self.plain)(a, b), "{a:?}, {b:?}");
            }
        }
        Ok(())
    }

    fn agrees_encrypted(&self, client: &ClientKey, server: &ServerKey) -> Result<()> {
        let is_quick = size_of::<T>() == 1 && server.session().device().backend() == Backend::Cpu;
        let pairs = Vec::from_iter(self.pairs_of_ends().step_by(if is_quick { 1 } else { 4 }).skip(!is_quick as usize));
        let inputs = pairs.iter().map(|&(a, b)| (client.encrypt_number(a), client.encrypt_number(b)));
        for (results, &(a, b)) in (self.traced)(Goal::LeastWork).run_batch(server, inputs)?.iter().zip(&pairs) {
            assert_eq!(
                results.each_ref().map(|result| client.decrypt_number(result).unwrap()),
                (self.plain)(a, b),
                "{a:?}, {b:?}"
            );
        }
        Ok(())
    }
}

#[allow(clippy::precedence)]
fn suites() -> [Box<dyn Checked>; 8] {
    [
        Box::new(suite!(u8)),
        Box::new(suite!(i8)),
        Box::new(suite!(u16)),
        Box::new(suite!(i16)),
        Box::new(suite!(u32)),
        Box::new(suite!(i32)),
        Box::new(suite!(u64)),
        Box::new(suite!(i64)),
    ]
}

#[test]
fn every_operation_on_every_byte_and_on_random_words() -> Result<()> {
    suites().iter().try_for_each(|suite| suite.agrees_on_plain_values())
}

fn every_operation_at_the_ends_of_its_range(session: &Executor) -> Result<()> {
    let (client, server) = repeatable_keys(session, INSECURE[0], &mut seeded(15))?;
    suites()[..2].iter().try_for_each(|suite| suite.agrees_encrypted(&client, &server))
}

fn every_operation_at_every_width(session: &Executor) -> Result<()> {
    let (client, server) = repeatable_keys(session, INSECURE[0], &mut seeded(15))?;
    suites().iter().try_for_each(|suite| suite.agrees_encrypted(&client, &server))
}

/// A program is a list of operations, each on two earlier values.
fn run_program<V: Copy>(program: &[[usize; 3]], inputs: [V; 3], step: impl Fn(usize, V, V) -> V) -> [V; 3] {
    let mut values = inputs.to_vec();
    program.iter().for_each(|&[operation, a, b]| values.push(step(operation, values[a], values[b])));
    [1, 2, 3].map(|back| values[values.len() - back])
}

#[test]
fn random_programs_agree_plain_exported_and_encrypted() -> Result<()> {
    let ((client, server), mut random) = (repeatable_keys(&cpu(), INSECURE[0], &mut seeded(16))?, Random::new(78));
    for round in 0..24 {
        let program = Vec::from_iter((3..15).map(|known| [random.below(13), random.below(known), random.below(known)]));
        let traced = |operation: usize, a: Wires<i8>, b: Wires<i8>| {
            let signs = (a.cast::<u8>().cast::<i16>() - b.cast::<i16>()) >> 4;
            [
                a + b,
                a - b,
                a * b,
                a & b,
                a | b,
                a ^ b,
                !a,
                a >> 2,
                a * -3,
                a.max(b),
                a.lt(b).cast(),
                a & 0x35,
                signs.cast(),
            ][operation]
        };
        let plain = |operation: usize, a: i8, b: i8| {
            let (x, y) = (i32::from(a), i32::from(b));
            [
                x + y,
                x - y,
                x * y,
                x & y,
                x | y,
                x ^ y,
                !x,
                x >> 2,
                x * -3,
                x.max(y),
                (x < y).into(),
                x & 0x35,
                ((x & 255) - y) >> 4,
            ][operation] as i8
        };
        let function = Function::trace_for(GOALS[round % 2], |inputs| run_program(&program, inputs, traced));
        let exported = Function::<[i8; 3], [i8; 3]>::from_circuit(function.circuit()?.to_string().parse()?)?;
        for trial in 0..20 {
            let inputs = [(); 3].map(|()| random.varied() as i8);
            let expected = run_program(&program, inputs, plain);
            assert_eq!([function.run_plain(inputs)?, exported.run_plain(inputs)?], [expected; 2], "{program:?}");
            if let Some(function) = [&function, &exported].get(trial) {
                let found = function.run(&server, inputs.map(|input| client.encrypt_number(input)))?;
                assert_eq!(found.map(|result| client.decrypt_number(&result).unwrap()), expected, "{program:?}");
            }
        }
    }
    Ok(())
}

#[test]
fn bootstraps_are_as_few_as_counted() -> Result<()> {
    type Word = Wires<u32>;
    let cost = |body: fn(Word, Word) -> Word| Function::trace(|(a, b): (Word, Word)| body(a, b)).bootstraps();
    assert_eq!(
        [cost(|a, b| a + b), cost(|a, b| a - b), cost(|a, b| a.lt(b).cast()), cost(|a, b| a << b)],
        [32, 32, 32, 160]
    );
    assert_eq!(
        [cost(|a, b| !a.rotate_left(5) / 8 + (b ^ b) * a), cost(|a, b| (a ^ b) ^ a), cost(|a, b| a + b - a)],
        [0; 3]
    );
    assert_eq!([cost(|a, b| a.max(b)), cost(|a, b| ((a + b) ^ (b + a)) | (a + b))], [95, 32]);
    assert_eq!(Function::trace(|(a, b): (Word, Word)| (a.max(b), a.min(b), a.gt(b))).bootstraps(), 95);
    // 528 partial products, and an adder for each of those that is not a bit of the result.
    assert!(cost(|a, b| a * b) < 1024 && cost(|a, _| a * a) < 480);
    let total = Function::trace(|bytes: [Wires<u8>; 100]| {
        bytes.iter().fold(Word::from(0), |sum, byte| sum + byte.cast::<u32>())
    });
    assert!(total.bootstraps() < 850 && total.depth() < 30, "{total:?}");
    let shallow = Function::trace_for(Goal::LeastDepth, |(a, b): (Word, Word)| (a + b, a - b, a.gt(b)));
    assert!(shallow.depth() <= 7, "{shallow:?}");

    let product = Function::trace(|(a, b): (Word, Word)| a * b);
    assert_eq!(product.circuit()?.to_string().parse::<Circuit>()?.gates(), product.bootstraps());
    assert!(product.circuit()?.gates_under(Params::N1024) > product.bootstraps());
    Ok(())
}

#[test]
#[expect(clippy::needless_borrows_for_generic_args)]
fn the_fixed_calls() -> Result<()> {
    let session = Session::auto()?;
    let (client, server) = tfhe::keygen(&session, tfhe::Params::DEFAULT)?;
    let auction = tfhe::Function::trace(|(a, b): (Wires<u32>, Wires<u32>)| (a.max(b), a.gt(b)));
    let (a, b): (Encrypted<u32>, Encrypted<u32>) = (client.encrypt_number(20u32), client.encrypt_number(22u32));
    let (best, first_wins) = auction.run(&server, (&a, &b))?;
    assert_eq!((client.decrypt_number(&best)?, client.decrypt_number(&first_wins)?), (22, false));

    let affine = tfhe::Function::trace(|x: Wires<i16>| x * 3 - 7);
    let y: Encrypted<i16> = affine.run(&server, &client.encrypt_number(-5i16))?;
    assert_eq!(client.decrypt_number(&y)?, -22);
    fn can_be_shared<T: Clone + Send + Sync + 'static>(_: T) {}
    can_be_shared((auction, y, client.public_key()?));
    Ok(())
}

#[test]
fn what_other_libraries_got_wrong() -> Result<()> {
    let (client, server) = tfhe::keygen(&cpu(), INSECURE[1])?;
    let product = Function::trace(|[a, b, c, d]: [Wires<u8>; 4]| (a % b) * (c % d));
    assert_eq!(
        client.decrypt_number(&product.run(&server, [249, 248, 251, 250].map(|x| client.encrypt_number(x)))?)?,
        1
    );
    let widen = Function::trace(|x: Wires<i8>| x.cast::<i32>());
    assert_eq!(client.decrypt_number(&widen.run(&server, client.encrypt_number(-1))?)?, -1);
    Ok(())
}

fn a_batch_gives_the_same_bits(executor: &Executor) -> Result<()> {
    let function = Function::trace(|(a, b): (Wires<u8>, Wires<u8>)| (a + b, a.ge(b) & true, 7u8));
    let results = |session: &Session| {
        let (client, server) = repeatable_keys(session, INSECURE[0], &mut seeded(17))?;
        let (inputs, before) =
            ([(200, 100), (3, 4)].map(|(a, b)| (client.encrypt_number(a), client.encrypt_number(b))), session.stats());
        let first = function.run_batch(&server, &inputs)?;
        let (sum, flag, seven) = function.run(&server, (&first[0].0, &first[1].0))?;
        assert_eq!(session.stats().bytes_downloaded(), before.bytes_downloaded(), "wires stay on the device");
        assert_eq!(
            (client.decrypt_number(&sum)?, client.decrypt_number(&flag)?, client.decrypt_number(&seven)?),
            (51, true, 7)
        );
        sum.to_bytes()
    };
    assert!(results(&executor.shrunk(49_152, 8)?)? == results(&cpu())?);
    Ok(())
}

#[test]
fn plain_arguments_lists_and_calls() -> Result<()> {
    let (client, server) = tfhe::keygen(&cpu(), INSECURE[0])?;
    let weigh = Function::trace(|(x, weight): (Wires<i16>, Wires<i16>)| x * weight);
    let winner = Function::trace(|(bids, weight): ([Wires<i16>; 3], Wires<i16>)| {
        let entries = bids.iter().zip(0u8..).map(|(&bid, place)| (weigh.call((bid, weight)), Wires::from(place)));
        entries.reduce(|best, next| tfhe::select(next.0.gt(best.0), next, best)).unwrap()
    });
    let bids = Vec::from([5, -300, 8].map(|bid| client.encrypt_number(bid)));
    for (weight, expected) in [(2, (16, 2)), (-1, (300, 1))] {
        let (best, place) = winner.run(&server, (&bids, weight))?;
        assert_eq!((client.decrypt_number(&best)?, client.decrypt_number(&place)?), expected);
    }
    // Only where every run has the same plain value does the circuit fold.
    let products = weigh.run_batch(&server, [(&bids[0], 3), (&bids[2], 6)])?;
    assert_eq!([client.decrypt_number(&products[0])?, client.decrypt_number(&products[1])?], [15, 48]);
    assert_eq!(
        weigh.run(&server, (&bids[0], 4))?.bits()[2].noise(),
        bids[0].bits()[0].noise(),
        "a shift needs no bootstrap"
    );
    assert!(weigh.run_batch(&server, Vec::<(i16, i16)>::new())?.is_empty());
    assert_refused(winner.run(&server, (&bids[..2], 1)), -1, &["array of 3, not of 2"]);
    Ok(())
}

#[test]
fn another_key_width_or_sign_and_stray_wires_are_named() -> Result<()> {
    let [(client, server), (stranger, _)] = [(); 2].map(|()| tfhe::keygen(&cpu(), INSECURE[0]).unwrap());
    let sum = Function::trace(|(a, b): (Wires<u8>, Wires<u8>)| a + b);
    let (own, foreign) = (client.encrypt_number(1u8), stranger.public_key()?.encrypt_number(1u8));
    assert_refused(sum.run(&server, (&own, &foreign)), -1, &["run", "index 1", "another key"]);
    assert_eq!(sum.run_batch(&server, [(&own, &own), (&own, &own), (&foreign, &own)]).unwrap_err().index(), Some(2));
    assert_refused(client.decrypt_number(&foreign), -1, &["another key"]);
    assert_refused(Encrypted::<i8>::from_insecure_bytes(&own.to_bytes()?), -11, &["encrypted u8, not i8"]);
    assert_refused(Encrypted::<bool>::from_insecure_bytes(&own.to_bytes()?), -11, &["encrypted u8, not bool"]);
    assert_refused(Encrypted::<u16>::from_bits(own.bits().to_vec()), -1, &["u16 has 16 bits, not 8"]);
    let both = Numbers::from_iter([own.clone(), own.clone()]);
    assert_refused(Encrypted::<u8>::from_insecure_bytes(&both.to_bytes()?), -11, &["2 numbers"]);
    assert_refused(both.number::<u8>(2), -1, &["no number 2"]);
    assert_refused(Function::<(u8, u16), u8>::from_circuit(sum.circuit()?.clone()), -1, &["[8, 8]", "[8, 16]"]);

    let mut escaped = Wires::from(0u8);
    let _ = Function::trace(|x: Wires<u8>| {
        escaped = x;
        x
    });
    for stray in [escaped, escaped + 1] {
        let broken = Function::trace(|x: Wires<u8>| x + stray);
        assert_refused(broken.run_plain(1), -1, &["outside its closure"]);
        assert_refused(
            Function::trace(|x: Wires<u8>| broken.call(x) + 1).run(&server, &own),
            -1,
            &["outside its closure"],
        );
    }
    Ok(())
}

#[test]
fn numbers_are_stored_small_when_fresh_and_with_their_noise_later() -> Result<()> {
    let (client, server) = tfhe::keygen(&cpu(), Params::DEFAULT)?;
    let (fresh, public) = (client.encrypt_number(-100i8).to_bytes()?, client.public_key()?.to_bytes()?);
    assert!(fresh.len() < 200 && public.len() < 4000, "{}, {}", fresh.len(), public.len());
    let theirs = PublicKey::from_bytes(&public)?.encrypt_number(-27i8).to_bytes()?;
    let sum = Function::trace(|(a, b): (Wires<i8>, Wires<i8>)| a + b);
    let result = sum.run(&server, (Encrypted::from_bytes(&fresh)?, Encrypted::from_bytes(&theirs)?))?;
    let stored = Encrypted::<i8>::from_bytes(&result.to_bytes()?)?;
    assert_eq!(client.decrypt_number(&stored)?, -127);
    assert!(
        stored.bits()[3].noise() == result.bits()[3].noise()
            && result.bits()[3].noise() > 2.0 * client.params().noise()
    );
    // Bits that are no longer as they were encrypted are stored whole.
    let reversed =
        Encrypted::<u8>::from_bits(client.encrypt_number(3u8).bits().iter().rev().map(|bit| !bit).collect())?;
    assert_eq!(client.decrypt_number(&Encrypted::<u8>::from_bytes(&reversed.to_bytes()?)?)?, 63);
    Ok(())
}
