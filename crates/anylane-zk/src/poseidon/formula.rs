//! The permutations and the hashes, for the CPU's lanes and for kernels alike.
//!
//! Each product by a variable stands once, in loops, which keeps a kernel small at any width.

use std::ops::{Add, Mul, Sub};

use anylane_field::algebra::Algebra;

use super::{Instance, Shape};

/// What the formulas run on. It has `2 * width` cells: the state, and then what the S-boxes made of it.
pub(super) trait Machine {
    type Value: Copy + Add<Output = Self::Value>;
    /// The sum of up to seven values, perhaps unreduced.
    type Sum: Copy + Add<Output = Self::Sum>;
    type Index: Copy
        + From<u32>
        + Add<Output = Self::Index>
        + Sub<Output = Self::Index>
        + Add<u32, Output = Self::Index>
        + Mul<u32, Output = Self::Index>;

    fn zero(&self) -> Self::Value;
    fn get(&self, cell: impl Into<Self::Index>) -> Self::Value;
    fn set(&self, cell: impl Into<Self::Index>, value: Self::Value);

    fn open(value: Self::Value) -> Self::Sum;
    fn close(sum: Self::Sum) -> Self::Value;

    /// `(value + round_constants[constant])^5`.
    fn sbox(&self, value: Self::Value, constant: Self::Index) -> Self::Value;
    /// `sum + factors[factor] * value`.
    fn add_product(&self, sum: Self::Value, factor: Self::Index, value: Self::Value) -> Self::Value;

    /// A loop that stays one.
    fn repeat<F>(&self, count: impl Into<Self::Index>, start: Self::Value, step: F) -> Self::Value
    where
        F: Fn(Self::Value, Self::Index) -> Self::Value;
    /// A loop over cells, which may be unrolled.
    fn across(
        &self,
        count: u32,
        start: Self::Value,
        step: impl Fn(Self::Value, Self::Index) -> Self::Value,
    ) -> Self::Value;

    /// Runs [`permute`].
    fn permute(&self, shape: Shape);
}

/// A loop of a machine, whose body is inlined as lanes need. The second form carries no value.
macro_rules! fold {
    ($machine:ident.$loop:ident($count:expr, $start:expr), |$value:pat_param, $index:ident| $body:expr) => {
        $machine.$loop(
            $count,
            $start,
            #[inline(always)]
            |$value, $index| $body,
        )
    };
    ($machine:ident.$loop:ident($count:expr), |$index:ident| $body:expr) => {{
        fold!($machine.$loop($count, $machine.zero()), |nothing, $index| {
            $body;
            nothing
        });
    }};
}

/// `x^5`, the S-box of every instance.
#[inline(always)]
pub(super) fn fifth_power<A: Algebra, const N: usize>(mut values: [A; N]) -> [A; N] {
    let mut powers = values;
    for _ in 0..2 {
        for power in &mut powers {
            *power = power.square();
        }
    }
    for (value, power) in values.iter_mut().zip(&powers) {
        *value = value.times(power);
    }
    values
}

#[inline(always)]
fn total<M: Machine>(machine: &M, from: u32, count: u32) -> M::Sum {
    let mut sum = M::open(machine.get(from));
    for cell in from + 1..from + count {
        sum = sum + M::open(machine.get(cell));
    }
    sum
}

/// The linear layer of a full round, from the cells at `from` to the state.
#[inline(always)]
fn mix<M: Machine>(machine: &M, Shape { instance, width }: Shape, from: u32, round: M::Index) {
    match instance {
        Instance::PoseidonCircom => fold!(machine.across(width), |row| {
            let first = (round * width + row) * width;
            let sum = fold!(machine.across(width, machine.zero()), |sum, cell| {
                machine.add_product(sum, first + cell, machine.get(cell + from))
            });
            machine.set(row, sum)
        }),
        Instance::Poseidon2Gnark | Instance::Poseidon2Horizen => {
            let sum = total(machine, from, width);
            fold!(machine.across(width), |cell| machine.set(cell, M::close(M::open(machine.get(cell + from)) + sum)));
        }
        // The rows are 5 7 1 3, 4 6 1 1, 1 3 5 7 and 1 1 4 6.
        Instance::Poseidon2Noir => {
            let [a, b, c, d] = [machine.get(from), machine.get(from + 1), machine.get(from + 2), machine.get(from + 3)];
            let (front, back) = (a + b, c + d);
            let (near, far, fronts, backs) = (b + b + back, d + d + front, front + front, back + back);
            let (second, fourth) = (fronts + fronts + near, backs + backs + far);
            for (cell, value) in (0u32..).zip([far + second, second, near + fourth, fourth]) {
                machine.set(cell, value);
            }
        }
    }
}

#[inline(always)]
fn partial_round<M: Machine>(machine: &M, shape: Shape, round: M::Index) {
    let (width, [full, _]) = (shape.width, shape.rounds());
    let boxed = machine.sbox(machine.get(0), round + full * width);
    if shape.instance == Instance::PoseidonCircom {
        let (rest, row) = (width - 1, round * (2 * width - 2) + full * width * width);
        let first = fold!(machine.across(rest, boxed), |sum, index| {
            let value = machine.get(index + 1);
            machine.set(index + 1, machine.add_product(value, row + index + rest, boxed));
            machine.add_product(sum, row + index, value)
        });
        return machine.set(0, first);
    }
    machine.set(0, boxed);
    let sum = total(machine, 0, width);
    if shape.instance == Instance::Poseidon2Noir {
        let sum = M::close(sum);
        fold!(machine.across(width), |cell| machine.set(cell, machine.add_product(sum, cell, machine.get(cell))));
    } else {
        let last = M::open(machine.get(width - 1));
        fold!(machine.across(width - 1), |cell| machine.set(cell, M::close(M::open(machine.get(cell)) + sum)));
        machine.set(width - 1, M::close(last + last + sum));
    }
}

/// Permutes the state.
#[inline(always)]
pub(super) fn permute<M: Machine>(machine: &M, shape: Shape) {
    let (width, [full, partial]) = (shape.width, shape.rounds());
    if shape.instance != Instance::PoseidonCircom {
        mix(machine, shape, 0, 0.into());
    }
    fold!(machine.repeat(2), |half| {
        fold!(machine.repeat(full / 2), |step| {
            let round = half * (full / 2) + step;
            fold!(machine.across(width), |cell| {
                machine.set(cell + width, machine.sbox(machine.get(cell), round * width + cell))
            });
            mix(machine, shape, width, round)
        });
        fold!(machine.repeat(M::Index::from(partial) - half * partial), |round| partial_round(machine, shape, round))
    });
}

/// The digest of `blocks` blocks. `input` gives zero past the end, and `capacity` starts Noir's last cell.
#[inline(always)]
pub(super) fn hash<M: Machine>(
    machine: &M,
    shape: Shape,
    blocks: M::Index,
    capacity: M::Value,
    input: impl Fn(M::Index) -> M::Value,
) -> M::Value {
    let rate = shape.width - 1;
    fold!(machine.across(rate), |cell| machine.set(cell, machine.zero()));
    machine.set(rate, capacity);
    fold!(machine.repeat(blocks, machine.zero()), |digest, block| {
        if shape.instance == Instance::Poseidon2Gnark {
            let value = input(block);
            machine.set(0, digest);
            machine.set(1, value);
            machine.permute(shape);
            return machine.get(1) + value;
        }
        let first = u32::from(shape.instance == Instance::PoseidonCircom);
        fold!(machine.across(rate), |index| {
            machine.set(index + first, machine.get(index + first) + input(block * rate + index))
        });
        machine.permute(shape);
        machine.get(0)
    })
}
