//! Normalisations that are made of other operations.

use anylane_core::{Result, during};

use super::rows::{Rows, Scaling};
use super::window::along_channels;
use crate::Tensor;
use crate::elementwise::Function;

/// The logarithm of the [`softmax`](super::softmax), which keeps its precision where that would vanish.
pub fn log_softmax(input: &Tensor, axis: isize) -> Result<Tensor> {
    const SHIFTED: Function = Function::new("log softmax", |x| x[0] - x[1] - x[2]);
    during("log_softmax", || {
        input.dtype().require_float()?;
        let [shift, logarithm] = input.log_partition(&[axis])?;
        SHIFTED.of([&input.widened()?, &shift, &logarithm])?.cast(input.dtype())?.contiguous()
    })
}

/// The layer norm of each of so many `groups` of the channels in `[batch, channels, ..]`, with a `gain` and a `bias`
/// for each channel. With a group for each channel, it is the instance norm.
pub fn group_norm(input: &Tensor, groups: usize, gain: &Tensor, bias: &Tensor, epsilon: f64) -> Result<Tensor> {
    const AFFINE: Function = Function::new("affine", |x| x[0] * x[1] + x[2]);
    during("group_norm", || {
        let (&[batch, channels, ref image @ ..], 1..) = (input.shape(), groups) else {
            bail!("norm", "{:?} is not a batch of channels in {groups} groups", input.shape());
        };
        let fits = channels.is_multiple_of(groups) && gain.shape() == [channels] && bias.shape() == [channels];
        ensure!(
            fits,
            "norm",
            "{groups} groups, the gain {:?} and the bias {:?} do not fit {channels} channels",
            gain.shape(),
            bias.shape()
        );
        input.check_partner(gain).and(input.check_partner(bias))?;
        let rows = input.widened()?.reshape(&[batch * groups, channels / groups * image.iter().product::<usize>()])?;
        let [ones, zeros] =
            [1.0, 0.0].map(|value| Tensor::repeated(input.session(), &rows.shape()[1..], rows.dtype(), value.into()));
        let normal =
            Rows { scaling: Scaling::LayerNorm, input: &rows, residual: None, weights: &[&ones?, &zeros?], epsilon }
                .run()?;
        let [gain, bias] = [gain, bias].map(|numbers| along_channels(&numbers.widened()?, image.len()));
        AFFINE.of([&normal.reshape(input.shape())?, &gain?, &bias?])?.cast(input.dtype())
    })
}
