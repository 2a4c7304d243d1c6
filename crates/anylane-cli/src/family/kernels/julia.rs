//! The Julia set: a closure with a loop whose length differs from pixel to pixel.

use std::io;
use std::path::Path;

use anylane::kernel::{Function, Seq, Struct, Val, vec2};
use anylane::prelude::*;

use crate::failure::Outcome;
use crate::family::{Check, Demonstrated};
use crate::timing::{Timing, measure};
use crate::{compare, output};

pub const CHECKS: &[Check] = &[("kernel/julia", |session| {
    let julia = Julia::new(100);
    julia.verify(session, &function().run_with(session, julia.pixels(), &julia)?)
})];

const MAX_STEPS: u32 = 256;

/// The orbits are chaotic: fusing the multiplications and additions, as a GPU may, changes 1% of the counts.
const SHARE_THAT_MAY_DIFFER: f64 = 0.03;

#[derive(Clone, Copy, Struct)]
pub struct Julia {
    side: u32,
    c: [f32; 2],
}

/// The number of steps for which each pixel's orbit stays near the origin.
pub fn function() -> Function<usize, u32, Julia> {
    Function::generate(|config: Val<Julia>, pixel| {
        let axis = |n: Val<u32>| n.cast::<f32>() / config.side.cast::<f32>() * 3.0 - 1.5;
        let start = vec2(axis(pixel % config.side), axis(pixel / config.side));
        Seq::iterate(start, move |z| vec2(z.x * z.x - z.y * z.y, z.x * z.y * 2.0) + config.c)
            .limit(MAX_STEPS)
            .take_while(|z| z.dot(z).lt(4.0))
            .count()
    })
}

impl Julia {
    fn new(side: usize) -> Self {
        Self { side: side as u32, c: [-0.7, 0.27015] }
    }

    fn pixels(self) -> usize {
        (self.side * self.side) as usize
    }

    fn reference(self, pixel: u32) -> u32 {
        let axis = |n: u32| n as f32 / self.side as f32 * 3.0 - 1.5;
        let (mut x, mut y, mut steps) = (axis(pixel % self.side), axis(pixel / self.side), 0);
        while steps < MAX_STEPS && x * x + y * y < 4.0 {
            (x, y, steps) = (x * x - y * y + self.c[0], x * y * 2.0 + self.c[1], steps + 1);
        }
        steps
    }

    fn verify(self, session: &Session, steps: &[u32]) -> Outcome {
        let agreeing = (0..).zip(steps).filter(|&(pixel, &steps)| steps == self.reference(pixel)).count();
        let (pixels, differing) = (self.pixels(), self.pixels().abs_diff(agreeing));
        let allowed = if compare::is_exact(session) { 0 } else { (SHARE_THAT_MAY_DIFFER * pixels as f64) as usize };
        if differing > allowed {
            return Err(format!("{differing} of {pixels} pixels differ from the reference, and {allowed} may").into());
        }
        Ok(())
    }

    fn draw(self, session: &Session) -> Result<(Timing, Buffer<u32>)> {
        let (function, mut steps) = (function(), Buffer::zeros(session, self.pixels())?);
        Ok((measure(session, || function.run_with_into(session, self.pixels(), &self, &mut steps))?, steps))
    }

    fn save(self, path: &Path, steps: &[u32]) -> io::Result<()> {
        let color = |&steps: &u32| {
            let t = steps as f32 / MAX_STEPS as f32;
            [t * t, t, t.sqrt()].map(|channel| (channel * 255.0).round() as u8)
        };
        let mut image = Vec::new();
        let mut encoder = png::Encoder::new(&mut image, self.side, self.side);
        encoder.set_color(png::ColorType::Rgb);
        let mut writer = encoder.write_header()?;
        writer.write_image_data(&steps.iter().flat_map(color).collect::<Vec<_>>())?;
        writer.finish()?;
        output::replace(path, |mut file| io::Write::write_all(&mut file, &image))
    }
}

pub fn demonstrate(session: &Session, directory: &Path) -> Outcome<Demonstrated> {
    let side = if session.device().is_software() { 512 } else { 1024 };
    let (julia, path) = (Julia::new(side), directory.join("julia.png"));
    let (timing, steps) = julia.draw(session)?;
    let steps = steps.to_vec()?;
    julia.verify(session, &steps)?;
    julia.save(&path, &steps).map_err(|error| output::unwritable(&path, error))?;
    Ok(Demonstrated { job: format!("a Julia set of {side} x {side} pixels, written to {}", path.display()), timing })
}

pub fn time(session: &Session, side: usize) -> Result<Timing> {
    Julia::new(side).draw(session).map(|(timing, _)| timing)
}

/// Traces and compiles the closure anew each time, and runs it on one pixel. A driver may have its own cache.
pub fn time_compiling(session: &Session) -> Result<Timing> {
    let mut steps = Buffer::zeros(session, 1)?;
    measure(session, || function().run_with_into(session, 1, &Julia::new(1), &mut steps))
}
