//! Checks a kernel launch, captures its arguments and queues it.
#![allow(unsafe_code)]

use std::sync::Arc;

use super::device::MOST_THREADS;
use super::{Driver, Library, Object};
use crate::ptx::{Kernel, Launch};
use crate::status::*;

pub struct Shape {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub dynamic_shared: u32,
}

fn volume(extents: [u32; 3]) -> u64 {
    extents.map(u64::from).iter().product()
}

fn most_threads(kernel: &Kernel) -> u64 {
    kernel.most_threads.or(kernel.required_threads.map(volume)).unwrap_or(u64::MAX).min(MOST_THREADS.into())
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
        if given != Some(size) {
            return Err(Fault::new(
                INVALID_VALUE,
                format!("`extra` gives the size {given:?}, not the kernel's {size}"),
            ));
        }
        Ok(if size == 0 { Vec::new() } else { std::slice::from_raw_parts(buffer as *const u8, size).to_vec() })
    }
}

impl Driver {
    fn kernel(&mut self, function: usize) -> Outcome<Arc<Kernel>> {
        let Object::Function(kernel) = self.current()?.object(function, "function")? else { unreachable!() };
        Ok(kernel.clone())
    }

    /// The value of a `CUfunction_attribute`.
    pub fn function_attribute(&mut self, function: usize, attribute: i32) -> Outcome<i32> {
        let kernel = self.kernel(function)?;
        let device = &self.current()?.device;
        Ok(match attribute {
            0 => most_threads(&kernel) as i32,
            1 => kernel.shared_size as i32,
            2 => kernel.constants.len() as i32,
            3 => kernel.local_size as i32,
            // Registers are not allocated, so their count is nominal.
            4 => 32,
            5 => kernel.target as i32,
            6 => device.capability as i32,
            8 => device.shared_memory as i32 - kernel.shared_size as i32,
            _ => return Err(Fault::new(INVALID_VALUE, format!("the stand-in does not know attribute {attribute}"))),
        })
    }

    fn check_shape(&mut self, kernel: &Kernel, &Shape { grid, block, dynamic_shared }: &Shape) -> Outcome {
        let device = &self.current()?.device;
        let within = |extents: [u32; 3], most: [u32; 3]| (0..3).all(|axis| (1..=most[axis]).contains(&extents[axis]));
        let check = || {
            ensure(within(grid, device.most_grid()), "the grid is empty or too large")?;
            ensure(within(block, device.most_block()), "the block is empty or too large")?;
            ensure(volume(block) <= most_threads(kernel), "the block has more threads than the kernel allows")?;
            ensure(kernel.required_threads.is_none_or(|required| required == block), "the block is not the .reqntid")?;
            let counted = (0..3).all(|axis| grid[axis].checked_mul(block[axis]).is_some());
            ensure(counted || !device.amd, "HIP counts the threads along an axis in 32 bits")?;
            ensure(
                kernel.shared_size + dynamic_shared as usize <= device.shared_memory as usize,
                "too much shared memory",
            )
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
        let kernel = self.kernel(function)?;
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
        let Shape { grid, block, dynamic_shared } = shape;
        let launch = Launch { kernel, grid, block, dynamic_shared: dynamic_shared as usize, arguments };
        let seed = self.serial as u64;
        self.enqueue(stream, true, Box::new(move |memory| launch.run(memory, seed))).map(drop)
    }
}
