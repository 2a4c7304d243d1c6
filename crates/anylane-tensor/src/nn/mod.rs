//! The operations of neural networks.

mod activation;
pub(crate) mod attention;
mod distance;
pub(crate) mod quantize;
pub(crate) mod rows;
pub(crate) mod window;

pub(crate) use self::activation::Activate;
pub(crate) use self::quantize::Quantize;
pub use activation::{Gelu, gelu, relu, sigmoid, silu};
pub use attention::{Attention, attention};
pub use distance::{Metric, distances};
pub use quantize::{Quantized, dequantize, integer_matmul, quantize, quantize_with};
pub use rows::{layer_norm, rms_norm, softmax};
pub use window::{Window, average_pool2d, conv2d, max_pool2d};
