//! Recurrent layers. The inputs of all steps are multiplied at once, and each step is a product and a formula or two.

use anylane_core::Result;
use anylane_kernel::math;
use anylane_runtime::watch;

use super::call::{invalid, sizes};
use super::indexing::reversed;
use super::node::Pointwise;
use super::pointwise::of_function;
use super::{Attributes, Body, Call, LATEST, Operator, Parser, PointwiseCall, Results, all, several};
use crate::elementwise::{Binary, Formula, Function, Term};
use crate::proto::Attribute;
use crate::{DType, Tensor};

pub(super) static OPERATORS: &[Operator] = &[
    Operator::new("GRU", [3, 6], |node| {
        let resets_product = node.flag("linear_before_reset", false);
        Layer::parse(node, Cell::Gru { resets_product }, &["Sigmoid", "Tanh"])
    })
    .outputs(2)
    .host(4)
    .heavy(),
    Operator::new("LSTM", [3, 8], |node| {
        let is_coupled = node.flag("input_forget", false);
        Layer::parse(node, Cell::Lstm { is_coupled }, &["Sigmoid", "Tanh", "Tanh"])
    })
    .outputs(3)
    .host(4)
    .heavy(),
    Operator::new("RNN", [3, 6], |node| Layer::parse(node, Cell::Plain, &["Tanh"])).outputs(2).host(4).heavy(),
];

#[derive(Clone, Copy)]
enum Cell {
    Plain,
    /// Whether the reset gate scales the product with the state, and not the state.
    Gru {
        resets_product: bool,
    },
    /// Whether the forget gate is one less the input gate.
    Lstm {
        is_coupled: bool,
    },
}

struct Layer {
    cell: Cell,
    /// For each direction: whether it goes back, and its activations.
    directions: Vec<(bool, Vec<Pointwise>)>,
    clip: Option<f64>,
    is_batch_first: bool,
}

/// An activation by its name. It takes the next of `numbers` for its alpha and its beta, as far as it has those.
fn activation(name: &str, numbers: &mut [std::vec::IntoIter<f64>; 2]) -> Option<Pointwise> {
    let name = name.to_ascii_lowercase();
    let count = match name.as_str() {
        "affine" | "scaledtanh" | "hardsigmoid" => 2,
        "leakyrelu" | "thresholdedrelu" | "elu" => 1,
        "relu" | "tanh" | "sigmoid" | "softsign" | "softplus" => 0,
        _ => return None,
    };
    let own: Vec<Option<f64>> = numbers[..count].iter_mut().map(Iterator::next).collect();
    let or = |defaults: [f64; 2]| own.iter().zip(defaults).map(|(own, default)| own.unwrap_or(default)).collect();
    let body = match name.as_str() {
        "affine" => of_function(Function::new("Affine", |x| x[0] * x[1] + x[2]), or([1.0, 0.0])),
        "scaledtanh" => of_function(Function::new("ScaledTanh", |x| x[1] * math::tanh(x[0] * x[2])), or([1.0; 2])),
        _ => {
            let list = ["alpha", "beta"]
                .iter()
                .zip(&own)
                .filter_map(|(name, own)| Some(Attribute::float(name, (*own)? as f32)))
                .collect();
            let operator = all().find(|operator| operator.name.eq_ignore_ascii_case(&name))?;
            (operator.parse)(&mut Parser::new(operator.name, &Attributes { opset: LATEST, list }, &[], &[]))
        }
    };
    if let Body::Pointwise(body) = body { Some(body) } else { None }
}

/// One direction's weights for its state, and its activations.
struct Step<'a> {
    layer: &'a Layer,
    activations: &'a [Pointwise],
    /// `[hidden, gates * hidden]`.
    weights: Tensor,
    /// That of the state, for a GRU whose reset gate scales it too.
    bias: Tensor,
    peepholes: Option<Tensor>,
}

impl Step<'_> {
    fn activate(&self, formula: &mut Formula, which: usize, mut x: Term) -> Result<Term> {
        if let Some(clip) = self.layer.clip.filter(|_| which < 2) {
            x = formula.with(Binary::Max, x, -clip).and_then(|x| formula.with(Binary::Min, x, clip))?;
        }
        self.activations[which](&mut PointwiseCall { formula, terms: &[Some(x)] })
    }

    /// An LSTM's gate, which looks at the cell through its peephole.
    fn gate(&self, formula: &mut Formula, number: usize, mut x: Term, cell: Term) -> Result<Term> {
        if let Some(peepholes) = &self.peepholes {
            let seen = formula
                .input(&peepholes.at(0, number))
                .and_then(|peephole| formula.binary(Binary::Mul, peephole, cell))?;
            x = formula.binary(Binary::Add, x, seen)?;
        }
        self.activate(formula, 0, x)
    }

    /// The next state, from `x`, which is the input's product with the biases.
    fn next(&self, x: &Tensor, state: &[Tensor]) -> Result<Vec<Tensor>> {
        const BLEND: Function = Function::new("blend", |x| (x[0] * -1 + 1) * x[1] + x[0] * x[2]);
        let (hidden, size) = (&state[0], self.weights.shape()[0]);
        let gates = |all: &Tensor, first: usize, count: usize| {
            all.narrowed(all.rank() - 1, first * size..(first + count) * size)
        };
        let opened = |own: &Tensor, other: &Tensor| {
            Formula::of([own, other], |formula, [a, b]| {
                formula.binary(Binary::Add, a, b).and_then(|sum| self.activate(formula, 0, sum))
            })
        };
        match self.layer.cell {
            Cell::Plain => Ok(vec![opened(x, &hidden.matmul(&self.weights)?)?]),
            Cell::Gru { resets_product } => {
                let both = opened(&gates(x, 0, 2), &hidden.matmul(&gates(&self.weights, 0, 2))?)?;
                let (update, reset) = (gates(&both, 0, 1), gates(&both, 1, 1));
                let product = if resets_product { hidden.clone() } else { reset.mul(hidden)? }.matmul(&gates(
                    &self.weights,
                    2,
                    1,
                ))?;
                let next = Formula::of(
                    [&gates(x, 2, 1), &product, &self.bias, &reset, &update, hidden],
                    |formula, [own, product, bias, reset, update, hidden]| {
                        let mut other = formula.binary(Binary::Add, product, bias)?;
                        if resets_product {
                            other = formula.binary(Binary::Mul, reset, other)?;
                        }
                        let candidate =
                            formula.binary(Binary::Add, own, other).and_then(|sum| self.activate(formula, 1, sum))?;
                        formula.apply(BLEND, &[update, candidate, hidden], &[])
                    },
                );
                Ok(vec![next?])
            }
            Cell::Lstm { is_coupled } => {
                let all = hidden.matmul(&self.weights)?.add(x)?;
                let [input, output, forget, candidate] = [0, 1, 2, 3].map(|gate| gates(&all, gate, 1));
                let cell = Formula::of(
                    [&input, &forget, &candidate, &state[1]],
                    |formula, [input, forget, candidate, cell]| {
                        let (input, candidate) =
                            (self.gate(formula, 0, input, cell)?, self.activate(formula, 1, candidate)?);
                        if is_coupled {
                            return formula.apply(BLEND, &[input, cell, candidate], &[]);
                        }
                        let forget = self.gate(formula, 2, forget, cell)?;
                        let (kept, added) = (
                            formula.binary(Binary::Mul, forget, cell)?,
                            formula.binary(Binary::Mul, input, candidate)?,
                        );
                        formula.binary(Binary::Add, kept, added)
                    },
                )?;
                let hidden = Formula::of([&output, &cell], |formula, [output, cell]| {
                    let (output, squashed) = (self.gate(formula, 1, output, cell)?, self.activate(formula, 2, cell)?);
                    formula.binary(Binary::Mul, output, squashed)
                })?;
                Ok(vec![hidden, cell])
            }
        }
    }
}

impl Layer {
    fn parse(node: &mut Parser<'_>, cell: Cell, defaults: &[&str]) -> Body {
        let ways: &[bool] = node
            .choice("direction", &[("forward", &[false][..]), ("reverse", &[true]), ("bidirectional", &[false, true])]);
        let names =
            node.texts("activations").unwrap_or_else(|| defaults.repeat(2).into_iter().map(String::from).collect());
        let mut numbers =
            ["activation_alpha", "activation_beta"].map(|name| node.floats(name).unwrap_or_default().into_iter());
        let activations: Vec<_> = names.iter().map_while(|name| activation(name, &mut numbers)).collect();
        node.require(
            activations.len() >= ways.len() * defaults.len(),
            format_args!("{names:?} are not its activations"),
        );
        node.ignore(&["hidden_size"]);
        let directions = ways.iter().copied().zip(activations.chunks(defaults.len()).map(<[_]>::to_vec)).collect();
        let layer =
            Self { cell, directions, clip: node.optional_float("clip"), is_batch_first: node.flag("layout", false) };
        several(move |call| layer.run(call))
    }

    fn run(&self, call: &Call<'_>) -> Result<Results> {
        let turned = |x: &Tensor| x.widened()?.transpose(0, self.is_batch_first.into());
        let (x, dtype, (_, [_, _, size])) = (turned(call.shaped::<3>(0)?.0)?, call.tensor(0)?.dtype(), call.shaped(2)?);
        let (&[steps, batch, width], count) = (x.shape(), self.directions.len()) else {
            bail!(invalid, "the input has not three axes")
        };
        let (gates, states) = match self.cell {
            Cell::Plain => (1usize, 1),
            Cell::Gru { .. } => (3, 1),
            Cell::Lstm { .. } => (4, 2),
        };
        dtype.require_float()?;
        ensure!(batch > 0 && size > 0 && width > 0, invalid, "its batch, its input or its state is empty");
        let input = |index: usize, shape: &[usize]| match call.optional(index) {
            Some(given) => if (5..7).contains(&index) { turned(given) } else { given.widened() }?
                .reshape(&[&[count], shape].concat()),
            None => Tensor::zeros(call.session, &[&[count], shape].concat(), x.dtype()),
        };
        let rows = gates.saturating_mul(size);
        let (of_input, of_state, biases, peepholes) =
            (input(1, &[rows, width])?, input(2, &[rows, size])?, input(3, &[2, rows])?, input(7, &[3, size])?);
        let stated = call
            .list(4, &None)?
            .map(|lengths| sizes(&lengths))
            .transpose()?
            .filter(|lengths| lengths.iter().any(|&length| length != steps));
        let lengths = stated
            .as_ref()
            .map(|_| call.tensor(4)?.cast(DType::I64)?.to_session(call.session)?.reshape(&[batch, 1]))
            .transpose()?;
        let mut outputs = vec![Vec::new(); 1 + states];
        for (way, (goes_back, activations)) in self.directions.iter().enumerate() {
            let in_order = |x: Tensor| match (goes_back, &stated) {
                (false, _) => Ok(x),
                (true, None) => x.flip(&[0]),
                (true, Some(lengths)) => reversed(&x, lengths),
            };
            let (own, mut other) = (biases.at(0, way).at(0, 0), biases.at(0, way).at(0, 1));
            let bias = other.narrowed(0, rows - size..rows);
            if let Cell::Gru { .. } = self.cell {
                other = other.resized(0, rows - size)?.resized(0, rows)?;
            }
            let products = in_order(x.dense()?.matmul(&of_input.at(0, way).transpose(0, 1)?)?.add(own.add(other)?)?)?;
            // One line reads each column where it lies; more would pack them at every step.
            let weights = of_state.at(0, way).transpose(0, 1)?;
            let weights = if batch > 1 { weights.contiguous()? } else { weights };
            let step = Step {
                layer: self,
                activations,
                weights,
                bias,
                peepholes: call.optional(7).map(|_| peepholes.at(0, way)),
            };
            let mut state = (5..5 + states)
                .map(|index| Ok(input(index, &[batch, size])?.at(0, way)))
                .collect::<Result<Vec<_>>>()?;
            let mut all = vec![Tensor::zeros(call.session, &[0, batch, size], x.dtype())?];
            for turn in 0..steps {
                let next = watch::stage(0.0, || step.next(&products.at(0, turn), &state))?;
                let is_live = lengths.as_ref().map(|lengths| lengths.gt(turn as i64)).transpose()?;
                let or = |new: &Tensor, old: &Tensor| {
                    is_live.as_ref().map_or(Ok(new.clone()), |is_live| is_live.select(new, old))
                };
                all.push(
                    is_live
                        .as_ref()
                        .map_or(Ok(next[0].clone()), |is_live| is_live.select(&next[0], 0.0))?
                        .unsqueeze(0)?,
                );
                state = next.iter().zip(&state).map(|(new, old)| or(new, old)).collect::<Result<_>>()?;
            }
            outputs
                .iter_mut()
                .zip([in_order(Tensor::concat(&all, 0)?)?].into_iter().chain(state))
                .for_each(|(list, output)| list.push(output));
        }
        let joined = |list: &Vec<Tensor>| {
            let all = Tensor::stack(list, -3)?.cast(dtype)?;
            Ok(if self.is_batch_first { all.moved(all.rank() - 2, 0) } else { all })
        };
        outputs.iter().map(joined).collect()
    }
}
