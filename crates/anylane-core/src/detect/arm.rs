//! AArch64 capabilities from Linux's auxiliary vector and Apple's `sysctl` flags.

use super::bit;
use crate::Capabilities as C;

/// The capabilities according to `AT_HWCAP` and `AT_HWCAP2`; the bits are those of Linux's `asm/hwcap.h`.
pub fn from_hwcaps(hwcap: u64, hwcap2: u64) -> C {
    let (neon, sve, sme) = (bit(hwcap, 1), bit(hwcap, 22), bit(hwcap2, 23));
    let neon_extensions = C::NEONHALF.when(bit(hwcap, 10))
        | C::NEONBFDOT.when(bit(hwcap2, 14))
        | C::NEONFHM.when(bit(hwcap, 23))
        | C::NEONSDOT.when(bit(hwcap, 20))
        | C::NEONFP8.when(bit(hwcap2, 53));
    // Half floats and byte dot products are part of SVE itself.
    let sve_extensions = C::SVEHALF | C::SVESDOT | C::SVEBFDOT.when(bit(hwcap2, 12)) | C::SVE2.when(bit(hwcap2, 1));
    let sme_extensions = C::SMEF64.when(bit(hwcap2, 25)) | C::SMEBI32.when(bit(hwcap2, 40));
    (C::NEON | neon_extensions).when(neon) | (C::SVE | sve_extensions).when(sve) | (C::SME | sme_extensions).when(sme)
}

/// The capabilities according to Apple's flags; `flag` tells whether the `sysctl` of that name is set.
pub fn from_sysctl(flag: impl Fn(&str) -> bool) -> C {
    [
        ("FEAT_FP16", C::NEONHALF),
        ("FEAT_BF16", C::NEONBFDOT),
        ("FEAT_FHM", C::NEONFHM),
        ("FEAT_DotProd", C::NEONSDOT),
        ("FEAT_SME", C::SME),
        ("FEAT_SME_F64F64", C::SMEF64),
        ("SME_BI32I32", C::SMEBI32),
    ]
    .into_iter()
    .fold(C::NEON, |set, (name, member)| set | member.when(flag(&format!("hw.optional.arm.{name}"))))
}
