//! Exact floating-point arithmetic on integers, rounded to any format in any direction.

use super::types::{Kind, Type};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rounding {
    Nearest,
    Zero,
    Down,
    Up,
}

impl Rounding {
    /// From a modifier such as `rn` or `rzi`.
    pub fn parse(modifier: &str) -> Self {
        match modifier.trim_end_matches('i') {
            "rz" => Self::Zero,
            "rm" => Self::Down,
            "rp" => Self::Up,
            _ => Self::Nearest,
        }
    }

    pub fn to_integer(self, value: f64) -> f64 {
        match self {
            Self::Nearest => value.round_ties_even(),
            Self::Zero => value.trunc(),
            Self::Down => value.floor(),
            Self::Up => value.ceil(),
        }
    }
}

/// `magnitude * 2^exponent`. An inexact result has its lowest bit set, far below any that is kept: a sticky bit.
#[derive(Clone, Copy)]
pub struct Exact {
    pub negative: bool,
    pub magnitude: u128,
    pub exponent: i32,
}

impl Exact {
    fn of(value: f64) -> Self {
        let (field, fraction) = ((value.to_bits() >> 52 & 0x7ff) as i32, value.to_bits() & ((1 << 52) - 1));
        let magnitude = (fraction | u64::from(field != 0) << 52).into();
        Self { negative: value.is_sign_negative(), magnitude, exponent: field.max(1) - 1075 }
    }

    fn top(self) -> i32 {
        self.exponent + 127 - self.magnitude.leading_zeros() as i32
    }

    /// The magnitude in units of `2^exponent`.
    fn scaled(self, exponent: i32) -> u128 {
        let shift = self.exponent.abs_diff(exponent);
        if exponent <= self.exponent {
            return self.magnitude.unbounded_shl(shift);
        }
        let kept = self.magnitude.unbounded_shr(shift);
        kept | u128::from(kept.unbounded_shl(shift) != self.magnitude)
    }
}

#[derive(Clone, Copy)]
pub struct Format {
    pub fraction_bits: u32,
    pub sign: u64,
    pub infinity: u64,
}

impl Format {
    pub fn of(kind: Type) -> Self {
        let fraction_bits = match (kind.kind, kind.width) {
            (Kind::BFloat, _) => 7,
            (_, 16) => 10,
            (_, 32) => 23,
            _ => 52,
        };
        let sign = 1 << (kind.width - 1);
        Self { fraction_bits, sign, infinity: sign - (1 << fraction_bits) }
    }

    /// The exponent of the least subnormal number.
    fn least_exponent(self) -> i32 {
        1 - (self.infinity >> (self.fraction_bits + 1)) as i32 - self.fraction_bits as i32
    }

    /// The canonical NaN.
    #[inline(always)]
    pub fn nan(self) -> u64 {
        self.sign.wrapping_sub(1)
    }

    #[inline(always)]
    pub fn is_nan(self, bits: u64) -> bool {
        bits & self.nan() > self.infinity
    }

    /// Replaces a subnormal number by a zero of its sign.
    #[inline(always)]
    pub fn flush(self, bits: u64, enabled: bool) -> u64 {
        if enabled && bits & self.infinity == 0 { bits & self.sign } else { bits }
    }

    /// An integer that orders numbers as they compare, with both zeros equal.
    #[inline(always)]
    pub fn rank(self, bits: u64) -> i64 {
        let magnitude = (bits & self.nan()) as i64;
        if bits & self.sign == 0 { magnitude } else { magnitude.wrapping_neg() }
    }

    /// Clamps to the range from 0 to 1, with NaN as 0.
    pub fn saturate(self, bits: u64, enabled: bool) -> u64 {
        match enabled {
            true if bits > self.infinity => 0,
            true => bits.min(self.infinity >> 1 & self.infinity),
            false => bits,
        }
    }

    #[inline(always)]
    pub fn decode(self, bits: u64) -> f64 {
        match self.fraction_bits {
            52 => f64::from_bits(bits),
            23 => f32::from_bits(bits as u32).into(),
            7 => f32::from_bits((bits as u32) << 16).into(),
            _ => {
                let magnitude = match bits & 0x7fff {
                    0x7c00 => f64::INFINITY,
                    0x7c01.. => f64::NAN,
                    finite => f64::from_bits(finite << 42) * f64::from_bits((1023 + 1008) << 52),
                };
                if bits & self.sign == 0 { magnitude } else { -magnitude }
            }
        }
    }

    pub fn round(self, value: Exact, rounding: Rounding) -> u64 {
        let sign = if value.negative { self.sign } else { 0 };
        if value.magnitude == 0 {
            return sign;
        }
        let unit = (value.top() - self.fraction_bits as i32).max(self.least_exponent());
        let quarters = value.scaled(unit - 2);
        let outwards = rounding == if value.negative { Rounding::Down } else { Rounding::Up };
        let nearest = rounding == Rounding::Nearest;
        let up = if nearest { quarters & 3 == 3 || quarters & 7 == 6 } else { outwards && quarters & 3 != 0 };
        let bits = (((unit - self.least_exponent()) as u128) << self.fraction_bits) + (quarters >> 2) + u128::from(up);
        sign | bits.min((self.infinity - u64::from(!nearest && !outwards)).into()) as u64
    }

    pub fn encode(self, value: f64, rounding: Rounding) -> u64 {
        match value {
            f64::INFINITY => self.infinity,
            f64::NEG_INFINITY => self.infinity | self.sign,
            _ if value.is_nan() => self.nan(),
            _ => self.round(Exact::of(value), rounding),
        }
    }

    pub fn multiply_add(self, a: f64, b: f64, c: f64, rounding: Rounding) -> u64 {
        if !(a.is_finite() && b.is_finite() && c.is_finite()) {
            return self.encode(a.mul_add(b, c), rounding);
        }
        let (a, b, c) = (Exact::of(a), Exact::of(b), Exact::of(c));
        let (negative, magnitude) = (a.negative != b.negative, a.magnitude * b.magnitude);
        let product = Exact { negative, magnitude, exponent: a.exponent + b.exponent };
        let top = [product, c].iter().filter(|term| term.magnitude != 0).map(|term| term.top()).max();
        let exponent = top.unwrap_or(0) - 124;
        let signed = |term: Exact| term.scaled(exponent) as i128 * if term.negative { -1 } else { 1 };
        let sum = signed(product) + signed(c);
        let zero_is_negative = if negative == c.negative { negative } else { rounding == Rounding::Down };
        let negative = if sum == 0 { zero_is_negative } else { sum < 0 };
        self.round(Exact { negative, magnitude: sum.unsigned_abs(), exponent }, rounding)
    }

    pub fn multiply(self, a: f64, b: f64, rounding: Rounding) -> u64 {
        self.multiply_add(a, b, 0f64.copysign(a.signum() * b.signum()), rounding)
    }

    pub fn divide(self, a: f64, b: f64, rounding: Rounding) -> u64 {
        if a == 0.0 || b == 0.0 || !a.is_finite() || !b.is_finite() {
            return self.encode(a / b, rounding);
        }
        let (a, b) = (Exact::of(a), Exact::of(b));
        let exponent = a.top() - 126;
        let dividend = a.scaled(exponent);
        let magnitude = (dividend / b.magnitude) | u128::from(!dividend.is_multiple_of(b.magnitude));
        self.round(Exact { negative: a.negative != b.negative, magnitude, exponent: exponent - b.exponent }, rounding)
    }

    pub fn square_root(self, a: f64, rounding: Rounding) -> u64 {
        if a <= 0.0 || !a.is_finite() {
            return self.encode(a.sqrt(), rounding);
        }
        let exponent = (Exact::of(a).top() - 124) & !1;
        let square = Exact::of(a).scaled(exponent);
        let root = square.isqrt();
        let magnitude = root | u128::from(root * root != square);
        self.round(Exact { negative: false, magnitude, exponent: exponent / 2 }, rounding)
    }
}
