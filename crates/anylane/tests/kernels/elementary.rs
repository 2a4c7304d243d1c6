//! The elementary functions on each executor. Their accuracy over the whole range is tested beside their source.

use anylane::kernel::{Float, Function, Val};
use anylane::prelude::*;

use crate::support::{Executor, Random};

const NAMES: [&str; 13] =
    ["sin", "cos", "tan", "asin", "acos", "atan", "tanh", "erf", "exp", "ln", "atan2", "powf", "sin, far out"];

fn traced<T: Float>(arguments: Val<[T; 3]>) -> [Val<T>; 13] {
    let [x, unit, far] = arguments.to_array();
    let (exponent, positive) = (x * unit, x.abs());
    [
        x.sin(),
        x.cos(),
        x.tan(),
        unit.asin(),
        unit.acos(),
        x.atan(),
        x.tanh(),
        x.erf(),
        x.exp(),
        positive.ln(),
        x.atan2(unit),
        positive.powf(exponent),
        far.sin(),
    ]
}

fn plain([x, unit, far]: [f64; 3], exponent: f64) -> [f64; 13] {
    let positive = x.abs();
    [
        x.sin(),
        x.cos(),
        x.tan(),
        unit.asin(),
        unit.acos(),
        x.atan(),
        x.tanh(),
        libm::erf(x),
        x.exp(),
        positive.ln(),
        x.atan2(unit),
        positive.powf(exponent),
        far.sin(),
    ]
}

macro_rules! precisions {
    ($($test:ident: $ty:ident;)*) => {$(
        fn $test(executor: &Executor) -> Result<()> {
            if size_of::<$ty>() == 8 && !executor.has_f64() {
                return Ok(());
            }
            let mut random = Random::new(8);
            let mut arguments = |_| [random.between(-20.0, 20.0), random.between(-1.0, 1.0), random.between(0.0, 80.0).exp()].map(|x| x as $ty);
            let arguments: Vec<[$ty; 3]> = (0..20_000).map(&mut arguments).collect();
            let mut worst = [0f64; NAMES.len()];
            for (&arguments, found) in arguments.iter().zip(Function::map(traced::<$ty>).run(executor, &arguments)?) {
                let expected = plain(arguments.map(f64::from), (arguments[0] * arguments[1]).into());
                for ((worst, found), expected) in worst.iter_mut().zip(found).zip(expected) {
                    let unit = (expected as $ty).abs().next_up() - (expected as $ty).abs();
                    assert!(found.is_finite(), "{arguments:?}");
                    *worst = worst.max((f64::from(found) - expected).abs() / f64::from(unit));
                }
            }
            let report: Vec<_> = NAMES.iter().zip(worst).collect();
            assert!(worst.iter().all(|&error| error <= if executor.is_exact() { 4.0 } else { 8.0 }), "in ULP: {report:.1?}");
            Ok(())
        }
    )*};
}

precisions! {
    single: f32;
    double: f64;
}

everywhere!(single, double);
