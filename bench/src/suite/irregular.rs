//! Sparse rows, tables, searches, particles with neighbours, and sums, scans and sorts of short rows.

use std::hint::black_box;

use anylane::kernel::{Function, Indices, Input, Local, Seq, Table, Val, Var, repeat, repeat_while, select, when};
use anylane::prelude::*;

use super::grids::on;
use super::{Run, Suite, bytes, floats, words};
use crate::Outcome;

/// Where each of so many rows starts, for rows of 1 to `most` entries, and then where the last ends.
fn row_starts(rows: usize, most: u32) -> Vec<u32> {
    words(rows + 1, 7).scan(0, |start, word| Some(std::mem::replace(start, *start + 1 + word % most))).collect()
}

fn sparse(suite: &Suite<'_>) -> Outcome {
    const ROWS: usize = 50_000;
    let starts = row_starts(ROWS, 24);
    let entries = starts[ROWS] as usize;
    let (columns, values, x): (Vec<u32>, _, _) =
        (words(entries, 8).map(|word| word % ROWS as u32).collect(), floats(entries, 9), floats(ROWS, 10));
    type Rows = (Input<u32>, Input<u32>, Input<f32>, Input<f32>);
    let product = Function::for_each_index(|_: Val<()>, row, (starts, columns, values, x): Rows| {
        Seq::range(starts.read(row), starts.read(row + 1)).map(move |k| values.read(k) * x.read(columns.read(k))).sum()
    });
    let prepare = |session: &Session| -> Result<Run<'_, f32>> {
        let (indices, numbers) = (
            [&starts, &columns].map(|all| Buffer::from_slice(session, all)),
            [&values, &x].map(|all| Buffer::from_slice(session, all)),
        );
        let (([starts, columns], [values, x]), product) = ((indices, numbers), product.clone());
        let (starts, columns, values, x) = (starts?, columns?, values?, x?);
        Ok(Box::new(move |y| product.run_into(x.session(), Indices::new((&starts, &columns, &values, &x), ROWS), y)))
    };
    suite.program("Sparse rows (CSR) times a vector", &x, prepare, |y| {
        for (y, row) in y.iter_mut().zip(starts.windows(2)) {
            *y = (row[0] as usize..row[1] as usize).fold(0.0, |sum, k| sum + values[k] * x[columns[k] as usize]);
        }
    })?;

    let distances: Vec<u32> = words(ROWS, 11).map(|word| word % 1000).collect();
    let relax = Function::for_each_index(
        |_: Val<()>, node, (distances, starts, edges): (Input<u32>, Input<u32>, Input<u32>)| {
            Seq::range(starts.read(node), starts.read(node + 1))
                .map(move |k| distances.read(edges.read(k)) + 1)
                .min()
                .min(distances.read(node))
        },
    );
    let prepare = |session: &Session| -> Result<Run<'_, u32>> {
        let (relax, [distances, starts, edges]) =
            (relax.clone(), [&distances, &starts, &columns].map(|all| Buffer::from_slice(session, all)));
        let (distances, starts, edges) = (distances?, starts?, edges?);
        Ok(Box::new(move |next| relax.run_into(edges.session(), (&distances, &starts, &edges), next)))
    };
    suite.program("A round of Bellman and Ford on a graph", &distances, prepare, |next| {
        for (node, next) in next.iter_mut().enumerate() {
            let edges = &columns[starts[node] as usize..starts[node + 1] as usize];
            *next = edges.iter().fold(distances[node], |least, &other| least.min(distances[other as usize] + 1));
        }
    })
}

fn tables(suite: &Suite<'_>) -> Outcome {
    let (image, curve) = (bytes(1 << 20, 12), bytes(256, 13));
    let tone = Function::map(|x: Val<u8>| Table::new(&curve).read(x.cast::<u32>()));
    suite.program("Table: a tone curve for 2^20 bytes", &image, on(&tone, &image, ()), |output| {
        output.iter_mut().zip(&image).for_each(|(output, &x)| *output = curve[usize::from(x)]);
    })?;

    let (samples, knots) = (floats(1 << 18, 14), floats(1025, 15));
    let interpolate = Function::map(|x: Val<f32>| {
        let (table, place) = (Table::new(&knots), (x * 1024.0).cast::<u32>());
        table.read(place).mix(table.read(place + 1), x * 1024.0 - place.cast::<f32>())
    });
    suite.program("Table: linear interpolation", &samples, on(&interpolate, &samples, ()), |output| {
        for (output, x) in output.iter_mut().zip(&samples) {
            let place = (x * 1024.0) as u32;
            let t = x * 1024.0 - place as f32;
            *output = knots[place as usize] * (1.0 - t) + knots[place as usize + 1] * t;
        }
    })?;

    let (queries, mut sorted): (Vec<u32>, Vec<u32>) = (words(1 << 16, 16).collect(), words(1 << 16, 17).collect());
    sorted.sort_unstable();
    let search = Function::for_each_index(|_: Val<()>, i, (queries, sorted): (Input<u32>, Input<u32>)| {
        let query = queries.read(i);
        let halve = |(low, high): (Val<u32>, Val<u32>)| {
            let middle = (low + high) / 2;
            select(sorted.read(middle).lt(query), (middle + 1, high), (low, middle))
        };
        repeat_while((0u32, sorted.len()), |(low, high)| low.lt(high), halve).0
    });
    let prepare = |session: &Session| -> Result<Run<'_, u32>> {
        let (search, queries, sorted) =
            (search.clone(), Buffer::from_slice(session, &queries)?, Buffer::from_slice(session, &sorted)?);
        Ok(Box::new(move |places| search.run_into(sorted.session(), (&queries, &sorted), places)))
    };
    suite.program("Binary search, 2^16 times in 2^16", &queries, prepare, |places| {
        places
            .iter_mut()
            .zip(&queries)
            .for_each(|(place, &query)| *place = sorted.partition_point(|&x| x < query) as u32);
    })
}

fn particles(suite: &Suite<'_>) -> Outcome {
    const COUNT: usize = 20_000;
    const NEAR: usize = 24;
    let places: Vec<[f32; 3]> = floats(3 * COUNT, 18).as_chunks().0.to_vec();
    let near: Vec<u32> = (0..)
        .zip(words(NEAR * COUNT, 19))
        .map(|(at, word)| (at / NEAR as u32 + 1 + word % 200) % COUNT as u32)
        .collect();
    let forces = Function::for_each_index(|count: Val<u32>, i, (places, near): (Input<[f32; 3]>, Input<u32>)| {
        Seq::range(0u32, count).fold([0.0; 3], |force: Val<[f32; 3]>, k| {
            let apart = places.read(i) - places.read(near.read(i * count + k));
            let squared = apart.dot(apart);
            when(squared.lt(0.4), || force + apart * ((0.4 - squared) / (squared + 0.01).sqrt())).otherwise(|| force)
        })
    });
    let prepare = |session: &Session| -> Result<Run<'_, [f32; 3]>> {
        let (forces, places, near) =
            (forces.clone(), Buffer::from_slice(session, &places)?, Buffer::from_slice(session, &near)?);
        Ok(Box::new(move |output| forces.run_with_into(near.session(), (&places, &near), &(NEAR as u32), output)))
    };
    suite.program("Particles: forces from lists of neighbours", &places, prepare, |output| {
        for ((force, place), near) in output.iter_mut().zip(&places).zip(near.chunks(black_box(NEAR))) {
            *force = [0.0; 3];
            for &other in near {
                let apart = [0, 1, 2].map(|axis| place[axis] - places[other as usize][axis]);
                let squared = apart[0] * apart[0] + apart[1] * apart[1] + apart[2] * apart[2];
                if squared < 0.4 {
                    let scale = (0.4 - squared) / (squared + 0.01).sqrt();
                    *force = [0, 1, 2].map(|axis| force[axis] + apart[axis] * scale);
                }
            }
        }
    })?;

    let bodies: Vec<[f32; 6]> = floats(6 * 100_000, 20).as_chunks().0.to_vec();
    let bounce = Function::map_with(|seconds: Val<f32>, body: Val<[f32; 6]>| {
        let place = |axis: usize| body[axis] + body[axis + 3] * seconds;
        let speed = |axis: usize| select(place(axis).gt(1.0), -body[axis + 3], body[axis + 3]);
        [place(0), place(1), place(2), speed(0), speed(1), speed(2)]
    });
    suite.program("Particles: a step of 100,000, which bounce", &bodies, on(&bounce, &bodies, 0.1), |output| {
        for (next, body) in output.iter_mut().zip(&bodies) {
            for axis in 0..3 {
                next[axis] = body[axis] + body[axis + 3] * 0.1;
                next[axis + 3] = if next[axis] > 1.0 { -body[axis + 3] } else { body[axis + 3] };
            }
        }
    })
}

fn rows(suite: &Suite<'_>) -> Outcome {
    let (side, matrix) = (black_box(512), floats(512 * 512, 21));
    let on_lines = |function: Function<f32, f32, u32>| {
        let matrix = &matrix;
        move |session: &Session| -> Result<Run<'_, f32>> {
            let (function, matrix) = (function.clone(), Buffer::from_slice(session, matrix)?);
            Ok(Box::new(move |sums| {
                function.run_with_into(matrix.session(), Indices::new(&matrix, side), &(side as u32), sums)
            }))
        }
    };
    let of_rows = Function::for_each_index(|n: Val<u32>, row, a: Input<f32>| {
        Seq::range(0u32, n).map(move |k| a.read(row * n + k)).sum()
    });
    suite.program("The sum of each row of 512²", &matrix[..side], on_lines(of_rows), |sums| {
        sums.iter_mut().zip(matrix.chunks(side)).for_each(|(sum, row)| *sum = row.iter().fold(0.0, |sum, x| sum + x));
    })?;
    let of_columns = Function::for_each_index(|n: Val<u32>, column, a: Input<f32>| {
        Seq::range(0u32, n).map(move |k| a.read(k * n + column)).sum()
    });
    suite.program("The sum of each column of 512²", &matrix[..side], on_lines(of_columns), |sums| {
        sums.fill(0.0);
        matrix.chunks(side).for_each(|row| sums.iter_mut().zip(row).for_each(|(sum, x)| *sum += x));
    })?;

    let (n, square) = (black_box(192), &matrix[..192 * 192]);
    let multiply = Function::for_each_index(|n: Val<u32>, i, a: Input<f32>| {
        Seq::range(0u32, n).map(move |k| a.read(i / n * n + k) * a.read(k * n + i % n)).sum()
    });
    suite.program(
        "A product of matrices of 192², a result each",
        square,
        on(&multiply, square, n as u32),
        |product| {
            for (sums, row) in product.chunks_mut(n).zip(square.chunks(n)) {
                sums.fill(0.0);
                row.iter()
                    .zip(square.chunks(n))
                    .for_each(|(a, row)| sums.iter_mut().zip(row).for_each(|(sum, b)| *sum += a * b));
            }
        },
    )?;

    let lists: Vec<[u32; 16]> = words(16 << 14, 22).collect::<Vec<_>>().as_chunks().0.to_vec();
    let running = Function::map(|list: Val<[u32; 16]>| {
        let mut sum = Val::zero();
        list.map(|x| {
            sum += x;
            sum
        })
    });
    suite.program("The running sums of 2^14 lists of 16", &lists, on(&running, &lists, ()), |output| {
        for (sums, list) in output.iter_mut().zip(&lists) {
            list.iter().zip(sums).fold(0u32, |sum, (&x, place)| {
                *place = sum.wrapping_add(x);
                *place
            });
        }
    })?;

    let insertion = Function::map(|list: Val<[u32; 16]>| {
        let sorted = Local::<u32>::new(16);
        Seq::of(list).enumerate().for_each(|(count, x)| {
            let place = Var::new(count);
            repeat(|turn| {
                turn.break_if(place.get().eq(0));
                let before = sorted.read(place.get() - 1);
                turn.break_if(before.le(x));
                sorted.write(place.get(), before);
                place.update(|place| place - 1);
            });
            sorted.write(place.get(), x);
        });
        std::array::from_fn::<_, 16, _>(|index| sorted.read(index as u32))
    });
    suite.program("Insertion sorts of 2^14 lists of 16, in a `Local`", &lists, on(&insertion, &lists, ()), |output| {
        for (sorted, list) in output.iter_mut().zip(&lists) {
            for (mut place, &x) in list.iter().enumerate() {
                while place > 0 && sorted[place - 1] > x {
                    (sorted[place], place) = (sorted[place - 1], place - 1);
                }
                sorted[place] = x;
            }
        }
    })
}

pub fn programs(suite: &Suite<'_>) -> Outcome {
    [sparse, tables, particles, rows].into_iter().try_for_each(|programs| programs(suite))
}
