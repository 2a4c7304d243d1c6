//! Scaled dot-product attention: the entry point, which brings its operands to one shape and picks a body.

mod cpu;
pub(crate) mod device;
mod few;
pub(crate) mod stepwise;

use anylane_core::{Error, ErrorExt, Result, during};

use crate::elementwise::Formula;
use crate::layout::{Layout, Shape, broadcast};
use crate::operation::Operation;
use crate::{DType, Tensor};

/// The deepest queries and values that the streaming bodies take.
const MOST_DEPTH: usize = 512;

/// `softmax(query × keyᵀ / √depth + mask) × value`, without ever holding the matrix of scores.
///
/// The operands are `[.., tokens, depth]`, and their leading axes, such as a batch and heads, broadcast. Keys and values
/// may also have fewer heads, in the axis before the tokens: each then serves a run of neighbouring query heads.
///
/// The mask broadcasts to `[.., queries, keys]`. It is `bool`, and true where a query may see a key; or it has the
/// operands' type and is added. A query that may see no key gives zeros. [`Attention`] has more options.
pub fn attention(query: &Tensor, key: &Tensor, value: &Tensor, mask: Option<&Tensor>) -> Result<Tensor> {
    Attention::new().apply(query, key, value, mask)
}

/// The options of [`attention`].
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[must_use]
pub struct Attention {
    causal: bool,
    scale: Option<f64>,
}

impl Attention {
    /// Not causal, and scaled by `1 / √depth`.
    pub fn new() -> Self {
        Self::default()
    }

    /// Hides later keys from each query. The last query lines up with the last key, as it does with a cache of keys.
    pub fn causal(self, causal: bool) -> Self {
        Self { causal, ..self }
    }

    /// Multiplies the scores by this.
    pub fn scale(self, scale: f64) -> Self {
        Self { scale: Some(scale), ..self }
    }

    /// As [`attention`], with these options.
    pub fn apply(&self, query: &Tensor, key: &Tensor, value: &Tensor, mask: Option<&Tensor>) -> Result<Tensor> {
        during("attention", || {
            let mut problem = Problem::new([query, key, value], mask, self.scale)?;
            if self.causal {
                problem.seen_by_first = problem.sizes.keys as isize - problem.sizes.queries as isize + 1;
            }
            problem.solve(false)
        })
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Sizes {
    pub queries: usize,
    pub keys: usize,
    pub depth: usize,
    pub value_depth: usize,
}

/// What a query gives whose softmax is undefined: all its scores are `-∞`, or one is NaN or `∞`.
#[derive(Clone, Copy, PartialEq, Hash)]
pub(crate) enum Undefined {
    /// Zeros if it sees no key, and otherwise NaN.
    Zeros,
    /// NaN, as a softmax and a product give.
    Nan,
    /// The values with weights of 0, as where a graph replaces the NaNs of its softmax.
    Unweighted,
}

/// The operands all have the same leading axes, in which grouped heads take two.
pub(crate) struct Problem {
    query: Tensor,
    key: Tensor,
    value: Tensor,
    /// It is added, and has the type of the arithmetic.
    mask: Option<Tensor>,
    scale: f64,
    /// Query `i` sees the first `seen_by_first + i` keys, as far as there are any.
    pub seen_by_first: isize,
    pub undefined: Undefined,
    pub sizes: Sizes,
    shape: Shape,
}

/// Fills a region of the result.
type StreamingBody = fn(&Problem, &mut Tensor, &Layout) -> Result<()>;

/// `mask` as what is added to scores of `dtype`.
pub(crate) fn additive(mask: &Tensor, dtype: DType) -> Result<Tensor> {
    if mask.dtype() != DType::Bool {
        dtype.require_same(mask.dtype()).map_err(|error| error.within("the mask is bool or like the query"))?;
        return mask.widened();
    }
    let additive = Formula::of([&mask.unbroadcast()], |formula, [is_seen]| {
        let (seen, hidden) =
            (formula.number(dtype.widened(), 0.0)?, formula.number(dtype.widened(), f64::NEG_INFINITY)?);
        formula.select(is_seen, seen, hidden)
    });
    additive?.broadcast_to(mask.shape())
}

impl Problem {
    pub fn new(operands: [&Tensor; 3], mask: Option<&Tensor>, scale: Option<f64>) -> Result<Self> {
        let [query, key, value] = operands;
        query.dtype().require_float().and(query.check_partner(key)).and(query.check_partner(value))?;
        let refuse = |cause: &str| {
            let [query, key, value] = operands.map(Tensor::shape);
            let shapes = format_args!("the query {query:?}, the key {key:?} and the value {value:?}");
            Error::argument("attention", cause).within(shapes)
        };
        let flat = || refuse("each needs an axis of tokens and one of depth");
        let (of_query, &[queries, depth]) = query.shape().split_last_chunk().ok_or_else(flat)?;
        let (of_key, &[keys, key_depth]) = key.shape().split_last_chunk().ok_or_else(flat)?;
        let (of_value, &[values, value_depth]) = value.shape().split_last_chunk().ok_or_else(flat)?;
        if depth != key_depth || keys != values {
            return Err(refuse("queries and keys need one depth, and keys and values one number of tokens"));
        }
        let mismatch = |_| {
            refuse("their leading axes do not broadcast, and the heads of the keys do not divide those of the queries")
        };
        let mut of_keys = broadcast(of_key, of_value).map_err(mismatch)?;
        let groups = match (of_query.last(), of_keys.last_mut()) {
            (Some(&heads), Some(shared)) if *shared > 1 && heads > *shared && heads.is_multiple_of(*shared) => {
                Some(std::mem::replace(shared, heads))
            }
            _ => None,
        };
        let batch = broadcast(of_query, &of_keys).map_err(mismatch)?;
        let ending = |leading: &[usize], last: [usize; 2]| leading.iter().copied().chain(last).collect::<Shape>();
        let mut leading = batch.clone();
        if let Some(groups) = groups {
            leading.insert(batch.len() - 1, groups);
            leading[batch.len()] /= groups;
        }
        let for_each_head =
            |tensor: &Tensor, last| tensor.broadcast_to(&ending(&batch, last))?.reshape(&ending(&leading, last));
        let for_each_group = |tensor: &Tensor, last| {
            if groups.is_some() { tensor.unsqueeze(-3)? } else { tensor.clone() }.broadcast_to(&ending(&leading, last))
        };
        let mask = mask.map(|mask| {
            for_each_head(&additive(mask, query.dtype())?, [queries, keys]).map_err(|error| error.within("the mask"))
        });
        let problem = Self {
            query: for_each_head(query, [queries, depth])?,
            key: for_each_group(key, [keys, depth])?,
            value: for_each_group(value, [keys, value_depth])?,
            mask: mask.transpose()?,
            scale: scale.unwrap_or(1.0 / (depth.max(1) as f64).sqrt()),
            seen_by_first: keys as isize,
            undefined: Undefined::Zeros,
            sizes: Sizes { queries, keys, depth, value_depth },
            shape: ending(&batch, [queries, value_depth]),
        };
        problem.mask.iter().try_for_each(|mask| query.check_session(mask)).map(|()| problem)
    }

    /// The mask in contiguous rows, which have one element if it is the same for all keys.
    fn mask_rows(&self) -> Result<Option<Tensor>> {
        let rows = |mask: &Tensor| match mask.rank() - 1 {
            last if mask.layout.strides[last] == 0 => mask.narrowed(last, 0..1).in_rows(),
            _ => mask.in_rows(),
        };
        self.mask.as_ref().map(rows).transpose()
    }

    /// With `heads_last`, the result is a view of an array whose axis of tokens comes before that of heads, so that
    /// joining the heads afterwards copies nothing.
    pub fn solve(self, heads_last: bool) -> Result<Tensor> {
        let (session, dtype, Sizes { keys, depth, value_depth, .. }) =
            (self.query.session(), self.query.dtype(), self.sizes);
        if keys == 0 || self.shape.contains(&0) {
            return Tensor::zeros(session, &self.shape, dtype);
        }
        if let Some(ref cpu) = [&self.query, &self.key, &self.value].into_iter().find_map(Tensor::fallback) {
            let [query, key, value] = [&self.query, &self.key, &self.value].map(|operand| operand.to_session(cpu));
            let mask = self.mask.as_ref().map(|mask| mask.to_session(cpu)).transpose()?;
            let moved = Self { query: query?, key: key?, value: value?, mask, shape: self.shape.clone(), ..self };
            return moved.solve(heads_last)?.to_session(session);
        }
        if depth == 0 || depth.max(value_depth) > MOST_DEPTH {
            return stepwise::run(&self);
        }
        StreamAttention::run(session, (&self, heads_last))
    }

    /// Lets a streaming `body` fill the result, as the type `computed`.
    fn streamed(&self, heads_last: bool, computed: DType, body: StreamingBody) -> Result<Tensor> {
        let rank = self.shape.len();
        let mut order: Shape = (0..rank).collect();
        if heads_last && rank > 2 {
            order.swap(rank - 3, rank - 2);
        }
        let stored: Shape = order.iter().map(|&axis| self.shape[axis]).collect();
        let (mut result, layout) =
            (Tensor::blank(self.query.session(), &stored, computed)?, Layout::dense(&stored).permuted(order));
        let mut by_group = self.query.layout.shape.clone();
        by_group[self.query.rank() - 1] = self.sizes.value_depth;
        let region =
            layout.reshaped(&by_group).ok_or_else(|| Error::internal("attention", "the heads do not split"))?;
        body(self, &mut result, &region)?;
        Ok(result.cast(self.query.dtype())?.view(layout))
    }
}

/// Solves a problem that has keys, as [`Problem::solve`] does.
pub(crate) struct StreamAttention;

impl Operation for StreamAttention {
    type Operands<'a> = (&'a Problem, bool);
    type Output = Tensor;

    fn portable((problem, heads_last): Self::Operands<'_>) -> Result<Tensor> {
        problem.streamed(heads_last, problem.query.dtype(), device::run)
    }

    fn native((problem, heads_last): Self::Operands<'_>) -> Result<Tensor> {
        problem.streamed(heads_last, problem.query.dtype().widened(), cpu::run)
    }
}
