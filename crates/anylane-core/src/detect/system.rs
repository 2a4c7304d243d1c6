//! Reads the raw registers and system values that detection works from.

use crate::Capabilities;

#[cfg(target_arch = "x86_64")]
pub fn capabilities() -> Capabilities {
    use std::arch::x86_64::{__cpuid_count, _xgetbv, CpuidResult};

    let absent = CpuidResult { eax: 0, ebx: 0, ecx: 0, edx: 0 };
    let last_leaf = __cpuid_count(0, 0).eax;
    // Past the last leaf, Intel chips repeat that leaf's values.
    let leaf = |leaf, sub_leaf| if leaf <= last_leaf { __cpuid_count(leaf, sub_leaf) } else { absent };
    let (leaf_1, leaf_7_0) = (leaf(1, 0), leaf(7, 0));
    let leaf_7_1 = if leaf_7_0.eax >= 1 { leaf(7, 1) } else { absent };
    // SAFETY: OSXSAVE says that XGETBV exists and that the system allows it.
    let mut xcr0 = if super::bit(leaf_1.ecx.into(), 27) { unsafe { _xgetbv(0) } } else { 0 };
    // macOS turns the AVX-512 state on at a thread's first use of it, so XCR0 does not show it before.
    if sysctl_flag("hw.optional.avx512f") {
        xcr0 |= 0xe0;
    }
    super::x86::capabilities(&super::x86::Registers {
        leaf_1_ecx: leaf_1.ecx,
        leaf_7_0_ebx: leaf_7_0.ebx,
        leaf_7_0_ecx: leaf_7_0.ecx,
        leaf_7_0_edx: leaf_7_0.edx,
        leaf_7_1_eax: leaf_7_1.eax,
        leaf_7_1_edx: leaf_7_1.edx,
        leaf_1e_1_eax: leaf(0x1e, 1).eax,
        leaf_24_0_ebx: leaf(0x24, 0).ebx,
        xcr0,
    })
}

#[cfg(not(target_arch = "x86_64"))]
pub fn capabilities() -> Capabilities {
    use super::{arm, other};

    let (hwcap, hwcap2) = hwcaps();
    match std::env::consts::ARCH {
        "aarch64" if hwcap != 0 => arm::from_hwcaps(hwcap, hwcap2),
        "aarch64" => arm::from_sysctl(sysctl_flag),
        "riscv64" => other::riscv(&std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default()),
        "powerpc64" => other::power(hwcap),
        "loongarch64" => other::loongarch(hwcap),
        // A WebAssembly module loads only where its instructions exist, so its build flags are the report.
        _ => {
            Capabilities::V128.when(cfg!(target_feature = "simd128"))
                | Capabilities::V128RELAXED.when(cfg!(target_feature = "relaxed-simd"))
        }
    }
}

#[cfg(not(target_arch = "x86_64"))]
fn hwcaps() -> (u64, u64) {
    #[cfg(all(any(target_os = "linux", target_os = "android"), target_pointer_width = "64"))]
    // SAFETY: `getauxval` takes any key, and gives zero for one that is absent.
    return unsafe { (libc::getauxval(libc::AT_HWCAP), libc::getauxval(libc::AT_HWCAP2)) };
    #[allow(unreachable_code)]
    (0, 0)
}

#[cfg(target_vendor = "apple")]
fn sysctl_flag(name: &str) -> bool {
    let Ok(name) = std::ffi::CString::new(name) else { return false };
    let (mut value, mut size) = (0i32, size_of::<i32>());
    // SAFETY: the name ends in NUL, `size` is the room behind `value`, and nothing is set.
    let status =
        unsafe { libc::sysctlbyname(name.as_ptr(), (&raw mut value).cast(), &mut size, std::ptr::null_mut(), 0) };
    status == 0 && value != 0
}

#[cfg(not(target_vendor = "apple"))]
fn sysctl_flag(_name: &str) -> bool {
    false
}

/// Asks for permission to use AMX tile data; only Linux needs asking.
pub fn request_tile_state() -> bool {
    #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
    {
        const ARCH_REQ_XCOMP_PERM: libc::c_long = 0x1023;
        const XFEATURE_XTILEDATA: libc::c_long = 18;
        // SAFETY: this request takes a number and touches no memory of ours.
        unsafe { libc::syscall(libc::SYS_arch_prctl, ARCH_REQ_XCOMP_PERM, XFEATURE_XTILEDATA) == 0 }
    }
    #[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
    true
}

pub fn level_2_cache_bytes() -> Option<usize> {
    #[cfg(all(target_arch = "x86_64", not(miri)))]
    {
        use std::arch::x86_64::__cpuid_count;
        const AMD: u32 = u32::from_le_bytes(*b"Auth");
        let vendor = __cpuid_count(0, 0);
        // Hypervisors often leave Intel's summary leaf at 256 KiB, so there the full description is read.
        let bytes = if vendor.ebx == AMD {
            (__cpuid_count(0x8000_0006, 0).ecx >> 16) as usize * 1024
        } else {
            let mut caches = (0..4).filter(|_| vendor.eax >= 4).map(|index| __cpuid_count(4, index));
            let cache = caches.find(|cache| cache.eax >> 5 & 7 == 2)?;
            let (ways, partitions, line) = (cache.ebx >> 22, cache.ebx >> 12 & 0x3ff, cache.ebx & 0xfff);
            [ways, partitions, line, cache.ecx].iter().map(|&less_one| less_one as usize + 1).product()
        };
        (bytes >= 128 << 10).then_some(bytes)
    }
    #[cfg(any(not(target_arch = "x86_64"), miri))]
    None
}
