//! Blurs a picture and then finds its edges: `cargo run --example filter -- INPUT.png OUTPUT.png`.

mod support;

use std::path::PathBuf;

use anylane::kernel::{Function, Grid, Input2d, Val, vec2, vec4};
use anylane::prelude::*;
use support::{Image, Outcome};

fn main() -> Outcome {
    let paths: Vec<PathBuf> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    let [input, output] = &paths[..] else { return Err("usage: filter INPUT.png OUTPUT.png".into()) };
    let Image { width, pixels } = Image::open(input)?;

    // Rust's own loops run while the closure is traced, so the 25 reads are unrolled.
    let blur = Function::for_each_xy(|_: Val<()>, x, y, image: Input2d<[f32; 4]>| {
        let taps = [(-2, 1.0), (-1, 4.0), (0, 6.0), (1, 4.0), (2, 1.0)];
        let mut sum = Val::<f32>::zero();
        for (down, row_weight) in taps {
            for (right, column_weight) in taps {
                let color = image.at_clamped(x + right, y + down);
                let brightness = color.dot([0.2126, 0.7152, 0.0722, 0.0]) * color.w;
                sum += brightness * (row_weight * column_weight / 256.0f32);
            }
        }
        sum
    });

    // Sobel's operator.
    let edges = Function::for_each_xy(|_: Val<()>, x, y, image: Input2d<f32>| {
        let at = |right: i32, down: i32| image.at_clamped(x + right, y + down);
        let column = |right| at(right, -1) + at(right, 0) * 2.0 + at(right, 1);
        let row = |down| at(-1, down) + at(0, down) * 2.0 + at(1, down);
        let strength = vec2(column(1) - column(-1), row(1) - row(-1)).length();
        vec4(strength, strength, strength, 1.0)
    });

    // The blurred picture never leaves the device.
    let session = Session::auto()?;
    let blurred = blur.run(&session, Grid::new(&Buffer::from_slice(&session, &pixels)?, width))?;
    let pixels = edges.run(&session, Grid::new(&blurred, width))?.to_vec()?;
    Image { width, pixels }.save(output)
}
