//! The device kernels, each in one typical form, for printing.

use anylane_core::Result;
use anylane_runtime::Target;

use crate::activation::Activation;
use crate::device::Role::{Counter, Input, Output};
use crate::device::{GROUP, VECTOR, source};
use crate::elementwise::{Step, Term, Unary};
use crate::gather::Take;
use crate::gemm::device::Variant;
use crate::gemm::pairwise::Pairwise;
use crate::join::Move;
use crate::matrix::kernels;
use crate::nn::attention::Undefined;
use crate::nn::attention::device::Attend;
use crate::nn::rows::Scaling;
use crate::nn::rows::device::Scale;
use crate::reduce::Reduction;
use crate::reduce::device::Reduce;
use crate::{DType, TensorElement};

/// Prints one kernel.
pub type Printer = fn(Target) -> Result<String>;

macro_rules! kernels {
    ($real:ident, $dtype:ident, $target:ident: $($name:literal => $text:expr,)*) => {
        &[$(($name, {
            #[allow(unused_variables)]
            fn print<$real: anylane_kernel::lang::Float + TensorElement>($target: Target) -> Result<String> {
                let $dtype = $real::DTYPE;
                $text
            }
            [print::<f32>, print::<f64>]
        })),*]
    };
}

/// The name of each kernel, with its printers for `f32` and for `f64`.
pub const KERNELS: &[(&str, [Printer; 2])] = kernels! { T, dtype, target:
    "fill" => source(&vec![(Step::Number(0), dtype)], 1, &[Output(dtype, 1), Counter], target),
    "add" => kernels::add::<T>().source(target),
    "scale" => kernels::scale::<T>().source(target),
    "scale-in-place" => kernels::scale_in_place::<T>().source(target),
    "matmul" => Variant::SmallTiles.kernel::<T>().source(target),
    "matmul-large" => Variant::LargeTiles.kernel::<T>().source(target),
    "matmul-thin" => Variant::Thin.kernel::<T>().source(target),
    "matmul-deep" => Variant::Deep.kernel::<T>().source(target),
    "copy" => source(&Move, 1, &[Input(dtype, 1), Output(dtype, 1)], target),
    "gather" => source(&Take, 1, &[Input(dtype, 1), Input(DType::U32, 1), Output(dtype, 1)], target),
    "sum" => source(&Reduce(Reduction::Sum), GROUP, &[Input(dtype, VECTOR), Counter, Output(dtype, 1)], target),
    "gelu" => {
        let gelu = Step::Unary(Unary::Activate(Activation::Gelu), Term { step: 0, dtype });
        source(&vec![(Step::Input(0), dtype), (gelu, dtype)], 1, &[Output(dtype, 1), Counter, Input(dtype, 1)], target)
    },
    "softmax" => rows(Scaling::Softmax, dtype, 1, target),
    "layer-norm" => rows(Scaling::LayerNorm, dtype, 3, target),
    "attention" => {
        let rows = Input(dtype, VECTOR);
        let roles = [Output(dtype, VECTOR), rows, rows, rows, Counter, Input(dtype, 1)];
        source(&Attend { vectors: [16; 2], undefined: Undefined::Zeros }, 4, &roles, target)
    },
    "distances" => source(&Pairwise::Distances, 1, &[Output(dtype, 1), Input(dtype, 1), Input(dtype, 1)], target),
};

/// For rows of 1,024.
fn rows(scaling: Scaling, dtype: DType, inputs: usize, target: Target) -> Result<String> {
    let roles = [vec![Output(dtype, VECTOR)], vec![Input(dtype, VECTOR); inputs]].concat();
    source(&Scale { scaling, held: Some(8) }, 32, &roles, target)
}
