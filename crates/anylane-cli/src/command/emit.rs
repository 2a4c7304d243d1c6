//! `anylane emit`: the text of a built-in kernel.

use anylane::kernel::{Builtin, Target};
use clap::builder::{PossibleValuesParser, TypedValueParser};

use crate::console;
use crate::failure::{Failure, Outcome};
use crate::family::FAMILIES;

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

pub fn run(&Arguments { ref kernel, target, f64, .. }: &Arguments) -> Outcome {
    // The program's own kernels have no form for f64.
    let own: Vec<_> = FAMILIES.iter().flat_map(|family| family.kernels).filter(|_| !f64).collect();
    let of_type = |kernel: Builtin| if f64 { kernel.for_f64() } else { Some(kernel) };
    let library: Vec<_> = Builtin::all().into_iter().filter_map(of_type).collect();
    let names: Vec<_> = own.iter().map(|(name, _)| *name).chain(library.iter().map(Builtin::name)).collect();
    let (Some(wanted), Some(target)) = (kernel, target) else {
        return names.iter().try_for_each(console::result);
    };
    let source = if let Some((_, printer)) = own.iter().find(|(name, _)| name == wanted) {
        printer(target)?
    } else if let Some(kernel) = library.iter().find(|kernel| kernel.name() == wanted) {
        kernel.source(target)?
    } else {
        let (form, names) = (if f64 { " with a form for f64" } else { "" }, names.join(", "));
        return Err(Failure::Usage(format!("{wanted:?} is not a kernel{form}; the names are {names}")));
    };
    console::result(source.trim_end())
}
