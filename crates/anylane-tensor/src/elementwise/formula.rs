//! A chain of element-wise operations, which runs as one kernel.

use anylane_core::{Error, ErrorExt, Result};
use anylane_kernel::trace::{Node, Nodes};
use anylane_runtime::Session;
use anylane_runtime::internal::context;

use super::{Binary, Function, Unary};
use crate::device::{Body, Frame, Job};
use crate::dtype::Number;
use crate::layout::{Layout, Shape, broadcast};
use crate::operation::Operation;
use crate::{DType, Tensor};

/// With its result, a formula of this many tensors fits the bindings of every device.
pub(crate) const MOST_INPUTS: usize = 7;

/// The most arguments of a [`Function`].
const MOST_ARGUMENTS: usize = 7;

/// The result of a step.
#[derive(Clone, Copy, Hash)]
pub(crate) struct Term {
    pub step: usize,
    pub dtype: DType,
}

#[derive(Clone, Copy, Hash)]
pub(crate) enum Step {
    /// The element of the input with this index.
    Input(usize),
    /// The number with this index. It is a setting, so that another value compiles nothing.
    Number(usize),
    /// The element's row-major number.
    Index,
    Unary(Unary, Term),
    Binary(Binary, Term, Term),
    Select([Term; 3]),
    Cast(Term),
    Bitcast(Term),
    Apply(Function, [Option<Term>; MOST_ARGUMENTS]),
}

/// Each step with the type of its result, to which it is rounded. The last gives the formula's.
pub(crate) type Steps = Vec<(Step, DType)>;

/// The operands are the result, a counter, and the inputs.
impl Body for Steps {
    fn trace(&self, frame: &Frame) {
        let ([result, counter], inputs) = (frame.operands(), &frame.accesses[2..]);
        let mut values: Vec<Node> = Vec::new();
        for &(step, dtype) in self {
            let number = |term: Term| term.dtype.widen(values[term.step]);
            values.push(match step {
                Step::Input(index) => inputs[index].load(inputs[index].start)[0],
                Step::Number(_) => frame.settings::<1>(dtype.ty())[0],
                Step::Index => counter.start,
                Step::Unary(operation, x) => dtype.narrow(operation.trace(number(x))),
                Step::Binary(operation, a, b) => dtype.narrow(operation.trace(number(a), number(b))),
                Step::Select([condition, a, b]) => values[condition.step].select(values[a.step], values[b.step]),
                Step::Cast(x) if x.dtype == dtype => values[x.step],
                Step::Cast(x) => dtype.narrow(number(x)),
                Step::Bitcast(x) => match (values[x.step], dtype) {
                    (value, DType::Bool) => value.cast(dtype.ty()),
                    (value, _) if dtype.size() < 4 => value.cast(dtype.ty()) & ((1u32 << dtype.bits()) - 1),
                    (value, _) if dtype.is_float() => value.bits().bitcast(dtype.ty()),
                    (value, _) => value.bits().cast(dtype.ty()),
                },
                Step::Apply(function, terms) => {
                    dtype.narrow(function.trace(&terms.into_iter().flatten().map(number).collect::<Nodes>()))
                }
            });
        }
        result.store(result.start, &values[values.len() - 1..]);
    }
}

pub(crate) struct Formula {
    pub session: Session,
    /// What the inputs broadcast to.
    pub shape: Shape,
    pub steps: Steps,
    pub inputs: Vec<Tensor>,
    pub numbers: Vec<u64>,
}

/// Fills a tensor of some type with a formula's last step.
pub(crate) struct Evaluate;

impl Operation for Evaluate {
    type Operands<'a> = (&'a Formula, DType);
    type Output = Tensor;

    fn portable((formula, dtype): Self::Operands<'_>) -> Result<Tensor> {
        let mut values = Tensor::blank(&formula.session, &formula.shape, dtype)?;
        formula.job(&mut values)?.bits(formula.numbers.iter().copied()).run(&formula.steps).map(|()| values)
    }
}

impl Formula {
    pub fn with_shape(session: &Session, shape: &[usize]) -> Self {
        Self { session: session.clone(), shape: shape.into(), steps: vec![], inputs: vec![], numbers: vec![] }
    }

    /// Evaluates the term that `build` adds to an empty formula.
    pub fn compute(session: &Session, shape: &[usize], build: &dyn Fn(&mut Self) -> Result<Term>) -> Result<Tensor> {
        let mut formula = Self::with_shape(session, shape);
        let result = build(&mut formula)?;
        formula.evaluate(result)
    }

    /// Evaluates what `build` makes of the elements of some tensors, of which there is at least one.
    pub fn of<const N: usize>(
        tensors: [&Tensor; N],
        build: impl Fn(&mut Self, [Term; N]) -> Result<Term>,
    ) -> Result<Tensor> {
        let mut formula = Self::over(&tensors)?;
        let result = build(&mut formula, std::array::from_fn(|step| Term { step, dtype: tensors[step].dtype() }))?;
        formula.evaluate(result)
    }

    /// As [`Self::of`], by [`Self::evaluate_in_any_order`].
    pub fn in_any_order<const N: usize>(
        tensors: [&Tensor; N],
        build: impl Fn(&mut Self, [Term; N]) -> Result<Term>,
    ) -> Result<Tensor> {
        let mut formula = Self::over(&tensors)?;
        let result = build(&mut formula, std::array::from_fn(|step| Term { step, dtype: tensors[step].dtype() }))?;
        formula.evaluate_in_any_order(result)
    }

    /// One whose first steps are the elements of `tensors`.
    fn over(tensors: &[&Tensor]) -> Result<Self> {
        let mut formula = Self::with_shape(tensors[0].session(), &[]);
        tensors.iter().try_for_each(|tensor| formula.input(tensor).map(drop)).map(|()| formula)
    }

    fn push(&mut self, step: Step, dtype: DType) -> Term {
        self.steps.push((step, dtype));
        Term { step: self.steps.len() - 1, dtype }
    }

    pub fn input(&mut self, tensor: &Tensor) -> Result<Term> {
        context(&self.session).owns(tensor.session())?;
        self.shape = broadcast(&self.shape, tensor.shape())?;
        self.inputs.push(tensor.clone());
        Ok(self.push(Step::Input(self.inputs.len() - 1), tensor.dtype()))
    }

    pub fn number(&mut self, dtype: DType, number: impl Into<Number>) -> Result<Term> {
        self.numbers.push(number.into().bits(dtype)?);
        Ok(self.push(Step::Number(self.numbers.len() - 1), dtype))
    }

    /// The value of a term that is a number.
    pub fn known(&self, term: Term) -> Option<Number> {
        let (Step::Number(index), dtype) = self.steps[term.step] else { return None };
        Some(Number::from_bits(dtype, self.numbers[index]))
    }

    pub fn index(&mut self) -> Result<Term> {
        if self.shape.iter().product::<usize>() > u32::MAX as usize {
            let cause = format_args!("{:?} is over the limit of {} elements", self.shape, u32::MAX);
            return Err(Error::limit("count", cause));
        }
        Ok(self.push(Step::Index, DType::U32))
    }

    pub fn unary(&mut self, operation: Unary, x: Term) -> Result<Term> {
        Ok(self.push(Step::Unary(operation, x), operation.result_type(x.dtype)?))
    }

    pub fn binary(&mut self, operation: Binary, a: Term, b: Term) -> Result<Term> {
        a.dtype.require_same(b.dtype)?;
        Ok(self.push(Step::Binary(operation, a, b), operation.result_type(a.dtype)?))
    }

    /// `a` with a number on its right.
    pub fn with(&mut self, operation: Binary, a: Term, b: impl Into<Number>) -> Result<Term> {
        let b = self.number(a.dtype, b)?;
        self.binary(operation, a, b)
    }

    pub fn select(&mut self, condition: Term, then: Term, otherwise: Term) -> Result<Term> {
        ensure!(condition.dtype == DType::Bool, "select", "the condition holds {}, not bool", condition.dtype);
        then.dtype.require_same(otherwise.dtype)?;
        Ok(self.push(Step::Select([condition, then, otherwise]), then.dtype))
    }

    pub fn cast(&mut self, x: Term, dtype: DType) -> Term {
        if x.dtype == dtype { x } else { self.push(Step::Cast(x), dtype) }
    }

    pub fn bitcast(&mut self, x: Term, dtype: DType) -> Term {
        self.push(Step::Bitcast(x), dtype)
    }

    /// `function` of `terms`, and then of `numbers` in the type of the first term's arithmetic. It gives that term's type.
    pub fn apply(&mut self, function: Function, terms: &[Term], numbers: &[f64]) -> Result<Term> {
        let (dtype, mut arguments) = (terms[0].dtype, [None; MOST_ARGUMENTS]);
        function.check(terms.iter().map(|term| term.dtype))?;
        arguments.iter_mut().zip(terms).for_each(|(argument, &term)| *argument = Some(term));
        for (argument, &number) in arguments[terms.len()..].iter_mut().zip(numbers) {
            *argument = Some(self.number(dtype.widened(), number)?);
        }
        Ok(self.push(Step::Apply(function, arguments), dtype))
    }

    /// As [`Self::evaluate`], where the result lies in memory as its largest inputs do. So an image keeps its channels
    /// last from one convolution to the next.
    pub fn evaluate_in_any_order(mut self, result: Term) -> Result<Tensor> {
        let is_whole = |input: &&Tensor| input.shape() == &self.shape[..] && !input.layout.is_dense();
        let order =
            self.inputs.iter().filter(is_whole).map(|input| input.layout.order()).find(|order| !order.is_sorted());
        let Some(order) = order else { return self.evaluate(result) };
        for input in &mut self.inputs {
            *input = input.broadcast_to(&self.shape)?.ordered(&order);
        }
        self.shape = order.iter().map(|&axis| self.shape[axis]).collect();
        Ok(self.evaluate(result)?.restored(&order))
    }

    pub fn evaluate(mut self, result: Term) -> Result<Tensor> {
        if result.step + 1 < self.steps.len() {
            self.push(Step::Cast(result), result.dtype);
        }
        Evaluate::run(&self.session, (&self, result.dtype))
    }

    /// The job over the operands that [`Steps`] takes, for a result of its shape.
    pub fn job<'a>(&'a self, result: &'a mut Tensor) -> Result<Job<'a>> {
        let dense = Layout::dense(&self.shape);
        let job = Job::new(&self.session, &self.shape).write(result, &dense)?.count(&dense);
        self.inputs.iter().try_fold(job, |job, input| Ok(job.read(input, &input.layout.broadcast_to(&self.shape)?)))
    }
}
