//! Distances between two sets of vectors.

use anylane_core::{Result, during};

use crate::Tensor;
use crate::elementwise::{Binary, Formula};
use crate::gemm::Product;
use crate::gemm::pairwise::Pairwise;

/// What [`distances`] measures.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Metric {
    /// The dot product, which is greater for nearer vectors.
    Dot,
    /// 1 less the cosine of the angle: from 0 to 2, and 1 if either vector is zero.
    Cosine,
    /// The length of the difference. It is summed from the differences, so that near vectors lose no digits.
    Euclidean,
}

/// The distance from each row of `a` to each row of `b`: `[.., m, n]` for floats of `[.., m, depth]` and
/// `[.., n, depth]`. The leading axes broadcast, and for a single vector its axis is left out of the result.
pub fn distances(a: &Tensor, b: &Tensor, metric: Metric) -> Result<Tensor> {
    during("distances", || {
        a.dtype().require_float().and(a.check_partner(b))?;
        if a.rank() == 0 || a.shape().last() != b.shape().last() {
            bail!("distances", "{:?} and {:?} are not vectors of one length", a.shape(), b.shape());
        }
        let columns = |rows: Tensor| if rows.rank() > 1 { rows.transpose(-1, -2) } else { Ok(rows) };
        match metric {
            Metric::Dot => a.matmul(&columns(b.clone())?),
            Metric::Cosine => Formula::of([&directions(a)?.matmul(&columns(directions(b)?)?)?], |formula, [cosine]| {
                let one = formula.number(cosine.dtype, 1.0)?;
                let distance = formula.binary(Binary::Sub, one, cosine)?;
                let distance = formula.with(Binary::Max, distance, 0.0)?;
                formula.with(Binary::Min, distance, 2.0).map(|distance| formula.cast(distance, a.dtype()))
            }),
            Metric::Euclidean => {
                let product = Product::new(a, b, [false, true])?;
                Pairwise::Distances.run(&product, [None; 2], a.dtype().widened())?.cast(a.dtype())
            }
        }
    })
}

/// Each row with length 1, or still zero. It is first brought to a size whose squares neither overflow nor vanish.
fn directions(rows: &Tensor) -> Result<Tensor> {
    let rows = rows.widened()?;
    if rows.is_empty() {
        return Ok(rows);
    }
    let divided = |rows: &Tensor, by: Tensor| {
        Formula::of([rows, &by.unsqueeze(-1)?], |formula, [x, divisor]| {
            let (is_zero, one) = (formula.with(Binary::Eq, divisor, 0.0)?, formula.number(x.dtype, 1.0)?);
            let divisor = formula.select(is_zero, one, divisor)?;
            formula.binary(Binary::Div, x, divisor)
        })
    };
    let moderate = divided(&rows, rows.abs()?.max(&[-1])?)?;
    divided(&moderate, moderate.mul(&moderate)?.sum(&[-1])?.sqrt()?)
}
