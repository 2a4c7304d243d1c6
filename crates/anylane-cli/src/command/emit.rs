//! `anylane emit`: the text of a built-in kernel.

use anylane::kernel::{Builtin, Target};
use clap::builder::{PossibleValuesParser, TypedValueParser};

use crate::console;
use crate::failure::{Failure, Outcome};
use crate::family::{FAMILIES, Printer};

#[derive(clap::Args)]
pub struct Arguments {
    /// One of the names that --list prints
    #[arg(required_unless_present = "list")]
    kernel: Option<String>,
    /// The language
    #[arg(long, required_unless_present = "list", ignore_case = true, value_parser = targets())]
    target: Option<Target>,
    /// Print the kernel's form for f64 instead of that for f32
    #[arg(long)]
    f64: bool,
    /// Print the names of the kernels, one a line
    #[arg(long, conflicts_with_all = ["kernel", "target"])]
    list: bool,
}

fn targets() -> impl TypedValueParser<Value = Target> {
    PossibleValuesParser::new(Target::ALL.iter().map(|target| target.name())).try_map(|name| name.parse::<Target>())
}

enum Kernel {
    Library(Builtin),
    Own(Printer),
}

/// The kernels that have a form for the type asked for.
fn kernels(f64: bool) -> Vec<(&'static str, Kernel)> {
    let library = Builtin::all().into_iter().filter_map(|kernel| if f64 { kernel.for_f64() } else { Some(kernel) });
    let own = FAMILIES.iter().flat_map(|family| family.kernels).filter(|_| !f64);
    let own = own.map(|&(name, printer)| (name, Kernel::Own(printer)));
    own.chain(library.map(|kernel| (kernel.name(), Kernel::Library(kernel)))).collect()
}

pub fn run(arguments: &Arguments) -> Outcome {
    let kernels = kernels(arguments.f64);
    let names: Vec<_> = kernels.iter().map(|&(name, _)| name).collect();
    let (Some(wanted), Some(target)) = (&arguments.kernel, arguments.target) else {
        return names.iter().try_for_each(console::result);
    };
    let source = match kernels.iter().find(|(name, _)| name == wanted) {
        Some((_, Kernel::Library(kernel))) => kernel.source(target)?,
        Some((_, Kernel::Own(printer))) => printer(target)?,
        None => {
            let (form, names) = (if arguments.f64 { " with a form for f64" } else { "" }, names.join(", "));
            return Err(Failure::Call(format!("{wanted:?} is not a kernel{form}; the names are {names}")));
        }
    };
    console::result(source.trim_end())
}
