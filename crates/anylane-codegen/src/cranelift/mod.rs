//! Encodes the vector IR through Cranelift, in vectors of 128 bits. This is AArch64's compiler.

mod arithmetic;
mod lowering;
mod memory;
mod translate;

use std::sync::LazyLock;

use anylane_core::INTERNAL;
use cranelift_codegen::ir::{AbiParam, Function, Signature, UserFuncName, types};
use cranelift_codegen::isa::{self, CallConv, OwnedTargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_codegen::{Context, control};

use crate::machine::Encoded;
use crate::vector::{Vectorized, legalize};

/// The lanes in a register. A vector of 64-bit values takes two registers for so many.
pub(crate) const LANES: u32 = 4;

/// Whether it is this process's compiler. On x86-64 that takes the variable `ANYLANE_CRANELIFT`.
pub(crate) fn is_wanted() -> bool {
    cfg!(target_arch = "aarch64") || std::env::var_os("ANYLANE_CRANELIFT").is_some()
}

fn internal(cause: impl std::fmt::Debug) -> String {
    format!("{INTERNAL}Cranelift: {:.400}", format!("{cause:?}"))
}

static ISA: LazyLock<Result<OwnedTargetIsa, String>> = LazyLock::new(|| {
    let mut shared = settings::builder();
    // The vector IR is optimised already. Spills must not step over the stack's guard page.
    let verifies = if cfg!(debug_assertions) { "true" } else { "false" };
    for (name, value) in [
        ("opt_level", "none"),
        ("enable_verifier", verifies),
        ("enable_probestack", "true"),
        ("probestack_strategy", "inline"),
    ] {
        shared.set(name, value).map_err(internal)?;
    }
    let (name, features): (_, &[&str]) = match () {
        _ if cfg!(target_arch = "x86_64") => (
            "x86_64",
            &[
                "has_sse3",
                "has_ssse3",
                "has_sse41",
                "has_sse42",
                "has_popcnt",
                "has_lzcnt",
                "has_avx",
                "has_avx2",
                "has_fma",
                "has_bmi1",
                "has_bmi2",
            ],
        ),
        // Apple's chips all have the atomic instructions of Armv8.1.
        _ if cfg!(target_vendor = "apple") => ("aarch64-apple-darwin", &["has_lse"]),
        _ => ("aarch64", &[]),
    };
    let mut builder = isa::lookup_by_name(name).map_err(internal)?;
    features.iter().try_for_each(|feature| builder.enable(feature)).map_err(internal)?;
    builder.finish(settings::Flags::new(shared)).map_err(internal)
});

/// A function that takes so many addresses. With no more than eight of those, every system passes them alike.
fn signature(addresses: usize) -> Signature {
    let convention = if cfg!(all(target_arch = "aarch64", target_vendor = "apple")) {
        CallConv::AppleAarch64
    } else {
        CallConv::SystemV
    };
    Signature { params: vec![AbiParam::new(types::I64); addresses], ..Signature::new(convention) }
}

/// Spills go to the stack, of which a kernel may take this much. One that needs more is interpreted.
const MOST_STACK_BYTES: u32 = 48 << 10;

/// The code. It gives none only if the vector IR interleaves vectors, and has too much to compile for that.
pub(crate) fn encode(vectorized: &mut Vectorized) -> Result<Option<Encoded>, String> {
    /// Beyond so many values, interleaving would only spill, and take long to compile.
    const MOST_INTERLEAVED: u32 = 1600;
    if vectorized.vectors > 1 && vectorized.program.value_count * vectorized.vectors > MOST_INTERLEAVED {
        return Ok(None);
    }
    let (isa, program) = (ISA.as_ref()?, legalize(&vectorized.program, lowering::LOWERINGS)?);
    let mut context = Context::for_function(Function::with_name_signature(UserFuncName::default(), signature(1)));
    translate::translate(&program, &mut context.func);
    let code = context.compile(&**isa, &mut control::ControlPlane::default()).map_err(|error| internal(error.inner))?;
    if !code.buffer.relocs().is_empty() {
        return Err(internal("the code calls a library"));
    } else if code.buffer.frame_layout().is_some_and(|layout| layout.frame_to_fp_offset > MOST_STACK_BYTES) {
        return if vectorized.vectors > 1 {
            Ok(None)
        } else {
            Err("the kernel's spills are over the limit of its stack".into())
        };
    }
    Ok(Some(Encoded { bytes: code.code_buffer().to_vec(), entry: 0 }))
}
