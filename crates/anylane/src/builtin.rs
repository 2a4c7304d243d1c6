//! The library's own device kernels, for reading.

use crate::Result;
use crate::kernel::Target;

type Printer = fn(Target) -> Result<String>;

/// One of the kernels that the library's operations run on a GPU. Which there are may change with any release.
#[derive(Clone, Copy, Debug)]
pub struct Builtin {
    name: &'static str,
    printer: Printer,
    for_f64: Option<Printer>,
}

impl Builtin {
    /// All of them. One that has a form for each type of float is listed in that for `f32`, and one that has a
    /// form for each curve in that for BLS12-381.
    pub fn all() -> Vec<Self> {
        #[cfg(feature = "tensor")]
        let kernels = anylane_tensor::KERNELS;
        #[cfg(not(feature = "tensor"))]
        let kernels: &[(&str, [Printer; 2])] = &[];
        let all = kernels.iter().map(|&(name, [printer, for_f64])| Self { name, printer, for_f64: Some(for_f64) });
        #[cfg(feature = "provers")]
        let all = all.chain(anylane_zk::device_kernels().into_iter().map(|(name, printer)| Self {
            name,
            printer,
            for_f64: None,
        }));
        #[cfg(feature = "fhe")]
        let all = all.chain(anylane_fhe::KERNELS.iter().map(|&(name, printer)| Self { name, printer, for_f64: None }));
        all.collect()
    }

    /// Its name.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// Its form for `f64`, if it has one.
    pub fn for_f64(&self) -> Option<Self> {
        self.for_f64.map(|printer| Self { printer, ..*self })
    }

    /// Its text.
    pub fn source(&self, target: Target) -> Result<String> {
        (self.printer)(target)
    }
}
