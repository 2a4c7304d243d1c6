//! The operations of neural networks.

mod activation;
pub(crate) mod attention;
mod distance;
mod normalize;
pub(crate) mod quantize;
pub(crate) mod resize;
pub(crate) mod rows;
pub(crate) mod sample;
pub(crate) mod window;

pub(crate) use self::activation::Activate;
pub(crate) use self::quantize::Quantize;
pub use activation::{Gelu, gelu, relu, sigmoid, silu};
pub use attention::{Attention, attention};
pub use distance::{Metric, distances};
pub use normalize::{group_norm, log_softmax};
pub use quantize::{Quantized, dequantize, integer_matmul, quantize, quantize_with};
pub use resize::{Interpolation, interpolate};
pub use rows::{layer_norm, rms_norm, softmax};
pub use window::{
    Window, Window1d, Window3d, WindowOf, average_pool2d, conv_transpose1d, conv_transpose2d, conv_transpose3d, conv1d,
    conv2d, conv3d, max_pool2d,
};
