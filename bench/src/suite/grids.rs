//! Stencils in one to three dimensions, and images of bytes.

use std::hint::black_box;

use anylane::kernel::{Element, Function, Grid, Grid3d, Input, Input2d, Input3d, Seq, Val, select, when};
use anylane::prelude::*;

use super::{Run, Suite, bytes, floats};
use crate::Outcome;

/// Runs `function` on `values` as rows of `width`.
fn on_grid<'a, T: Element, U: Element>(
    function: &'a Function<Grid<T>, U>,
    values: &'a [T],
    width: usize,
) -> impl Fn(&Session) -> Result<Run<'a, U>> {
    move |session| {
        let input = Buffer::from_slice(session, values)?;
        Ok(Box::new(move |output| function.run_into(input.session(), Grid::new(&input, width), output)))
    }
}

/// Runs `function` on `values`, with `config`.
pub fn on<'a, T: Element, U: Element, C: Element>(
    function: &'a Function<T, U, C>,
    values: &'a [T],
    config: C,
) -> impl Fn(&Session) -> Result<Run<'a, U>> {
    move |session| {
        let input = Buffer::from_slice(session, values)?;
        Ok(Box::new(move |output| function.run_with_into(input.session(), &input, &config, output)))
    }
}

/// Sets each element of rows of `width` from its column and its row.
fn fill<T>(output: &mut [T], width: usize, element: impl Fn(usize, usize) -> T) {
    for (y, row) in output.chunks_exact_mut(width).enumerate() {
        for (x, place) in row.iter_mut().enumerate() {
            *place = element(x, y);
        }
    }
}

fn stencils(suite: &Suite<'_>) -> Outcome {
    let (side, old) = (black_box(512), floats(512 * 512, 1));
    let heat = Function::for_each_xy(|_: Val<()>, x, y, u: Input2d<f32>| {
        let around = u.at_clamped(x - 1, y) + u.at_clamped(x + 1, y) + u.at_clamped(x, y - 1) + u.at_clamped(x, y + 1);
        u.at(x, y) * 0.2 + around * 0.2
    });
    suite.program("Stencil of 5 points on 512², `at_clamped`", &old, on_grid(&heat, &old, side), |new| {
        for (y, row) in new.chunks_exact_mut(side).enumerate() {
            let [up, here, down] = [y.max(1) - 1, y, (y + 1).min(side - 1)].map(|y| &old[y * side..][..side]);
            let point = |x: usize, left: usize, right: usize| {
                here[x] * 0.2 + (here[left] + here[right] + up[x] + down[x]) * 0.2
            };
            (row[0], row[side - 1]) = (point(0, 0, 1), point(side - 1, side - 2, side - 1));
            for ((new, line), (up, down)) in
                row[1..].iter_mut().zip(here.windows(3)).zip(up[1..].iter().zip(&down[1..]))
            {
                *new = line[1] * 0.2 + (line[0] + line[2] + up + down) * 0.2;
            }
        }
    })?;

    let jacobi = Function::for_each_index(|width: Val<u32>, i, u: Input<f32>| {
        let (x, y) = (i % width, i / width);
        let is_inside = x.gt(0) & x.lt(width - 1) & y.gt(0) & y.lt(u.len() / width - 1);
        when(is_inside, || (u.read(i - 1) + u.read(i + 1) + u.read(i - width) + u.read(i + width)) * 0.25)
            .otherwise(|| u.read(i))
    });
    suite.program("Stencil of 5 points on 512², flat indices", &old, on(&jacobi, &old, side as u32), |new| {
        for y in 1..side - 1 {
            for i in y * side + 1..(y + 1) * side - 1 {
                new[i] = (old[i - 1] + old[i + 1] + old[i - side] + old[i + side]) * 0.25;
            }
        }
    })?;

    let filter = Function::for_each_index(|_: Val<()>, i, signal: Input<f32>| {
        Seq::range(0u32, 33).map(move |tap| signal.read_or_zero(i + tap) * (tap.cast::<f32>() + 1.0)).sum()
    });
    suite.program("Filter of 33 taps over 2^18 samples", &old, on(&filter, &old, ()), |new| {
        for (i, sum) in new.iter_mut().enumerate() {
            *sum = old[i..].iter().take(33).zip(1..).fold(0.0, |sum, (sample, tap)| sum + sample * tap as f32);
        }
    })?;

    let (edge, cube) = (black_box(100), floats(1_000_000, 2));
    let laplace = Function::for_each_xyz(|_: Val<()>, x, y, z, u: Input3d<f32>| {
        u.at(x - 1, y, z)
            + u.at(x + 1, y, z)
            + u.at(x, y - 1, z)
            + u.at(x, y + 1, z)
            + u.at(x, y, z - 1)
            + u.at(x, y, z + 1)
            - u.at(x, y, z) * 6.0
    });
    let prepare = |session: &Session| -> Result<Run<'_, f32>> {
        let (input, laplace) = (Buffer::from_slice(session, &cube)?, laplace.clone());
        Ok(Box::new(move |output| laplace.run_into(input.session(), Grid3d::new(&input, edge, edge), output)))
    };
    suite.program("Stencil of 7 points on 100³, `at`", &cube, prepare, |new| {
        let at = |x: usize, y: usize, z: usize| {
            if x < edge && y < edge && z < edge { cube[(z * edge + y) * edge + x] } else { 0.0 }
        };
        for (z, layer) in new.chunks_exact_mut(edge * edge).enumerate() {
            fill(layer, edge, |x, y| {
                let [left, up, back] = [x, y, z].map(|at| at.wrapping_sub(1));
                at(left, y, z) + at(x + 1, y, z) + at(x, up, z) + at(x, y + 1, z) + at(x, y, back) + at(x, y, z + 1)
                    - at(x, y, z) * 6.0
            });
        }
    })?;

    let cells: Vec<u8> = bytes(500 * 500, 3).into_iter().map(|byte| byte & 1).collect();
    let (side, around) = (black_box(500), [(-1, -1), (0, -1), (1, -1), (-1, 0), (1, 0), (-1, 1), (0, 1), (1, 1)]);
    let life = Function::for_each_xy(|_: Val<()>, x, y, board: Input2d<u8>| {
        let count: Val<u32> = around.iter().map(|&(dx, dy)| board.at_wrapped(x + dx, y + dy).cast::<u32>()).sum();
        (count.eq(3) | count.eq(2) & board.at(x, y).cast::<bool>()).cast::<u8>()
    });
    suite.program("Life on a torus of 500²", &cells, on_grid(&life, &cells, side), |next| {
        let neighbours =
            |at: usize| [if at == 0 { side - 1 } else { at - 1 }, at, if at + 1 == side { 0 } else { at + 1 }];
        for (y, row) in next.chunks_exact_mut(side).enumerate() {
            let [up, here, down] = neighbours(y).map(|y| &cells[y * side..][..side]);
            for (x, cell) in row.iter_mut().enumerate() {
                let [left, _, right] = neighbours(x);
                let count =
                    up[left] + up[x] + up[right] + here[left] + here[right] + down[left] + down[x] + down[right];
                *cell = u8::from((count == 3) | (count == 2) & (here[x] == 1));
            }
        }
    })
}

fn images(suite: &Suite<'_>) -> Outcome {
    let (width, height) = black_box((1280, 720));
    let (gray, colour) = (bytes(width * height, 4), bytes(3 * width * height, 5));
    let colour: &[[u8; 3]] = colour.as_chunks().0;
    let luma = Function::map(|pixel: Val<[u8; 3]>| (pixel.cast::<u32>().dot([77, 150, 29]) >> 8).cast::<u8>());
    suite.program("Image: RGB to gray", &gray, on(&luma, colour, ()), |output| {
        for (gray, [r, g, b]) in output.iter_mut().zip(colour.iter().map(|pixel| pixel.map(u32::from))) {
            *gray = ((r * 77 + g * 150 + b * 29) >> 8) as u8;
        }
    })?;

    let clamped = |x: usize, y: usize, dx: isize, dy: isize| {
        i32::from(
            gray[y.saturating_add_signed(dy).min(height - 1) * width + x.saturating_add_signed(dx).min(width - 1)],
        )
    };
    let sobel = Function::for_each_xy(|_: Val<()>, x, y, image: Input2d<u8>| {
        let at = |dx: i32, dy: i32| image.at_clamped(x + dx, y + dy).cast::<i32>();
        let across = at(1, -1) + at(1, 0) * 2 + at(1, 1) - at(-1, -1) - at(-1, 0) * 2 - at(-1, 1);
        let down = at(-1, 1) + at(0, 1) * 2 + at(1, 1) - at(-1, -1) - at(0, -1) * 2 - at(1, -1);
        (across.abs() + down.abs()).min(255).cast::<u8>()
    });
    suite.program("Image: Sobel's edges", &gray, on_grid(&sobel, &gray, width), |output| {
        fill(output, width, |x, y| {
            let at = |dx, dy| clamped(x, y, dx, dy);
            let across = at(1, -1) + at(1, 0) * 2 + at(1, 1) - at(-1, -1) - at(-1, 0) * 2 - at(-1, 1);
            let down = at(-1, 1) + at(0, 1) * 2 + at(1, 1) - at(-1, -1) - at(0, -1) * 2 - at(1, -1);
            (across.abs() + down.abs()).min(255) as u8
        });
    })?;

    let blur = Function::for_each_xy(|_: Val<()>, x, y, image: Input2d<u8>| {
        let row =
            move |dy: Val<i32>| Seq::range(-4, 5).map(move |dx| image.at_clamped(x + dx, y + dy).cast::<i32>()).sum();
        (Seq::range(-4, 5).map(row).sum() / 81).cast::<u8>()
    });
    suite.program("Image: a box blur of 9 by 9, as two loops", &gray, on_grid(&blur, &gray, width), |output| {
        fill(output, width, |x, y| {
            ((-4..5).map(|dy| (-4..5).map(|dx| clamped(x, y, dx, dy)).sum::<i32>()).sum::<i32>() / 81) as u8
        });
    })?;

    let turn = Function::for_each_xy(|_: Val<()>, x, y, image: Input2d<u8>| {
        let (u, v) = (x.cast::<f32>() * 0.8 + y.cast::<f32>() * 0.25, y.cast::<f32>() * 0.7 + x.cast::<f32>() * 0.15);
        let (left, top) = (u.cast::<i32>(), v.cast::<i32>());
        let at = |dx: i32, dy: i32| image.at_clamped(left + dx, top + dy).cast::<f32>();
        let (s, t) = (u - left.cast::<f32>(), v - top.cast::<f32>());
        at(0, 0).mix(at(1, 0), s).mix(at(0, 1).mix(at(1, 1), s), t).cast::<u8>()
    });
    suite.program("Image: a bilinear warp", &gray, on_grid(&turn, &gray, width), |output| {
        fill(output, width, |x, y| {
            let (u, v) = (x as f32 * 0.8 + y as f32 * 0.25, y as f32 * 0.7 + x as f32 * 0.15);
            let (at, mix) = (
                |dx, dy| clamped(u as usize, v as usize, dx, dy) as f32,
                |a: f32, b: f32, t: f32| a * (1.0 - t) + b * t,
            );
            let (s, t) = (u - u as i32 as f32, v - v as i32 as f32);
            mix(mix(at(0, 0), at(1, 0), s), mix(at(0, 1), at(1, 1), s), t) as u8
        });
    })?;

    let mirror = Function::for_each_xy(|_: Val<()>, x, y, image: Input2d<[u8; 3]>| {
        let pixel = image.at(image.width() - 1 - x, y);
        select(pixel.x.cast::<u32>().gt(127), pixel.zyx(), pixel)
    });
    suite.program("Image: mirrored, with channels swapped", colour, on_grid(&mirror, colour, width), |output| {
        for (row, source) in output.chunks_exact_mut(width).zip(colour.chunks_exact(width)) {
            row.iter_mut()
                .zip(source.iter().rev())
                .for_each(|(pixel, &[r, g, b])| *pixel = if r > 127 { [b, g, r] } else { [r, g, b] });
        }
    })?;

    let (side, matrix) = (black_box(1000), floats(1_000_000, 6));
    let transpose = Function::for_each_xy(|_: Val<()>, x, y, matrix: Input2d<f32>| matrix.at(y, x));
    suite.program("Transpose 1000²", &matrix, on_grid(&transpose, &matrix, side), |output| {
        fill(output, side, |x, y| matrix[x * side + y])
    })
}

pub fn programs(suite: &Suite<'_>) -> Outcome {
    stencils(suite).and_then(|()| images(suite))
}
