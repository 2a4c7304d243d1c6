//! ONNX models, on any back end.
//!
//! ```no_run
//! use anylane::onnx::Model;
//! use anylane::prelude::*;
//! use anylane::tensor::{DType, Tensor};
//!
//! let session = Session::auto()?;
//! let model = Model::load(&session, "model.onnx")?;
//! let ids = Tensor::from_slice(&session, &[101i64, 7592, 102], &[1, 3])?;
//! let (mask, types) = (Tensor::ones(&session, &[1, 3], DType::I64)?, Tensor::zeros(&session, &[1, 3], DType::I64)?);
//! let outputs = model.run(&[("input_ids", &ids), ("attention_mask", &mask), ("token_type_ids", &types)])?;
//! println!("{}", outputs["last_hidden_state"]);
//! # Ok::<(), Error>(())
//! ```

pub use anylane_tensor::onnx::{Model, Outputs, Port, Profile, Value};
