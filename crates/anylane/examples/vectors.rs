//! Bounces rays off a pool of water and bends them into it, with vectors and two outputs.

use anylane::kernel::{Function, Val};
use anylane::prelude::*;

const UP: [f32; 3] = [0.0, 1.0, 0.0];
const AIR_OVER_WATER: f32 = 1.0 / 1.333;

fn main() -> Result<()> {
    let session = Session::auto()?;
    let split = Function::map(|ray: Val<[f32; 3]>| {
        let direction = ray.normalize();
        (direction.reflect(UP), direction.refract(UP, AIR_OVER_WATER))
    });

    let rays = [[0.0, -2.0, 0.0], [3.0, -4.0, 0.0], [2.0, -1.0, 2.0]];
    let (reflected, refracted) = split.run(&session, &rays)?;
    for ((ray, reflected), refracted) in rays.iter().zip(reflected).zip(refracted) {
        println!("{ray:?} is reflected to {reflected:.3?} and refracted to {refracted:.3?}");
    }
    Ok(())
}
