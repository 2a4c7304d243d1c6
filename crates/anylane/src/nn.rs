//! The operations of neural networks, on [tensors](crate::tensor).
//!
//! ```
//! use anylane::nn::{self, Attention, Gelu};
//! use anylane::prelude::*;
//! use anylane::tensor::{DType, Tensor};
//!
//! let session = Session::auto()?;
//! let tokens = Tensor::from_slice(&session, &[1.0f32, 2.0, 4.0, 3.0], &[2, 2])?;
//! let (gain, bias) = (Tensor::ones(&session, &[2], DType::F32)?, Tensor::zeros(&session, &[2], DType::F32)?);
//! let hidden = nn::gelu(&nn::layer_norm(&tokens, &gain, &bias, 1e-5)?, Gelu::Tanh)?;
//!
//! // The first token sees only itself.
//! let attended = Attention::new().causal(true).apply(&hidden, &hidden, &tokens, None)?;
//! assert_eq!(attended.slice(0, ..1)?.to_vec::<f32>()?, [1.0, 2.0]);
//! # Ok::<(), Error>(())
//! ```

pub use anylane_tensor::nn::{
    Attention, Gelu, Interpolation, Metric, Quantized, Window, Window1d, Window3d, WindowOf, attention, average_pool2d,
    conv_transpose1d, conv_transpose2d, conv_transpose3d, conv1d, conv2d, conv3d, dequantize, distances, gelu,
    group_norm, integer_matmul, interpolate, layer_norm, log_softmax, max_pool2d, quantize, quantize_with, relu,
    rms_norm, sigmoid, silu, softmax,
};
