//! Circuits, and their evaluation a level at a time.

use std::fmt;

use anylane_core::{Error, ErrorExt, Result};
use anylane_runtime::watch::{Watch, metered};

use super::{Ciphertext, Gate, Numbers, ServerKey};

/// A value, or its negation. Value 0 is false; the input bits come next, and then the gates.
#[derive(Clone, Copy)]
pub(super) struct Signal {
    pub value: usize,
    pub is_negated: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Node {
    pub gate: Gate,
    pub inputs: [Signal; 2],
}

/// A Boolean circuit, from a text in Bristol Fashion.
#[derive(Clone)]
pub struct Circuit {
    input_widths: Vec<usize>,
    output_widths: Vec<usize>,
    nodes: Vec<Node>,
    outputs: Vec<Signal>,
    /// The nodes that an output depends on. Each depends only on earlier levels.
    levels: Vec<Vec<usize>>,
}

impl Circuit {
    /// Each node comes after those that it reads.
    pub(super) fn new(
        input_widths: Vec<usize>,
        output_widths: Vec<usize>,
        nodes: Vec<Node>,
        outputs: Vec<Signal>,
    ) -> Self {
        let first = 1 + input_widths.iter().sum::<usize>();
        let sources =
            |signals: &[Signal]| Vec::from_iter(signals.iter().filter_map(|signal| signal.value.checked_sub(first)));
        let (mut is_needed, mut depths, mut levels) = (vec![false; nodes.len()], vec![0; nodes.len()], Vec::new());
        sources(&outputs).into_iter().for_each(|node| is_needed[node] = true);
        for (index, node) in nodes.iter().enumerate().rev() {
            if is_needed[index] {
                sources(&node.inputs).into_iter().for_each(|source| is_needed[source] = true);
            }
        }
        for (index, node) in nodes.iter().enumerate().filter(|&(index, _)| is_needed[index]) {
            depths[index] = sources(&node.inputs).into_iter().map(|source| depths[source] + 1).max().unwrap_or(0);
            levels.resize(levels.len().max(depths[index] + 1), Vec::new());
            levels[depths[index]].push(index);
        }
        Self { input_widths, output_widths, nodes, outputs, levels }
    }

    /// The bits of each input.
    pub fn input_widths(&self) -> &[usize] {
        &self.input_widths
    }

    /// The bits of each output.
    pub fn output_widths(&self) -> &[usize] {
        &self.output_widths
    }

    /// The bootstraps that it takes. Negations and copies take none.
    pub fn gates(&self) -> usize {
        self.levels.iter().map(Vec::len).sum()
    }

    /// The most of those that come one after another.
    pub fn depth(&self) -> usize {
        self.levels.len()
    }
}

impl fmt::Debug for Circuit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (inputs, outputs) = (&self.input_widths, &self.output_widths);
        write!(f, "Circuit({inputs:?} -> {outputs:?}, {} gates in {} levels)", self.gates(), self.depth())
    }
}

impl ServerKey {
    /// Runs a circuit on the bits of each of its inputs, with a batch for each level of gates.
    pub fn evaluate(&self, circuit: &Circuit, inputs: &[Vec<Ciphertext>]) -> Result<Numbers> {
        self.evaluate_with(circuit, inputs, &Watch::new())
    }

    /// As [`evaluate`](Self::evaluate), with hooks for progress and for cancelling.
    pub fn evaluate_with(&self, circuit: &Circuit, inputs: &[Vec<Ciphertext>], watch: &Watch<'_>) -> Result<Numbers> {
        metered(watch, "evaluate", |meter| {
            let widths: Vec<_> = inputs.iter().map(Vec::len).collect();
            if widths != circuit.input_widths {
                let cause = format_args!("the circuit takes inputs of {:?} bits, not {widths:?}", circuit.input_widths);
                return Err(Error::argument("evaluate", cause));
            }
            for (index, bits) in inputs.iter().enumerate() {
                let owned = bits.iter().try_for_each(|bit| self.owner().check(bit.0.owner()));
                owned.map_err(|error| error.at(index))?;
            }
            // A value that is not yet made, or no longer read, is a clone of false.
            let (nothing, gates) = (self.constant(false), circuit.gates());
            let mut values: Vec<_> = [&nothing].into_iter().chain(inputs.iter().flatten()).cloned().collect();
            let first = values.len();
            values.resize(first + circuit.nodes.len(), nothing.clone());
            let mut readers = vec![0usize; values.len()];
            let read = circuit.levels.iter().flatten().flat_map(|&node| &circuit.nodes[node].inputs);
            read.chain(&circuit.outputs).for_each(|signal| readers[signal.value] += 1);
            let mut take = |values: &mut [Ciphertext], Signal { value, is_negated }| {
                readers[value] -= 1;
                let bit = values[value].clone();
                if readers[value] == 0 {
                    values[value] = nothing.clone();
                }
                if is_negated { !bit } else { bit }
            };
            for batch in circuit.levels.iter().flat_map(|level| level.chunks(self.full_batch())) {
                let nodes = batch.iter().map(|&node| circuit.nodes[node]);
                let operands = nodes.map(|node| (node.gate, node.inputs.map(|signal| take(&mut values, signal))));
                let operands: Vec<_> = operands.collect();
                let sums: Vec<_> = operands.iter().map(|(gate, [a, b])| gate.sum(a, b)).collect();
                batch.iter().zip(self.decide(&sums, 1)?).for_each(|(node, result)| values[first + node] = result);
                meter.part(batch.len() as f64 / gates as f64).finish()?;
            }
            let mut bits = circuit.outputs.iter().map(|&signal| take(&mut values, signal));
            Ok(circuit.output_widths.iter().map(|&width| bits.by_ref().take(width).collect()).collect())
        })
    }
}
