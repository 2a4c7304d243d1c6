//! How an element lies in memory. It is the host's own layout on every device, so nothing is repacked.

use serde::{Deserialize, Serialize};

use super::Type;

/// One scalar of an element.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Field {
    /// Its first byte, a multiple of `bytes`.
    pub offset: usize,
    /// 1, 2, 4 or 8. A `Bool` is one byte; other narrow fields load zero-extended and store truncated.
    pub bytes: usize,
    /// Its type in a register.
    pub ty: Type,
}

/// The scalars of an element, in the order of their declaration.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Layout {
    /// The distance between elements.
    pub size: usize,
    /// The scalars.
    pub fields: Vec<Field>,
}

impl Layout {
    /// The layout of one scalar, as wide as its register.
    pub fn scalar(ty: Type) -> Self {
        let bytes = Self::scalar_bytes(ty);
        Self { size: bytes, fields: vec![Field { offset: 0, bytes, ty }] }
    }

    /// The type of each field.
    pub fn types(&self) -> impl Iterator<Item = Type> + Clone {
        self.fields.iter().map(|field| field.ty)
    }

    /// The boundary that an array of it starts on, which is that of its widest scalar.
    pub fn alignment(&self) -> usize {
        let widths = self.fields.iter().map(|field| field.bytes.min(Self::scalar_bytes(field.ty)));
        widths.fold(1, usize::max).next_power_of_two()
    }

    fn scalar_bytes(ty: Type) -> usize {
        if ty == Type::Bool { 1 } else { ty.bits() as usize / 8 }
    }

    /// Whether some bytes belong to no field.
    pub fn has_padding(&self) -> bool {
        self.fields.iter().map(|field| field.bytes).sum::<usize>() < self.size
    }

    /// Whether every field of every element of an array lies inside it, on its natural boundary.
    pub fn is_aligned(&self) -> bool {
        self.fields.iter().all(|&Field { offset, bytes, .. }| {
            offset.is_multiple_of(bytes) && self.size.is_multiple_of(bytes) && offset < self.size
        })
    }

    /// Whether a kernel can have an array of it: it has fields, each as wide as its type allows, aligned and apart.
    pub fn is_valid(&self) -> bool {
        let fits = |field: &Field| {
            field.bytes == Self::scalar_bytes(field.ty) || field.ty == Type::U32 && matches!(field.bytes, 1 | 2)
        };
        let mut fields = self.fields.clone();
        fields.sort_unstable_by_key(|field| field.offset);
        !fields.is_empty()
            && self.size <= i32::MAX as usize
            && fields.iter().all(fits)
            && self.is_aligned()
            && fields.windows(2).all(|pair| pair[0].offset + pair[0].bytes <= pair[1].offset)
    }
}
