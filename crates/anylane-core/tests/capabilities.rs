//! Capability sets as text, and detection on chips that the test machine is not.

use anylane_core::Capabilities;
use anylane_core::detect::{self, arm, other, x86};

const CPU_NAMES: &str = "serial,neon,neonhalf,neonbfdot,neonfhm,neonsdot,neonfp8,sve,svehalf,svesdot,svebfdot,sve2,\
    sme,smef64,smebi32,haswell,alder,sierra,skylake,icelake,genoa,turin,sapphire,diamond,sapphireamx,graniteamx,\
    diamondamx,rvv,rvvbf16,rvvhalf,rvvbb,v128,v128relaxed,powervsx,loongsonasx";
const GPU_NAMES: &str = "cuda,ampere,ada,hopper,blackwell,blackwellrtx,blackwellultra,rocm,cdna3,cdna4,cdna5,metal,\
    apple9,apple10,webgpu,opencl";

fn parse(list: &str) -> Capabilities {
    list.parse().unwrap()
}

#[test]
fn sets_print_in_order_and_parse_back() {
    assert_eq!(Capabilities::CPUS.to_string(), CPU_NAMES);
    assert_eq!(Capabilities::GPUS.to_string(), GPU_NAMES);
    assert_eq!(parse(CPU_NAMES) | parse(GPU_NAMES), Capabilities::ANY);
    assert_eq!(parse(" Skylake , SERIAL,").to_string(), "serial,skylake");
    assert_eq!((parse("cpus"), parse("GPUS"), parse("any")), (parse(CPU_NAMES), parse(GPU_NAMES), Capabilities::ANY));
    assert!(parse("").is_empty());
    assert!(parse("serial,neon").has(parse("neon,cuda")) && !parse("serial,neon").contains(parse("neon,cuda")));

    let error = "serial,avx9".parse::<Capabilities>().unwrap_err();
    assert!(error.to_string().contains("\"avx9\"") && error.code() == -1, "{error}");
}

#[test]
fn x86_chips() {
    let chip = |[leaf_1_ecx, leaf_7_0_ebx, leaf_7_0_ecx, leaf_7_0_edx, leaf_7_1_eax]: [u32; 5], xcr0| x86::Registers {
        leaf_1_ecx,
        leaf_7_0_ebx,
        leaf_7_0_ecx,
        leaf_7_0_edx,
        leaf_7_1_eax,
        xcr0,
        ..Default::default()
    };
    let haswell = chip([0x7ffa_fbff, 0x0000_27ab, 0, 0, 0], 0x7);
    let alder = chip([0x7ffa_fbff, 0x239c_a7eb, 0x98c0_07ac, 0xfc18_c410, 0x0040_0810], 0x207);
    let skylake = chip([0x7ffe_fbff, 0xd39f_fffb, 0x8, 0, 0], 0xff);
    let zen_4 = chip([0x7ef8_320b, 0xf1bf_97a9, 0x0040_5fde, 0x1000_0010, 0x20], 0x2e7);
    let sapphire = chip([0x7ffe_fbff, 0xf3bf_bffb, 0xfb41_7fee, 0xffdd_4432, 0x1c30], 0x6_02e7);
    let granite =
        x86::Registers { leaf_7_1_eax: 0x20_1c30, leaf_7_1_edx: 1 << 19, leaf_24_0_ebx: 0x7_0001, ..sapphire };
    let server = "haswell,alder,skylake,icelake,genoa,sapphire";

    for (registers, expected) in [
        (chip([0x0098_e3bd, 0, 0, 0, 0], 0), String::new()),       // Nehalem
        (chip([0x7fba_e3ff, 0x281, 0, 0, 0], 0x7), String::new()), // Ivy Bridge
        (haswell, "haswell".into()),
        (x86::Registers { xcr0: 0x3, ..haswell }, String::new()), // the system does not save YMM
        (x86::Registers { leaf_1_ecx: haswell.leaf_1_ecx & !(1 << 27), ..haswell }, String::new()),
        (alder, "haswell,alder".into()),
        (x86::Registers { leaf_7_1_edx: 0x30, ..alder }, "haswell,alder,sierra".into()),
        (skylake, "haswell,skylake".into()),
        (x86::Registers { xcr0: 0x7, ..skylake }, "haswell".into()), // the system does not save ZMM
        (x86::Registers { leaf_7_0_ecx: 0x808, ..skylake }, "haswell,skylake".into()), // Cascade Lake: VNNI alone
        (chip([0x7ff8_f3bf, 0x1c0d_23a9, 1, 0xc, 0], 0xe7), "haswell".into()), // Knights Landing: no DQ, BW or VL
        (zen_4, "haswell,skylake,icelake,genoa".into()),
        (
            x86::Registers { leaf_7_0_edx: 0x1000_0110, leaf_7_1_eax: 0x30, ..zen_4 },
            "haswell,alder,skylake,icelake,genoa,turin".into(),
        ),
        (sapphire, format!("{server},sapphireamx")),
        (x86::Registers { xcr0: 0x2e7, ..sapphire }, server.into()), // the system does not save tiles
        (granite, format!("{server},sapphireamx,graniteamx")),
        (
            x86::Registers { leaf_24_0_ebx: 0x7_0002, leaf_1e_1_eax: 0x1f, ..granite },
            format!("{server},diamond,sapphireamx,graniteamx,diamondamx"),
        ),
    ] {
        assert_eq!(x86::capabilities(&registers).to_string(), expected, "{registers:x?}");
    }
}

#[test]
fn other_architectures() {
    assert_eq!(arm::from_hwcaps(0x887, 0), parse("neon"));
    assert_eq!(arm::from_hwcaps(0x1011_9fff, 0), parse("neon,neonhalf,neonsdot"));
    assert_eq!(
        arm::from_hwcaps(0xdfff_ffff, 0x1_f201),
        parse("neon,neonhalf,neonbfdot,neonfhm,neonsdot,sve,svehalf,svesdot,svebfdot")
    );
    assert_eq!(arm::from_hwcaps(2, 1 << 53 | 1 << 40 | 1 << 25 | 1 << 23), parse("neon,neonfp8,sme,smef64,smebi32"));
    let m1 = |name: &str| ["FEAT_FP16", "FEAT_FHM", "FEAT_DotProd"].iter().any(|flag| name.ends_with(flag));
    assert_eq!(arm::from_sysctl(m1), parse("neon,neonhalf,neonfhm,neonsdot"));

    assert_eq!(other::riscv("hart\t: 0\nisa\t\t: rv64imafdc_zicsr_svpbmt\n"), Capabilities::NONE);
    assert_eq!(other::riscv("isa\t\t: rv64imafdcv_zvbb_zvfhmin\n"), parse("rvv,rvvbb"));
    assert_eq!(other::riscv("isa\t\t: rv64imafdcv_zvfbfwma_zvfh\n"), parse("rvv,rvvbf16,rvvhalf"));
    assert_eq!((other::power(0xdc00_65c2), other::power(0xdc00_6542)), (parse("powervsx"), Capabilities::NONE));
    assert_eq!((other::loongarch(0x3f), other::loongarch(0x1f)), (parse("loongsonasx"), Capabilities::NONE));
}

#[test]
fn amx_is_dropped_where_tile_state_is_refused() {
    let wanted = parse("skylake,sapphireamx,graniteamx");
    assert_eq!(detect::granted(wanted, || true), wanted);
    assert_eq!(detect::granted(wanted, || false), parse("skylake"));
    assert_eq!(detect::granted(parse("skylake"), || unreachable!("AMX was not wanted")), parse("skylake"));
}

#[cfg(target_arch = "x86_64")]
#[test]
fn this_chip_agrees_with_the_standard_library() {
    macro_rules! has {
        ($($feature:tt),*) => { $(is_x86_feature_detected!($feature))&&* };
    }
    let detected = detect::detected();
    assert_eq!(detected.has(Capabilities::HASWELL), has!("avx2", "fma", "f16c", "bmi2"));
    assert_eq!(detected.has(Capabilities::SKYLAKE), has!("avx512f", "avx512dq", "avx512bw", "avx512vl"));
    assert_eq!(detected.has(Capabilities::ICELAKE), has!("avx512vnni", "avx512ifma", "avx512vbmi2"));
    assert_eq!(detected.has(Capabilities::GENOA), has!("avx512bf16"));
}
