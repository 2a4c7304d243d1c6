//! RISC-V, POWER and LoongArch capabilities from what Linux reports.

use super::bit;
use crate::Capabilities as C;

/// The capabilities according to the first `isa` line of `/proc/cpuinfo`; it lists what all harts share.
pub fn riscv(cpuinfo: &str) -> C {
    let mut fields = cpuinfo.lines().filter_map(|line| line.split_once(':'));
    let Some((_, isa)) = fields.find(|(key, _)| key.trim() == "isa") else { return C::NONE };
    let parts: Vec<&str> = isa.trim().split('_').collect();
    let vector = parts[0].strip_prefix("rv").is_some_and(|letters| letters.contains('v'));
    let has = |extension| parts.contains(&extension);
    (C::RVV | C::RVVBF16.when(has("zvfbfwma")) | C::RVVHALF.when(has("zvfh")) | C::RVVBB.when(has("zvbb"))).when(vector)
}

/// `POWERVSX` if `AT_HWCAP` has `PPC_FEATURE_HAS_VSX`.
pub fn power(hwcap: u64) -> C {
    C::POWERVSX.when(bit(hwcap, 7))
}

/// `LOONGSONASX` if `AT_HWCAP` has `HWCAP_LOONGARCH_LASX`.
pub fn loongarch(hwcap: u64) -> C {
    C::LOONGSONASX.when(bit(hwcap, 5))
}
