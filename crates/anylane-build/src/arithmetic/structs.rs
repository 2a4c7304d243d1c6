//! The C types of the arithmetic, each of which is some 32-bit words.

use crate::Limbs;

#[derive(Clone)]
pub(super) enum CType {
    Word,
    Bool,
    /// An element of the prime field of this name, in this many words.
    Prime(String, usize),
    /// A struct of this name, with these members of one type.
    Struct(String, &'static [&'static str], Box<CType>),
}

impl CType {
    pub fn name(&self) -> &str {
        match self {
            Self::Word => "uint",
            Self::Bool => "bool",
            Self::Prime(name, _) | Self::Struct(name, ..) => name,
        }
    }

    pub fn words(&self) -> usize {
        match self {
            Self::Word | Self::Bool => 1,
            Self::Prime(_, words) => *words,
            Self::Struct(_, members, ctype) => members.len() * ctype.words(),
        }
    }

    pub fn declaration(&self, limbs: Limbs) -> String {
        match self {
            Self::Word | Self::Bool => String::new(),
            Self::Prime(name, words) => {
                let (limb, bits) = if limbs == Limbs::Bits32 { ("uint", 32) } else { ("ulong", 64) };
                let sizes = [("LIMB_BITS", bits), ("LIMBS", 32 * words / bits), ("BITS", 32 * words)];
                let macros: String = sizes.map(|(what, size)| format!("#define {name}_{what} {size}\n")).concat();
                format!(
                    "{macros}typedef {limb} {name}_limb;\ntypedef struct {{ {limb} val[{name}_LIMBS]; }} {name};\ntypedef {name} {name}_repr;\n"
                )
            }
            Self::Struct(name, members, ctype) => {
                format!("typedef struct {{ {} {}; }} {name};\n", ctype.name(), members.join(", "))
            }
        }
    }

    /// An expression for each word of the variable `place`.
    pub fn read(&self, limbs: Limbs, place: &str) -> Vec<String> {
        let word = |index: usize| match limbs {
            Limbs::Bits32 => format!("{place}.val[{index}]"),
            Limbs::Bits64 => format!("(uint)({place}.val[{}] >> {})", index / 2, index % 2 * 32),
        };
        match self {
            Self::Word | Self::Bool => vec![place.into()],
            Self::Prime(_, words) => (0..*words).map(word).collect(),
            Self::Struct(_, members, ctype) => {
                members.iter().flat_map(|member| ctype.read(limbs, &format!("{place}.{member}"))).collect()
            }
        }
    }

    /// An initialiser from the next of `words`.
    pub fn value(&self, limbs: Limbs, words: &mut dyn Iterator<Item = String>) -> String {
        let mut next = || words.next().unwrap_or_default();
        match self {
            Self::Word => next(),
            Self::Bool => format!("{} != 0u", next()),
            Self::Prime(_, count) => {
                let parts: Vec<_> = match limbs {
                    Limbs::Bits32 => (0..*count).map(|_| next()).collect(),
                    Limbs::Bits64 => (0..count / 2).map(|_| format!("{} | (ulong){} << 32", next(), next())).collect(),
                };
                format!("{{{{{}}}}}", parts.join(", "))
            }
            Self::Struct(_, members, ctype) => {
                format!("{{{}}}", members.iter().map(|_| ctype.value(limbs, words)).collect::<Vec<_>>().join(", "))
            }
        }
    }
}
