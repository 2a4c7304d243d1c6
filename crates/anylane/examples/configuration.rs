//! Runs one kernel with several settings, and compiles it only once.

use anylane::kernel::{Function, Struct, Val};
use anylane::prelude::*;

#[derive(Clone, Copy, Debug, Struct)]
struct Amplifier {
    gain: f32,
    limit: f32,
}

fn main() -> Result<()> {
    let session = Session::auto()?;
    let amplify = Function::map_with(|amplifier: Val<Amplifier>, sample: Val<f32>| {
        (sample * amplifier.gain).clamp(-amplifier.limit, amplifier.limit)
    });

    let samples = [-0.5, -0.125, 0.0, 0.25, 0.75];
    for gain in [1.0, 2.0, 4.0] {
        let amplifier = Amplifier { gain, limit: 1.0 };
        println!("{amplifier:?}: {:?}", amplify.run_with(&session, &samples, &amplifier)?);
    }
    println!("compilations: {}", session.stats().compilations());
    Ok(())
}
