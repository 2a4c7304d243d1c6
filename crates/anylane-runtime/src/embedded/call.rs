//! Launches a kernel of the user's own source, as a program that only declares its buffers and values.
#![allow(unsafe_code)]

use std::fmt;
use std::sync::{Arc, PoisonError};

use anylane_core::{Error, Result};
use anylane_kernel::ir::{self, Field, Layout, Type, Uniform};

use super::Program;
use super::bundle::{Appended, Forms};
use crate::arguments::{Argument, List, Place};
use crate::definition::Definition;
use crate::launch::Launch;
use crate::operation::values::{Data, DataMut, Values, ValuesMut};
use crate::{Backend, Buffer};

/// What a kernel takes in one place.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Parameter {
    /// A pointer to the next buffer.
    Pointer,
    /// This many bytes, in the next whole words of the uniforms.
    Value(usize),
}

/// A kernel of the appended source, and how it is being called.
#[derive(Clone)]
pub(crate) struct SourceKernel {
    #[cfg_attr(not(any(feature = "cuda", feature = "opencl")), expect(dead_code))]
    pub appended: Arc<Appended>,
    pub name: String,
    pub parameters: Vec<Parameter>,
}

#[cfg(any(feature = "cuda", feature = "rocm", feature = "opencl"))]
impl SourceKernel {
    /// The bytes of each parameter, given those of a pointer to each buffer.
    pub fn arguments(&self, mut words: &[u32], mut pointers: impl Iterator<Item = Vec<u8>>) -> Vec<Vec<u8>> {
        let mut value = |bytes: usize| {
            let own = words.split_off(..bytes.div_ceil(4)).unwrap_or_default();
            own.iter().flat_map(|word| word.to_ne_bytes()).take(bytes).collect()
        };
        let argument = |parameter: &Parameter| match *parameter {
            Parameter::Pointer => pointers.next().unwrap_or_default(),
            Parameter::Value(bytes) => value(bytes),
        };
        self.parameters.iter().map(argument).collect()
    }

    /// Fails unless the source declares as many parameters as were given.
    #[cfg(any(feature = "cuda", feature = "opencl"))]
    pub fn check_count(&self, declared: usize) -> Result<(), String> {
        let (name, given) = (&self.name, self.parameters.len());
        (declared == given)
            .then_some(())
            .ok_or_else(|| format!("{name:?} takes {declared} arguments, and was given {given}"))
    }
}

/// The arguments of a kernel in the appended source, in the order of its parameters.
#[must_use]
pub struct Call<'a> {
    program: &'a Program,
    name: &'a str,
    parameters: Vec<Parameter>,
    buffers: Vec<ir::Buffer>,
    list: List<'a>,
    /// The start and the size of each value, which is read only under the caller's promise.
    values: Vec<(*const u8, usize)>,
}

impl<'a> Call<'a> {
    pub(super) fn new(program: &'a Program, name: &'a str) -> Self {
        Self { program, name, parameters: Vec::new(), buffers: Vec::new(), list: List::default(), values: Vec::new() }
    }

    fn pointer<T>(mut self, writable: bool, place: Place, len: usize) -> Self {
        // One field covers the element, since only its size is known.
        let layout =
            Layout { size: size_of::<T>(), fields: vec![Field { offset: 0, bytes: size_of::<T>(), ty: Type::U32 }] };
        self.parameters.push(Parameter::Pointer);
        self.buffers.push(ir::Buffer { layout, writable, windowed: false });
        self.list.arguments.push(Argument::new(place, len, size_of::<T>()));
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
        let launch = || {
            let (invocations, context) = (self.invocations(groups, group_size)?, &self.program.session.0);
            let definition = self.definition(group_size as u32, words.len() as u32);
            // SAFETY: the program was made from the list and the words, and the caller vouches for the kernel.
            unsafe {
                Launch { context, traced: definition.get()?, config: &words, list: &self.list, invocations }.run()
            }
        };
        launch().map_err(|error| error.during("launch"))
    }

    /// The size of the launch, which cannot be split.
    fn invocations(&self, groups: usize, group_size: usize) -> Result<usize> {
        let (context, refusal) = (&self.program.session.0, |cause: String| Err(Error::argument("launch", cause)));
        if !matches!(context.device.backend(), Backend::Cuda | Backend::OpenCl) {
            return refusal(format!("appended source runs on CUDA and OpenCL, and this is {}", context.device));
        }
        if self.name.contains('\0') || group_size == 0 || self.buffers.iter().any(|buffer| buffer.layout.size == 0) {
            return refusal(format!(
                "{:?}: a name has no NUL, and a workgroup and an element are not empty",
                self.name
            ));
        }
        let fits = |&count: &usize| groups <= context.limits().groups && count.max(group_size) <= 1 << 31;
        groups.checked_mul(group_size).filter(fits).ok_or_else(|| {
            Error::limit(
                "launch",
                format_args!("{groups} workgroups of {group_size} are over the limit of one dispatch"),
            )
        })
    }

    /// The same for each call of this shape, so that it is compiled once.
    fn definition(&self, group_size: u32, words: u32) -> Definition {
        let uniforms = (0..words).map(|leaf| Uniform::Config { leaf, half: 0 }).collect();
        let program =
            ir::Program { group_size: Some(group_size), uniforms, buffers: self.buffers.clone(), ..Default::default() };
        let mut called = self.program.loaded.called.lock().unwrap_or_else(PoisonError::into_inner);
        let is_same = |known: &&Definition| {
            let is_called = |source: &SourceKernel| source.name == self.name && source.parameters == self.parameters;
            known.get().is_ok_and(|known| known.program == program && known.source.as_ref().is_some_and(is_called))
        };
        called.iter().find(is_same).cloned().unwrap_or_else(|| {
            let appended = Arc::clone(&self.program.loaded.appended);
            let source = SourceKernel { appended, name: self.name.into(), parameters: self.parameters.clone() };
            called.push(Definition::printed(program, Forms::default(), Some(source)));
            called[called.len() - 1].clone()
        })
    }
}

impl fmt::Debug for Call<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Call({:?}, with {} arguments)", self.name, self.parameters.len())
    }
}
