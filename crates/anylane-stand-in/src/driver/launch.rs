//! Checks a kernel launch, captures its arguments and queues it.
#![allow(unsafe_code)]

use super::device::MAX_THREADS;
use super::{Driver, Library, Object};
use crate::ptx::{Kernel, Launch, Shape, volume};
use crate::status::*;

fn max_threads(kernel: &Kernel) -> u64 {
    kernel.max_threads.or(kernel.required_threads.map(volume)).unwrap_or(u64::MAX).min(MAX_THREADS.into())
}

/// The block of arguments that a list of `extra` options holds.
///
/// # Safety
/// `extra` must be such a list, which ends with `end`.
unsafe fn packed_arguments(mut extra: *const usize, end: usize, size: usize) -> Outcome<Vec<u8>> {
    let (mut buffer, mut given) = (0, None);
    // SAFETY: by the caller's promise each key has its value, and the buffer has the size that is given.
    unsafe {
        while *extra != end {
            match *extra {
                1 => buffer = *extra.add(1),
                2 => given = (*extra.add(1) as *const usize).as_ref().copied(),
                key => return Err(Fault::new(INVALID_VALUE, format!("{key} is not a key of `extra`"))),
            }
            extra = extra.add(2);
        }
        ensure(buffer != 0 || size == 0, "`extra` has no buffer")?;
        ensure(given == Some(size), &format!("`extra` gives the size {given:?}, not the kernel's {size}"))?;
        Ok(if size == 0 { Vec::new() } else { std::slice::from_raw_parts(buffer as *const u8, size).to_vec() })
    }
}

impl Driver {
    fn check_shape(&mut self, kernel: &Kernel, &Shape { grid, block, dynamic_shared }: &Shape) -> Outcome {
        let device = &self.current()?.device;
        let within = |extents: [u32; 3], most: [u32; 3]| (0..3).all(|axis| (1..=most[axis]).contains(&extents[axis]));
        let check = || {
            ensure(within(grid, device.max_grid()), "the grid is empty or too large")?;
            ensure(within(block, device.max_block()), "the block is empty or too large")?;
            ensure(volume(block) <= max_threads(kernel), "the block has more threads than the kernel allows")?;
            ensure(kernel.required_threads.is_none_or(|required| required == block), "the block is not the .reqntid")?;
            let counted = (0..3).all(|axis| grid[axis].checked_mul(block[axis]).is_some());
            ensure(counted || !device.amd, "HIP counts the threads along an axis in 32 bits")?;
            let shared = kernel.shared_size + dynamic_shared as usize;
            ensure(shared <= device.shared_memory as usize, "too much shared memory")
        };
        check().map_err(|fault| fault.within(&format!("kernel {}, grid {grid:?}, block {block:?}", kernel.name)))
    }

    /// # Safety
    /// `pointers` and `extra` must each be null or be as `cuLaunchKernel` documents them.
    pub unsafe fn launch(
        &mut self,
        function: usize,
        shape: Shape,
        stream: usize,
        pointers: *const *const u8,
        extra: *const usize,
    ) -> Outcome {
        let Object::Function(kernel) = self.current()?.object(function, "function")? else { unreachable!() };
        let kernel = kernel.clone();
        self.check_shape(&kernel, &shape)?;
        let mut arguments = vec![0; kernel.parameter_size];
        if extra.is_null() {
            ensure(!pointers.is_null() || arguments.is_empty(), "the kernel's arguments are missing")?;
            for (index, range) in kernel.parameters.iter().enumerate() {
                // SAFETY: the caller promises one pointer for each parameter.
                let argument = unsafe { *pointers.add(index) };
                ensure(!argument.is_null(), "the pointer to an argument is null")?;
                // SAFETY: and that it points to a value of the parameter's size.
                arguments[range.clone()].copy_from_slice(unsafe { std::slice::from_raw_parts(argument, range.len()) });
            }
        } else {
            ensure(pointers.is_null(), "the arguments are given both ways")?;
            let end = if self.library == Library::Hip { 3 } else { 0 };
            // SAFETY: the caller's promise.
            arguments = unsafe { packed_arguments(extra, end, kernel.parameter_size) }?;
        }
        let launch = Launch { kernel, shape, arguments };
        let seed = self.serial as u64;
        self.enqueue(stream, true, Box::new(move |memory| launch.run(memory, seed))).map(drop)
    }
}
