//! A strict interpreter of PTX, which resolves a module when it is loaded and fails on what the ISA leaves open.

mod access;
mod bits;
mod builder;
mod collective;
mod convert;
mod declarations;
mod float;
mod functions;
mod integer;
mod lanes;
mod machine;
mod moves;
mod program;
mod rounding;
mod spaces;
mod statement;
mod tokens;
mod types;

use std::collections::HashSet;
use std::sync::Arc;

use crate::status::{Fault, INVALID_PTX, UNSUPPORTED_PTX_VERSION};
use builder::{Builder, Symbol};
use declarations::Source;
pub use machine::{Launch, Shape};
pub use program::Kernel;
use tokens::Cursor;

/// A value, or why the text is refused.
type Checked<T> = Result<T, String>;

/// The threads of a block, or the blocks of a grid.
pub fn volume(extents: [u32; 3]) -> u64 {
    extents.map(u64::from).iter().product()
}

pub struct Options {
    /// The device's compute capability, times ten.
    pub capability: u32,
    /// The latest ISA version that the driver knows, times ten.
    pub latest_version: u32,
    pub warp_size: usize,
    /// The most shared memory that a kernel can declare.
    pub shared_limit: usize,
    /// Refuses a float add, sub or mul that has no rounding modifier.
    pub explicit_rounding: bool,
}

/// A `.global` variable.
pub struct Global {
    key: String,
    pub address: u64,
    pub bytes: Vec<u8>,
}

#[derive(Default)]
pub struct Module {
    pub kernels: Vec<Arc<Kernel>>,
    pub globals: Vec<Global>,
}

fn check_sizes(kernel: &Kernel, source: &Source<'_>, options: &Options) -> Checked<()> {
    let parameter_limit = if source.version >= 81 && source.target >= 70 { 32764 } else { 4352 };
    for (what, size, limit) in [
        ("parameters", kernel.parameter_size, parameter_limit),
        ("shared memory", kernel.shared_size, options.shared_limit),
        ("constants", kernel.constants.len(), 64 << 10),
        ("local memory", kernel.local_size, 512 << 10),
    ] {
        if size > limit {
            return Err(format!("`{}` has {size} bytes of {what}, and the most is {limit}", kernel.name));
        }
    }
    Ok(())
}

fn lower(source: &Source<'_>, options: &Options) -> Checked<Module> {
    let (mut module, mut lowered) = (Module::default(), HashSet::new());
    // Callers mostly come last. A function that nothing calls is still lowered, for its errors.
    for (index, function) in source.functions.iter().enumerate().rev() {
        if function.body.is_none() || lowered.contains(function.name) {
            continue;
        }
        let mut builder = Builder::new(source, options, &mut module.globals);
        let callee = builder.function(index).map_err(|cause| format!("line {}: {cause}", builder.line))?;
        lowered.extend(builder.callees.keys().map(|name| name.to_string()));
        if function.entry {
            let parameters = callee.parameters.iter().filter_map(|parameter| match parameter {
                Symbol::Variable(place) => Some(place.offset..place.offset + place.size),
                Symbol::Register(..) => None,
            });
            let kernel = Kernel {
                name: function.name.into(),
                start: callee.start,
                parameters: parameters.collect(),
                max_threads: function.max_threads,
                required_threads: function.required_threads,
                ..builder.kernel
            };
            check_sizes(&kernel, source, options)?;
            module.kernels.push(Arc::new(kernel));
        }
    }
    Ok(module)
}

pub fn compile(text: &str, options: &Options) -> Result<Module, Fault> {
    let invalid = |cause: String| Fault::new(INVALID_PTX, cause);
    let tokens = tokens::split(text).map_err(invalid)?;
    let mut cursor = Cursor::new(&tokens);
    let latest = options.latest_version;
    if declarations::version(&mut { cursor }).is_ok_and(|version| version > latest) {
        let cause = format!("unsupported .version; the latest is {}.{}", latest / 10, latest % 10);
        return Err(Fault::blameless(UNSUPPORTED_PTX_VERSION, cause));
    }
    let source =
        declarations::source(&mut cursor).map_err(|cause| invalid(format!("line {}: {cause}", cursor.line)))?;
    if source.target > options.capability || (source.exact_target && source.target != options.capability) {
        return Err(invalid(format!(".target sm_{} does not run on sm_{}", source.target, options.capability)));
    }
    lower(&source, options).map_err(invalid)
}
