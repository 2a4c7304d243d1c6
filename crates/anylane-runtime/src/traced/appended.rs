//! Kernels of the user's own CUDA or OpenCL source.

use serde::{Deserialize, Serialize};

/// The user's source, after the arithmetic that it may call.
#[derive(Serialize, Deserialize)]
pub struct Appended {
    /// The CUDA C++ as PTX, or why there is none.
    pub ptx: Result<String, String>,
    /// That PTX, assembled.
    pub fatbin: Option<Vec<u8>>,
    /// The OpenCL C, or why there is none.
    pub opencl: Result<String, String>,
}

impl Default for Appended {
    fn default() -> Self {
        let none = |language| Err(format!("the build appended no {language} source"));
        Self { ptx: none("CUDA"), fatbin: None, opencl: none("OpenCL") }
    }
}

/// What a kernel takes in one place.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Parameter {
    /// A pointer to the next buffer.
    Pointer,
    /// This many bytes, in the next whole words of the uniforms.
    Value(usize),
}

/// A kernel of the appended source, and how it is being called.
#[derive(Clone)]
#[cfg_attr(not(any(feature = "cuda", feature = "opencl")), allow(dead_code))]
pub(crate) struct SourceKernel {
    pub appended: &'static Appended,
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
