//! Runs hand-written PTX whose results are known from the ISA's definitions or from the host's arithmetic.

use crate::harness::*;

/// Instructions, and the bits that they leave in the destination of the last.
#[rustfmt::skip]
const KNOWN: &[(&str, u64)] = &[
    ("add.s16 %h1, 32767, 2;", 0x8001), ("add.sat.s32 %r1, 2147483647, 2;", 0x7fff_ffff),
    ("sub.u32 %r1, 1, 2;", 0xffff_ffff), ("mul.hi.s32 %r1, -2, 3;", 0xffff_ffff), ("mul.hi.u32 %r1, -2, 3;", 2),
    ("mul.hi.u64 %d1, -1, -1;", u64::MAX - 1), ("mul.hi.s64 %d1, -1, -1;", 0),
    ("mul.wide.s16 %r1, -2, 3;", 0xffff_fffa), ("mad.wide.u32 %d1, -1, 2, 3;", 0x2_0000_0001),
    ("div.s32 %r1, -7, 2;", 0xffff_fffd), ("rem.u64 %d1, -1, 10;", 5), ("abs.s16 %h1, -5;", 5),
    ("min.s32 %r1, -1, 1;", 0xffff_ffff), ("min.u32 %r1, -1, 1;", 1),
    ("add.cc.u32 %r1, -1, 1; addc.cc.u32 %r1, -1, 0; addc.u32 %r1, 5, 0;", 6),
    ("sub.cc.u64 %d1, 0, 1; subc.cc.u64 %d1, 0, 0; subc.u64 %d1, 5, 1;", 3),
    ("mad.lo.cc.u32 %r1, -1, -1, -1; madc.hi.u32 %r1, -1, -1, 0;", 0xffff_ffff), ("shl.b32 %r1, 1, 32;", 0),
    ("shr.s32 %r1, -8, 99;", 0xffff_ffff), ("shr.u16 %h1, -8, 2;", 0x3ffe),
    ("shf.l.wrap.b32 %r1, 0x80000000, 1, 33;", 3), ("shf.r.clamp.b32 %r1, 1, 2, 40;", 2),
    ("bfe.s32 %r1, 0xf0, 4, 4;", 0xffff_ffff), ("bfe.u64 %d1, -1, 60, 9;", 15),
    ("bfi.b32 %r1, 0, -1, 4, 8;", 0xffff_f00f), ("prmt.b32 %r1, 0x33221180, 0x77665544, 0x8741;", 0xff77_4411),
    ("lop3.b32 %r1, 0xf0, 0xcc, 0xaa, 0xe8;", 0xe8), ("popc.b64 %r1, -1;", 64), ("clz.b32 %r1, 0;", 32),
    ("brev.b32 %r1, 6;", 0x6000_0000), ("bfind.s32 %r1, -5;", 2),
    ("mov.b64 {%r2, %r3}, 0x100000002; mov.b64 %d1, {%r3, %r2};", 0x2_0000_0001),
    ("add.rn.f32 %f1, 0f3f800000, 0f33800000;", 0x3f80_0000), ("add.rp.f32 %f1, 0f3f800000, 0f00000001;", 0x3f80_0001),
    ("sub.rz.f64 %g1, 1.0, 0d0000000000000001;", 0x3fef_ffff_ffff_ffff), ("sub.rm.f32 %f1, 1.0, 1.0;", 0x8000_0000),
    ("mul.rz.f32 %f1, 0f7f000000, 4.0;", 0x7f7f_ffff), ("mul.rn.ftz.f32 %f1, 0f00800000, 0.5;", 0),
    ("mul.rm.f32 %f1, 0.0, 3.0;", 0), ("fma.rn.f32 %f1, 0f3f800001, 0f3f800001, 0fbf800002;", 0x2880_0000),
    ("div.rz.f32 %f1, 1.0, 3.0;", 0x3eaa_aaaa), ("div.rn.f32 %f1, 0.0, 0.0;", 0x7fff_ffff),
    ("sqrt.rp.f32 %f1, 2.0;", 0x3fb5_04f4), ("rcp.rn.f64 %g1, 4.0;", 0x3fd0 << 48),
    ("add.rn.sat.f32 %f1, 1.0, 1.0;", 0x3f80_0000), ("min.f32 %f1, 0f7fc00000, 2.0;", 0x4000_0000),
    ("min.f32 %f1, 0.0, 0f80000000;", 0x8000_0000), ("copysign.f32 %f1, -1.0, 2.0;", 0xc000_0000),
    ("ex2.approx.ftz.f32 %f1, 3.0;", 0x4100_0000), ("testp.subnormal.f32 %p1, 0f00000001;", 1),
    ("testp.finite.f64 %p1, 0d7ff0000000000000;", 0), ("setp.ne.f32 %p1, 0f7fc00000, 1.0;", 0),
    ("setp.neu.f32 %p1, 0f7fc00000, 1.0;", 1), ("setp.lt.f64 %p1, -2.0, -1.0;", 1),
    ("setp.lt.s16 %p2|%p3, -1, 1; setp.hi.xor.u32 %p1, -1, 1, !%p3;", 0),
    ("mov.b32 %r2, 0x1ff; cvt.s64.s8 %d1, %r2;", u64::MAX), ("cvt.sat.u8.s32 %r1, 300;", 255),
    ("cvt.s8.u32 %r1, 128;", 0xffff_ff80), ("cvt.rni.s32.f32 %r1, 2.5;", 2),
    ("cvt.rmi.s32.f32 %r1, -0.5;", 0xffff_ffff), ("cvt.rzi.u32.f32 %r1, -3.0;", 0),
    ("cvt.rzi.s32.f32 %r1, 0f7fc00000;", 0), ("cvt.rzi.s32.f64 %r1, 0d7ff8000000000000;", 0x8000_0000),
    ("cvt.rzi.u64.f32 %d1, 0f7fc00000;", 1 << 63), ("cvt.rz.f32.u32 %f1, -1;", 0x4f7f_ffff),
    ("cvt.rn.f32.u64 %f1, -1;", 0x5f80_0000), ("cvt.rn.f16.f32 %h1, 65520.0;", 0x7c00),
    ("cvt.rz.f16.f32 %h1, 65520.0;", 0x7bff), ("cvt.rp.f16.f64 %h1, 1e-30;", 1),
    ("mov.b16 %h2, 0x8001; cvt.f32.f16 %f1, %h2;", 0xb380_0000), ("cvt.rpi.f32.f32 %f1, -0.5;", 0x8000_0000),
    ("st.global.u8 [%own], 200; ld.global.s8 %r1, [%own];", 0xffff_ffc8),
    ("st.v2.u32 [%own], {1, 2}; ld.volatile.global.u64 %d1, [%own];", 0x2_0000_0001),
    ("st.u32 [%own], 7; atom.inc.u32 %r1, [%own], 7; atom.global.cas.b32 %r1, [%own], 0, 9; ld.u32 %r1, [%own];", 9),
];

#[test]
fn instructions_give_known_results() {
    let Some(_) = isolated(&[]) else { return };
    for &(body, expected) in KNOWN {
        let last = body.trim_end_matches(';').rsplit(';').next().unwrap();
        let widen = match last.split_whitespace().nth(1).unwrap() {
            "%p1," => "selp.u64 %d0, 1, 0, %p1;",
            "%h1," => "cvt.u64.u16 %d0, %h1;",
            "%r1," => "cvt.u64.u32 %d0, %r1;",
            "%f1," => "mov.b32 %r1, %f1; cvt.u64.u32 %d0, %r1;",
            "%g1," => "mov.b64 %d0, %g1;",
            _ => "mov.b64 %d0, %d1;",
        };
        let source = kernel("", &format!("{body} {widen}"));
        assert_eq!(run(&source, &[0; 70]), Ok(vec![expected; 70]), "{body}");
        assert_ne!(assembles(&source), Some(false), "{body}");
    }
}

#[test]
fn directed_roundings_bracket_the_hosts_result() {
    let Some(_) = isolated(&[]) else { return };
    let mut next = random(1);
    let inputs: Vec<u64> =
        (0..1024).map(|index| if index % 2 == 0 { next() } else { next() & !(0x3c << 56) }).collect();
    type Twin = fn(f64, f64) -> f64;
    let cases: [(&str, &str, Twin); 5] = [
        ("add", "%g0, %g1", |a, b| a + b),
        ("mul", "%g0, %g1", |a, b| a * b),
        ("div", "%g0, %g1", |a, b| a / b),
        ("fma", "%g0, %g1, %g0", |a, b| a.mul_add(b, a)),
        ("sqrt", "%g0", |a, _| a.sqrt()),
    ];
    for (opcode, operands, twin) in cases {
        let [down, up, zero] = ["rm", "rp", "rz"].map(|rounding| {
            let body = format!(
                "mov.b64 %g0, %d0; xor.b64 %d1, %d0, 0x8035555555555555; mov.b64 %g1, %d1;
                {opcode}.{rounding}.f64 %g2, {operands}; mov.b64 %d0, %g2;"
            );
            run(&kernel("", &body), &inputs).unwrap()
        });
        for (index, &input) in inputs.iter().enumerate() {
            let nearest = twin(f64::from_bits(input), f64::from_bits(input ^ 0x8035_5555_5555_5555));
            let [down, up, zero] = [down[index], up[index], zero[index]].map(f64::from_bits);
            let brackets = (nearest == down || nearest == up) && (up == down || up == down.next_up());
            let inwards = zero == if down < 0.0 { up } else { down };
            assert!(if nearest.is_nan() { down.is_nan() } else { brackets && inwards }, "{opcode} {input:#x}");
        }
    }
}

#[test]
fn threads_loop_call_and_read_tables() {
    let Some(_) = isolated(&[]) else { return };
    let declarations = "
        .const .align 4 .u32 table[] = {10, 20, 30, 40};
        .global .u64 offset = 1000;
        .func (.reg .b64 quotient, .reg .b64 rest) halve(.reg .b64 n) {
            shr.u64 quotient, n, 1; and.b64 rest, n, 1; ret;
        }
        .func (.param .b64 result) triple(.param .b64 n) {
            .reg .b64 x; ld.param.b64 x, [n]; mad.lo.u64 x, x, 3, 1; st.param.b64 [result], x; ret;
        }";
    let body = "
        mov.u32 %r0, 0;
        again: setp.eq.u64 %p0, %d0, 1; @%p0 bra done;
        call (%d1, %d2), halve, (%d0); add.u32 %r0, %r0, 1; setp.eq.u64 %p1, %d2, 0;
        @%p1 mov.b64 %d0, %d1; @%p1 bra again;
        { .param .b64 a; .param .b64 b; st.param.b64 [a], %d0; call (b), triple, (a); ld.param.b64 %d0, [b]; }
        bra.uni again;
        done: and.b32 %r1, %t, 3; mov.u64 %d1, table; mad.wide.u32 %d1, %r1, 4, %d1; ld.const.u32 %r1, [%d1];
        ld.global.u64 %d0, [offset]; mad.wide.u32 %d0, %r0, %r1, %d0;";
    let step = |n: &u64| (*n != 1).then_some(if n.is_multiple_of(2) { n / 2 } else { 3 * n + 1 });
    let steps = |n| std::iter::successors(Some(n), step).count() as u64 - 1;
    let inputs: Vec<u64> = (1..=200).collect();
    let expected = inputs.iter().map(|n| 1000 + steps(*n) * ((n - 1) % 4 + 1) * 10).collect();
    assert_eq!(run(&kernel(declarations, body), &inputs), Ok(expected));
    assert_ne!(assembles(&kernel(declarations, body)), Some(false));
}

#[test]
fn a_missing_barrier_shows_even_within_a_warp() {
    let Some(_) = isolated(&[]) else { return };
    let swap = |barrier| {
        let body = format!(
            "mov.u32 %r0, tile; mad.lo.u32 %r1, %t, 8, %r0; st.shared.u64 [%r1], %d0; {barrier}
            xor.b32 %r1, %t, 1; mad.lo.u32 %r1, %r1, 8, %r0; ld.shared.u64 %d0, [%r1];"
        );
        run(&kernel(".shared .u64 tile[32];", &body), &Vec::from_iter(0..32)).unwrap()
    };
    let expected: Vec<u64> = (0..32).map(|thread| thread ^ 1).collect();
    assert_eq!(swap("bar.sync 0;"), expected);
    assert_ne!(swap(""), expected);
}

#[test]
fn shuffles_follow_their_segments() {
    let Some(_) = isolated(&[]) else { return };
    type Source = fn(u64) -> u64;
    let cases: [(&str, &str, Source); 4] = [
        ("bfly", "5, 31", |thread| thread ^ 5),
        ("down", "3, 0x181f", |thread| if thread % 8 < 5 { thread + 3 } else { thread }),
        ("up", "2, 0", |thread| if thread % 32 >= 2 { thread - 2 } else { thread }),
        ("idx", "19, 0x101f", |thread| thread / 16 * 16 + 3),
    ];
    for (mode, operands, source) in cases {
        let body = format!("shfl.sync.{mode}.b32 %r1|%p1, %t, {operands}, -1; cvt.u64.u32 %d0, %r1;");
        assert_eq!(run(&kernel("", &body), &[0; 96]), Ok((0..96).map(source).collect()), "{mode}");
    }
}
