//! What Anylane prints for NVIDIA's and AMD's cards passes their real compilers.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, OsString, c_char, c_int, c_void};
use std::process::{Command, Stdio};
use std::ptr::{null, null_mut};

use anylane::kernel::{Builtin, Element, Function, Input, Kernel, Local, Output, Table, Target, Val};
use anylane::prelude::*;
use anylane_kernel::ir::Operation::{Bitcast, Cast};
use anylane_kernel::ir::{Type, semantics};
use anylane_kernel::lang::Flatten;
use anylane_kernel::trace::{self, FunctionKey, Node, Nodes};
use libloading::Library;

use crate::random_programs::OPERATIONS;
use crate::support::skip;

const TYPES: [Type; 7] = [Type::Bool, Type::U32, Type::I32, Type::F32, Type::U64, Type::I64, Type::F64];

/// One of the two libraries, whose functions differ only by their prefix.
struct Compiler {
    library: Library,
    prefix: &'static str,
    /// What its functions call their output.
    output: &'static str,
    options: &'static [&'static CStr],
}

impl Compiler {
    fn find(prefix: &'static str, files: &[OsString], output: &'static str, options: &'static [&CStr]) -> Option<Self> {
        // SAFETY: these libraries ask nothing of the program that loads them.
        let library = files.iter().find_map(|file| unsafe { Library::new(file) }.ok());
        if library.is_none() {
            skip(prefix, &format!("none of {files:?} loads"));
        }
        Some(Self { library: library?, prefix, output, options })
    }

    /// # Safety
    /// `F` is the function's type.
    unsafe fn function<F: Copy>(&self, name: &str) -> F {
        // SAFETY: the caller vouches for the type.
        *unsafe { self.library.get(format!("{}{name}", self.prefix).as_bytes()) }.unwrap()
    }

    fn compile(&self, name: &str, source: &str) -> Vec<u8> {
        type Program = *mut c_void;
        type Text = *const c_char;
        type Create = unsafe extern "C" fn(*mut Program, Text, Text, c_int, *const Text, *const Text) -> c_int;
        type Compile = unsafe extern "C" fn(Program, c_int, *const Text) -> c_int;
        type Get<T> = unsafe extern "C" fn(Program, *mut T) -> c_int;
        type Destroy = unsafe extern "C" fn(*mut Program) -> c_int;

        let (text, mut program) = (CString::new(source).unwrap(), null_mut());
        let options: Vec<Text> = self.options.iter().map(|option| option.as_ptr()).collect();
        // SAFETY: the types are those of nvrtc.h and hiprtc.h, and each output has the size that was reported.
        unsafe {
            let create = self.function::<Create>("CreateProgram");
            assert_eq!(create(&mut program, text.as_ptr(), c"kernel.cu".as_ptr(), 0, null(), null()), 0);
            let status = self.function::<Compile>("CompileProgram")(program, options.len() as c_int, options.as_ptr());
            let get = |what: &str| {
                let mut size = 0;
                assert_eq!(self.function::<Get<usize>>(&format!("Get{what}Size"))(program, &mut size), 0);
                let mut bytes = vec![0; size + 1];
                assert_eq!(self.function::<Get<u8>>(&format!("Get{what}"))(program, bytes.as_mut_ptr()), 0);
                bytes
            };
            assert_eq!(status, 0, "{name}: {}", String::from_utf8_lossy(&get("ProgramLog")));
            let output = get(self.output);
            assert_eq!(self.function::<Destroy>("DestroyProgram")(&mut program), 0);
            output
        }
    }
}

/// Every operation and shuffle on every type, and every kind of constant, inside a call, a loop and a branch.
fn operations(target: Target) -> Result<String> {
    let fold =
        |sum: Node, value: Node| sum * 3 + if value.ty().is_float() { value.bits() } else { value }.cast(Type::U64);
    let all = move |sources: &[Node]| {
        let mut sum = sources[0];
        for (ty, conversions) in TYPES.map(|ty| (ty, TYPES.into_iter().flat_map(|to| [Cast(to), Bitcast(to)]))) {
            for operation in OPERATIONS.into_iter().chain(conversions) {
                let Some(signature) = semantics::signature(operation, ty) else { continue };
                let operands: Nodes = sources.iter().zip(signature).filter_map(|(x, ty)| Some(x.cast(ty?))).collect();
                sum = fold(sum, Node::apply(operation, &operands));
            }
            for bits in [0, 1, ty.sign_bit(), u64::MAX, 0x7f80_0000, 0x7ff0 << 48, 0xbfb9_9999_3dcc_cccd] {
                sum = fold(sum, sum.lt(7).select(Node::constant(ty, bits), sources[1].cast(ty)));
            }
        }
        Nodes::from_slice(&[sum])
    };
    let kernel = Kernel::new(128, |group, words: Output<[u64; 3]>| {
        let mut sources = words.read(group.global_index()).nodes();
        for mask in [1, 64] {
            let value = Val::<u64>::from_nodes(&sources[..1]);
            let narrow = (value.lt(9), value.cast::<u32>(), value.cast::<i32>(), value.cast::<f32>());
            let shuffled = group.shuffle_xor((narrow, value, value.cast::<i64>(), value.cast::<f64>()), mask);
            sources[0] = shuffled.nodes().into_iter().fold(sources[0], fold);
        }
        let last = trace::repeat(&sources, |state| {
            trace::exit_if(state[1].eq(0));
            let called = || trace::call(FunctionKey::User(u64::MAX), state, all);
            let next = trace::branch(state[2].lt(9), called, || Nodes::from_slice(&state[..1]));
            Nodes::from_slice(&[next[0], state[1] >> 1, state[0]])
        });
        words.write(group.index(), Val::<[u64; 3]>::from_nodes(&last));
    });
    kernel.source(target)
}

/// Passes an element through every kind of memory.
fn memories<T: Element>(target: Target, element: T) -> Result<String> {
    let kernel = Kernel::new(32, |group, (input, output): (Input<T>, Output<T>)| {
        let (index, shared, own) = (group.local_index(), group.shared::<T>(32), Local::<T>::new(4));
        shared.write(index, input.read(index));
        shared.write(index + 9, Table::new(&[element; 3]).read(index));
        group.barrier();
        own.write(index % 3, shared.read(index ^ 1));
        output.write(index + 1, own.read(index % 4));
    });
    kernel.source(target)
}

fn atomics(target: Target) -> Result<String> {
    macro_rules! each {
        ($array:expr, $index:expr) => {{
            let (array, index) = ($array, $index);
            let ordered = array.fetch_max(index, array.fetch_min(index, array.fetch_add(index, 1)));
            let masked = array.fetch_xor(index, array.fetch_or(index, array.fetch_and(index, ordered)));
            array.compare_exchange(index, array.swap(index, masked), 2);
        }};
    }
    let kernel = Kernel::new(32, |group, (unsigned, signed): (Output<u32>, Output<i32>)| {
        each!(unsigned, group.local_index());
        each!(signed, group.local_index());
        each!(group.shared::<u32>(4), group.local_index());
        each!(group.shared::<i32>(4), group.local_index());
    });
    kernel.source(target)
}

/// Whether to take the kernels that are slowest to compile too, and every architecture.
fn is_thorough() -> bool {
    std::env::var_os("ANYLANE_SOAK").is_some()
}

fn compiles_everything(compile: impl Fn(&str, &str) -> Vec<u8>, target: Target) -> Result<()> {
    let large = Function::generate(|config: Val<[f64; 400]>, _| config[0] + config[399]).source(target)?;
    assert!(large.contains(if target == Target::Ptx { ".param .u64 words" } else { "Words* " }), "{large}");
    let mut sources = vec![
        ("operations", operations(target)?),
        ("atomics", atomics(target)?),
        ("a large configuration", large),
        ("bytes", memories(target, [true, false, true])?),
        ("halves", memories(target, [anylane::f16::ONE; 3])?),
        ("words", memories(target, [[7u8; 4]; 3])?),
        ("pairs", memories(target, -1i64)?),
        ("vectors", memories(target, [f64::NAN; 4])?),
    ];
    let builtins = Builtin::all().into_iter().filter(|builtin| is_thorough() || !builtin.name().contains("-g2-"));
    for builtin in builtins.flat_map(|builtin| [Some(builtin), builtin.for_f64()]).flatten() {
        sources.push((builtin.name(), builtin.source(target)?));
    }
    for (name, source) in sources {
        let output = compile(name, &source);
        assert!(output.windows(7).any(|word| word == b"anylane"), "{name} has no entry point");
    }
    Ok(())
}

#[test]
fn ptxas() -> Result<()> {
    let Some(program) = std::env::var_os("CUDA_TOOLS").map(|tools| std::path::Path::new(&tools).join("ptxas")) else {
        skip("ptxas", "CUDA_TOOLS does not name its directory");
        return Ok(());
    };
    let copy = Function::map(|x: Val<f32>| x * 2.0).source(Target::Ptx)?;
    assert!(copy.contains("ld.global.nc.v4.b32") && copy.contains("st.global.v4.b32"), "{copy}");

    let directory = tempfile::tempdir().unwrap();
    let [text, binary] = ["kernel.ptx", "kernel.cubin"].map(|name| directory.path().join(name));
    for &architecture in if is_thorough() { &["sm_75", "sm_90", "sm_120"][..] } else { &["sm_90"] } {
        let assemble = |name: &str, source: &str| {
            std::fs::write(&text, source).unwrap();
            let output = std::process::Command::new(&program)
                .args(["-v", "-arch", architecture, "-o"])
                .args([&binary, &text])
                .output()
                .unwrap();
            let report = String::from_utf8_lossy(&output.stderr);
            assert!(output.status.success() && !report.contains("warning"), "{name} for {architecture}: {report}");
            // A sum in G2 and the point that is added to it take 144 of the 255 registers. A wide Poseidon's state is
            // an array that loops index, and of the narrow ones, ptxas spills a few words with registers to spare.
            // On sm_120 it spills two words of a layer norm, whose 1,024 invocations have 64 registers each.
            let may_spill = ["-g2-", "circom", "noir"].iter().any(|part| name.contains(part))
                || architecture == "sm_120" && name.starts_with("layer-norm");
            if Builtin::all().iter().any(|builtin| builtin.name() == name) && !may_spill {
                assert!(
                    report.contains(" 0 bytes stack frame, 0 bytes spill stores"),
                    "{name} for {architecture}: {report}"
                );
            }
            std::fs::read(&binary).unwrap()
        };
        compiles_everything(assemble, Target::Ptx)?;
    }
    Ok(())
}

/// A product of 12 words needs 300 multiplications. It takes 588 if the assembler leaves their halves apart.
#[test]
fn field_products_assemble_to_wide_multiplications() -> Result<()> {
    use anylane::curve::bls12_381::{Fq, Fr};
    let Some(tools) = std::env::var_os("CUDA_TOOLS").map(std::path::PathBuf::from) else {
        skip("ptxas", "CUDA_TOOLS does not name its directory");
        return Ok(());
    };
    let directory = tempfile::tempdir().unwrap();
    let [text, binary] = ["kernel.ptx", "kernel.cubin"].map(|name| directory.path().join(name));
    for (source, allowed) in [
        (Function::map(|(a, b): (Val<Fq>, Val<Fq>)| a * b).source(Target::Ptx)?, 288..=350),
        (Function::map(|(a, b): (Val<Fr>, Val<Fr>)| a * b).source(Target::Ptx)?, 100..=136),
    ] {
        std::fs::write(&text, source).unwrap();
        assert!(
            Command::new(tools.join("ptxas"))
                .args(["-arch", "sm_90", "-o"])
                .args([&binary, &text])
                .status()
                .unwrap()
                .success()
        );
        let listing =
            String::from_utf8(Command::new(tools.join("nvdisasm")).arg(&binary).output().unwrap().stdout).unwrap();
        let multiplies = |word: &&str| word.starts_with("IMAD") && !word.starts_with("IMAD.MOV") && *word != "IMAD.X";
        let count = listing.split_whitespace().filter(multiplies).count();
        assert!(allowed.contains(&count), "{count} multiplications");
    }
    Ok(())
}

#[test]
#[ignore = "slow"]
fn nvrtc() -> Result<()> {
    let files = ["libnvrtc.so.13", "libnvrtc.so.12", "nvrtc64_130_0.dll", "nvrtc64_120_0.dll"].map(OsString::from);
    let options = &[c"--gpu-architecture=compute_75", c"--fmad=true", c"--prec-div=false", c"--prec-sqrt=false"];
    let Some(compiler) = Compiler::find("nvrtc", &files, "PTX", options) else { return Ok(()) };

    let formula = Function::map(|v: Val<[f32; 4]>| [v.x * v.y + v.z, v.x / v.w, v.y.sqrt(), v.z - v.w]);
    let ptx = String::from_utf8(compiler.compile("a formula", &formula.source(Target::Cuda)?)).unwrap();
    for instruction in ["mul.rn.f32", "add.rn.f32", "div.rn.f32", "sqrt.rn.f32", "ld.global.nc.v4", "st.global.v4"] {
        assert!(ptx.contains(instruction), "there is no {instruction} in {ptx}");
    }
    compiles_everything(|name, source| compiler.compile(name, source), Target::Cuda)
}

/// It runs in a process of its own: where hiprtc and PoCL share one LLVM library, loading both makes that abort.
#[test]
#[ignore = "slow"]
fn hiprtc() -> Result<()> {
    const CHILD: &str = "ANYLANE_TEST_CHILD";
    if std::env::var_os(CHILD).is_none() {
        let mut command = Command::new(std::env::current_exe().unwrap());
        let output = command
            .args(["--exact", "compilers::hiprtc", "--ignored"])
            .env(CHILD, "1")
            .stderr(Stdio::inherit())
            .output();
        let printed = String::from_utf8(output.unwrap().stdout).unwrap();
        assert!(printed.contains("ok. 1 passed"), "{printed}");
        return Ok(());
    }
    let file = std::env::var_os("HIPRTC_LIB").unwrap_or_else(|| libloading::library_filename("hiprtc"));
    let Some(compiler) = Compiler::find("hiprtc", &[file], "Code", &[c"--offload-arch=gfx942"]) else { return Ok(()) };

    // If the compiler fused a product and a sum, these would be one kernel.
    let [apart, fused] = [false, true].map(|fused| {
        let formula = Function::map(|v: Val<[f32; 4]>| if fused { v.x.mul_add(v.y, v.z) } else { v.x * v.y + v.z });
        compiler.compile("a formula", &formula.source(Target::Hip).unwrap())
    });
    assert_ne!(machine_code(&apart), machine_code(&fused));
    compiles_everything(|name, source| compiler.compile(name, source), Target::Hip)
}

/// The executable section of a 64-bit ELF file.
fn machine_code(file: &[u8]) -> &[u8] {
    let number = |at: usize| u64::from_le_bytes(*file[at..].first_chunk().unwrap()) as usize;
    let header = (number(0x28)..).step_by(64).find(|header| number(header + 8) & 4 != 0).unwrap();
    &file[number(header + 0x18)..][..number(header + 0x20)]
}
