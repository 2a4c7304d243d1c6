//! Softmax and the norms: operations that scale each row by what they find in it.

pub(crate) mod cpu;
pub(crate) mod device;

use anylane_core::{Result, during};

use crate::Tensor;
use crate::operation::Operation;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Scaling {
    Softmax,
    /// These two have a gain, and the first a bias too.
    LayerNorm,
    RmsNorm,
}

/// One of them, with its operands.
pub(crate) struct Rows<'a> {
    pub scaling: Scaling,
    pub input: &'a Tensor,
    /// A tensor of the same shape that is added first.
    pub residual: Option<&'a Tensor>,
    /// The gain and the bias, as far as there are any.
    pub weights: &'a [&'a Tensor],
    pub epsilon: f64,
}

/// The exponentials of floats, divided by their sum along `axis`. Half floats are computed in `f32`.
pub fn softmax(input: &Tensor, axis: isize) -> Result<Tensor> {
    during("softmax", || {
        let input = &input.transpose(axis, -1)?;
        let rows = Rows { scaling: Scaling::Softmax, input, residual: None, weights: &[], epsilon: 0.0 };
        rows.run()?.transpose(axis, -1)?.contiguous()
    })
}

/// `(x - mean) / √(variance + epsilon) * gain + bias`, over the last axes: those that `gain` and `bias` have.
///
/// No square overflows or vanishes on the way, and a constant row gives the bias.
pub fn layer_norm(input: &Tensor, gain: &Tensor, bias: &Tensor, epsilon: f64) -> Result<Tensor> {
    during("layer_norm", || {
        Rows { scaling: Scaling::LayerNorm, input, residual: None, weights: &[gain, bias], epsilon }.run()
    })
}

/// `x / √(mean(x²) + epsilon) * gain`, over the last axes: those that `gain` has.
pub fn rms_norm(input: &Tensor, gain: &Tensor, epsilon: f64) -> Result<Tensor> {
    during("rms_norm", || Rows { scaling: Scaling::RmsNorm, input, residual: None, weights: &[gain], epsilon }.run())
}

impl Rows<'_> {
    pub fn run(&self) -> Result<Tensor> {
        let (input, shape, epsilon) = (self.input, self.input.shape(), self.epsilon);
        input.dtype().require_float()?;
        ensure!((0.0..f64::INFINITY).contains(&epsilon), "norm", "epsilon is {epsilon}, and must be 0 or more");
        let axes = self.weights.first().map_or_else(|| &shape[shape.len() - 1..], |gain| gain.shape());
        for (name, weight) in ["gain", "bias"].into_iter().zip(self.weights) {
            input.check_partner(weight)?;
            let own = weight.shape();
            if own != axes || axes.is_empty() || !shape.ends_with(axes) {
                bail!("norm", "the {name} is {own:?}; it and any other must be the same last axes of {shape:?}");
            }
        }
        if input.is_empty() {
            return input.contiguous();
        }
        if let Some(ref cpu) = input.fallback() {
            let weights = self.weights.iter().map(|weight| weight.to_session(cpu)).collect::<Result<Vec<_>>>()?;
            let sum = self.residual.map_or(Ok(input.clone()), |residual| input.add(residual))?.to_session(cpu)?;
            let moved = Rows { input: &sum, residual: None, weights: &Vec::from_iter(&weights), ..*self };
            return moved.run()?.to_session(input.session());
        }
        let len: usize = axes.iter().product();
        if let Some(residual) = self.residual.filter(|other| other.shape() != shape || other.dtype() != input.dtype()) {
            return Rows { input: &input.add(residual)?, residual: None, ..*self }.run();
        }
        let matrix = input.reshape(&[input.len() / len, len])?;
        let weights =
            self.weights.iter().map(|weight| weight.contiguous()?.reshape(&[len])).collect::<Result<Vec<_>>>()?;
        ScaleRows::run(input.session(), (self, &matrix, &weights))?.reshape(shape)
    }

    /// The input as a `matrix`, with the residual added.
    pub fn plus_residual(&self, matrix: &Tensor) -> Result<Tensor> {
        self.residual.map_or_else(|| Ok(matrix.clone()), |residual| matrix.add(&residual.reshape(matrix.shape())?))
    }
}

/// Scales the rows of the input as a matrix, given the weights as vectors.
pub(crate) struct ScaleRows;

impl Operation for ScaleRows {
    type Operands<'a> = (&'a Rows<'a>, &'a Tensor, &'a [Tensor]);
    type Output = Tensor;

    fn portable((rows, matrix, weights): Self::Operands<'_>) -> Result<Tensor> {
        device::run(rows, &rows.plus_residual(matrix)?.in_rows()?, weights)
    }

    fn native((rows, matrix, weights): Self::Operands<'_>) -> Result<Tensor> {
        cpu::run(rows, matrix, weights)?.cast(matrix.dtype())
    }
}
