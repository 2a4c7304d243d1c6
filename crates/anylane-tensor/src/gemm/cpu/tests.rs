//! Compares every path, at every instruction set and several thread counts, with a naive twin in `f64`.

use std::sync::LazyLock;

use anylane_core::Capabilities;
use anylane_core::simd::Level;
use anylane_runtime::internal::{Threads, context};
use anylane_runtime::{Device, Session};

use super::super::problem::{Problem, Strides};
use super::multiply;
use super::plan::Grid;
use crate::cpu::Real;

const TRANSPOSES: [[bool; 2]; 4] = [[false, false], [false, true], [true, false], [true, true]];

/// One thread, 3 or 64.
fn threads(session: usize) -> Threads<'static> {
    static SESSIONS: LazyLock<[Session; 3]> = LazyLock::new(|| {
        [1, 3, 64].map(|count| Session::builder().device(&Device::cpu()).threads(count).open().unwrap())
    });
    context(&SESSIONS[session]).cores().threads()
}

/// A seeded linear congruential generator.
struct Random(u64);

impl Random {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % bound
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// A number between -1 and 1 that `f32` holds exactly, and whose products it must round.
    fn number(&mut self) -> f64 {
        self.below(1 << 24) as f64 / (1 << 23) as f64 - 1.0
    }
}

fn levels() -> Vec<Level> {
    let mut levels = [Capabilities::SERIAL, Capabilities::NEON, Capabilities::HASWELL, Capabilities::SKYLAKE]
        .map(|capability| (capability, Level::best(capability)))
        .to_vec();
    levels.retain(|(capability, level)| level.capability() == *capability);
    levels.into_iter().map(|(_, level)| level).collect()
}

fn strides(rows: usize, columns: usize, transposed: bool, padding: usize) -> Strides {
    match transposed {
        false => Strides { batch: rows * (columns + padding), row: columns + padding, column: 1 },
        true => Strides { batch: columns * (rows + padding), row: 1, column: rows + padding },
    }
}

fn dense([batch, m, n, k]: [usize; 4], [a_transposed, b_transposed]: [bool; 2]) -> Problem {
    let (a, b) = (strides(m, k, a_transposed, 0), strides(k, n, b_transposed, 0));
    Problem { batch, m, n, k, a, b, alpha: 1.0, beta: 0.0 }
}

fn offset(strides: Strides, [index, row, column]: [usize; 3]) -> usize {
    index * strides.batch + row * strides.row + column * strides.column
}

fn indices([batch, rows, columns]: [usize; 3]) -> impl Iterator<Item = [usize; 3]> {
    (0..batch * rows * columns).map(move |flat| [flat / columns / rows, flat / columns % rows, flat % columns])
}

/// The shortest slice that holds an operand, with NaN in every gap.
fn operand(random: &mut Random, shape: [usize; 3], strides: Strides) -> Vec<f64> {
    let length = if shape.contains(&0) { 0 } else { offset(strides, shape.map(|size| size - 1)) + 1 };
    let mut values = vec![f64::NAN; length];
    indices(shape).for_each(|index| values[offset(strides, index)] = random.number());
    values
}

/// A problem, its operands, and each element of the answer with the sum of its terms' magnitudes.
struct Case {
    problem: Problem,
    operands: [Vec<f64>; 3],
    expected: Vec<(f64, f64)>,
}

impl Case {
    fn new(random: &mut Random, problem: Problem) -> Self {
        let Problem { batch, m, n, k, alpha, beta, .. } = problem;
        let (a, b) = (operand(random, [batch, m, k], problem.a), operand(random, [batch, k, n], problem.b));
        let c: Vec<_> = (0..batch * m * n).map(|_| if beta == 0.0 { f64::NAN } else { random.number() }).collect();
        let answer = |([index, row, column], &old): ([usize; 3], &f64)| {
            let kept = if beta == 0.0 { 0.0 } else { beta * old };
            (0..k)
                .map(|step| a[offset(problem.a, [index, row, step])] * b[offset(problem.b, [index, step, column])])
                .fold((kept, kept.abs()), |(sum, size), term| (sum + alpha * term, size + (alpha * term).abs()))
        };
        let expected = indices([batch, m, n]).zip(&c).map(answer).collect();
        Self { problem, operands: [a, b, c], expected }
    }

    fn check_as<T: Real + Into<f64>>(&self, epsilon: f64) {
        let problem = &self.problem;
        let [a, b, c] =
            self.operands.each_ref().map(|values| values.iter().map(|&x| T::from_f64(x)).collect::<Vec<_>>());
        // Rounding errors of mixed sign grow as the square root of their number.
        let tolerance = epsilon * (4.0 + (problem.k as f64).sqrt());
        for level in levels() {
            let [alone, shared, crowded] = [0, 1, 2].map(|session| {
                let mut c = c.clone();
                multiply(level, threads(session), problem, &a, &b, &mut c).unwrap();
                c.into_iter().map(|element| element.into().to_bits()).collect::<Vec<_>>()
            });
            for (index, (&bits, &(wanted, size))) in alone.iter().zip(&self.expected).enumerate() {
                let got = f64::from_bits(bits);
                assert!(
                    (got - wanted).abs() <= tolerance * size,
                    "{level:?} {problem:?}: {got}, not {wanted}, at {index}"
                );
            }
            assert!(alone == shared && alone == crowded, "{level:?} {problem:?}: the thread count changes the result");
        }
    }
}

fn check(random: &mut Random, problem: Problem) {
    let case = Case::new(random, problem);
    case.check_as::<f32>(f32::EPSILON.into());
    case.check_as::<f64>(f64::EPSILON);
}

/// Checks each `[batch, m, n, k]` with every pair of transposes, both overwriting C and updating it.
fn check_shapes(shapes: &[[usize; 4]]) {
    let mut random = Random(1);
    for &shape in shapes {
        for transposes in TRANSPOSES {
            check(&mut random, dense(shape, transposes));
            check(&mut random, Problem { alpha: -1.5, beta: 0.75, ..dense(shape, transposes) });
        }
    }
}

#[test]
fn a_product_worked_by_hand() {
    let mut c = [f32::NAN; 4];
    let (a, b) = ([1.0, 2.0, 3.0, 4.0, 5.0, 6.0], [7.0, 8.0, 9.0, 10.0, 11.0, 12.0]);
    multiply(Level::best(Capabilities::ANY), Threads::ONE, &dense([1, 2, 2, 3], [false; 2]), &a, &b, &mut c).unwrap();
    assert_eq!(c, [58.0, 64.0, 139.0, 154.0]);
}

#[test]
fn every_size_of_tile() {
    let mut random = Random(2);
    for m in 1..=13 {
        for n in 1..=70 {
            let transposes = random.pick(&TRANSPOSES);
            let problem = Problem { beta: random.pick(&[0.0, 2.0]), ..dense([1, m, n, 19], transposes) };
            check(&mut random, problem);
        }
    }
}

#[test]
fn random_sizes_layouts_and_factors() {
    let mut random = Random(3);
    let sizes = [0, 1, 1, 1, 2, 2, 3, 4, 5, 6, 7, 8, 9, 15, 16, 17, 31, 33, 63, 64, 65, 130];
    for _ in 0..1500 {
        let [m, n, k] = [(); 3].map(|()| random.pick(&sizes));
        let [a, b] = [(m, k), (k, n)].map(|(rows, columns)| {
            let own = strides(rows, columns, random.pick(&[false, true]), random.pick(&[0, 0, 1, 5]));
            Strides { batch: random.pick(&[0, own.batch, own.batch, own.batch + 3]), ..own }
        });
        let (alpha, beta) = (random.pick(&[1.0, 0.0, -0.5, 3.0]), random.pick(&[0.0, 0.0, 1.0, -2.5]));
        let batch = random.pick(&[0, 1, 1, 1, 2, 2, 3, 5]);
        check(&mut random, Problem { batch, m, n, k, a, b, alpha, beta });
    }
}

#[test]
fn several_blocks_along_each_axis() {
    check_shapes(&[[1, 53, 601, 530], [1, 1100, 9, 1024], [1, 7, 20, 2500], [2, 131, 150, 140]]);
}

#[test]
fn vectors_and_few_rows() {
    check_shapes(&[[1, 1, 701, 403], [1, 701, 1, 403], [3, 1, 1, 40_001], [1, 1, 5, 40_001], [1, 11, 701, 403]]);
    check_shapes(&[[1, 1, 40_001, 17], [1, 40_001, 1, 3], [1, 700, 701, 1]]);
}

#[test]
fn a_long_strided_vector() {
    let problem = dense([1, 6, 1, 40_001], [false; 2]);
    check(&mut Random(4), Problem { b: Strides { batch: 0, row: 3, column: 1 }, beta: 0.5, ..problem });
}

#[test]
fn batches_of_tiny_matrices() {
    check_shapes(&[[81_920, 2, 2, 2], [99, 3, 3, 3], [99, 4, 4, 4], [99, 2, 3, 4], [3000, 5, 5, 5]]);
    check_shapes(&[[99, 2, 1, 2], [99, 3, 1, 3], [99, 4, 1, 4], [99, 1, 1, 1]]);
}

#[test]
fn a_row_that_serves_as_every_row() {
    let (repeated, problem) = (Strides { batch: 0, row: 0, column: 1 }, dense([2, 9, 70, 33], [false; 2]));
    check(&mut Random(5), Problem { a: repeated, b: repeated, ..problem });
}

#[test]
fn elements_beyond_c_are_left_alone() {
    for k in [0, 9] {
        let mut c = [7.0f32; 64];
        let problem = dense([1, 5, 3, k], [false; 2]);
        multiply(Level::best(Capabilities::ANY), Threads::ONE, &problem, &[1.0; 64], &[1.0; 64], &mut c).unwrap();
        assert_eq!((&c[..15], &c[15..]), (&[k as f32; 15][..], &[7.0; 49][..]));
    }
}

#[test]
fn wrong_lengths_and_strides_are_errors() {
    let failure = |problem: Problem, [a, b, c]: [usize; 3]| {
        let level = Level::best(Capabilities::ANY);
        multiply(level, Threads::ONE, &problem, &vec![0.0f32; a], &vec![0.0; b], &mut vec![0.0; c]).unwrap_err()
    };
    let problem = dense([2, 3, 4, 5], [false, true]);
    assert_eq!(failure(problem, [29, 40, 24]).to_string(), "matmul: A [2, 3, 5] spans 30 elements, but has 29");
    assert_eq!(failure(problem, [30, 39, 24]).to_string(), "matmul: B [2, 5, 4] spans 40 elements, but has 39");
    assert_eq!(failure(problem, [30, 40, 23]).to_string(), "matmul: C [2, 3, 4] spans 24 elements, but has 23");
    assert_eq!(failure(Problem { a: Strides { batch: 0, row: 10, column: 2 }, ..problem }, [30, 40, 24]).code(), -1);
    assert_eq!(failure(Problem { m: usize::MAX, ..problem }, [30, 40, 24]).code(), -2);
    assert_eq!(failure(Problem { k: usize::MAX, ..problem }, [30, 40, 24]).code(), -2);
}

#[test]
fn large_jobs_fill_64_threads_and_small_ones_stay_whole() {
    let pieces =
        |shape| Grid::for_threads::<f32>(&dense(shape, [false; 2]), threads(2)).map_or(1, |grid| grid.pieces());
    for shape in
        [[1, 1024, 1024, 1024], [1, 100_000, 64, 64], [1, 1, 8192, 8192], [3, 512, 512, 512], [999, 64, 64, 64]]
    {
        assert!(pieces(shape) >= 64, "{shape:?}");
    }
    assert_eq!(pieces([1, 64, 64, 64]), 1);
}
