//! x86 capabilities from CPUID and XCR0.

use super::bit;
use crate::Capabilities as C;

/// The raw registers that detection reads. A leaf that the chip lacks is zero.
#[derive(Clone, Copy, Debug, Default)]
#[expect(missing_docs, reason = "the fields are named for CPUID's leaf, sub-leaf and register")]
pub struct Registers {
    pub leaf_1_ecx: u32,
    pub leaf_7_0_ebx: u32,
    pub leaf_7_0_ecx: u32,
    pub leaf_7_0_edx: u32,
    pub leaf_7_1_eax: u32,
    pub leaf_7_1_edx: u32,
    pub leaf_1e_1_eax: u32,
    pub leaf_24_0_ebx: u32,
    /// The register state that the operating system saves.
    pub xcr0: u64,
}

/// The capabilities according to these registers.
pub fn capabilities(r: &Registers) -> C {
    let all = |word: u32, bits: &[u32]| bits.iter().all(|&index| bit(word.into(), index));
    let saves = |state: u64| all(r.leaf_1_ecx, &[27]) && r.xcr0 & state == state; // OSXSAVE

    let haswell = saves(0x6) && all(r.leaf_1_ecx, &[12, 28, 29]) && all(r.leaf_7_0_ebx, &[5, 8]); // FMA AVX F16C; AVX2 BMI2
    let alder = haswell && all(r.leaf_7_1_eax, &[4]); // AVX-VNNI
    let sierra = alder && all(r.leaf_7_1_edx, &[4]); // AVX-VNNI-INT8
    let skylake = haswell && saves(0xe6) && all(r.leaf_7_0_ebx, &[16, 17, 30, 31]); // F DQ BW VL
    let icelake = skylake && all(r.leaf_7_0_ebx, &[21]) && all(r.leaf_7_0_ecx, &[6, 11]); // IFMA; VBMI2 VNNI
    let genoa = skylake && all(r.leaf_7_1_eax, &[5]); // BF16
    let turin = genoa && all(r.leaf_7_0_edx, &[8]); // VP2INTERSECT
    let sapphire = skylake && all(r.leaf_7_0_edx, &[23]); // FP16
    let diamond = sapphire && all(r.leaf_7_1_edx, &[19]) && r.leaf_24_0_ebx & 0xff >= 2; // AVX10, its version
    let sapphire_amx = saves(0x6_0000) && all(r.leaf_7_0_edx, &[22, 24, 25]); // AMX-BF16 AMX-TILE AMX-INT8
    let granite_amx = sapphire_amx && all(r.leaf_7_1_eax, &[21]); // AMX-FP16
    let diamond_amx = granite_amx && all(r.leaf_1e_1_eax, &[4]); // AMX-FP8

    C::HASWELL.when(haswell)
        | C::ALDER.when(alder)
        | C::SIERRA.when(sierra)
        | C::SKYLAKE.when(skylake)
        | C::ICELAKE.when(icelake)
        | C::GENOA.when(genoa)
        | C::TURIN.when(turin)
        | C::SAPPHIRE.when(sapphire)
        | C::DIAMOND.when(diamond)
        | C::SAPPHIREAMX.when(sapphire_amx)
        | C::GRANITEAMX.when(granite_amx)
        | C::DIAMONDAMX.when(diamond_amx)
}
