//! An open OpenCL device.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr::{null, null_mut};
use std::sync::Arc;

use anylane_codegen::c_family::{Features, START_UNIT};
use anylane_core::memory::filled_vec;
use anylane_core::{ErrorExt, Result, fork};
use opencl3::command_queue::{
    enqueue_copy_buffer, enqueue_fill_buffer, enqueue_nd_range_kernel, enqueue_read_buffer, enqueue_write_buffer,
};
use opencl3::context::context::{CL_CONTEXT_PLATFORM, create_context, release_context};
use opencl3::kernel::set_kernel_arg;
use opencl3::memory::{CL_MEM_COPY_HOST_PTR, CL_MEM_READ_ONLY, CL_MEM_READ_WRITE, create_buffer, release_mem_object};
use opencl3::types::{CL_BLOCKING, cl_context_properties, cl_mem, cl_mem_flags};
use smallvec::SmallVec;

use super::compile::{Context, Kernel};
use super::object::{Object, from};
use super::properties::Properties;
use super::queue::Queue;
use crate::Executor;
use crate::backend::{Compiled, Dispatch, Driver, Handle, Limits, downcast};
use crate::sync::lock;
use crate::traced::Traced;

pub(super) struct OpenCl {
    queue: Arc<Queue>,
    context: Context,
}

/// A buffer, which is zeroed before it is released.
struct Memory {
    object: Object,
    bytes: usize,
    /// Absent on a simulator that cannot fill.
    queue: Option<Arc<Queue>>,
    /// That of the process whose memory it is.
    generation: u32,
}

impl Memory {
    fn zero(&self) -> Result<()> {
        let (Some(queue), zeros) = (&self.queue, [0u128]) else { return Ok(()) };
        // The pattern's size must divide the buffer's.
        let pattern = size_of_val(&zeros).min(1 << self.bytes.trailing_zeros());
        // SAFETY: the driver copies the pattern before it returns a new event.
        unsafe {
            queue.submit("clEnqueueFillBuffer", |queue| {
                enqueue_fill_buffer(queue, self.object.raw(), zeros.as_ptr().cast(), pattern, 0, self.bytes, 0, null())
            })
        }
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        if self.generation == fork::generation()
            && let Err(error) = self.zero()
        {
            log::debug!("while wiping a buffer, {}", error.message());
        }
    }
}

fn memory(storage: &Handle) -> Result<cl_mem> {
    downcast(storage).map(|memory: &Memory| memory.object.raw())
}

/// # Safety
/// The kernel's parameter at `index` takes `value`, and no other thread is using the kernel.
unsafe fn set_argument<T: ?Sized>(kernel: &Object, index: u32, value: &T) -> Result<()> {
    // SAFETY: the caller vouches for the kernel, and the driver copies the value before it returns.
    unsafe { set_kernel_arg(kernel.raw(), index, size_of_val(value), std::ptr::from_ref(value).cast()) }
        .map_err(from("clSetKernelArg"))
}

impl OpenCl {
    pub fn open(properties: &'static Properties, features: Features) -> Result<Self> {
        let platform = [CL_CONTEXT_PLATFORM, properties.platform.id() as cl_context_properties, 0];
        let created = create_context(&[properties.device.id()], platform.as_ptr(), None, null_mut());
        // SAFETY: the context is new, and is this device's.
        unsafe {
            let object = Object::new("clCreateContext", created, release_context)?;
            let queue = Arc::new(Queue::new(&object, properties.device)?);
            Ok(Self { queue, context: Context { object, properties, features } })
        }
    }

    /// # Safety
    /// `contents` is null, or the flags ask for a copy of it and it has that many bytes.
    unsafe fn buffer(&self, flags: cl_mem_flags, bytes: usize, contents: *mut c_void) -> Result<Object> {
        // SAFETY: the caller vouches for the contents, and the buffer is new.
        unsafe {
            let created = create_buffer(self.context.object.raw(), flags, bytes, contents);
            Object::new("clCreateBuffer", created, release_mem_object)
        }
    }
}

// OpenCL has no empty buffer, and refuses to move no bytes.
impl Driver for OpenCl {
    fn limits(&self) -> Limits {
        self.context.properties.limits
    }

    fn allocate(&self, bytes: usize) -> Result<Handle> {
        let bytes = bytes.max(1);
        let memory = |object, queue| Memory { object, bytes, queue, generation: fork::generation() };
        if !self.context.properties.fills {
            let (flags, mut zeros) = (CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR, filled_vec(bytes, 0u8)?);
            // SAFETY: there are that many zeros.
            return Ok(Box::new(memory(unsafe { self.buffer(flags, bytes, zeros.as_mut_ptr().cast())? }, None)));
        }
        // SAFETY: there are no contents.
        let memory =
            memory(unsafe { self.buffer(CL_MEM_READ_WRITE, bytes, null_mut())? }, Some(Arc::clone(&self.queue)));
        memory.zero().map(|()| Box::new(memory) as Handle)
    }

    unsafe fn write(&self, storage: &Handle, bytes: &[u8]) -> Result<()> {
        let (buffer, size @ 1..) = (memory(storage)?, bytes.len()) else { return Ok(()) };
        // SAFETY: the call blocks until the bytes have been taken, and gives a new event.
        unsafe {
            self.queue.submit("clEnqueueWriteBuffer", |queue| {
                enqueue_write_buffer(queue, buffer, CL_BLOCKING, 0, size, bytes.as_ptr().cast(), 0, null())
            })
        }
    }

    unsafe fn read(&self, storage: &Handle, bytes: &mut [MaybeUninit<u8>]) -> Result<()> {
        let (buffer, size @ 1..) = (memory(storage)?, bytes.len()) else { return Ok(()) };
        // SAFETY: the call blocks until the bytes have been filled, and gives a new event.
        unsafe {
            self.queue.submit("clEnqueueReadBuffer", |queue| {
                enqueue_read_buffer(queue, buffer, CL_BLOCKING, 0, size, bytes.as_mut_ptr().cast(), 0, null())
            })
        }
    }

    unsafe fn copy(&self, from: &Handle, to: &Handle, bytes: usize) -> Result<()> {
        let (from, to, 1..) = (memory(from)?, memory(to)?, bytes) else { return Ok(()) };
        // SAFETY: the caller vouches for both buffers, and the call gives a new event.
        unsafe {
            self.queue
                .submit("clEnqueueCopyBuffer", |queue| enqueue_copy_buffer(queue, from, to, 0, 0, bytes, 0, null()))
        }
    }

    fn compile(&self, traced: &Traced) -> Result<Compiled> {
        let kernel = self.context.compile(traced)?;
        Ok(Compiled { group_size: kernel.group_size, handle: Box::new(kernel), executor: Executor::Device, cost: None })
    }

    unsafe fn dispatch(&self, dispatch: Dispatch<'_>) -> Result<()> {
        let kernel: &Kernel = downcast(dispatch.kernel)?;
        let mut words = dispatch.words();
        let mut buffers = SmallVec::<[cl_mem; 8]>::new();
        for bound in dispatch.parts() {
            let (storage, bytes) = bound?;
            buffers.push(memory(storage)?);
            words.push((bytes.start / START_UNIT) as u32);
        }
        // A kernel does not keep its arguments alive; a queued launch does.
        let in_memory;
        let object = lock(&kernel.object);
        let (local, global) = (kernel.group_size, (dispatch.invocations as usize).next_multiple_of(kernel.group_size));
        // SAFETY: the caller vouches for the arguments, the lock is held, and the launch gives a new event.
        unsafe {
            if let Some(source) = &kernel.source {
                let pointers = buffers.drain(..).map(|buffer| buffer.expose_provenance().to_ne_bytes().into());
                for (index, argument) in (0..).zip(source.arguments(dispatch.uniforms, pointers)) {
                    set_argument(&object, index, &argument[..])
                        .map_err(|error| error.within(format_args!("argument {}", index + 1)))?;
                }
            } else if kernel.words_in_memory {
                let (flags, size) = (CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR, size_of_val(&words[..]));
                in_memory = self.buffer(flags, size, words.as_mut_ptr().cast())?;
                set_argument(&object, 0, &in_memory.raw())?;
            } else {
                set_argument(&object, 0, &words[..])?;
            }
            (1..).zip(&buffers).try_for_each(|(index, buffer)| set_argument(&object, index, buffer))?;
            self.queue.submit("clEnqueueNDRangeKernel", |queue| {
                enqueue_nd_range_kernel(queue, object.raw(), 1, null(), &global, &local, 0, null())
            })
        }
    }

    fn wait(&self) -> Result<()> {
        self.queue.wait()
    }
}
