//! What this CPU can do. Each architecture's rule is a pure function of what its system reports.

pub mod arm;
pub mod other;
#[allow(unsafe_code)]
mod system;
pub mod x86;

use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::Capabilities;

const AMX: Capabilities = Capabilities::SAPPHIREAMX.union(Capabilities::GRANITEAMX).union(Capabilities::DIAMONDAMX);

static AMX_REFUSED: AtomicBool = AtomicBool::new(false);

/// What the CPU and the operating system offer.
pub fn detected() -> Capabilities {
    static DETECTED: LazyLock<Capabilities> =
        LazyLock::new(|| if cfg!(miri) { Capabilities::SERIAL } else { Capabilities::SERIAL | system::capabilities() });
    *DETECTED
}

/// What this binary has code for.
pub const fn compiled() -> Capabilities {
    let x86 = Capabilities::HASWELL.union(Capabilities::SKYLAKE).union(Capabilities::ICELAKE);
    let arm = Capabilities::NEON.union(Capabilities::NEONSDOT);
    Capabilities::SERIAL.union(x86.when(cfg!(target_arch = "x86_64"))).union(arm.when(cfg!(target_arch = "aarch64")))
}

/// What is both detected and compiled, less what the operating system has refused.
pub fn enabled() -> Capabilities {
    (detected() & compiled()) - AMX.when(AMX_REFUSED.load(Ordering::Relaxed))
}

/// Prepares the calling thread to use `wanted`, and returns the part of it that the thread may now use.
pub fn configure_thread(wanted: Capabilities) -> Capabilities {
    let usable = granted(wanted & detected(), system::request_tile_state);
    if (wanted & detected()).has(AMX) && !usable.has(AMX) {
        AMX_REFUSED.store(true, Ordering::Relaxed);
    }
    usable
}

/// The part of `wanted` that is left after asking for tile state, which is asked for only if AMX is wanted.
pub fn granted(wanted: Capabilities, request_tile_state: impl FnOnce() -> bool) -> Capabilities {
    wanted - AMX.when(wanted.has(AMX) && !request_tile_state())
}

/// Whether the chip has `mulx`, `adcx` and `adox`. Scalar code uses them whatever a session allows.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub fn has_adx() -> bool {
    is_x86_feature_detected!("adx") && is_x86_feature_detected!("bmi2")
}

/// Whether it does two AVX2 integer multiplications a cycle, as from Zen 3 and Skylake on. SSE4a marks AMD's chips, and
/// VAES and XSAVEC came with those two.
#[cfg(target_arch = "x86_64")]
pub fn has_two_vector_multipliers() -> bool {
    if is_x86_feature_detected!("sse4a") {
        is_x86_feature_detected!("vaes")
    } else {
        is_x86_feature_detected!("xsavec")
    }
}

/// The size in bytes of the second-level cache that one core sees.
pub fn level_2_cache_bytes() -> usize {
    static BYTES: LazyLock<usize> = LazyLock::new(|| system::level_2_cache_bytes().unwrap_or(1 << 20));
    *BYTES
}

const fn bit(word: u64, index: u32) -> bool {
    word >> index & 1 == 1
}
