//! Sets of instruction sets and GPU generations, and their text form.

use std::fmt;
use std::ops::{BitAnd, BitAndAssign, BitOr, BitOrAssign, Sub};
use std::str::FromStr;

use crate::{Error, ErrorExt};

/// A set of instruction sets and GPU generations.
///
/// It prints and parses as a comma-separated list of lower-case names. Parsing ignores case and spaces, and also
/// takes the groups `cpus`, `gpus` and `any`. The names are NumKong's, but for `webgpu` and `opencl`.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Capabilities(u128);

macro_rules! capabilities {
    ($($name:ident $doc:literal,)*) => {
        #[allow(non_camel_case_types, clippy::upper_case_acronyms)]
        enum Bit { $($name),* }

        const NAMES: &[&str] = &[$(stringify!($name)),*];

        impl Capabilities {
            $(#[doc = $doc] pub const $name: Self = Self(1 << Bit::$name as u32);)*
        }
    };
}

capabilities! {
    SERIAL "Portable code, which every CPU runs.",
    NEON "Arm Advanced SIMD.",
    NEONHALF "NEON with `f16` arithmetic.",
    NEONBFDOT "NEON with `bf16` dot products.",
    NEONFHM "NEON with widening `f16` multiply-add.",
    NEONSDOT "NEON with byte dot products.",
    NEONFP8 "NEON with FP8 dot products.",
    SVE "Arm's Scalable Vector Extension.",
    SVEHALF "SVE with `f16` arithmetic.",
    SVESDOT "SVE with byte dot products.",
    SVEBFDOT "SVE with `bf16` dot products.",
    SVE2 "SVE2.",
    SME "Arm's Scalable Matrix Extension.",
    SMEF64 "SME with `f64` outer products.",
    SMEBI32 "SME with binary outer products.",
    HASWELL "AVX2, FMA, F16C and BMI2.",
    ALDER "`HASWELL` with AVX-VNNI.",
    SIERRA "`ALDER` with AVX-VNNI-INT8.",
    SKYLAKE "AVX-512 F, DQ, BW and VL.",
    ICELAKE "`SKYLAKE` with VNNI, IFMA and VBMI2.",
    GENOA "`SKYLAKE` with BF16.",
    TURIN "`GENOA` with VP2INTERSECT.",
    SAPPHIRE "`SKYLAKE` with FP16.",
    DIAMOND "`SAPPHIRE` with AVX10.2.",
    SAPPHIREAMX "AMX tiles with BF16 and INT8.",
    GRANITEAMX "`SAPPHIREAMX` with AMX FP16.",
    DIAMONDAMX "`GRANITEAMX` with AMX FP8.",
    RVV "The RISC-V vector extension.",
    RVVBF16 "`RVV` with Zvfbfwma.",
    RVVHALF "`RVV` with Zvfh.",
    RVVBB "`RVV` with Zvbb.",
    V128 "WebAssembly SIMD.",
    V128RELAXED "WebAssembly relaxed SIMD.",
    POWERVSX "POWER's VSX.",
    LOONGSONASX "LoongArch's LASX.",
    CUDA "Any CUDA device.",
    AMPERE "NVIDIA compute capability 8.0 and later.",
    ADA "NVIDIA compute capability 8.9 and later.",
    HOPPER "NVIDIA compute capability 9.x.",
    BLACKWELL "NVIDIA compute capability 10.x.",
    BLACKWELLRTX "NVIDIA compute capability 12.x.",
    BLACKWELLULTRA "NVIDIA compute capability 10.3.",
    ROCM "Any ROCm device.",
    CDNA3 "AMD gfx942.",
    CDNA4 "AMD gfx950.",
    CDNA5 "AMD gfx1250.",
    METAL "Any Metal device.",
    APPLE9 "Apple GPU family 9.",
    APPLE10 "Apple GPU family 10.",
    WEBGPU "Any WebGPU device.",
    OPENCL "Any OpenCL device.",
}

impl Capabilities {
    /// The empty set.
    pub const NONE: Self = Self(0);
    /// Every CPU name.
    pub const CPUS: Self = Self(Self::CUDA.0 - 1);
    /// Every GPU name.
    pub const GPUS: Self = Self::ANY.difference(Self::CPUS);
    /// Every name.
    pub const ANY: Self = Self((1 << NAMES.len()) - 1);

    /// Whether any member of `other` is in this set.
    pub const fn has(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    /// Whether every member of `other` is in this set.
    pub const fn contains(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }

    /// Whether the set has no member.
    pub const fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// The members of either set; `|` in a constant.
    #[must_use]
    pub const fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    /// The members that are not in `other`; `-` in a constant.
    #[must_use]
    pub const fn difference(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    /// Each member as a set of its own, in the order of printing.
    pub fn iter(self) -> impl Iterator<Item = Self> {
        (0..NAMES.len()).map(|bit| Self(1 << bit)).filter(move |member| self.has(*member))
    }

    /// This set if `present`, and otherwise the empty one.
    pub(crate) const fn when(self, present: bool) -> Self {
        if present { self } else { Self::NONE }
    }
}

impl BitOr for Capabilities {
    type Output = Self;
    fn bitor(self, other: Self) -> Self {
        self.union(other)
    }
}

impl BitAnd for Capabilities {
    type Output = Self;
    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl Sub for Capabilities {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        self.difference(other)
    }
}

impl BitOrAssign for Capabilities {
    fn bitor_assign(&mut self, other: Self) {
        *self = *self | other;
    }
}

impl BitAndAssign for Capabilities {
    fn bitand_assign(&mut self, other: Self) {
        *self = *self & other;
    }
}

impl fmt::Display for Capabilities {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.iter().map(|member| NAMES[member.0.trailing_zeros() as usize]).collect();
        f.pad(&names.join(",").to_ascii_lowercase())
    }
}

impl fmt::Debug for Capabilities {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Capabilities({self})")
    }
}

impl FromStr for Capabilities {
    type Err = Error;

    fn from_str(list: &str) -> Result<Self, Error> {
        list.split(',').map(str::trim).filter(|name| !name.is_empty()).try_fold(Self::NONE, |set, name| {
            let members = match name.to_ascii_uppercase().as_str() {
                "CPUS" => Self::CPUS,
                "GPUS" => Self::GPUS,
                "ANY" => Self::ANY,
                upper => Self(1 << NAMES.iter().position(|known| *known == upper).ok_or_else(|| unknown(name))?),
            };
            Ok(set | members)
        })
    }
}

fn unknown(name: &str) -> Error {
    let message = format!("{name:?} is not a capability; the names are {}, cpus, gpus and any", Capabilities::ANY);
    Error::argument("parse capabilities", message)
}
