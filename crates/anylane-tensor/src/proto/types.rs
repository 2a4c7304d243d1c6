//! ONNX's numbers for the types of elements.

use anylane_core::{Error, ErrorExt, Result};

use crate::DType;

const NAMES: &str = "undefined float uint8 int8 uint16 int16 int32 int64 string bool float16 double uint32 uint64 \
    complex64 complex128 bfloat16 float8e4m3fn float8e4m3fnuz float8e5m2 float8e5m2fnuz uint4 int4 float4e2m1 \
    float8e8m0 uint2 int2 float6e2m3 float6e3m2";

pub(crate) fn code(dtype: DType) -> i32 {
    match dtype {
        DType::F32 => 1,
        DType::U8 => 2,
        DType::I8 => 3,
        DType::I32 => 6,
        DType::I64 => 7,
        DType::Bool => 9,
        DType::F16 => 10,
        DType::F64 => 11,
        DType::U32 => 12,
        DType::U64 => 13,
        DType::BF16 => 16,
        DType::U16 => 4,
        DType::I16 => 5,
        DType::F8E4M3FN => 17,
        DType::F8E4M3FNUZ => 18,
        DType::F8E5M2 => 19,
        DType::F8E5M2FNUZ => 20,
        DType::U4 => 21,
        DType::I4 => 22,
        DType::F4E2M1 => 23,
        DType::F8E8M0 => 24,
        DType::U2 => 25,
        DType::I2 => 26,
    }
}

/// The type, or in words what we lack.
pub(crate) fn lookup(number: i64) -> Result<DType, String> {
    let lacking = || match NAMES.split(' ').nth(number as usize) {
        Some(name) => format!("the type {name}"),
        None => format!("the type numbered {number}"),
    };
    DType::EVERY.iter().copied().find(|&dtype| i64::from(code(dtype)) == number).ok_or_else(lacking)
}

pub(crate) fn dtype_of(number: i64) -> Result<DType> {
    lookup(number).map_err(|lacking| Error::unsupported("load", format_args!("Anylane lacks {lacking}")))
}
