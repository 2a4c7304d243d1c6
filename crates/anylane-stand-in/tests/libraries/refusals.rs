//! Checks that illegal PTX is refused at load, and that unspecified behaviour faults at run time.

use crate::harness::*;

#[rustfmt::skip]
const ILLEGAL: &[&str] = &[
    "add.u32 %r1, %d0, 1;", "add.u32 %f1, %t, 1;", "add.rn.f32 %f1, %u, %u;", "add.b32 %r1, %t, 1;",
    "add.u8 %h1, 1, 1;", "add.u32 %r1, %t;", "add.u32 %r1, %tid.x, 1;", "add.u32 %r1, %t, 1.0;",
    "add.rn.f32 %f1, %f0, 1;", "add.u32 %r9, 1, 1;", "mul.u32 %r1, %t, 2;", "mul.wide.u32 %r1, %t, 2;",
    "neg.u32 %r1, %t;", "and.u32 %r1, %t, 1;", "shl.b64 %d0, %d0, %d0;", "div.f32 %f1, 1.0, 2.0;",
    "fma.f64 %g1, 1.0, 2.0, 3.0;", "add.rn.ftz.f64 %g1, 1.0, 2.0;", "sqrt.f32 %f1, 2.0;", "cvt.f32.u32 %f1, %t;",
    "cvt.u32.f32 %r1, %f0;", "cvt.rn.f64.f32 %g1, %f0;", "cvt.f32.f64 %f1, %g0;", "cvt.sat.s64.s32 %d1, %t;",
    "cvt.rn.bf16.f32 %h1, %f0;", "min.NaN.f32 %f1, 1.0, 2.0;", "setp.lt.b32 %p1, %t, 1;", "setp.ltu.s32 %p1, %t, 1;",
    "selp.pred %p1, %p0, %p0, %p0;", "@%t ret;", "bra nowhere;", "a: a: ret;", "ld.global.u64 %r1, [%own];",
    "ld.global.f32 %g1, [%own];", "ld.global.v4.u64 {%d0, %d1, %d2, %d3}, [%own];",
    "ld.global.L1::no_allocate.u32 %r1, [%own];", "ld.shared.nc.u32 %r1, [%own];", "ld.global.u32 %r1, [buffer];",
    "ld.global.u32 %r1, [%own-4];", "st.const.u32 [%own], 1;", "atom.add.s64 %d1, [%own], 1;",
    "atom.and.u32 %r1, [%own], 1;", "shfl.bfly.b32 %r1, %t, 1, 31;", "mov.b64 {%r1, %h1}, %d0;", ".reg .b32 %t;",
    "call missing;", "frobnicate.u32 %r1, 1;", ".shared .b8 big[49153]; st.shared.u8 [big], 1;",
];

#[test]
fn illegal_text_is_refused_as_ptxas_refuses_it() {
    let Some(control) = isolated(&[]) else { return };
    for body in ILLEGAL {
        assert_eq!(run(&kernel("", body), &[0]), Err(218), "{body}");
        assert_ne!(assembles(&kernel("", body)), Some(true), "{body}");
    }
    assert_eq!(control.misuses().len(), ILLEGAL.len());
}

#[rustfmt::skip]
const UNSPECIFIED: &[(&str, i32, &str)] = &[
    ("div.u32 %r1, 1, %t;", 719, "by zero"),
    ("rem.s64 %d1, 0x8000000000000000, -1;", 719, "by -1"),
    ("ld.global.u32 %r1, [%own+2];", 716, "misaligned"),
    ("ld.global.v2.u64 {%d1, %d2}, [%own];", 716, "misaligned"),
    ("st.global.u8 [%own+8], 1;", 700, "out of bounds"),
    ("ld.global.u8 %r1, [%own+-1];", 700, "out of bounds"),
    (".shared .u32 a[4]; .shared .u32 b[4]; st.shared.u32 [a+16], 1;", 700, "out of bounds"),
    (".local .u32 a[4]; mov.u64 %d1, a; ld.u32 %r1, [%d1];", 700, "out of bounds"),
    ("setp.eq.u32 %p0, %t, 70; @%p0 ret; bar.sync 0;", 719, "barrier"),
    ("setp.eq.u32 %p0, %t, 3; @%p0 bar.sync 0; @!%p0 bar.sync 0;", 719, "barrier"),
    ("setp.eq.u32 %p0, %t, 3; @%p0 ret; shfl.sync.bfly.b32 %r1, %t, 1, 31, -1;", 719, "member mask"),
    ("shfl.sync.bfly.b32 %r1, %t, 1, 31, 3;", 719, "own member mask"),
    ("shfl.sync.bfly.b32 %r1, %t, 16, 31, -1; cvt.u64.u32 %d0, %r1;", 719, "reads %r1"),
    ("addc.u32 %r1, 1, 1;", 719, "carry flag"),
    ("add.cc.u32 %r1, 1, 1; sub.cc.u32 %r1, 1, 1; addc.u32 %r1, 1, 1;", 719, "carry flag"),
    ("setp.ne.u32 %p0, %t, 3; @%p0 mov.u64 %d1, 1; mov.u64 %d0, %d1;", 719, "reads %d0"),
    ("@%p1 ret;", 719, "reads %p1"),
];

#[test]
fn unspecified_behaviour_faults() {
    let Some(control) = isolated(&[]) else { return };
    for &(body, status, cause) in UNSPECIFIED {
        assert_eq!(run(&kernel("", body), &[0; 72]), Err(status), "{body}");
        assert!(control.misuses().last().unwrap().contains(cause), "{body}");
    }
}

#[test]
fn versions_targets_and_roundings_follow_the_settings() {
    let settings =
        [("STAND_IN_DRIVER_VERSION", "11040"), ("STAND_IN_DEVICES", "75"), ("STAND_IN_EXPLICIT_ROUNDING", "1")];
    let Some(_) = isolated(&settings) else { return };
    let with = |from, to| run(&kernel("", "add.rn.f32 %f1, 1.0, 2.0;").replace(from, to), &[7]);
    assert_eq!(with("7.0", "7.4"), Ok(vec![7]));
    assert_eq!(with("7.0", "7.5"), Err(222));
    assert_eq!(with("7.0", "6.2"), Err(218));
    assert_eq!(with("sm_75", "sm_80"), Err(218));
    assert_eq!(with("add.rn", "add"), Err(218));
}
