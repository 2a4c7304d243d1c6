//! Doubles some numbers on the best device.

use anylane::kernel::{Function, Val};
use anylane::prelude::*;

fn main() -> Result<()> {
    let session = Session::auto()?;
    let double = Function::map(|x: Val<f32>| x * 2.0);

    // A slice gives a `Vec`.
    let doubled = double.run(&session, &[1.0, 2.0, 3.0])?;
    println!("doubled on {}: {doubled:?}", session.device());

    // A buffer gives a buffer, so the numbers stay on the device between runs.
    let mut buffer = Buffer::from_slice(&session, &doubled)?;
    for _ in 0..10 {
        buffer = double.run(&session, &buffer)?;
    }
    println!("and ten times more: {:?}", buffer.to_vec()?);
    Ok(())
}
