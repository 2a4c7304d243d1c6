//! Plain Rust loops, as the compiler makes them for this CPU.

use std::slice::{from_raw_parts, from_raw_parts_mut};

macro_rules! maps {
    ($($name:ident: $element:ty, $function:expr;)*) => {$(
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name(len: usize, input: *const $element, output: *mut $element) {
            let (input, output) = unsafe { (from_raw_parts(input, len), from_raw_parts_mut(output, len)) };
            output.iter_mut().zip(input).for_each(|(output, &input)| *output = $function(input));
        }
    )*};
}

maps! {
    double: f32, |x: f32| x * 2.0;
    wave: f32, |x: f32| x.sin() * (-x * x).exp() + (x * x + 1.0).ln();
    logistic: f32, |rate: f32| (0..200).fold(0.5, |x: f32, _| (rate * 0.1 + 3.5) * x * (1.0 - x));
    collatz: u32, |start: u32| {
        let steps = std::iter::successors(Some(start), |&n| Some(if n % 2 == 0 { n / 2 } else { n.wrapping_mul(3).wrapping_add(1) }));
        steps.take(1000).take_while(|&n| n > 1).count() as u32
    };
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn julia_scalar(side: usize, c: &[f32; 2], steps: *mut u32) {
    let axis = |n: usize| n as f32 / side as f32 * 3.0 - 1.5;
    for (row, steps) in unsafe { from_raw_parts_mut(steps, side * side) }.chunks_mut(side).enumerate() {
        for (column, steps) in steps.iter_mut().enumerate() {
            let (mut x, mut y, mut count) = (axis(column), axis(row), 0);
            while count < 256 && x * x + y * y < 4.0 {
                (x, y, count) = (x * x - y * y + c[0], x * y * 2.0 + c[1], count + 1);
            }
            *steps = count;
        }
    }
}
