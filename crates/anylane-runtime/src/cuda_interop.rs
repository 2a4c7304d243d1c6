//! Gives a CUDA session's stream and addresses to a vendor's library, of which the runtime knows nothing.

use std::any::Any;

use anylane_core::Result;

use crate::backend::Handle;
use crate::backend::streamed::{Block, CudaStream, Gpu};
use crate::context::Context;
use crate::{Backend, Blas, Buffer, Executor};

/// Where a buffer of a CUDA session starts on its device, unless it did not fit there.
pub fn cuda_address<T>(buffer: &Buffer<T>) -> Option<u64> {
    buffer.allocation.storage.downcast_ref().map(|block: &Block| block.address)
}

impl Context {
    /// How the session wants a BLAS library used.
    pub fn blas(&self) -> Blas {
        self.options.blas
    }

    /// Offers the stream to `work`, with a place for what it keeps until the session ends, and says whether it
    /// launched anything. On any other back end it is not called.
    pub fn on_cuda_stream(&self, work: impl FnOnce(&CudaStream, &mut Option<Handle>) -> Result<bool>) -> Result<bool> {
        let gpu = (&*self.engine.driver as &dyn Any).downcast_ref::<Gpu>();
        let Some(gpu) = gpu.filter(|_| self.device.backend() == Backend::Cuda) else { return Ok(false) };
        self.check()?;
        self.settle(gpu.with_stream(work)).inspect(|&launched| {
            if launched {
                self.counters.launched(Executor::Blas);
            }
        })
    }
}
