//! Draws a Julia set: `cargo run --example julia -- [OUTPUT.png]`.

mod support;

use anylane::kernel::{Function, Seq, Struct, Val, vec2, vec4};
use anylane::prelude::*;
use support::{Image, Outcome};

const SIDE: usize = 1024;

#[derive(Clone, Copy, Struct)]
struct Julia {
    side: u32,
    c: [f32; 2],
}

fn main() -> Outcome {
    let julia = Function::generate(|config: Val<Julia>, pixel| {
        let axis = |n: Val<u32>| n.cast::<f32>() / config.side.cast::<f32>() * 3.0 - 1.5;
        let start = vec2(axis(pixel % config.side), axis(pixel / config.side));
        let steps = Seq::iterate(start, move |z| vec2(z.x * z.x - z.y * z.y, z.x * z.y * 2.0) + config.c)
            .limit(256)
            .take_while(|z| z.dot(z).lt(4.0))
            .count();
        let t = steps.cast::<f32>() / 256.0;
        vec4(t * t, t, t.sqrt(), 1.0)
    });

    let pixels = julia.run_with(&Session::auto()?, SIDE * SIDE, &Julia { side: SIDE as u32, c: [-0.7, 0.27015] })?;
    Image { width: SIDE, pixels }.save(&support::output_or("julia.png"))
}
