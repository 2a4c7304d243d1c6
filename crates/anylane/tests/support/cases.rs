//! Folders of a model with sets of inputs and outputs, as the scripts write them.

use std::fs;
use std::path::Path;

use anylane::onnx::{Model, Value};
use anylane::prelude::*;
use anylane::tensor::{DType, Tensor};
use anylane::{bf16, f16};
use prost::Message;

/// A `TensorProto` whose elements are raw bytes.
#[derive(Message)]
struct Stored {
    #[prost(int64, repeated, tag = "1")]
    shape: Vec<i64>,
    #[prost(int32, tag = "2")]
    element: i32,
    #[prost(bytes = "vec", tag = "9")]
    raw: Vec<u8>,
}

fn read(session: &Session, path: &Path) -> Result<Tensor> {
    let stored = Stored::decode(&fs::read(path).unwrap()[..]).unwrap();
    let shape: Vec<usize> = stored.shape.iter().map(|&size| size as usize).collect();
    let codes = |dtype: DType, bits: usize| {
        let code = |at: usize| stored.raw[at * bits / 8] >> (at * bits % 8) & u8::MAX >> (8 - bits);
        Tensor::from_slice(session, &(0..shape.iter().product()).map(code).collect::<Vec<_>>(), &shape)?.bitcast(dtype)
    };
    macro_rules! words {
        ($word:ty, $convert:expr) => {{
            let words = stored.raw.as_chunks().0.iter().map(|&bytes| <$word>::from_le_bytes(bytes));
            Tensor::from_slice(session, &words.map($convert).collect::<Vec<_>>(), &shape)
        }};
        ($word:ty) => {
            words!($word, |word| word)
        };
    }
    match stored.element {
        1 => words!(f32),
        2 => words!(u8),
        3 => words!(i8),
        4 => words!(u16),
        5 => words!(i16),
        6 => words!(i32),
        7 => words!(i64),
        9 => words!(u8, |byte| byte != 0),
        10 => words!(u16, f16::from_bits),
        11 => words!(f64),
        12 => words!(u32),
        13 => words!(u64),
        16 => words!(u16, bf16::from_bits),
        17 => codes(DType::F8E4M3FN, 8),
        18 => codes(DType::F8E4M3FNUZ, 8),
        19 => codes(DType::F8E5M2, 8),
        20 => codes(DType::F8E5M2FNUZ, 8),
        21 => codes(DType::U4, 4),
        22 => codes(DType::I4, 4),
        23 => codes(DType::F4E2M1, 4),
        24 => codes(DType::F8E8M0, 8),
        25 => codes(DType::U2, 2),
        26 => codes(DType::I2, 2),
        other => panic!("{} has the type {other}", path.display()),
    }
}

/// The `kind`, which is `input` or `output`, of one of a case's sets of data. A sequence is a folder of tensors.
pub fn values(session: &Session, folder: &Path, set: usize, kind: &str) -> Result<Vec<Value>> {
    let value = |index: usize| {
        let path = folder.join(format!("test_data_set_{set}/{kind}_{index}"));
        let members = (0..).map(|index| path.join(format!("{index}.pb"))).take_while(|path| path.exists());
        match (path.with_extension("pb"), path.with_extension("none")) {
            (tensor, _) if tensor.exists() => Some(read(session, &tensor).map(Value::from)),
            (_, none) if none.exists() => Some(Ok(Value::None)),
            _ => path
                .exists()
                .then(|| members.map(|path| read(session, &path)).collect::<Result<_>>().map(Value::Sequence)),
        }
    };
    (0..).map_while(value).collect()
}

/// The outputs in order, for the inputs in order.
pub fn run(model: &Model, inputs: &[Value]) -> Result<Vec<Value>> {
    let named: Vec<_> = model.inputs().iter().map(|port| port.name()).zip(inputs.iter().cloned()).collect();
    Ok(model.run_values(&named)?.values().map(|(_, value)| value.clone()).collect())
}
