//! All that differs between CUDA C++, HIP and OpenCL C.

use anylane_kernel::ir::Operation;

/// A language of the family.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// CUDA C++, as NVRTC takes it.
    Cuda,
    /// HIP C++, as hiprtc takes it.
    Hip,
    /// OpenCL C 1.2.
    OpenCl,
}

impl Dialect {
    pub(super) fn spelling(self) -> &'static Spelling {
        match self {
            Self::Cuda => &CUDA,
            Self::Hip => &HIP,
            Self::OpenCl => &OPENCL,
        }
    }
}

/// A pair is for 32 and for 64 bits. A qualifier ends with its space.
pub(super) struct Spelling {
    pub preamble: &'static [&'static str],
    pub enable_double: Option<&'static str>,
    /// The signed type of 64 bits.
    pub long: &'static str,
    pub long_suffix: &'static str,
    /// What comes before the kernel's name, given its workgroup size and whether it depends on that.
    pub kernel: fn(u32, bool) -> String,
    /// Whether this many bytes of words can be a parameter, beside this many buffers.
    pub words_fit: fn(usize, usize) -> bool,
    /// Whether the words say where each buffer starts, since the host cannot add to its pointer.
    pub has_starts: bool,
    pub function: &'static str,
    pub out_of_line: &'static str,
    pub global: &'static str,
    pub shared: &'static str,
    /// What qualifies the target of a pointer into workgroup memory.
    pub shared_pointer: &'static str,
    pub table: &'static str,
    pub restrict: &'static str,
    /// A `uint2` or a `uint4`, from its name and its words.
    pub vector: fn(&str, &str) -> String,
    /// In the order of `Builtin`: the invocation in its dispatch, the invocation in its workgroup, and the workgroup.
    pub indices: [&'static str; 3],
    pub barrier: &'static str,
    /// A call, up to the value and the mask.
    pub shuffle: Option<&'static str>,
    /// The function for an atomic `Add`, `Min`, `Max`, `And`, `Or` or `Xor`.
    pub atomic: fn(Operation) -> String,
    pub exchange: &'static str,
    pub compare_exchange: &'static str,
    /// The atomic sum and the comparing exchange of 64 bits, and what enables them.
    pub wide_atomics: ([&'static str; 2], Option<&'static str>),
    /// Whether `+ - * /` are `__fadd_rn` and its kin, since the compiler would fuse or approximate the operators.
    pub rounding_intrinsics: bool,
    pub sqrt: [&'static str; 2],
    /// What the names of `fabs`, `floor` and their kin end with.
    pub float_suffix: [&'static str; 2],
    /// Whether `floor` and its kin can be given any NaN.
    pub rounds_nan: bool,
    pub to_bits: [&'static str; 2],
    pub from_bits: [&'static str; 2],
    pub multiply_high: [&'static str; 2],
    pub count_ones: [&'static str; 2],
    pub leading_zeros: [&'static str; 2],
}

const CUDA: Spelling = Spelling {
    preamble: &[],
    enable_double: None,
    long: "long long",
    long_suffix: "ll",
    kernel: |size, _| format!("extern \"C\" __global__ void __launch_bounds__({size})"),
    // The parameters may take 4,096 bytes in all, so this leaves room for 128 buffers.
    words_fit: |bytes, _| bytes <= 3072,
    has_starts: false,
    function: "static __device__ ",
    out_of_line: "__noinline__ ",
    global: "",
    shared: "__shared__ ",
    shared_pointer: "",
    // `__constant__` memory holds 64 KiB in all, and serves the different indices of a warp one at a time.
    table: "static __device__ const ",
    restrict: "__restrict__ ",
    vector: |ty, words| format!("{ty}{{{words}}}"),
    indices: ["blockIdx.x * blockDim.x + threadIdx.x", "threadIdx.x", "blockIdx.x"],
    barrier: "__syncthreads()",
    shuffle: Some("__shfl_xor_sync(0xffffffffu, "),
    atomic: |operation| format!("atomic{operation:?}"),
    exchange: "atomicExch",
    compare_exchange: "atomicCAS",
    wide_atomics: (["atomicAdd", "atomicCAS"], None),
    rounding_intrinsics: true,
    sqrt: ["__fsqrt_rn", "__dsqrt_rn"],
    float_suffix: ["f", ""],
    rounds_nan: true,
    to_bits: ["__float_as_uint", "(u64)__double_as_longlong"],
    from_bits: ["__uint_as_float", "__longlong_as_double"],
    multiply_high: ["__umulhi", "__umul64hi"],
    count_ones: ["__popc", "__popcll"],
    leading_zeros: ["__clz", "__clzll"],
};

const HIP: Spelling = Spelling {
    preamble: &["#pragma clang fp contract(off)"],
    out_of_line: "__attribute__((noinline)) ",
    shuffle: Some("__shfl_xor("),
    // HIP's `__fadd_rn` is an operator outside the reach of the pragma, and its `__fsqrt_rn` is an approximation.
    rounding_intrinsics: false,
    sqrt: ["sqrtf", "sqrt"],
    ..CUDA
};

const OPENCL: Spelling = Spelling {
    preamble: &["#pragma OPENCL FP_CONTRACT OFF"],
    enable_double: Some("#pragma OPENCL EXTENSION cl_khr_fp64 : enable"),
    long: "long",
    long_suffix: "l",
    kernel: |size, required| match required {
        true => format!("__kernel __attribute__((reqd_work_group_size({size}, 1, 1))) void"),
        false => "__kernel void".into(),
    },
    // The least `CL_DEVICE_MAX_PARAMETER_SIZE` of the full profile.
    words_fit: |bytes, buffers| bytes.next_multiple_of(8) + 8 * buffers <= 1024,
    has_starts: true,
    function: "static ",
    out_of_line: "__attribute__((noinline)) ",
    global: "__global ",
    shared: "__local ",
    shared_pointer: "__local ",
    table: "__constant ",
    restrict: "restrict ",
    vector: |ty, words| format!("({ty})({words})"),
    indices: ["(u32)get_global_id(0)", "(u32)get_local_id(0)", "(u32)get_group_id(0)"],
    barrier: "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)",
    shuffle: None,
    atomic: |operation| format!("atomic_{operation:?}").to_lowercase(),
    exchange: "atomic_xchg",
    compare_exchange: "atomic_cmpxchg",
    wide_atomics: (["atom_add", "atom_cmpxchg"], Some("#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable")),
    rounding_intrinsics: false,
    sqrt: ["sqrt"; 2],
    float_suffix: [""; 2],
    // In PoCL 7.1 the result is undefined where the optimiser finds that the operand is a NaN.
    rounds_nan: false,
    to_bits: ["as_uint", "as_ulong"],
    from_bits: ["as_float", "as_double"],
    multiply_high: ["mul_hi"; 2],
    count_ones: ["popcount"; 2],
    leading_zeros: ["clz"; 2],
};
