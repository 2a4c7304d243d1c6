//! Closures against compiled Rust.

use anylane::kernel::{Element, Function, Seq, Struct, Val, select, vec2};
use anylane::prelude::*;

use crate::ceiling::Ceiling;
use crate::table::{agree, alone, noise, time};
use crate::{Bench, Outcome, cpu, symbol};

#[derive(Clone, Copy, Struct)]
struct Julia {
    side: u32,
    c: [f32; 2],
}

const JULIA: Julia = Julia { side: 1024, c: [-0.7, 0.27015] };
const PIXELS: usize = (JULIA.side * JULIA.side) as usize;

fn julia() -> Function<usize, u32, Julia> {
    Function::generate(|config: Val<Julia>, pixel| {
        let axis = |n: Val<u32>| n.cast::<f32>() / config.side.cast::<f32>() * 3.0 - 1.5;
        let start = vec2(axis(pixel % config.side), axis(pixel / config.side));
        Seq::iterate(start, move |z| vec2(z.x * z.x - z.y * z.y, z.x * z.y * 2.0) + config.c)
            .limit(256)
            .take_while(|z| z.dot(z).lt(4.0))
            .count()
    })
}

pub fn rows(bench: &Bench) -> Outcome {
    overheads(bench)?;
    julia_rows(bench)?;
    let floats = |len| noise(len, 1).map(|x| x * 3.0).collect::<Vec<_>>();
    let wave = Function::map(|x: Val<f32>| x.sin() * (-x * x).exp() + (x * x + 1.0).ln());
    map_row(bench, "`sin`, `exp` and `ln` of 2^20 `f32`", &wave, "wave", &floats(1 << 20), 1e-6)?;
    let logistic = Function::map(|rate: Val<f32>| {
        Seq::range(0u32, 200).fold(0.5, |x: Val<f32>, _| (rate * 0.1 + 3.5) * x * (1.0 - x))
    });
    map_row(bench, "Logistic map, 200 steps for 2^16 rates", &logistic, "logistic", &floats(1 << 16), 0.0)?;
    let collatz = Function::map(|start: Val<u32>| {
        Seq::iterate(start, |n| select((n % 2).eq(0), n / 2, n * 3 + 1)).limit(1000).take_while(|n| n.gt(1)).count()
    });
    map_row(
        bench,
        "Collatz steps of the first 2^16 integers",
        &collatz,
        "collatz",
        &(0..1 << 16).collect::<Vec<_>>(),
        0.0,
    )?;
    map_row(
        bench,
        "`x * 2`, 2^24 resident `f32`",
        &Function::map(|x: Val<f32>| x * 2.0),
        "double",
        &floats(1 << 24),
        0.0,
    )
}

fn overheads(bench: &Bench) -> Outcome {
    let session = &bench.session;
    if bench.table.wants("Trace and compile") {
        let compile = || time(|| Ok(julia().run_with(session, 1, &JULIA).map(drop)?));
        let mut times = (0..50).map(|_| compile()).collect::<Outcome<Vec<_>>>()?;
        alone("Trace and compile the Julia closure, first in the process", &mut times[..1]);
        alone("Trace and compile it again", &mut times);
    }
    if bench.table.wants("Launch") {
        const LAUNCHES: usize = 10_000;
        let (double, input, mut output) =
            (Function::map(|x: Val<f32>| x * 2.0), Buffer::zeros(session, 16)?, Buffer::zeros(session, 16)?);
        let mut launches =
            || time(|| Ok((0..LAUNCHES).try_for_each(|_| double.run_into(session, &input, &mut output))?));
        let mut times = (0..50).map(|_| Ok(launches()? / LAUNCHES as f64)).collect::<Outcome<Vec<_>>>()?;
        alone("Launch on 16 resident elements", &mut times);
    }
    Ok(())
}

fn julia_rows(bench: &Bench) -> Outcome {
    let (function, mut ours, mut theirs) = (julia(), vec![0; PIXELS], vec![0; PIXELS]);
    let interpreter = cpu().capabilities(Capabilities::SERIAL).open()?;
    let work = "Julia set, 1024², 256 steps";
    for (work, session, peer, name) in [
        (work, &bench.session, "intrinsics", "julia_one_vector"),
        (work, &bench.session, "intrinsics, two vectors interleaved", "julia_two_vectors"),
        (work, &bench.session, "a scalar loop", "julia_scalar"),
        ("Julia set in the interpreter, at the `serial` level", &interpreter, "a scalar loop", "julia_scalar"),
    ] {
        if bench.table.wants(work) {
            let run_peer: unsafe extern "C" fn(usize, &[f32; 2], *mut u32) = symbol(&bench.peers, name)?;
            let run_peer = || {
                // SAFETY: there is an element for each pixel.
                unsafe { run_peer(JULIA.side as usize, &JULIA.c, theirs.as_mut_ptr()) };
                Ok(())
            };
            bench.table.compare(
                work,
                || Ok(function.run_with_into(session, PIXELS, &JULIA, &mut ours)?),
                peer,
                run_peer,
            )?;
            agree(work, &ours, &theirs, 0.0)?;
        }
    }
    let work = "Julia set on two threads";
    if bench.table.wants(work) {
        let run = |session, steps: &mut Vec<u32>| Ok(function.run_with_into(session, PIXELS, &JULIA, steps)?);
        bench.table.compare(
            work,
            || run(&bench.two_threads, &mut ours),
            "one thread",
            || run(&bench.session, &mut theirs),
        )?;
        agree(work, &ours, &theirs, 0.0)?;
    }
    Ok(())
}

fn map_row<T: Element + Into<f64>>(
    bench: &Bench,
    work: &str,
    function: &Function<T, T>,
    name: &str,
    values: &[T],
    tolerance: f64,
) -> Outcome {
    if !bench.table.wants(work) {
        return Ok(());
    }
    let (session, mut theirs) = (&bench.session, values.to_vec());
    let (input, mut ours) = (Buffer::from_slice(session, values)?, Buffer::zeros(session, values.len())?);
    let run_peer: unsafe extern "C" fn(usize, *const T, *mut T) = symbol(&bench.peers, name)?;
    let run_peer = || {
        // SAFETY: both have this length.
        unsafe { run_peer(values.len(), values.as_ptr(), theirs.as_mut_ptr()) };
        Ok(())
    };
    let copy = (name == "double").then_some(Ceiling::Copy(size_of_val(values)));
    bench.table.compare_under(
        copy,
        work,
        || Ok(function.run_into(session, &input, &mut ours)?),
        "a Rust loop",
        run_peer,
    )?;
    agree(work, &ours.to_vec()?, &theirs, tolerance)
}
