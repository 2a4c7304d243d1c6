//! Grids of two and three dimensions, whose edges cut vectors at every place.

use anylane::kernel::{Function, Grid, Grid3d, Indices, Input, Input2d, Input3d, Val};
use anylane::prelude::*;

use crate::support::{Executor, assert_refused, assert_same};

fn edges(executor: &Executor) -> Result<()> {
    let read = Function::for_each_xy(|step: Val<[i32; 2]>, x, y, image: Input2d<u32>| {
        let (x, y) = (x + step.x, y + step.y);
        [image.at(x, y), image.at_clamped(x, y), image.at_wrapped(x, y)]
    });
    for (width, step) in
        [1, 3, 8, 17, 64, 75].into_iter().flat_map(|width| [[-1, 0], [2, 1], [-80, -7]].map(|step| (width, step)))
    {
        let image: Vec<u32> = (1..=5 * width as u32).collect();
        let expected = (0..5 * width).map(|index| {
            let (x, y, at) =
                (index % width + step[0], index / width + step[1], |x: i32, y: i32| image[(y * width + x) as usize]);
            let inside = if (0..width).contains(&x) && (0..5).contains(&y) { at(x, y) } else { 0 };
            [inside, at(x.clamp(0, width - 1), y.clamp(0, 4)), at(x.rem_euclid(width), y.rem_euclid(5))]
        });
        assert_same(&read.run_with(executor, Grid::new(&image, width as usize), &step)?, expected);
    }
    Ok(())
}

fn layers(executor: &Executor) -> Result<()> {
    let read = Function::for_each_xyz(|_: Val<()>, x, y, z, cube: Input3d<i32>| {
        [cube.at(x + 1, y, z - 1), cube.at_clamped(x, y + 1, z + 1), cube.at_wrapped(x - 1, y - 1, z - 1), cube.depth()]
    });
    let (cube, at): (Vec<i32>, _) = ((1..=19 * 3 * 4).collect(), |x: i32, y: i32, z: i32| 1 + x + 19 * (y + 3 * z));
    let expected = (0..19 * 3 * 4).map(|index| (index % 19, index / 19 % 3, index / 57)).map(|(x, y, z)| {
        [
            if x < 18 && z > 0 { at(x + 1, y, z - 1) } else { 0 },
            at(x, 2.min(y + 1), 3.min(z + 1)),
            at((x + 18) % 19, (y + 2) % 3, (z + 3) % 4),
            4,
        ]
    });
    assert_same(&read.run(executor, Grid3d::new(&cube, 19, 3))?, expected);
    assert_refused(read.run(executor, Grid3d::new(&cube, 19, 5)), -1, &["12 rows are not whole layers of 5"]);
    assert_refused(read.run(executor, Grid3d::new(&cube, 19, 0)), -1, &["layers of 0"]);
    Ok(())
}

fn a_length_of_its_own(executor: &Executor) -> Result<()> {
    let pairs = Function::for_each_index(|_: Val<()>, index, values: Input<u32>| {
        values.read_or_zero(2 * index) + values.read_or_zero(2 * index + 1)
    });
    assert_eq!(pairs.run(executor, Indices::new(&[1, 2, 3, 4, 5], 4))?, [3, 7, 5, 0]);
    let own = Function::for_each_index(|_: Val<()>, index, values: Input<u32>| values.read_or_zero(index) + index);
    assert_same(&own.run(executor, Indices::new(&[5, 5], 300))?, [5, 6].into_iter().chain(2..300));
    assert_refused(
        Function::map(|x: Val<u32>| x).run(executor, Indices::new(&[1, 2], 3)),
        -1,
        &["3 elements", "has 2"],
    );
    Ok(())
}

everywhere!(edges, layers, a_length_of_its_own);
