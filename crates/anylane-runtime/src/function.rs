//! Kernels that compute each element of their outputs on its own.

use std::fmt;
use std::marker::PhantomData;
use std::panic::Location;

use anylane_core::{Error, ErrorExt, Result, during};
use anylane_kernel::lang::{Columns, Element, IntoVal, Planes, Sources, Val, Vals, Volumes, define};

use crate::arguments::{Argument, List, Results};
use crate::untyped::{UntypedKernel, Wrapper};
use crate::{Grid, Grid3d, Session, Sink, Source, Target, launch};

/// A closure that gives an `Out` for each index, traced once and compiled for each session on its first run there.
///
/// `In` and `Out` are element types, or tuples of them for several inputs and outputs. A `Config` is passed with
/// each run, and changing it compiles nothing. A closure that misuses the language makes every run an error that
/// names its line.
pub struct Function<In, Out, Config = ()> {
    kernel: UntypedKernel,
    types: PhantomData<fn(In, Config) -> Out>,
}

impl<In, Out> Function<In, Out> {
    /// Applies `function` to each element, or to the tuple of the elements at each index of several inputs.
    #[track_caller]
    pub fn map<V: Vals<Plain = In>, R: IntoVal<Val: Vals<Plain = Out>>>(function: impl FnOnce(V) -> R) -> Self {
        Self::map_with(|_, values| function(values))
    }

    /// Runs it on slices, giving a `Vec`, or on buffers, giving a [`Buffer`](crate::Buffer).
    pub fn run<S: Source<In>>(&self, session: &Session, inputs: S) -> Result<Out::In<S::Residence>>
    where
        Out: Columns,
    {
        self.run_with(session, inputs, &())
    }

    /// Runs it into outputs of the right length that the caller has already.
    pub fn run_into(&self, session: &Session, inputs: impl Source<In>, outputs: impl Sink<Out>) -> Result<()> {
        self.run_with_into(session, inputs, &(), outputs)
    }
}

impl<T> Function<T, T> {
    /// Replaces each element with its result. The closure may read only that one, as those of `map` do.
    pub fn run_in_place(&self, session: &Session, values: impl Sink<T>) -> Result<()> {
        self.run_with_in_place(session, values, &())
    }
}

impl<T, Config: Element> Function<T, T, Config> {
    /// As [`run_in_place`](Function::run_in_place), with a configuration.
    pub fn run_with_in_place(&self, session: &Session, values: impl Sink<T>, config: &Config) -> Result<()> {
        during("run", || {
            let (mut list, kernel) = (List::default(), self.kernel.in_place()?);
            values.add_to(&mut list);
            let len = count_results(&kernel, &list)?;
            check_outputs(&list.arguments, len)?;
            kernel.launch(session, len, &list, &launch::leaves(config))
        })
    }
}

impl<In, Out, Config> Wrapper for Function<In, Out, Config> {
    fn wrap(kernel: UntypedKernel) -> Self {
        Self { kernel, types: PhantomData }
    }

    fn untyped(&self) -> &UntypedKernel {
        &self.kernel
    }
}

impl<In, Out, Config: Element> Function<In, Out, Config> {
    /// As [`map`](Function::map), with a configuration.
    #[track_caller]
    pub fn map_with<V: Vals<Plain = In>, R: IntoVal<Val: Vals<Plain = Out>>>(
        function: impl FnOnce(Val<Config>, V) -> R,
    ) -> Self {
        Self::wrap(UntypedKernel::new(define::map(|config, values| function(config, values).into_val())))
    }

    /// Calls `function` with each index of the first input, and the inputs, which it may read anywhere. One that
    /// needs no configuration takes a `Val<()>`. A run on [`Indices`](crate::Indices) has a length of its own.
    #[track_caller]
    pub fn for_each_index<S: Sources<Elements = In>, R: IntoVal<Val: Vals<Plain = Out>>>(
        function: impl FnOnce(Val<Config>, Val<u32>, S) -> R,
    ) -> Self {
        let site = Location::caller();
        Self::wrap(UntypedKernel::new(define::indexed(|config, index| {
            function(config, index, S::declare(site)).into_val()
        })))
    }

    /// As [`run`](Function::run), with a configuration.
    pub fn run_with<S: Source<In>>(
        &self,
        session: &Session,
        inputs: S,
        config: &Config,
    ) -> Result<Out::In<S::Residence>>
    where
        Out: Columns,
    {
        during("run", || {
            let mut list = List::default();
            inputs.add_to(&mut list);
            let len = count_results(&self.kernel, &list)?;
            self.kernel.check_sizes(session, len, &list)?;
            let are_overwritten =
                session.0.cores_for_work().is_some() && self.kernel.overwrites_from(list.arguments.len());
            // The list points into `outputs`, which outlive the launch.
            let outputs =
                Out::allocate::<S::Residence, _>(&mut Results { session, len, are_overwritten, list: &mut list })?;
            self.kernel.launch(session, len, &list, &launch::leaves(config)).map(|()| outputs)
        })
    }

    /// As [`run_into`](Function::run_into), with a configuration.
    pub fn run_with_into(
        &self,
        session: &Session,
        inputs: impl Source<In>,
        config: &Config,
        outputs: impl Sink<Out>,
    ) -> Result<()> {
        during("run", || {
            let mut list = List::default();
            inputs.add_to(&mut list);
            let (len, inputs) = (count_results(&self.kernel, &list)?, list.arguments.len());
            outputs.add_to(&mut list);
            check_outputs(&list.arguments[inputs..], len)?;
            self.kernel.launch(session, len, &list, &launch::leaves(config))
        })
    }

    /// The kernel in another language.
    pub fn source(&self, target: Target) -> Result<String> {
        self.kernel.source(target)
    }
}

fn check_outputs(outputs: &[Argument<'_>], len: usize) -> Result<()> {
    let Some((number, output)) = (1..).zip(outputs).find(|(_, output)| output.len != len) else { return Ok(()) };
    let cause = format_args!("output {number} has {} elements, and there are {len} results", output.len);
    Err(Error::argument("run", cause))
}

/// The number of results for these inputs.
fn count_results(kernel: &UntypedKernel, list: &List<'_>) -> Result<usize> {
    let equal_lengths = kernel.program()?.equal_lengths;
    let len = list.len.or(list.arguments.first().map(|first| first.len)).unwrap_or(0);
    if let Some((number, input)) = (1..).zip(&list.arguments).find(|(_, input)| equal_lengths && input.len != len) {
        let first = if list.len.is_some() { "there are to be" } else { "input 1 has" };
        let cause = format_args!("{first} {len} elements, and input {number} has {}", input.len);
        return Err(Error::argument("run", cause));
    }
    match list.width {
        Some(width) if !len.is_multiple_of(width) => {
            Err(Error::argument("run", format_args!("{len} elements are not whole rows of {width}")))
        }
        Some(width) if len > 0 && list.height.is_some_and(|height| !(len / width).is_multiple_of(height)) => {
            let cause = format_args!("{} rows are not whole layers of {}", len / width, list.height.unwrap_or(0));
            Err(Error::argument("run", cause))
        }
        Some(width) if len > 0 && width.max(len / width) > i32::MAX as usize => {
            Err(Error::limit("run", format_args!("a grid has at most {} rows and columns", i32::MAX)))
        }
        _ => Ok(len),
    }
}

impl<In, Out, Config: Element> Function<Grid<In>, Out, Config> {
    /// Calls `function` with each column `x` and row `y` of a [`Grid`], and the inputs, which it may read anywhere.
    #[track_caller]
    pub fn for_each_xy<P: Planes<Elements = In>, R: IntoVal<Val: Vals<Plain = Out>>>(
        function: impl FnOnce(Val<Config>, Val<i32>, Val<i32>, P) -> R,
    ) -> Self {
        let site = Location::caller();
        Self::wrap(UntypedKernel::new(define::planar(|config, x, y| {
            function(config, x, y, P::declare(site)).into_val()
        })))
    }
}

impl<In, Out, Config: Element> Function<Grid3d<In>, Out, Config> {
    /// As [`for_each_xy`](Function::for_each_xy), for each column `x`, row `y` and layer `z` of a [`Grid3d`].
    #[track_caller]
    pub fn for_each_xyz<V: Volumes<Elements = In>, R: IntoVal<Val: Vals<Plain = Out>>>(
        function: impl FnOnce(Val<Config>, Val<i32>, Val<i32>, Val<i32>, V) -> R,
    ) -> Self {
        let site = Location::caller();
        Self::wrap(UntypedKernel::new(define::spatial(|config, [x, y, z]| {
            function(config, x, y, z, V::declare(site)).into_val()
        })))
    }
}

impl<Out, Config: Element> Function<usize, Out, Config> {
    /// Calls `function` with each index below a length, which a run takes in the place of inputs.
    #[track_caller]
    pub fn generate<R: IntoVal<Val: Vals<Plain = Out>>>(function: impl FnOnce(Val<Config>, Val<u32>) -> R) -> Self {
        Self::wrap(UntypedKernel::new(define::indexed(|config, index| function(config, index).into_val())))
    }
}

/// Clones share what has been compiled.
impl<In, Out, Config> Clone for Function<In, Out, Config> {
    fn clone(&self) -> Self {
        Self::wrap(self.kernel.clone())
    }
}

impl<In, Out, Config> fmt::Debug for Function<In, Out, Config> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Function({} -> {})", std::any::type_name::<In>(), std::any::type_name::<Out>())
    }
}
