//! The arithmetic that appended source can call. Each function is traced from the formulas that every kernel uses, and
//! printed by the same printer; only its structs and their unpacking are written here.

mod formulas;
mod structs;

use std::collections::BTreeMap;
use std::fmt::Write;
use std::panic::Location;

use anylane_codegen::c_family::{self, Dialect, Features, Functions, TYPES};
use anylane_core::{Error, ErrorExt, Result};
use anylane_kernel::ir::Program;
use anylane_kernel::lang::{Declare, Flatten, Input, Output, TracedForm, Val, define};
use anylane_kernel::trace::{self, FunctionKey, Node, Nodes};

use crate::Limbs;
use crate::language::Language;
use structs::CType;

/// What printed C may assume of a device.
pub(crate) const FEATURES: Features = Features { float64: true, int64: true, wide_atomics: true, shuffle_width: 0 };

const CUDA: &str = "#define CUDA
#define KERNEL extern \"C\" __global__
#define DEVICE __device__
#define GLOBAL
#define LOCAL __shared__
#define CONSTANT __constant__
#define GET_GLOBAL_ID() (blockIdx.x * blockDim.x + threadIdx.x)
#define GET_GROUP_ID() blockIdx.x
#define GET_LOCAL_ID() threadIdx.x
#define GET_LOCAL_SIZE() blockDim.x
#define BARRIER_LOCAL() __syncthreads()
typedef unsigned char uchar;
typedef unsigned int uint;
typedef unsigned long long ulong;
";

const OPENCL: &str = "#define KERNEL __kernel
#define DEVICE
#define GLOBAL __global
#define LOCAL __local
#define CONSTANT __constant
#define GET_GLOBAL_ID() get_global_id(0)
#define GET_GROUP_ID() get_group_id(0)
#define GET_LOCAL_ID() get_local_id(0)
#define GET_LOCAL_SIZE() get_local_size(0)
#define BARRIER_LOCAL() barrier(CLK_LOCAL_MEM_FENCE)
";

/// The words of a function's result, from those of each argument.
type Formula = Box<dyn Fn(&[&[Val<u32>]]) -> Vec<Val<u32>>>;

struct Function {
    name: String,
    parameters: Vec<CType>,
    result: CType,
    formula: Formula,
}

/// The fields and curves that were added.
#[derive(Default)]
pub(crate) struct Library {
    /// What each name stands for.
    meanings: BTreeMap<String, String>,
    /// Each comes after those that it is made of.
    structs: Vec<CType>,
    constants: Vec<(String, CType, Vec<u32>)>,
    functions: Vec<Function>,
}

impl Library {
    /// Takes `name` for `meaning`, and says whether that is new.
    fn claim(&mut self, name: &str, meaning: String) -> Result<bool> {
        let is_allowed = |character: char| character.is_ascii_alphanumeric() || character == '_';
        if !name.starts_with(|first: char| !first.is_ascii_digit()) || !name.chars().all(is_allowed) {
            return Err(Error::argument("add", format_args!("{name:?} is not a name in C")));
        }
        match self.meanings.insert(name.into(), meaning.clone()) {
            Some(earlier) if earlier != meaning => {
                Err(Error::argument("add", format_args!("two types have the name {name}")))
            }
            earlier => Ok(earlier.is_none()),
        }
    }

    fn function(
        &mut self,
        name: String,
        parameters: &[&CType],
        result: &CType,
        formula: impl Fn(&[&[Val<u32>]]) -> Vec<Val<u32>> + 'static,
    ) {
        let parameters = parameters.iter().map(|&ctype| ctype.clone()).collect();
        self.functions.push(Function { name, parameters, result: result.clone(), formula: Box::new(formula) });
    }

    /// A program that calls each function once, and keeps its results.
    fn trace(&self) -> Result<Program, String> {
        let body = || {
            let (input, output) = <(Input<u32>, Output<u32>)>::declare(Location::caller());
            for (number, Function { parameters, formula, .. }) in (0..).zip(&self.functions) {
                let words = parameters.iter().map(CType::words).sum::<usize>() as u32;
                let arguments: Nodes = (0..words).map(|word| input.read(word).traced()).collect();
                let function = |arguments: &[Node]| {
                    let words: Vec<Val<u32>> = arguments.iter().map(|&node| Val::from_nodes(&[node])).collect();
                    let mut rest = &words[..];
                    let each: Vec<_> = parameters.iter().filter_map(|ctype| rest.split_off(..ctype.words())).collect();
                    formula(&each).into_iter().map(Val::traced).collect()
                };
                for (word, result) in (0u32..).zip(trace::call(FunctionKey::User(number), &arguments, function)) {
                    output.write(word, Val::<u32>::from_traced(result));
                }
            }
        };
        define::untyped(Some(1), &[], Box::new(|_| body()))
    }

    /// The macros, the types, the constants and the functions.
    pub fn print(&self, language: Language, limbs: Option<Limbs>) -> Result<String> {
        let (dialect, macros, usual) = match language {
            Language::Cuda => (Dialect::Cuda, CUDA, Limbs::Bits32),
            Language::OpenCl => (Dialect::OpenCl, OPENCL, Limbs::Bits64),
        };
        let limbs = limbs.unwrap_or(usual);
        let Functions { text: printed, calls } = self
            .trace()
            .and_then(|program| c_family::print_functions(&program, dialect, FEATURES))
            .map_err(|cause| Error::argument("generate", cause))?;

        // The printer's names for types are hidden, so that the user's source may define them.
        let mut text = String::from(macros);
        text.extend(TYPES.map(|name| format!("#define {name} anylane_{name}\n")));
        text += &printed;
        text.extend(TYPES.map(|name| format!("#undef {name}\n")));
        text.extend(self.structs.iter().map(|ctype| ctype.declaration(limbs)));
        for (name, ctype, words) in &self.constants {
            let value = ctype.value(limbs, &mut words.iter().map(|word| format!("{word:#x}u")));
            _ = writeln!(text, "CONSTANT {} {name} = {value};", ctype.name());
        }
        for (Function { name, parameters, result, .. }, [callee, results]) in self.functions.iter().zip(calls) {
            let named = || parameters.iter().zip(["a", "b", "c"]);
            let declared: Vec<_> = named().map(|(ctype, argument)| format!("{} {argument}", ctype.name())).collect();
            let words: Vec<_> = named().flat_map(|(ctype, argument)| ctype.read(limbs, argument)).collect();
            let (ty, value) = (result.name(), result.value(limbs, &mut (0..).map(|word| format!("words.r{word}"))));
            _ = writeln!(text, "static DEVICE inline {ty} {name}({}) {{", declared.join(", "));
            _ = writeln!(text, "    const {results} words = {callee}({});", words.join(", "));
            _ = writeln!(text, "    const {ty} result = {value};\n    return result;\n}}");
        }
        Ok(text)
    }
}
