//! Launches a kernel of the user's own source, as a program that only declares its buffers and values.
#![allow(unsafe_code)]

use std::fmt;
use std::sync::Arc;

use anylane_core::{Error, ErrorExt, Result, during};
use anylane_kernel::ir::{self, Field, Layout, Type, Uniform};

use super::Program;
use crate::arguments::{Argument, Place};
use crate::kernel_cache::cached;
use crate::traced::{Forms, Parameter, SourceKernel};
use crate::untyped::UntypedKernel;
use crate::values::{Data, DataMut, Values, ValuesMut};
use crate::{Backend, Buffer};

/// The arguments of a kernel in the appended source, in the order of its parameters.
#[must_use]
pub struct Call<'a> {
    program: &'a Program,
    name: &'a str,
    parameters: Vec<Parameter>,
    buffers: Vec<ir::Buffer>,
    /// Where each buffer is, and its bytes.
    places: Vec<(Place, usize)>,
    /// The start and the size of each value, which is read only under the caller's promise.
    values: Vec<(*const u8, usize)>,
}

impl<'a> Call<'a> {
    pub(super) fn new(program: &'a Program, name: &'a str) -> Self {
        Self { program, name, parameters: Vec::new(), buffers: Vec::new(), places: Vec::new(), values: Vec::new() }
    }

    fn pointer<T>(mut self, writable: bool, place: Place, len: usize) -> Self {
        // One field covers the element, since only its size is known, and claims no alignment.
        let layout =
            Layout { size: size_of::<T>(), fields: vec![Field { offset: 0, bytes: size_of::<T>(), ty: Type::Bool }] };
        self.parameters.push(Parameter::Pointer);
        self.buffers.push(ir::Buffer { layout, writable, windowed: false });
        self.places.push((place, len * size_of::<T>()));
        self
    }

    fn buffer<T>(self, writable: bool, buffer: &Buffer<T>) -> Self {
        self.pointer::<T>(writable, Place::Device(Arc::clone(&buffer.allocation), 0), buffer.len)
    }

    /// Passes a pointer to a slice or a [`Buffer`] that the kernel only reads.
    pub fn input<T: Copy + 'a>(self, values: &'a (impl Values<T> + ?Sized)) -> Self {
        match values.data() {
            Data::Host(values) => {
                self.pointer::<T>(false, Place::Host(values.as_ptr().cast_mut().cast()), values.len())
            }
            Data::Device(buffer) => self.buffer(false, buffer),
        }
    }

    /// Passes a pointer to a slice or a [`Buffer`] that the kernel may read and write.
    pub fn output<T: Copy + 'a>(self, values: &'a mut (impl ValuesMut<T> + ?Sized)) -> Self {
        match values.data_mut() {
            DataMut::Host(values) => self.pointer::<T>(true, Place::Host(values.as_mut_ptr().cast()), values.len()),
            DataMut::Device(buffer) => self.buffer(true, buffer),
        }
    }

    /// Passes a number or a struct by value.
    pub fn value<T: Copy>(mut self, value: &'a T) -> Self {
        self.parameters.push(Parameter::Value(size_of::<T>()));
        self.values.push((std::ptr::from_ref(value).cast(), size_of::<T>()));
        self
    }

    /// Runs `groups` workgroups of `group_size` invocations, on a CUDA or an OpenCL device.
    ///
    /// # Safety
    /// Each argument lies in memory as the source declares it, and has no padding. The kernel stays within each,
    /// changes no input, and leaves only valid values in the outputs.
    pub unsafe fn launch(self, groups: usize, group_size: usize) -> Result<()> {
        let mut words = Vec::new();
        for &(start, size) in &self.values {
            // SAFETY: the value is borrowed, and the caller vouches that each of its bytes is initialised.
            let bytes = unsafe { std::slice::from_raw_parts(start, size) };
            let word = |bytes: &[u8]| u32::from_ne_bytes(std::array::from_fn(|index| *bytes.get(index).unwrap_or(&0)));
            words.extend(bytes.chunks(4).map(word).map(u64::from));
        }
        let list = self.places.iter().zip(&self.buffers).map(|((place, bytes), buffer)| {
            Argument::described(place.clone(), *bytes, &buffer.layout, buffer.writable)
        });
        during("launch", || {
            let invocations = self.invocations(groups, group_size)?;
            let kernel = self.kernel(group_size as u32, words.len() as u32);
            kernel.launch_any(&self.program.session, invocations, &list.collect(), &words)
        })
    }

    /// The size of the launch, which cannot be split.
    fn invocations(&self, groups: usize, group_size: usize) -> Result<usize> {
        let (name, context) = (self.name, &self.program.session.0);
        let refusal = |cause: String| Err(Error::argument("launch", cause));
        if !matches!(context.device.backend(), Backend::Cuda | Backend::OpenCl) {
            return refusal(format!("appended source runs on CUDA and OpenCL, and this is {}", context.device));
        }
        if name.contains('\0') || group_size == 0 || self.buffers.iter().any(|buffer| buffer.layout.size == 0) {
            return refusal(format!("{name:?}: a name has no NUL, and a workgroup and an element are not empty"));
        }
        let fits = |&count: &usize| groups <= context.limits().groups && count.max(group_size) <= 1 << 31;
        groups.checked_mul(group_size).filter(fits).ok_or_else(|| {
            let cause = format_args!("{groups} workgroups of {group_size} are over the limit of one dispatch");
            Error::limit("launch", cause)
        })
    }

    /// The same for each call of this shape, so that it is compiled once.
    fn kernel(&self, group_size: u32, words: u32) -> UntypedKernel {
        let Self { program, name, parameters, buffers, .. } = self;
        let appended = &program.loaded.appended;
        cached(&("appended", std::ptr::from_ref(appended).addr(), name, parameters, buffers, group_size), || {
            let uniforms = (0..words).map(|leaf| Uniform::Config { leaf, half: 0 }).collect();
            let declarations =
                ir::Program { group_size: Some(group_size), uniforms, buffers: buffers.clone(), ..Default::default() };
            let source = SourceKernel { appended, name: name.to_string(), parameters: parameters.clone() };
            UntypedKernel::prebuilt(declarations, Forms::default(), Some(source))
        })
    }
}

impl fmt::Debug for Call<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Call({:?}, with {} arguments)", self.name, self.parameters.len())
    }
}
