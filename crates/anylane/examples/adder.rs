//! Adds two numbers of 32 bits without seeing them.
//!
//! Usage: `adder [A B]`.

use std::time::Instant;

use anylane::fhe::tfhe::{self, Ciphertext, Gate, Params, ServerKey};
use anylane::prelude::*;

/// A ripple of carries, with each result's bits from the lowest up. The last is the carry out.
fn add(server: &ServerKey, a: &[Ciphertext], b: &[Ciphertext]) -> Result<Vec<Ciphertext>> {
    let differs = server.gates(Gate::Xor, a, b)?;
    let mut carries = vec![server.constant(false)];
    for (place, differs) in differs.iter().enumerate() {
        // Bits that differ pass a carry on, and equal ones are the carry.
        carries.push(server.mux(differs, &carries[place], &a[place])?);
    }
    let mut sum = server.gates(Gate::Xor, &differs, &carries[..a.len()])?;
    sum.extend(carries.pop());
    Ok(sum)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let words: Vec<_> = std::env::args_os().skip(1).map(|word| word.to_string_lossy().parse::<u32>()).collect();
    let numbers = match words[..] {
        [] => [3_141_592_653, 2_718_281_828],
        [Ok(a), Ok(b)] => [a, b],
        _ => return Err("usage: adder [A B], with each from 0 to 4294967295".into()),
    };
    let (client, server) = tfhe::keygen(&Session::auto()?, Params::DEFAULT)?;
    let [a, b] = numbers.map(|number| Vec::from_iter((0..32).map(|place| client.encrypt(number >> place & 1 == 1))));

    let start = Instant::now();
    let bits = add(&server, &a, &b)?;
    let sum = bits.iter().rev().try_fold(0, |sum, bit| client.decrypt(bit).map(|bit| 2 * sum + u64::from(bit)))?;
    println!("{} + {} = {sum}, in {:.2?} on {}", numbers[0], numbers[1], start.elapsed(), server.session().device());
    Ok(())
}
