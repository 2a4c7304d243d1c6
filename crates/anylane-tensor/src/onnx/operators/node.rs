//! A node: its operator, what that has made of its attributes, and the numbers of the values that it reads and writes.

use std::ops::Range;
use std::sync::Arc;

use anylane_core::{Error, ErrorExt, Result};
use anylane_runtime::Session;
use smallvec::smallvec;

use super::{ABSENT, Attributes, Call, Expansion, Flow, Id, Operator, Parser, PointwiseCall, Results};
use crate::Tensor;
use crate::elementwise::{Formula, Term};
use crate::files::damaged;
use crate::onnx::graph::Graph;
use crate::onnx::{Value, needs};

pub(in crate::onnx) type Pointwise = Arc<dyn Fn(&mut PointwiseCall<'_>) -> Result<Term> + Send + Sync>;
type OnTensors = Arc<dyn Fn(&Call<'_>) -> Result<Results> + Send + Sync>;
type OnValues = Arc<dyn Fn(Flow<'_>) -> Result<Vec<Value>> + Send + Sync>;
type Expand = Arc<dyn Fn(&mut Expansion<'_>) -> Vec<Id> + Send + Sync>;

/// How a node is computed. It holds its attributes, in their own types.
#[derive(Clone)]
pub(in crate::onnx) enum Body {
    /// As steps of a formula.
    Pointwise(Pointwise),
    Tensors(OnTensors),
    /// On values of any kind, wherever they are, and perhaps by graphs of its own.
    Flow(OnValues),
    /// By other nodes, which take its place as the model is read.
    Function(Expand),
}

pub(in crate::onnx) fn pointwise(
    body: impl Fn(&mut PointwiseCall<'_>) -> Result<Term> + Send + Sync + 'static,
) -> Body {
    Body::Pointwise(Arc::new(body))
}

pub(in crate::onnx) fn one(body: impl Fn(&Call<'_>) -> Result<Tensor> + Send + Sync + 'static) -> Body {
    several(move |call| body(call).map(|result| smallvec![result]))
}

pub(super) fn several(body: impl Fn(&Call<'_>) -> Result<Results> + Send + Sync + 'static) -> Body {
    Body::Tensors(Arc::new(body))
}

pub(super) fn flow(body: impl Fn(Flow<'_>) -> Result<Vec<Value>> + Send + Sync + 'static) -> Body {
    Body::Flow(Arc::new(body))
}

pub(super) fn function(expand: impl Fn(&mut Expansion<'_>) -> Vec<Id> + Send + Sync + 'static) -> Body {
    Body::Function(Arc::new(expand))
}

/// A graph of a node's own.
#[derive(Clone)]
pub(in crate::onnx) struct Inner {
    pub graph: Graph,
    /// The inputs of the node that are its last ones.
    pub captured: Range<usize>,
}

#[derive(Clone)]
pub(in crate::onnx) struct Node {
    pub operator: &'static Operator,
    /// How errors name it.
    pub label: String,
    /// For the passes, which compare and match nodes.
    pub attributes: Attributes,
    pub inputs: Vec<Id>,
    /// There is at least one.
    pub outputs: Vec<Id>,
    pub body: Body,
    pub inner: Vec<Inner>,
    /// Whether a pass has given it a body that its operator and attributes do not describe.
    pub is_fused: bool,
}

impl Node {
    pub fn parse(
        operator: &'static Operator,
        label: String,
        attributes: Attributes,
        inputs: Vec<Id>,
        outputs: Vec<Id>,
    ) -> Result<Self> {
        let mut parser = Parser::new(operator.name, &attributes, &inputs, &outputs);
        let (body, fault) = ((operator.parse)(&mut parser), parser.fault.take());
        match (fault, parser.lacking()) {
            (_, lacking) if !lacking.is_empty() => Err(needs::refusal(lacking, true)),
            (Some(fault), _) => Err(damaged(fault)),
            (None, _) => {
                Ok(Self { operator, label, attributes, inputs, outputs, body, inner: Vec::new(), is_fused: false })
            }
        }
    }

    /// Reads its attributes again.
    pub fn parser(&self) -> Parser<'_> {
        Parser::new(self.operator.name, &self.attributes, &self.inputs, &self.outputs)
    }

    pub fn is(&self, operator: &str) -> bool {
        self.operator.name == operator && !self.is_fused
    }

    /// Whether its results are tensors that its inputs and attributes decide.
    pub fn is_pure(&self) -> bool {
        !self.operator.is_random && !matches!(self.body, Body::Flow(_))
    }

    pub fn input(&self, index: usize) -> Id {
        self.inputs.get(index).copied().unwrap_or(ABSENT)
    }

    /// `session` is where the inputs are, apart from the parameters.
    pub fn run(&self, inputs: &[Option<Tensor>], session: &Session, host: &Session) -> Result<Results> {
        match &self.body {
            Body::Pointwise(body) => {
                Ok(smallvec![evaluate(body, &inputs.iter().map(Option::as_ref).collect::<Vec<_>>(), session)?])
            }
            Body::Tensors(body) => body(&Call { inputs, outputs: &self.outputs, session, host }),
            Body::Flow(_) | Body::Function(_) => Err(Error::internal("run", "a node is run as one of another kind")),
        }
    }
}

fn evaluate(body: &Pointwise, inputs: &[Option<&Tensor>], session: &Session) -> Result<Tensor> {
    Formula::compute(session, &[], &|formula| {
        let terms = &inputs
            .iter()
            .map(|input| input.map(|input| formula.input(input)).transpose())
            .collect::<Result<Vec<_>>>()?;
        body(&mut PointwiseCall { formula, terms })
    })
}
