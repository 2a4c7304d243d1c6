//! A user's closure, mapped over tensors.

use anylane_core::{Error, ErrorExt, Result, during};
use anylane_kernel::for_each_tuple;
use anylane_kernel::lang::{Flatten, IntoVal, Val, Vals};
use anylane_kernel::trace::{Node, Nodes};

use super::Formula;
use crate::{DType, Tensor, TensorElement};

/// The tensors for a closure that takes `V`: one for a `Val`, and a tuple for a tuple.
pub trait TensorArguments<V> {
    #[doc(hidden)]
    fn list(&self) -> Vec<(&Tensor, DType)>;
}

impl<T: TensorElement> TensorArguments<Val<T>> for &Tensor {
    fn list(&self) -> Vec<(&Tensor, DType)> {
        vec![(self, T::DTYPE)]
    }
}

macro_rules! tuple {
    (@tensor $member:ident) => { &Tensor };
    ($($member:ident $index:tt $_spare:ident),*) => {
        impl<$($member: TensorElement),*> TensorArguments<($(Val<$member>,)*)> for ($(tuple!(@tensor $member),)*) {
            fn list(&self) -> Vec<(&Tensor, DType)> {
                vec![$((self.$index, $member::DTYPE)),*]
            }
        }
    };
}
for_each_tuple!(tuple);

impl Tensor {
    /// Applies a closure of the kernel language to each element, in one kernel.
    ///
    /// The closure is traced at each call, and compiled only if it traces to something new. A number that it captures
    /// is part of that: pass one that changes as a tensor of one element, to [`zip_map`](Self::zip_map).
    pub fn map<T: TensorElement, R: TensorElement, I: IntoVal<Val = Val<R>>>(
        &self,
        function: impl Fn(Val<T>) -> I,
    ) -> Result<Self> {
        during("map", || Self::zip_map(self, function))
    }

    /// As [`map`](Self::map), over a tuple of up to eight tensors of any types, which are broadcast together.
    pub fn zip_map<V: Vals, R: TensorElement, I: IntoVal<Val = Val<R>>>(
        tensors: impl TensorArguments<V>,
        function: impl Fn(V) -> I,
    ) -> Result<Self> {
        during("zip_map", || {
            mapped(&tensors.list(), R::DTYPE, &|nodes| function(V::from_nodes(nodes)).into_val().nodes())
        })
    }
}

fn mapped(tensors: &[(&Tensor, DType)], dtype: DType, function: &dyn Fn(&[Node]) -> Nodes) -> Result<Tensor> {
    let session = tensors.first().ok_or_else(|| Error::argument("map", "there are no tensors"))?.0.session();
    let mut formula = Formula::with_shape(session, &[]);
    for (number, &(tensor, taken)) in (1..).zip(tensors) {
        let held = formula.input(tensor)?.dtype;
        ensure!(held == taken, "map", "tensor {number} holds {held}, and the closure takes {taken}");
    }
    let mut values = Tensor::blank(session, &formula.shape, dtype)?;
    formula.job(&mut values)?.run_closure(&|frame| {
        let (result, inputs) = (frame.accesses[0], &frame.accesses[2..]);
        result
            .store(result.start, &function(&inputs.iter().map(|input| input.load(input.start)[0]).collect::<Nodes>()));
    })?;
    Ok(values)
}
