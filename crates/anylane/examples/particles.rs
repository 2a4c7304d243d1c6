//! Winds a cloud of particles into a spiral, on the device: `cargo run --example particles -- [OUTPUT.png]`.

mod support;

use std::f32::consts::PI;

use anylane::kernel::{Function, Struct, Val, vec2};
use anylane::prelude::*;
use support::{Image, Outcome};

const PARTICLES: usize = 100_000;
const FRAMES: usize = 1000;
const TIME_STEP: f32 = 0.005;
const SIDE: usize = 768;

#[derive(Clone, Copy, Struct)]
struct Particle {
    position: [f32; 2],
    velocity: [f32; 2],
}

fn main() -> Outcome {
    // A bar through the centre, whose particles all move sideways at about the speed of a circular orbit.
    let scatter = Function::generate(|_: Val<()>, index| {
        let noise = |multiplier: u32| (index * multiplier).cast::<f32>() / u32::MAX as f32;
        let radius = 0.02 + noise(0x9e37_79b9) * 0.85;
        let angle = (index % 2).cast::<f32>() * PI + noise(0x6a09_e667) * 1.2;
        let (outward, sideways) = (vec2(angle.cos(), angle.sin()), vec2(-angle.sin(), angle.cos()));
        ParticleFields { position: outward * radius, velocity: sideways * (0.35 + noise(0xbb67_ae85) * 0.1) }
    });

    // The pull falls as one over the distance, as in a galaxy, so the inner particles overtake the outer ones.
    let step = Function::map(|particle: Val<Particle>| {
        let pull = particle.position * -0.16 / (particle.position.dot(particle.position) + 0.001);
        let velocity = particle.velocity + pull * TIME_STEP;
        ParticleFields { position: particle.position + velocity * TIME_STEP, velocity }
    });

    let session = Session::auto()?;
    let (mut current, mut next) = (Buffer::zeros(&session, PARTICLES)?, Buffer::zeros(&session, PARTICLES)?);
    scatter.run_into(&session, PARTICLES, &mut current)?;

    let costs = || {
        let stats = session.stats();
        [stats.compilations(), stats.allocations(), stats.bytes_uploaded(), stats.bytes_downloaded()]
    };
    let mut after_the_first = None;
    for _ in 0..FRAMES {
        step.run_into(&session, &current, &mut next)?;
        std::mem::swap(&mut current, &mut next);
        assert_eq!(costs(), *after_the_first.get_or_insert(costs()), "a frame compiled, allocated or copied");
    }
    println!("{FRAMES} frames of {PARTICLES} particles, with nothing compiled, allocated or copied after the first");

    draw(&current.to_vec()?).save(&support::output_or("particles.png"))
}

/// Adds a little light for each particle in the square from -1 to 1.
fn draw(particles: &[Particle]) -> Image {
    let mut pixels = vec![[0.0, 0.0, 0.0, 1.0]; SIDE * SIDE];
    for particle in particles.iter().filter(|particle| particle.position.iter().all(|axis| axis.abs() < 0.999)) {
        let [x, y] = particle.position.map(|axis| ((axis + 1.0) / 2.0 * SIDE as f32) as usize);
        let [red, green, blue, alpha] = pixels[y * SIDE + x];
        pixels[y * SIDE + x] = [red + 0.2, green + 0.3, blue + 0.5, alpha];
    }
    Image { width: SIDE, pixels }
}
