//! An open CUDA or ROCm device.

use std::ffi::{CString, c_void};
use std::mem::MaybeUninit;
use std::ptr::null_mut;
use std::sync::{Arc, Mutex, PoisonError};

use anylane_core::{Error, ErrorExt, Result};

use super::pool::{Block, Pool};
use super::queue::Queue;
use super::transfer::Transfers;
use super::{Address, Card, Opaque, Printed, call};
use crate::backend::{Compiled, Dispatch, Driver, Handle, Limits, downcast};
use crate::cores::Cores;
use crate::traced::{SourceKernel, Traced};
use crate::{Executor, disk_cache};

pub(crate) struct Gpu {
    /// What another crate keeps on the stream, such as cuBLAS's handle.
    tenant: Mutex<Option<Handle>>,
    transfers: Transfers,
    pool: Arc<Pool>,
    queue: Arc<Queue>,
}

struct Module {
    module: Opaque,
    function: Opaque,
    queue: Arc<Queue>,
}

impl Drop for Module {
    fn drop(&mut self) {
        // SAFETY: the module is alive, and is not used again.
        self.queue.clean_up(|| unsafe { call!(self.queue.vendor, self.queue.api.unload_module, self.module) });
    }
}

fn address(storage: &Handle) -> Result<Address> {
    downcast(storage).map(|block: &Block| block.address)
}

impl Gpu {
    pub(super) fn open(card: &'static Card, cores: Arc<Cores>) -> Result<Self> {
        let queue = Arc::new(Queue::open(card)?);
        Ok(Self {
            tenant: Mutex::default(),
            transfers: Transfers::new(Arc::clone(&queue), cores),
            pool: Pool::new(Arc::clone(&queue)),
            queue,
        })
    }

    fn load(&self, binary: &[u8], entry: &str) -> Result<Module> {
        let (queue, mut handle) = (&self.queue, 0);
        let entry = CString::new(entry).unwrap_or_default();
        // SAFETY: the image is a binary of the vendor's compiler, or PTX with a NUL; the other pointers are to locals.
        unsafe {
            call!(queue.vendor, queue.api.load_module, &mut handle, binary.as_ptr().cast())?;
            let mut module = Module { module: handle, function: 0, queue: Arc::clone(queue) };
            call!(queue.vendor, queue.api.find_function, &mut module.function, handle, entry.as_ptr()).map(|()| module)
        }
    }

    /// Runs `work` with the context current, on the stream and on what it keeps from call to call.
    #[cfg(feature = "cuda")]
    pub fn lend<R>(&self, work: impl FnOnce(&super::CudaStream, &mut Option<Handle>) -> Result<R>) -> Result<R> {
        let stream = super::cuda::describe_stream(self.queue.context.card, self.queue.stream);
        let mut tenant = self.tenant.lock().unwrap_or_else(PoisonError::into_inner);
        self.queue.context.within(|| work(&stream, &mut tenant))
    }
}

impl Drop for Gpu {
    fn drop(&mut self) {
        if let Some(tenant) = self.tenant.get_mut().unwrap_or_else(PoisonError::into_inner).take() {
            self.queue.clean_up(|| {
                drop(tenant);
                Ok(())
            });
        }
    }
}

impl Driver for Gpu {
    fn limits(&self) -> Limits {
        self.queue.context.card.limits
    }

    fn allocate(&self, bytes: usize) -> Result<Handle> {
        self.queue.context.within(|| Ok(Box::new(self.pool.take(bytes)?) as Handle))
    }

    unsafe fn write(&self, storage: &Handle, bytes: &[u8]) -> Result<()> {
        // SAFETY: the caller vouches for the size.
        unsafe { self.transfers.upload(address(storage)?, bytes) }
    }

    unsafe fn read(&self, storage: &Handle, bytes: &mut [MaybeUninit<u8>]) -> Result<()> {
        // SAFETY: the caller vouches for the size.
        unsafe { self.transfers.download(address(storage)?, bytes) }
    }

    unsafe fn copy(&self, from: &Handle, to: &Handle, bytes: usize) -> Result<()> {
        let (queue, from, to) = (&self.queue, address(from)?, address(to)?);
        // SAFETY: the caller vouches for the sizes, and every block has a byte.
        queue.context.within(|| unsafe { call!(queue.vendor, queue.api.copy, to, from, bytes.max(1), queue.stream) })
    }

    fn compile(&self, traced: &Traced) -> Result<Compiled> {
        let (vendor, card) = (self.queue.vendor, self.queue.context.card);
        let mut printed =
            vendor.print(card, traced).map_err(|cause| anylane_kernel::trace::refusal("compile", &cause))?;
        if printed.shared_bytes > card.limits.shared_bytes {
            let (needed, limit) = (printed.shared_bytes, card.limits.shared_bytes);
            return Err(Error::limit(
                "compile",
                format_args!("the kernel has {needed} bytes of workgroup memory, and the limit is {limit}"),
            ));
        }
        let (source, fatbin) = (std::mem::take(&mut printed.text), printed.fatbin.take());
        let key = [vendor.versions(), &card.description.name, &card.architecture, &source].map(str::as_bytes);
        let build =
            || vendor.build(card, &source).and_then(|binary| Ok((self.load(&binary, &printed.entry)?, Some(binary))));
        // A fatbin may have nothing for this card, or be too new for its driver; the text serves all the same.
        let assembled = |fatbin: Vec<u8>| {
            self.load(&fatbin, &printed.entry)
                .inspect_err(|error| log::info!("compiling PTX: {}", error.message()))
                .ok()
        };
        let module = self.queue.context.within(|| match fatbin.and_then(assembled) {
            Some(module) => Ok(module),
            None if printed.loads_as_text => self.load(&[source.as_bytes(), &[0]].concat(), &printed.entry),
            // A cached binary is copied, since in its entry it lies on no boundary that a loader could rely on.
            None => disk_cache::load_or_build(&key, |binary| self.load(&Vec::from(binary), &printed.entry), build),
        })?;
        let group_size = (printed.block_size * printed.unroll) as usize;
        Ok(Compiled {
            handle: Box::new((module, printed, traced.source.clone())),
            executor: Executor::Device,
            cost: None,
            group_size,
        })
    }

    unsafe fn dispatch(&self, dispatch: Dispatch<'_>) -> Result<()> {
        let (queue, (module, printed, source)) =
            (&self.queue, downcast::<(Module, Printed, Option<SourceKernel>)>(dispatch.kernel)?);
        let mut words = dispatch.words();
        // A driver copies the words as a struct, which may be padded to 8 bytes.
        words.push(0);
        let mut addresses = vec![0];
        for part in dispatch.parts() {
            let (storage, bytes) = part?;
            addresses.push(address(storage)? + bytes.start as Address);
        }
        queue.context.within(|| {
            let spilled = printed.words_in_memory.then(|| self.pool.take(words.len() * 4)).transpose()?;
            if let Some(block) = &spilled {
                addresses[0] = block.address;
                // SAFETY: the block was taken for these bytes.
                unsafe {
                    self.transfers
                        .upload(block.address, &words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>())
                }?;
            }
            let mut parameters: Vec<*mut c_void> =
                addresses.iter_mut().map(|address| (&raw mut *address).cast()).collect();
            if spilled.is_none() {
                parameters[0] = words.as_mut_ptr().cast();
            }
            let pointers = addresses[1..].iter().map(|address| address.to_ne_bytes().into());
            let mut own = source.as_ref().map(|source| source.arguments(dispatch.uniforms, pointers));
            if let Some(own) = &mut own {
                parameters = own.iter_mut().map(|bytes| bytes.as_mut_ptr().cast()).collect();
            }
            let (threads, blocks) =
                (printed.block_size, dispatch.invocations.div_ceil(printed.block_size * printed.unroll));
            // SAFETY: the parameters are those that the printer declared, and the caller vouches for their contents.
            unsafe {
                call!(
                    queue.vendor,
                    queue.api.launch,
                    module.function,
                    blocks,
                    1,
                    1,
                    threads,
                    1,
                    1,
                    0,
                    queue.stream,
                    parameters.as_mut_ptr(),
                    null_mut()
                )
            }
        })
    }

    fn wait(&self) -> Result<()> {
        self.queue.wait()
    }
}
