//! The CPU body of the hashes: one row to a lane.

use std::cell::Cell;
use std::ops::Add;
use std::sync::OnceLock;

use anylane_core::once_for;
use anylane_core::simd::Level;
use anylane_field::curve::bn254::{Fr, FrModulus};
use anylane_field::packed::{MOST_LANES, Packed, Task, dispatch};
use anylane_field::vectorize;

use super::constants::Constants;
use super::formula::{self, Machine};
use super::{Chain, Instance, Rows, Shape};

/// The vectors that go through the rounds together, since each step of a partial round waits for the one before.
const WAYS: usize = 2;

/// The loops for one kind of lane.
#[derive(Clone, Copy)]
pub(crate) struct Loops {
    hash: fn(Chain, Rows<'_>, &mut [Fr]),
    permute: fn(Shape, &mut [Fr]),
    /// Fewer rows than this are done one by one.
    fewest: usize,
}

impl Loops {
    pub const ONE_BY_ONE: Self = Self::of::<Fr, 1>();

    pub fn new(level: Level) -> Self {
        struct Pick;
        impl Task<FrModulus> for Pick {
            type Output = Loops;

            fn run<P: Packed<Scalar = Fr>>(self) -> Loops {
                Loops::of::<P, WAYS>()
            }
        }
        dispatch(level, Pick)
    }

    pub const fn of<P: Packed<Scalar = Fr>, const N: usize>() -> Self {
        Self { hash: hash::<P, N>, permute: permute::<P, N>, fewest: P::FEWEST }
    }

    fn for_count(self, count: usize) -> Self {
        if count < self.fewest { Self::ONE_BY_ONE } else { self }
    }

    /// Writes the digest of each row.
    pub fn hash(self, chain: Chain, rows: Rows<'_>, digests: &mut [Fr]) {
        (self.for_count(digests.len()).hash)(chain, rows, digests);
    }

    /// Permutes states that lie end to end.
    pub fn permute(self, shape: Shape, states: &mut [Fr]) {
        (self.for_count(states.len() / shape.width as usize).permute)(shape, states);
    }
}

#[derive(Clone, Copy)]
struct Interleaved<P, const N: usize>([P; N]);

impl<P: Packed, const N: usize> Add for Interleaved<P, N> {
    type Output = Self;

    #[inline(always)]
    fn add(mut self, other: Self) -> Self {
        for (value, other) in self.0.iter_mut().zip(other.0) {
            *value = *value + other;
        }
        self
    }
}

#[derive(Clone, Copy)]
struct Unreduced<P: Packed, const N: usize>([P::Loose; N]);

impl<P: Packed, const N: usize> Add for Unreduced<P, N> {
    type Output = Self;

    #[inline(always)]
    fn add(mut self, other: Self) -> Self {
        for (sum, other) in self.0.iter_mut().zip(other.0) {
            *sum = P::butterfly(*sum, other)[0];
        }
        self
    }
}

impl<P: Packed<Scalar = Fr>, const N: usize> Interleaved<P, N> {
    const LEN: usize = N * P::LANES;

    /// The first `count` lanes from `lane`, and then zeros.
    #[inline(never)]
    fn gather(count: usize, lane: &dyn Fn(usize) -> Fr) -> Self {
        Self(std::array::from_fn(|way| {
            let mut values = [Fr::ZERO; MOST_LANES];
            (way * P::LANES..count).zip(&mut values[..P::LANES]).for_each(|(index, value)| *value = lane(index));
            vectorize!(P, || P::load(&values))
        }))
    }

    #[inline(never)]
    fn scatter(&self, mut targets: &mut dyn Iterator<Item = &mut Fr>) {
        for way in self.0 {
            let mut values = [Fr::ZERO; MOST_LANES];
            vectorize!(P, || way.store(&mut values));
            values[..P::LANES].iter().zip(&mut targets).for_each(|(&value, target)| *target = value);
        }
    }
}

/// [`Constants`] as lanes take them.
struct Prepared<P: Packed> {
    round_constants: Vec<P>,
    factors: Vec<P::Twiddle>,
}

struct Cells<P: Packed, const N: usize> {
    cells: Box<[Cell<Interleaved<P, N>>]>,
    zero: Interleaved<P, N>,
    constants: &'static Prepared<P>,
}

impl<P: Packed<Scalar = Fr>, const N: usize> Cells<P, N> {
    fn new(shape: Shape) -> Self {
        let constants = once_for(|| [const { OnceLock::<Prepared<P>>::new() }; Shape::COUNT])[shape.index()]
            .get_or_init(|| {
                let Constants { round_constants, factors } = Constants::of(shape);
                Prepared {
                    round_constants: round_constants.iter().copied().map(P::splat).collect(),
                    factors: factors.iter().copied().map(P::twiddle).collect(),
                }
            });
        let zero = Interleaved([P::splat(Fr::ZERO); N]);
        Self { cells: vec![Cell::new(zero); 2 * shape.width as usize].into(), zero, constants }
    }
}

impl<P: Packed<Scalar = Fr>, const N: usize> Machine for Cells<P, N> {
    type Value = Interleaved<P, N>;
    type Sum = Unreduced<P, N>;
    type Index = u32;

    #[inline(always)]
    fn zero(&self) -> Self::Value {
        self.zero
    }

    #[inline(always)]
    fn get(&self, cell: impl Into<u32>) -> Self::Value {
        self.cells[cell.into() as usize].get()
    }

    #[inline(always)]
    fn set(&self, cell: impl Into<u32>, value: Self::Value) {
        self.cells[cell.into() as usize].set(value);
    }

    #[inline(always)]
    fn open(value: Self::Value) -> Self::Sum {
        Unreduced(value.0.map(P::loosen))
    }

    #[inline(always)]
    fn close(sum: Self::Sum) -> Self::Value {
        let mut values = [P::splat(Fr::ZERO); N];
        for (value, sum) in values.iter_mut().zip(sum.0) {
            *value = P::settle(sum);
        }
        Interleaved(values)
    }

    #[inline(always)]
    fn sbox(&self, value: Self::Value, constant: u32) -> Self::Value {
        Interleaved(formula::fifth_power(
            (value + Interleaved([self.constants.round_constants[constant as usize]; N])).0,
        ))
    }

    #[inline(always)]
    fn add_product(&self, mut sum: Self::Value, factor: u32, value: Self::Value) -> Self::Value {
        let factor = &self.constants.factors[factor as usize];
        for (sum, value) in sum.0.iter_mut().zip(value.0) {
            *sum = P::settle(P::butterfly(sum.loosen(), P::turn(&value.loosen(), factor))[0]);
        }
        sum
    }

    #[inline(always)]
    fn repeat<F>(&self, count: impl Into<u32>, mut value: Self::Value, step: F) -> Self::Value
    where
        F: Fn(Self::Value, u32) -> Self::Value,
    {
        for index in 0..count.into() {
            value = step(value, index);
        }
        value
    }

    #[inline(always)]
    fn across(&self, count: u32, start: Self::Value, step: impl Fn(Self::Value, u32) -> Self::Value) -> Self::Value {
        self.repeat(count, start, step)
    }

    #[inline(never)]
    fn permute(&self, shape: Shape) {
        // Each arm is compiled for its own constants.
        macro_rules! known {
            ($instance:expr, $width:expr) => {
                vectorize!(P, || formula::permute(self, Shape { instance: $instance, width: $width }))
            };
        }
        match shape.instance {
            Instance::Poseidon2Gnark => known!(Instance::Poseidon2Gnark, 2),
            Instance::Poseidon2Horizen => known!(Instance::Poseidon2Horizen, 3),
            Instance::Poseidon2Noir => known!(Instance::Poseidon2Noir, 4),
            Instance::PoseidonCircom => known!(Instance::PoseidonCircom, shape.width),
        }
    }
}

fn hash<P: Packed<Scalar = Fr>, const N: usize>(chain: Chain, rows: Rows<'_>, digests: &mut [Fr]) {
    let (machine, capacity) = (Cells::<P, N>::new(chain.shape), Interleaved([P::splat(chain.capacity()); N]));
    for (first, digests) in (0..).step_by(Interleaved::<P, N>::LEN).zip(digests.chunks_mut(Interleaved::<P, N>::LEN)) {
        let link = |digest, link: u32| {
            let input = |index: u32| match index {
                _ if index >= chain.len => machine.zero,
                0 if link > 0 => digest,
                _ => Interleaved::gather(digests.len(), &|lane| rows(first + lane, (link + index) as usize)),
            };
            vectorize!(P, || formula::hash(&machine, chain.shape, chain.blocks(), capacity, input))
        };
        (0..chain.links).fold(machine.zero, link).scatter(&mut digests.iter_mut());
    }
}

fn permute<P: Packed<Scalar = Fr>, const N: usize>(shape: Shape, states: &mut [Fr]) {
    let (machine, width) = (Cells::<P, N>::new(shape), shape.width as usize);
    for states in states.chunks_mut(Interleaved::<P, N>::LEN * width) {
        for (index, cell) in machine.cells[..width].iter().enumerate() {
            cell.set(Interleaved::gather(states.len() / width, &|lane| states[lane * width + index]));
        }
        machine.permute(shape);
        for (index, cell) in machine.cells[..width].iter().enumerate() {
            cell.get().scatter(&mut states[index..].iter_mut().step_by(width));
        }
    }
}
