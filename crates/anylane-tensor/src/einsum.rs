//! Sums of products in Einstein's notation, as batched matrix products of two operands at a time.

use std::borrow::Borrow;

use anylane_core::{Result, during};

use crate::layout::{Layout, MOST_AXES, Shape};
use crate::{DType, Tensor};

/// A letter; or for an axis of an ellipsis, a number below the letters that counts up to the last.
type Label = u8;

/// A tensor with a different label on each axis.
struct Labelled(Tensor, Vec<Label>);

/// The labels of `text`, whose ellipsis stands for as many axes as `spanned` says, given its number of letters.
fn labels(text: &str, spanned: impl Fn(usize) -> usize) -> Result<Vec<Label>> {
    let (before, after) = text.split_once("...").map_or((text, None), |(before, after)| (before, Some(after)));
    let letters = [before, after.unwrap_or("")];
    let is_sound = letters.iter().all(|part| part.bytes().all(|letter| letter.is_ascii_alphabetic()));
    ensure!(is_sound, "einsum", "{text:?} is not letters with at most one ellipsis");
    let count = after.map_or(0, |after| spanned(before.len() + after.len()));
    Ok(before
        .bytes()
        .chain((MOST_AXES - count..MOST_AXES).map(|axis| axis as Label))
        .chain(letters[1].bytes())
        .collect())
}

impl Labelled {
    /// Axes with one label become their diagonal.
    fn new(tensor: &Tensor, labels: &[Label]) -> Result<Self> {
        let (mut layout, mut distinct) = (tensor.layout.permuted([]), Vec::new());
        for (axis, &label) in labels.iter().enumerate() {
            let (size, stride) = (tensor.shape()[axis], tensor.layout.strides[axis]);
            if let Some(first) = distinct.iter().position(|&known| known == label) {
                ensure!(
                    layout.shape[first] == size,
                    "einsum",
                    "the axes {} of {:?} differ",
                    label as char,
                    tensor.shape()
                );
                layout.strides[first] += stride;
            } else {
                layout.shape.push(size);
                layout.strides.push(stride);
                distinct.push(label);
            }
        }
        Ok(Self(tensor.view(layout).widened()?, distinct))
    }

    fn axis(&self, label: Label) -> Option<usize> {
        self.1.iter().position(|&own| own == label)
    }

    /// Summed over the axes whose labels are not `needed`.
    fn summed(self, needed: &dyn Fn(Label) -> bool) -> Result<Self> {
        let axes: Vec<isize> = (0..).zip(&self.1).filter(|(_, label)| !needed(**label)).map(|(axis, _)| axis).collect();
        let sum = if axes.is_empty() { self.0 } else { self.0.sum(&axes)?.cast(self.0.dtype)? };
        Ok(Self(sum, self.1.into_iter().filter(|&label| needed(label)).collect()))
    }

    /// With an axis for each of `groups` of its labels.
    fn grouped(&self, groups: [&[Label]; 3], sizes: &[usize; 128]) -> Result<Tensor> {
        let order: Shape = groups.concat().into_iter().filter_map(|label| self.axis(label)).collect();
        let full: Shape = groups.concat().into_iter().map(|label| sizes[label as usize]).collect();
        let whole = self.0.ordered(&order).broadcast_to(&full)?;
        whole.reshape(&groups.map(|group| group.iter().map(|&label| sizes[label as usize]).product::<usize>()))
    }

    /// The product, summed over the labels that are not `needed` afterwards.
    fn times(self, other: Self, needed: &dyn Fn(Label) -> bool, sizes: &[usize; 128]) -> Result<Self> {
        let a = self.summed(&|label| needed(label) || other.axis(label).is_some())?;
        let b = other.summed(&|label| needed(label) || a.axis(label).is_some())?;
        let (shared, rows): (Vec<_>, Vec<_>) = a.1.iter().partition(|&&label| b.axis(label).is_some());
        let (batch, terms): (Vec<_>, Vec<_>) = shared.iter().partition(|&&label| needed(label));
        let columns: Vec<_> = b.1.iter().copied().filter(|&label| a.axis(label).is_none()).collect();
        let (left, right) = (a.grouped([&batch, &rows, &terms], sizes)?, b.grouped([&batch, &terms, &columns], sizes)?);
        let (product, labels) =
            (if terms.is_empty() { left.mul(&right) } else { left.matmul(&right) }?, [batch, rows, columns].concat());
        Ok(Self(product.reshape(&labels.iter().map(|&label| sizes[label as usize]).collect::<Shape>())?, labels))
    }
}

impl Tensor {
    /// NumPy's `einsum`, as in `"bij,bjk->bik"`, for operands of one type. It multiplies the cheapest pair first.
    pub fn einsum(equation: &str, operands: &[impl Borrow<Self>]) -> Result<Self> {
        during("einsum", || {
            contract(&equation.replace(' ', ""), &operands.iter().map(Borrow::borrow).collect::<Vec<_>>())
        })
    }
}

fn contract(equation: &str, operands: &[&Tensor]) -> Result<Tensor> {
    let (left, right) = equation.split_once("->").map_or((equation, None), |(left, right)| (left, Some(right)));
    ensure!(
        left.split(',').count() == operands.len(),
        "einsum",
        "{equation:?} does not name {} operands",
        operands.len()
    );
    ensure!(operands.len() <= MOST_AXES, "einsum", "it takes at most {MOST_AXES} operands");
    let (mut factors, mut sizes, mut counts) = (Vec::new(), [1; 128], [0; 128]);
    for (text, operand) in left.split(',').zip(operands) {
        operands[0].check_partner(operand)?;
        ensure!(operand.dtype != DType::Bool, "einsum", "it takes numbers, and the tensors hold bool");
        let own = labels(text, |letters| operand.rank().saturating_sub(letters))?;
        ensure!(own.len() == operand.rank(), "einsum", "{text:?} does not name the axes of {:?}", operand.shape());
        for (&label, &size) in own.iter().zip(operand.shape()) {
            let known = &mut sizes[label as usize];
            ensure!(
                *known == 1 || size == 1 || size == *known,
                "einsum",
                "in {text:?}, an axis of {size} meets one of {known}"
            );
            (*known, counts[label as usize]) = (if size == 1 { *known } else { size }, counts[label as usize] + 1);
        }
        factors.push(Labelled::new(operand, &own)?);
    }
    let is_implied =
        |&label: &Label| counts[label as usize] == 1 || (counts[label as usize] > 0 && (label as usize) < MOST_AXES);
    let spanned = counts[..MOST_AXES].iter().filter(|&&count| count > 0).count();
    let output = right.map_or_else(|| Ok((0..128).filter(is_implied).collect()), |text| labels(text, |_| spanned))?;
    let is_fresh = |(place, label): (usize, &Label)| counts[*label as usize] > 0 && !output[..place].contains(label);
    ensure!(
        output.iter().enumerate().all(is_fresh),
        "einsum",
        "the result of {equation:?} has a letter twice, or one of no operand"
    );
    while factors.len() > 1 {
        let work = |&(a, b): &(usize, usize)| {
            let more = factors[b].1.iter().filter(|label| !factors[a].1.contains(label));
            factors[a].1.iter().chain(more).fold(1usize, |work, &label| work.saturating_mul(sizes[label as usize]))
        };
        let (a, b) = (0..factors.len()).flat_map(|b| (0..b).map(move |a| (a, b))).min_by_key(work).unwrap_or((0, 1));
        let (b, a) = (factors.remove(b), factors.remove(a));
        let product = a.times(
            b,
            &|label| output.contains(&label) || factors.iter().any(|other| other.axis(label).is_some()),
            &sizes,
        )?;
        factors.push(product);
    }
    let result = factors.remove(0).summed(&|label| output.contains(&label))?;
    let layout: Layout = result.0.layout.permuted(output.iter().filter_map(|&label| result.axis(label)));
    result.0.view(layout).cast(operands[0].dtype)?.contiguous()
}
