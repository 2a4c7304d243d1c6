//! Seeded random tensors. An element is Philox's first number for the stream of its row-major index.

use anylane_core::{Result, during};
use anylane_kernel::ir::Type;
use anylane_kernel::lang::{Flatten, Float, Philox, Val};
use anylane_kernel::trace::Node;
use anylane_runtime::Session;

use crate::device::{Body, Frame, Job};
use crate::layout::Layout;
use crate::{DType, Tensor};

#[derive(Clone, Copy, Hash)]
pub(crate) enum Distribution {
    Uniform,
    Normal,
}

impl Distribution {
    fn draw<T: Float>(self, generator: Philox) -> Node {
        match self {
            Self::Uniform => generator.uniform::<T>(0u32).nodes()[0],
            Self::Normal => generator.normal::<T>(0u32).nodes()[0],
        }
    }
}

impl Body for Distribution {
    fn trace(&self, frame: &Frame) {
        let ([results, counter], halves) = (frame.operands(), frame.settings::<2>(Type::U32));
        let seed = halves[0].cast(Type::U64) | halves[1].cast(Type::U64) << 32;
        let generator = Philox::new(Val::<u64>::from_nodes(&[seed]), Val::<u32>::from_nodes(&[counter.start]));
        let number =
            if results.dtype == DType::F64 { self.draw::<f64>(generator) } else { self.draw::<f32>(generator) };
        // Rounding to a half float must not reach 1.
        let steps = match (self, results.dtype) {
            (Self::Uniform, DType::F16) => Some(2048),
            (Self::Uniform, DType::BF16) => Some(256),
            _ => None,
        };
        results.write(results.start, &[steps.map_or(number, |steps| (number * steps).floor() / steps)]);
    }
}

impl Tensor {
    /// Floats from 0 up to, but without, 1. A seed gives the same ones on every device. They are not for secrets.
    pub fn rand(session: &Session, shape: &[usize], dtype: DType, seed: u64) -> Result<Self> {
        during("rand", || Self::random(session, shape, dtype, Distribution::Uniform, seed))
    }

    /// As [`rand`](Self::rand), from the standard normal distribution.
    pub fn randn(session: &Session, shape: &[usize], dtype: DType, seed: u64) -> Result<Self> {
        during("randn", || Self::random(session, shape, dtype, Distribution::Normal, seed))
    }

    pub(crate) fn random(
        session: &Session,
        shape: &[usize],
        dtype: DType,
        distribution: Distribution,
        seed: u64,
    ) -> Result<Self> {
        ensure!(dtype.is_float() && dtype.is_rust(), "random", "it makes floats of 16 bits or more, not {dtype}");
        let (mut results, dense) = (Self::blank(session, shape, dtype)?, Layout::dense(shape));
        ensure!(u32::try_from(results.len()).is_ok(), "random", "it makes at most {} elements", u32::MAX);
        Job::new(session, shape)
            .write(&mut results, &dense)?
            .count(&dense)
            .bits([seed & 0xffff_ffff, seed >> 32])
            .run(&distribution)?;
        Ok(results)
    }
}
