//! Matrices of 2, 4 or 8 bits, in which each block of a column has a scale and a zero point.

use anylane_core::Result;
use anylane_core::simd::Level;
use anylane_runtime::Session;
use anylane_runtime::split::pieces;

use super::cpu::{Codes, Packed};
use super::device;
use crate::elementwise::{Binary, Formula, Function};
use crate::{DType, Tensor};

/// The most weights that are unpacked at once.
const SLAB: usize = 1 << 22;
/// The length of the blocks into which a column with one scale is cut.
const WHOLE: usize = 256;

/// The first `len` codes of each row of bytes, which hold them from their lowest bits up.
pub(crate) fn unpacked(bytes: &Tensor, bits: usize, len: usize) -> Result<Tensor> {
    const CODE: Function = Function::new("code in a byte", |x| x[0] >> x[1] & x[2].cast(x[0].ty())).of_integers();
    bytes.dtype().require_same(DType::U8)?;
    let (last, in_byte) = (bytes.rank().saturating_sub(1), 8 / bits);
    ensure!(
        bytes.shape().last() == Some(&len.div_ceil(in_byte)),
        "unpack",
        "{:?} is not rows of {len} codes of {bits} bits",
        bytes.shape()
    );
    let shifts = Tensor::indices(bytes.session(), DType::U8, in_byte)?.mul(bits as u8)?;
    let codes = CODE.with([&bytes.unsqueeze(-1)?, &shifts], &[f64::from((1u32 << bits) - 1)])?;
    Ok(codes.reshape(&bytes.shape_with(last, bytes.shape()[last] * in_byte))?.narrowed(last, 0..len))
}

/// A `[k, n]`, column by column.
pub(crate) struct Blocks {
    bits: usize,
    block: usize,
    k: usize,
    /// `[n, blocks, bytes]`.
    codes: Tensor,
    /// `[n, blocks]`. Without zero points, each is the middle code.
    scales: Tensor,
    zeros: Option<Tensor>,
    /// Whether the other factor may be rounded to 16 bits.
    may_round: bool,
}

impl Blocks {
    /// Zero points of `u8` are packed as the codes are, and others are floats like the scales.
    pub fn new(
        [bits, block]: [usize; 2],
        [k, n]: [usize; 2],
        codes: &Tensor,
        scales: &Tensor,
        zeros: Option<&Tensor>,
    ) -> Result<Self> {
        let is_sound =
            matches!(bits, 2 | 4 | 8) && block.is_multiple_of(16) && block >> 31 == 0 && ![block, k, n].contains(&0);
        ensure!(is_sound, "matmul", "{k} x {n} weights cannot have {bits} bits in blocks of {block}");
        codes.dtype().require_same(DType::U8).and(scales.dtype().require_float())?;
        let blocks = k.div_ceil(block);
        let zeros = zeros.map(|zeros| match zeros.dtype() {
            DType::U8 => unpacked(&zeros.reshape(&[n, (blocks * bits).div_ceil(8)])?, bits, blocks),
            _ => zeros.reshape(&[n, blocks]),
        });
        let (codes, scales) = (codes.reshape(&[n, blocks, block * bits / 8])?, scales.reshape(&[n, blocks])?);
        Ok(Self { bits, block, k, codes, scales, zeros: zeros.transpose()?, may_round: false })
    }

    pub fn may_round(self, may_round: bool) -> Self {
        Self { may_round, ..self }
    }

    /// From integers `[k, n]`, whose scales and zero points have a row for each `block`, or just one if that is 0.
    pub fn of_integers(values: &Tensor, scales: &Tensor, zeros: Option<&Tensor>, block: usize) -> Result<Self> {
        let (dtype, [k, n]) = (values.dtype(), [0, 1].map(|axis| values.shape()[axis]));
        ensure!(dtype.is_integer() && dtype.bits() <= 8, "matmul", "the weights hold {dtype}");
        let (bits, least, block) = (dtype.bits(), dtype.range()[0] as i64, if block == 0 { WHOLE } else { block });
        let blocks = k.div_ceil(block);
        ensure!(block <= k.next_multiple_of(WHOLE), "matmul", "a block of {block} is longer than {k} terms");
        let code = |values: &Tensor| {
            Formula::of([values], |formula, [value]| {
                let wide = formula.cast(value, DType::I32);
                formula.with(Binary::Sub, wide, least).map(|code| formula.cast(code, DType::U8))
            })
        };
        let codes = code(values)?.padded(&[[0, blocks * block - k], [0, 0]], 0.0.into())?.reshape(&[
            blocks * block * bits / 8,
            8 / bits,
            n,
        ])?;
        let bytes = (1..8 / bits)
            .try_fold(codes.at(1, 0), |low, place| low.add(codes.at(1, place).mul(1u8 << (place * bits))?))?;
        let none = Tensor::zeros(values.session(), &[], dtype)?;
        let by_columns = |numbers: &Tensor| numbers.broadcast_to(&[blocks, n])?.transpose(0, 1);
        let zeros = by_columns(&code(zeros.unwrap_or(&none))?.cast(scales.dtype())?)?;
        Self::new([bits, block], [k, n], &bytes.transpose(0, 1)?, &by_columns(scales)?, Some(&zeros))
    }

    pub fn sizes(&self) -> [usize; 2] {
        [self.k, self.scales.shape()[0]]
    }

    pub fn dtype(&self) -> DType {
        self.scales.dtype()
    }

    pub fn to_session(&self, session: &Session) -> Result<Self> {
        let zeros = self.zeros.as_ref().map(|zeros| zeros.to_session(session)).transpose()?;
        Ok(Self { codes: self.codes.to_session(session)?, scales: self.scales.to_session(session)?, zeros, ..*self })
    }

    /// It is in host memory.
    pub fn packed(&self, level: Level) -> Result<Packed> {
        let floats = |numbers: &Tensor| numbers.cast(DType::F32)?.dense();
        let (codes, scales, zeros) =
            (self.codes.dense()?, floats(&self.scales)?, self.zeros.as_ref().map(floats).transpose()?);
        let (bytes, scales, zeros) =
            (codes.host_elements()?, scales.host_elements()?, zeros.as_ref().map(Tensor::host_elements).transpose()?);
        Packed::of_codes(
            level,
            Codes {
                bits: self.bits,
                block: self.block,
                sizes: self.sizes(),
                bytes,
                scales,
                zeros,
                may_round: self.may_round,
            },
        )
    }

    /// The product of `input` with it, in the type of their arithmetic, which `input` has.
    pub fn multiply(&self, input: &Tensor) -> Result<Tensor> {
        if input.is_empty() || !device::serves([input, &self.codes, &self.scales]) {
            return self.multiply_unpacked(input);
        }
        let (rows, blocks) = (input.reshape(&[input.len() / self.k, self.k])?, self.scales.shape()[1]);
        let rows = rows.padded(&[[0; 2], [0, blocks * self.block - self.k]], 0.0.into())?;
        let middle =
            || Tensor::repeated(input.session(), self.scales.shape(), DType::U8, (1i64 << (self.bits - 1)).into());
        let zeros = self.zeros.as_ref().map_or_else(middle, Tensor::in_rows)?;
        let sums = device::codes::multiply(&rows, self.bits, [&self.codes, &self.scales, &zeros])?;
        sums.reshape(&input.shape_with(input.rank() - 1, self.sizes()[1]))
    }

    /// The columns that `part` picks from the first axis of each array, as rows of `dtype`.
    pub fn columns(&self, part: &dyn Fn(&Tensor) -> Result<Tensor>, dtype: DType) -> Result<Tensor> {
        let (codes, scales) =
            (unpacked(&part(&self.codes)?, self.bits, self.block)?, part(&self.scales)?.unsqueeze(2)?);
        let weights = Formula::of([&codes, &scales], |formula, [code, scale]| {
            let zero = match &self.zeros {
                Some(zeros) => formula.input(&part(zeros)?.unsqueeze(2)?),
                None => formula.number(DType::U8, 1i64 << (self.bits - 1)),
            };
            formula.dequantize(code, scale, Some(zero?), dtype)
        })?;
        Ok(weights.reshape(&[codes.shape()[0], codes.shape()[1] * self.block])?.narrowed(1, 0..self.k))
    }

    /// A few columns at a time become floats.
    fn multiply_unpacked(&self, input: &Tensor) -> Result<Tensor> {
        let product = |columns: std::ops::Range<usize>| {
            input.matmul(&self.columns(&|all| Ok(all.narrowed(0, columns.clone())), input.dtype())?.transpose(0, 1)?)
        };
        Tensor::concat(
            &pieces(0..self.sizes()[1], (SLAB / self.k).max(1)).map(product).collect::<Result<Vec<_>>>()?,
            -1,
        )
    }
}
