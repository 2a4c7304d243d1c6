//! An operator with its attributes, and the numbers of the values that it reads and writes.

use std::sync::Arc;

use anylane_core::{Error, ErrorExt, Result};
use anylane_runtime::Session;
use smallvec::smallvec;

use super::{ABSENT, Attributes, Call, Eval, Id, Operator, PointwiseCall, Results};
use crate::Tensor;
use crate::elementwise::Formula;

/// What several nodes were fused into.
pub(in crate::onnx) type Fused = Arc<dyn Fn(&Call<'_>) -> Result<Tensor> + Send + Sync>;

#[derive(Clone)]
pub(in crate::onnx) struct Node {
    pub operator: &'static Operator,
    /// How errors name it.
    pub label: String,
    pub attributes: Attributes,
    pub inputs: Vec<Id>,
    /// There is at least one.
    pub outputs: Vec<Id>,
    pub fused: Option<Fused>,
}

impl Node {
    pub fn is(&self, operator: &str) -> bool {
        self.operator.name == operator
    }

    pub fn input(&self, index: usize) -> Id {
        self.inputs.get(index).copied().unwrap_or(ABSENT)
    }

    /// `session` is where the inputs are, apart from the parameters.
    pub fn run(&self, inputs: &[Option<Tensor>], session: &Session, host: &Session) -> Result<Results> {
        let Self { attributes, outputs, .. } = self;
        let call = &Call { attributes, inputs, outputs, session, host };
        let result = match self.operator.body {
            Eval::Pointwise(body) => Formula::compute(session, &[], &|formula| {
                let terms = inputs.iter().map(|input| input.as_ref().map(|input| formula.input(input)).transpose());
                let terms = &terms.collect::<Result<Vec<_>>>()?;
                body(&mut PointwiseCall { formula, attributes, terms })
            }),
            Eval::One(body) => body(call),
            Eval::Several(body) => return body(call),
            Eval::Fused => self.fused.as_ref().ok_or_else(|| Error::internal("run", "a fused node has no body"))?(call),
        };
        Ok(smallvec![result?])
    }
}
