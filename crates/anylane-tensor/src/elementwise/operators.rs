//! Rust's operators on tensors, whether borrowed or owned.

use std::borrow::Borrow;
use std::ops;
use std::sync::Arc;

use anylane_core::{Error, ErrorExt, Result};
use anylane_runtime::internal::Bytes;

use super::methods::{AsOperand, binary};
use super::{Binary, TensorOperand, Unary};
use crate::Tensor;
use crate::tensor::Storage;

impl Tensor {
    /// Becomes `result`, which has this shape; or else a tensor whose every use is that error.
    fn become_or_fail(&mut self, result: Result<Self>) {
        let failure = match result {
            Ok(result) if result.shape() == self.shape() => return *self = result,
            Ok(result) => Error::argument(
                "assign",
                format_args!("a result of {:?} does not fit {:?}", result.shape(), self.shape()),
            ),
            Err(failure) => failure,
        };
        // A session that cannot even do this fails each use by itself.
        if let Ok(bytes) = Bytes::blank(self.session(), 0, self.dtype.size()) {
            self.storage = Arc::new(Storage::failed(bytes, failure));
        }
    }
}

macro_rules! operators {
    (@for $tensor:ty, $name:ident $method:ident $operation:ident $($left:ty)*) => {
        impl<R: TensorOperand> ops::$name<R> for $tensor {
            type Output = Result<Tensor>;

            fn $method(self, other: R) -> Self::Output {
                binary(stringify!($method), Binary::$operation, self.borrow(), other.operand(), false)
            }
        }

        $(impl ops::$name<$tensor> for $left {
            type Output = Result<Tensor>;

            fn $method(self, tensor: $tensor) -> Self::Output {
                binary(stringify!($method), Binary::$operation, tensor.borrow(), self.operand(), true)
            }
        })*
    };
    ($($name:ident $method:ident $assign:ident $assign_method:ident $operation:ident $($left:ty)*;)*) => {$(
        operators!(@for &Tensor, $name $method $operation $($left)*);
        operators!(@for Tensor, $name $method $operation $($left)*);

        impl<R: TensorOperand> ops::$assign<R> for Tensor {
            fn $assign_method(&mut self, other: R) {
                self.become_or_fail(binary(stringify!($method), Binary::$operation, self, other.operand(), false));
            }
        }
    )*};
}

// With one type of float and one of integer on the left, a literal there has a type at once.
operators! {
    Add add AddAssign add_assign Add f64 i64;
    Sub sub SubAssign sub_assign Sub f64 i64;
    Mul mul MulAssign mul_assign Mul f64 i64;
    Div div DivAssign div_assign Div f64 i64;
    Rem rem RemAssign rem_assign Rem f64 i64;
    BitAnd bitand BitAndAssign bitand_assign And;
    BitOr bitor BitOrAssign bitor_assign Or;
    BitXor bitxor BitXorAssign bitxor_assign Xor;
}

macro_rules! prefixes {
    ($($tensor:ty: $name:ident $method:ident),*) => {$(
        impl ops::$name for $tensor {
            type Output = Result<Tensor>;

            fn $method(self) -> Self::Output {
                self.unary(stringify!($method), Unary::$name)
            }
        }
    )*};
}
prefixes!(&Tensor: Neg neg, Tensor: Neg neg, &Tensor: Not not, Tensor: Not not);
