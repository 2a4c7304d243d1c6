//! The kernels of the bootstrap. Their products go through NTTs modulo two primes of 27 bits, so they are exact, and need
//! neither `f64` nor wide products of 64 bits.

use std::array::from_fn;
use std::sync::LazyLock;

use anylane_kernel::lang::{Group, Input, IntoVal, Output, Seq, Shared, Val, select, when};
use anylane_runtime::Kernel;
use anylane_runtime::internal::cached;

use super::Params;
use super::gadget::Torus;
use crate::modular;
use crate::network::{Butterflies, stages};
use crate::words::traced::Traced;
use crate::words::{Prime, Ring};

pub(super) const GROUP: usize = 256;
/// The coefficients that an invocation holds.
const HELD: usize = 8;

/// Their product is over twice the 2^52 that a sum can reach: 8 rows of 512 products of a digit up to 2^9 and a word up
/// to 2^31. Eight products of a lazy value below `4q` and a residue add up to less than `32q²`, which is below the
/// `2^32 q` that Montgomery's reduction takes.
pub(super) static PRIMES: LazyLock<[Prime<u32>; 2]> = LazyLock::new(|| {
    let mut primes = modular::primes_below(1 << 27, 1 << 11);
    from_fn(|_| Prime::plain(primes.next().unwrap_or_default()))
});

/// A number modulo each prime.
pub(super) type Residues = [u32; 2];
/// A factor for each prime.
pub(super) type Twiddle = [[u32; 2]; 2];

/// The sums, some ciphertexts, and for each term its sum, its ciphertext and its coefficient.
type AddOperands = (Output<u32>, Input<u32>, Input<[u32; 3]>);
/// The accumulators, the sums, the table, some steps of the key, and the twiddles of both directions.
type RotateOperands = (Output<u32>, Input<u32>, Input<u32>, Input<Residues>, Input<Twiddle>);
/// The results, the accumulators and the key.
type SwitchOperands = (Output<u32>, Input<u32>, Input<u32>);

pub(crate) struct Kernels {
    pub(super) add: Kernel<AddOperands>,
    /// It takes the first step, and their number. A workgroup has one accumulator.
    pub rotate: Kernel<RotateOperands, [u32; 2]>,
    /// It takes the accumulators that are added for each result, and what is added to its body.
    pub switch: Kernel<SwitchOperands, [u32; 2]>,
}

impl Kernels {
    pub fn of(params: &Params) -> Self {
        let (code, rotating) = (params.code, params.accumulator() / HELD);
        Self {
            add: cached(&("tfhe-add", code), || Kernel::new(GROUP, |group, operands| add(params, group, operands))),
            rotate: cached(&("tfhe-rotate", code), || {
                Kernel::with_config(rotating, |steps, group, operands| rotate(params, steps, group, operands))
            }),
            switch: cached(&("tfhe-switch", code), || {
                Kernel::with_config(GROUP, |config, group, operands| switch(params, config, group, operands))
            }),
        }
    }
}

fn add(params: &Params, group: Group, (sums, ciphertexts, terms): AddOperands) {
    let words = params.words() as u32;
    let (term, word) = (group.global_index() / words, group.global_index() % words);
    when(term.lt(terms.len()), || {
        let [sum, ciphertext, times] = terms.read(term).to_array();
        sums.fetch_add(sum * words + word, ciphertexts.read(ciphertext * words + word) * times)
    });
}

#[derive(Clone, Copy)]
struct Rings([Ring<Traced<u32>>; 2]);

impl Rings {
    fn each(self, butterfly: impl Fn(Ring<Traced<u32>>, usize) -> [Val<u32>; 2]) -> [Val<Residues>; 2] {
        let results = [0, 1].map(|prime| butterfly(self.0[prime], prime));
        [0, 1].map(|side| results.map(|pair| pair[side]).into_val())
    }

    /// By Garner's CRT, the integer nearest to zero with these residues below `2q`, modulo 2^32.
    fn integer(self, residues: Val<Residues>) -> Val<u32> {
        let ([first, second], [_, prime]) = (self.0, &*PRIMES);
        let factor = prime.factor(modular::inverse(PRIMES[0].modulus % prime.modulus, prime.modulus));
        let low = first.reduce(residues[0]);
        let high = second.mul_reduced(second.difference(residues[1], low), factor.map(Val::from));
        low + first.modulus * select(high.gt(prime.modulus as u32 / 2), high - second.modulus, high)
    }
}

impl Butterflies for Rings {
    type Value = Val<Residues>;
    type Twiddle = Val<Twiddle>;

    fn forward(self, x: Self::Value, y: Self::Value, twiddle: Self::Twiddle, is_edge: bool) -> [Self::Value; 2] {
        self.each(|ring, prime| ring.forward(x[prime], y[prime], twiddle[prime].to_array(), is_edge))
    }

    fn inverse(self, x: Self::Value, y: Self::Value, twiddle: Self::Twiddle, is_edge: bool) -> [Self::Value; 2] {
        self.each(|ring, prime| ring.inverse(x[prime], y[prime], twiddle[prime].to_array(), is_edge))
    }
}

/// The polynomials of one accumulator, or of one level of its digits, in workgroup memory.
#[derive(Clone, Copy)]
struct Tile {
    group: Group,
    log_len: u32,
    entries: Shared<Residues>,
    twiddles: Input<Twiddle>,
    rings: Rings,
}

impl Tile {
    /// Entries are swizzled, so that invocations 8 or 64 entries apart use different banks.
    fn read(self, at: Val<u32>) -> Val<Residues> {
        self.entries.read(at ^ (at >> 3u32 & 15))
    }

    fn write(self, at: Val<u32>, value: Val<Residues>) {
        self.entries.write(at ^ (at >> 3u32 & 15), value);
    }

    /// The places of what this invocation holds in the pass that starts at `depth`.
    fn places(self, depth: u32) -> [Val<u32>; HELD] {
        let (own, log_stride) = (self.group.local_index(), (self.log_len - depth).saturating_sub(HELD.ilog2()));
        let first = (own >> log_stride << (log_stride + HELD.ilog2())) + (own & ((1 << log_stride) - 1));
        from_fn(|row| first + ((row as u32) << log_stride))
    }

    /// Up to three stages, on the entries at those places.
    fn pass(self, depth: u32, is_inverse: bool, mut values: [Val<Residues>; HELD]) -> [Val<Residues>; HELD] {
        let (len, radix) = (1u32 << self.log_len, HELD.min(1 << (self.log_len - depth)));
        for (values, places) in values.chunks_mut(radix).zip(self.places(depth).chunks(radix)) {
            let node = if depth == 0 { 1.into() } else { (len + (places[0] & (len - 1))) >> (self.log_len - depth) };
            let table = u32::from(is_inverse) * len;
            let twiddles: Vec<_> = (1..radix as u32)
                .map(|index| self.twiddles.read(((node - 1) << index.ilog2()) + (index + table)))
                .collect();
            stages(self.rings, [is_inverse, false], values, |below, index| twiddles[(1 << below) - 1 + index]);
        }
        values
    }

    /// Stores the results of a pass, and waits for all of them.
    fn share(self, depth: u32, values: [Val<Residues>; HELD]) {
        self.places(depth).into_iter().zip(values).for_each(|(at, value)| self.write(at, value));
        self.group.barrier();
    }

    /// The passes after the first.
    fn inner_passes(self, is_inverse: bool) {
        let mut depths: Vec<_> = (HELD.ilog2()..self.log_len).step_by(HELD.ilog2() as usize).collect();
        if is_inverse {
            depths.reverse();
        }
        for depth in depths {
            self.share(depth, self.pass(depth, is_inverse, self.places(depth).map(|at| self.read(at))));
        }
    }
}

/// The coefficient at `at` of a polynomial times `X^power`, where `at` may also count whole polynomials before it.
fn rotated(len: u32, at: Val<u32>, power: Val<u32>, coefficient: impl Fn(Val<u32>) -> Val<u32>) -> Val<u32> {
    let from = (at & (len - 1)) - power;
    coefficient((at & !(len - 1)) + (from & (len - 1))).signed_by(from << (31 - len.ilog2()))
}

/// The blind rotation: a CMux for each of some bits of the key.
fn rotate(
    params: &Params,
    steps: Val<[u32; 2]>,
    group: Group,
    (accumulators, sums, table, key, twiddles): RotateOperands,
) {
    let [len, size, columns, dimension] =
        [params.len, params.accumulator(), params.rank + 1, params.dimension].map(|n| n as u32);
    let (rings, gadget) = (Rings(PRIMES.each_ref().map(Ring::constant)), params.bootstrap);
    let tile = Tile { group, log_len: len.ilog2(), entries: group.shared(size as usize), twiddles, rings };
    let rounding = params.modulus_switch();
    let power_of =
        |word: Val<u32>| rounding.digit(rounding.recode(sums.read(group.index() * (dimension + 1) + word)), 0);
    let (places, home) = (tile.places(0), group.index() * size);
    // In the product, an invocation has every polynomial's entry in a few slots.
    let slots: Vec<_> = (0..len).step_by(group.size() as usize).map(|first| group.local_index() + first).collect();
    let of_product = |index: usize| slots[index / columns as usize] + index as u32 % columns * len;

    let start = when(steps[0].eq(0), || {
        let body = |at: Val<u32>| rotated(len, at & (len - 1), 0 - power_of(dimension.into()), |from| table.read(from));
        places.map(|at| select(at.ge(size - len), body(at), 0u32))
    })
    .otherwise(|| places.map(|at| accumulators.read(home + at)));
    let end = Seq::range(0u32, steps[1]).limit(dimension).fold(start, |held: Val<[u32; HELD]>, step| {
        tile.share(0, held.to_array().map(|word| [word; 2].into_val()));
        let power = power_of(steps[0] + step);
        let recoded: [_; HELD] =
            from_fn(|row| gadget.recode(rotated(len, places[row], power, |from| tile.read(from)[0]) - held[row]));
        group.barrier();

        let nothing = Val::<[[u64; 2]; HELD]>::zero();
        let products = Seq::range(0u32, gadget.levels).fold(nothing, |mut products: Val<[[u64; 2]; HELD]>, level| {
            let digits = recoded.map(|recoded| gadget.digit(recoded << (level * gadget.bits), 0));
            tile.share(0, tile.pass(0, false, digits.map(|digit| rings.0.map(|ring| digit + ring.modulus).into_val())));
            tile.inner_passes(false);
            for row in 0..columns {
                let digits: Vec<_> = slots.iter().map(|&slot| tile.read(slot + row * len).cast::<u64>()).collect();
                let start = ((step * gadget.levels + level) * columns + row) * size;
                for index in 0..HELD {
                    products[index] +=
                        digits[index / columns as usize] * key.read(start + of_product(index)).cast::<u64>();
                }
            }
            group.barrier();
            products
        });
        for (index, sums) in products.into_iter().enumerate() {
            let residue = |prime: usize| rings.0[prime].redc(sums[prime].cast(), (sums[prime] >> 32u32).cast());
            tile.write(of_product(index), [0, 1].map(residue).into_val());
        }
        group.barrier();
        tile.inner_passes(true);
        let added = tile.pass(0, true, places.map(|at| tile.read(at)));
        from_fn::<_, HELD, _>(|row| held[row] + rings.integer(added[row]))
    });
    places.into_iter().zip(end).for_each(|(at, word)| accumulators.write(home + at, word));
}

/// Sample extraction and the key switch. An invocation makes one word of one result.
fn switch(params: &Params, config: Val<[u32; 2]>, group: Group, (results, accumulators, key): SwitchOperands) {
    let [len, size, words] = [params.len, params.accumulator(), params.words()].map(|n| n as u32);
    let glwe_len = params.glwe_len() as u32;
    let (index, [per_result, addend]) = (group.global_index(), config.to_array());
    when(index.lt(results.len()), || {
        let (first, word) = (index / words * per_result * size, index % words);
        let sum = |at: Val<u32>| {
            accumulators.read(first + at) + accumulators.read(first + (per_result - 1) * size + at) * (per_result - 1)
        };
        let body = select(word.eq(words - 1), sum(glwe_len.into()) + addend, 0u32);
        let result = Seq::range(0u32, glwe_len).fold(body, |result: Val<u32>, bit| {
            // Each word of the mask is the constant coefficient of its polynomial, rotated that far.
            let digits = params.switch.unbiased_digits(rotated(len, bit & !(len - 1), bit & (len - 1), sum));
            let row = |level: u32| key.read((bit * params.switch.levels + level) * words + word);
            digits.zip(0..).fold(result, |result, (digit, level)| result - digit * row(level))
        });
        results.write(index, result);
    });
}
