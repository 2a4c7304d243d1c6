//! Arithmetic modulo an odd number, on Montgomery residues: `x` is held as `x * 2^(64 * len)`, below the modulus.

#[cfg(target_arch = "x86_64")]
pub(crate) mod adx;

use crate::limbs::{self, DIGIT_BITS, Integer, Limbs, MOST_LIMBS, digit_count, multiply_add, narrow, widen};

/// An odd modulus and what is derived from it. Its methods take residues of exactly `len` limbs.
#[derive(Debug, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct Montgomery {
    /// The modulus.
    pub modulus: Integer,
    /// `-1 / modulus`, modulo 2^64.
    pub inverse: u64,
    /// The limbs of the modulus.
    pub len: usize,
    /// Its bits.
    pub bits: usize,
    /// The residue of 1.
    pub one: Integer,
    /// The residue of the radix: a product with it turns an integer into its residue.
    pub radix: Integer,
    /// The modulus in digits.
    pub digits: [u64; digit_count(MOST_LIMBS)],
    /// The radix `D` of the digits, modulo the modulus.
    pub digit_one: Integer,
    /// `D^2 / 2^(64 * len)`: a product of digits with it moves a residue to their radix.
    pub to_digit_radix: Integer,
}

impl Montgomery {
    /// The constants of `modulus`, if it is odd and above 1.
    pub const fn new(modulus: Integer) -> Option<Self> {
        let bits = limbs::bit_len(&modulus);
        if bits < 2 || modulus[0].is_multiple_of(2) {
            return None;
        }
        // Each of Newton's steps doubles the bits that are right, of which an odd number has three to begin with.
        let mut inverse = modulus[0];
        while inverse.wrapping_mul(modulus[0]) != 1 {
            inverse = inverse.wrapping_mul(2u64.wrapping_sub(inverse.wrapping_mul(modulus[0])));
        }
        let (mut digits, mut index) = ([0; digit_count(MOST_LIMBS)], 0);
        while index < digits.len() {
            digits[index] = limbs::bits(&modulus, index * DIGIT_BITS, DIGIT_BITS);
            index += 1;
        }
        let (len, unit, inverse) = (bits.div_ceil(64), widen(&[1]), inverse.wrapping_neg());
        let [one, radix, digit_one, to_digit_radix] = [unit; 4];
        let mut this = Self { modulus, inverse, len, bits, one, radix, digits, digit_one, to_digit_radix };
        let spare_bits = digit_count(len) * DIGIT_BITS - 64 * len;
        this.one = this.doubled(unit, 64 * len);
        this.radix = this.doubled(this.one, 64 * len);
        this.digit_one = this.doubled(this.one, spare_bits);
        this.to_digit_radix = this.doubled(this.digit_one, spare_bits);
        Some(this)
    }

    /// `a + b`, for constants.
    pub(crate) const fn sum(&self, mut a: Integer, b: &Integer) -> Integer {
        let limbs = a.split_at_mut(self.len).0;
        if limbs::add(limbs, b) || !limbs::is_below(limbs, &self.modulus) {
            limbs::subtract(limbs, &self.modulus);
        }
        a
    }

    /// `value * 2^count`.
    pub(crate) const fn doubled(&self, mut value: Integer, mut count: usize) -> Integer {
        while count > 0 {
            (value, count) = (self.sum(value, &value), count - 1);
        }
        value
    }

    /// The modulus in 32-bit words, two for each limb.
    pub fn words(&self) -> impl Iterator<Item = u32> {
        self.modulus[..self.len].iter().flat_map(|&limb| [limb as u32, (limb >> 32) as u32])
    }

    /// The number of times that 2 divides one less than the modulus.
    pub const fn two_adicity(&self) -> usize {
        let mut count = 1;
        while limbs::bits(&self.modulus, count, 1) == 0 {
            count += 1;
        }
        count
    }

    /// Whether twice the modulus fits in its limbs.
    #[inline(always)]
    pub const fn has_spare_bit(&self) -> bool {
        self.bits < 64 * self.len
    }

    /// The product of `a` and `b` over the radix `R`, with the bit above its limbs, by interleaved operand scanning. It
    /// is `(a * b + m * p) / R` for an `m` below `R`, and so below `2p` if only `a` is below the modulus `p`.
    #[inline(always)]
    const fn unreduced_product(&self, a: &[u64], b: &[u64]) -> (Integer, bool) {
        let (len, mut sum, mut top, mut row) = (a.len(), [0; MOST_LIMBS], false, 0);
        while row < len {
            let (low, mut product_carry) = multiply_add(a[0], b[row], sum[0], 0);
            let multiple = low.wrapping_mul(self.inverse);
            let (mut modulus_carry, mut column) = (multiply_add(multiple, self.modulus[0], low, 0).1, 1);
            while column < len {
                let limb;
                (limb, product_carry) = multiply_add(a[column], b[row], sum[column], product_carry);
                (sum[column - 1], modulus_carry) = multiply_add(multiple, self.modulus[column], limb, modulus_carry);
                column += 1;
            }
            let last = product_carry as u128 + modulus_carry as u128 + top as u128;
            (sum[len - 1], top) = (last as u64, !self.has_spare_bit() && last >> 64 != 0);
            row += 1;
        }
        (sum, top)
    }

    /// As [`Self::multiply`], for constants.
    pub const fn product(&self, a: &Integer, b: &Integer) -> Integer {
        let (mut product, top) = self.unreduced_product(a.split_at(self.len).0, b);
        let limbs = product.split_at_mut(self.len).0;
        if top || !limbs::is_below(limbs, &self.modulus) {
            limbs::subtract(limbs, &self.modulus);
        }
        product
    }

    /// `base` to the power `exponent`, for constants.
    pub const fn power(&self, base: &Integer, exponent: &[u64]) -> Integer {
        let (mut power, mut bit) = (self.one, limbs::bit_len(exponent));
        while bit > 0 {
            bit -= 1;
            power = self.product(&power, &power);
            if limbs::bits(exponent, bit, 1) == 1 {
                power = self.product(&power, base);
            }
        }
        power
    }

    /// `-value`, for constants.
    pub const fn negation(&self, value: &Integer) -> Integer {
        let mut negation = self.modulus;
        limbs::subtract(&mut negation, value);
        if limbs::bit_len(value) == 0 { *value } else { negation }
    }

    /// Brings `value`, with `top` above its limbs, from below twice the modulus to below the modulus.
    #[inline(always)]
    fn reduce<L: Limbs>(&self, value: L, top: bool) -> L {
        let mut less = value;
        let stays = limbs::subtract_with_borrow(less.as_mut(), &self.modulus) & (self.has_spare_bit() | !top);
        L::from_fn(|index| std::hint::select_unpredictable(stays, value.as_ref()[index], less.as_ref()[index]))
    }

    /// Adds the modulus to a `value` that is `negative`. A selection here costs an FFT a third of its speed in some
    /// builds, where the compiler stores both choices and branches to the address of one.
    #[inline(always)]
    fn add_modulus_if<L: Limbs>(&self, mut value: L, negative: bool) -> L {
        let mask = limbs::mask(negative);
        limbs::add_with_carry(value.as_mut(), L::from_fn(|index| self.modulus[index] & mask).as_ref());
        value
    }

    /// `a + b`.
    #[inline(always)]
    pub fn add<L: Limbs>(&self, mut a: L, b: L) -> L {
        let top = limbs::add_with_carry(a.as_mut(), b.as_ref());
        let borrow = limbs::subtract_with_borrow(a.as_mut(), &self.modulus);
        self.add_modulus_if(a, borrow & (self.has_spare_bit() | !top))
    }

    /// `a - b`.
    #[inline(always)]
    pub fn subtract<L: Limbs>(&self, mut a: L, b: L) -> L {
        let negative = limbs::subtract_with_borrow(a.as_mut(), b.as_ref());
        self.add_modulus_if(a, negative)
    }

    /// `a * b`. It is enough that `a` is below the modulus.
    #[inline(always)]
    pub fn multiply<L: Limbs>(&self, a: &L, b: &L) -> L {
        #[cfg(target_arch = "x86_64")]
        if let Some(product) = adx::unreduced_product(self, a, b) {
            return self.reduce(product, false);
        }
        self.multiply_portably(a, b)
    }

    /// As [`Self::multiply`], whatever the chip has.
    #[inline]
    pub fn multiply_portably<L: Limbs>(&self, a: &L, b: &L) -> L {
        let (product, top) = self.unreduced_product(a.as_ref(), b.as_ref());
        self.reduce(narrow(&product), top)
    }
}
