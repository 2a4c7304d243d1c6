//! The element types that are read, and their conversion to floats.

use npyz::half::f16;
use npyz::{AutoSerialize, Endianness, TypeChar, TypeStr};

/// `f32` or `f64`. Each conversion rounds once, to the nearest, as NumPy's `astype` does.
pub trait Float: AutoSerialize + Copy + Default + From<f32> + From<i16> + From<u16> {
    fn from_signed(value: i64) -> Self;
    fn from_unsigned(value: u64) -> Self;
    fn from_double(value: f64) -> Self;
    fn to_native_bytes(values: &[Self], bytes: &mut [u8]);
}

macro_rules! float {
    ($($float:ty),*) => {$(
        impl Float for $float {
            fn from_signed(value: i64) -> Self {
                value as Self
            }

            fn from_unsigned(value: u64) -> Self {
                value as Self
            }

            fn from_double(value: f64) -> Self {
                value as Self
            }

            fn to_native_bytes(values: &[Self], bytes: &mut [u8]) {
                for (to, value) in bytes.as_chunks_mut().0.iter_mut().zip(values) {
                    *to = value.to_ne_bytes();
                }
            }
        }
    )*};
}

float!(f32, f64);

#[derive(Clone, Copy)]
enum Kind {
    Bool,
    I8,
    U8,
    I16,
    U16,
    I32,
    U32,
    I64,
    U64,
    F16,
    F32,
    F64,
}

/// How a file stores each element.
#[derive(Clone, Copy)]
pub struct Element {
    kind: Kind,
    size: usize,
    big_endian: bool,
}

impl Element {
    pub fn new(type_string: &TypeStr) -> Result<Self, String> {
        let size = type_string.size_field();
        let kind = match (type_string.type_char(), size) {
            (TypeChar::Bool, 1) => Kind::Bool,
            (TypeChar::Int, 1) => Kind::I8,
            (TypeChar::Uint, 1) => Kind::U8,
            (TypeChar::Int, 2) => Kind::I16,
            (TypeChar::Uint, 2) => Kind::U16,
            (TypeChar::Int, 4) => Kind::I32,
            (TypeChar::Uint, 4) => Kind::U32,
            (TypeChar::Int, 8) => Kind::I64,
            (TypeChar::Uint, 8) => Kind::U64,
            (TypeChar::Float, 2) => Kind::F16,
            (TypeChar::Float, 4) => Kind::F32,
            (TypeChar::Float, 8) => Kind::F64,
            _ => return Err(Self::unsupported(&type_string.to_string())),
        };
        Ok(Self { kind, size: size as usize, big_endian: type_string.endianness() == Endianness::Big })
    }

    /// The message for a type string, such as `<c16`, that is not one of those read.
    pub fn unsupported(type_string: &str) -> String {
        let contents = match type_string.trim_start_matches(['<', '>', '|']).as_bytes() {
            b"f12" | b"f16" => "long doubles",
            [b'c', ..] => "complex numbers",
            [b'O', ..] => "pickled Python objects",
            [b'S' | b'a' | b'U', ..] => "strings",
            [b'M' | b'm', ..] => "dates or durations",
            [b'V', ..] => "raw bytes",
            _ => "an unknown type",
        };
        format!("it holds {contents} ({type_string:?}); only booleans, integers and floats of up to 64 bits are read")
    }

    /// The size in bytes.
    pub fn size(self) -> usize {
        self.size
    }

    pub fn is_float(self) -> bool {
        matches!(self.kind, Kind::F16 | Kind::F32 | Kind::F64)
    }

    /// Whether `f32` holds every value of this type.
    pub fn fits_single(self) -> bool {
        self.size <= if self.is_float() { 4 } else { 2 }
    }

    /// Appends the elements in `bytes` to `values`.
    pub fn convert<T: Float>(self, bytes: &[u8], values: &mut Vec<T>) {
        macro_rules! each {
            ($stored:ty, $convert:expr) => {{
                let elements = bytes.as_chunks().0.iter().copied();
                if self.big_endian {
                    values.extend(elements.map(<$stored>::from_be_bytes).map($convert))
                } else {
                    values.extend(elements.map(<$stored>::from_le_bytes).map($convert))
                }
            }};
        }
        match self.kind {
            Kind::Bool => each!(u8, |byte| T::from(u16::from(byte != 0))),
            Kind::I8 => each!(i8, |value| T::from(i16::from(value))),
            Kind::U8 => each!(u8, |value| T::from(u16::from(value))),
            Kind::I16 => each!(i16, T::from),
            Kind::U16 => each!(u16, T::from),
            Kind::I32 => each!(i32, |value| T::from_signed(value.into())),
            Kind::U32 => each!(u32, |value| T::from_signed(value.into())),
            Kind::I64 => each!(i64, T::from_signed),
            Kind::U64 => each!(u64, T::from_unsigned),
            Kind::F16 => each!(f16, |value| T::from(value.to_f32_const())),
            Kind::F32 => each!(f32, T::from),
            Kind::F64 => each!(f64, T::from_double),
        }
    }
}
