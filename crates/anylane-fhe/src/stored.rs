//! The frame around every stored key and ciphertext.
//!
//! It is the magic word, a tag of 8 bytes for the kind, the format's version in 4 bytes, the contents' length in 8, the
//! contents, and the SHA-256 of all that. Numbers are little-endian.

use std::fmt::Display;
use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;

use anylane_core::file::MAGIC;
use anylane_core::memory::vec_with_capacity;
use anylane_core::{Error, ErrorExt, Result, during, file};
use sha2::{Digest, Sha256};
use zeroize::Zeroizing;

use crate::words::Word;

/// What is written. Every earlier one is read.
const VERSION: u32 = 2;
const HEADER: usize = 28;
const CHECKSUM: usize = 32;
/// A buffer starts with room for this many bytes, so that one for a secret never moves and leaves no copy. The largest
/// is CKKS's at degree 65536, with a byte for each coefficient and under 1 KiB besides.
const ROOM_FOR_SECRETS: usize = 65 << 10;

/// The parameters that a reader accepts.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Accept {
    Secure,
    /// The tiny ones of tests too.
    Any,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Kind(&'static [u8; 8], &'static str);

impl Kind {
    pub const TFHE_CLIENT: Self = Self(b"TFHE-SEC", "a TFHE client key");
    pub const TFHE_SERVER: Self = Self(b"TFHE-SRV", "a TFHE server key");
    pub const TFHE_BITS: Self = Self(b"TFHE-BIT", "TFHE bits");
    pub const TFHE_DIGIT: Self = Self(b"TFHE-DIG", "a TFHE digit");
    pub const CKKS_CLIENT: Self = Self(b"CKKS-SEC", "a CKKS client key");
    pub const CKKS_PUBLIC: Self = Self(b"CKKS-PUB", "a CKKS public key");
    pub const CKKS_SERVER: Self = Self(b"CKKS-SRV", "a CKKS server key");
    pub const CKKS_SLOTS: Self = Self(b"CKKS-VEC", "a CKKS ciphertext");

    fn of(bytes: &[u8]) -> Option<Self> {
        let tag = bytes.strip_prefix(MAGIC)?.get(..8)?;
        let tfhe = [Self::TFHE_CLIENT, Self::TFHE_SERVER, Self::TFHE_BITS, Self::TFHE_DIGIT];
        let ckks = [Self::CKKS_CLIENT, Self::CKKS_PUBLIC, Self::CKKS_SERVER, Self::CKKS_SLOTS];
        tfhe.into_iter().chain(ckks).find(|kind| kind.0 == tag)
    }

    fn is_secret(self) -> bool {
        self == Self::TFHE_CLIENT || self == Self::CKKS_CLIENT
    }

    /// The version, and the length of the whole, from its start.
    fn header(self, bytes: &[u8]) -> Result<(u32, u64)> {
        if bytes.is_empty() {
            return Err(damaged(format_args!("it is empty, and not {}", self.1)));
        }
        if !MAGIC.starts_with(&bytes[..bytes.len().min(MAGIC.len())]) {
            return Err(damaged(format_args!("it is not {}, or any other file of Anylane's", self.1)));
        }
        let header = bytes.get(16..HEADER).ok_or_else(|| damaged("it is truncated within its header"))?;
        match (Self::of(bytes), word::<u32>(&header[..4]), word::<u64>(&header[4..])) {
            (Some(kind), ..) if kind != self => Err(damaged(format_args!("it holds {}, not {}", kind.1, self.1))),
            (None, ..) => {
                Err(damaged(format_args!("it is not {}: it is altered, or of a kind from a later release", self.1)))
            }
            (_, version, _) if !(1..=VERSION).contains(&version) => {
                Err(damaged(format_args!("it is in format {version}, and this release reads formats 1 to {VERSION}")))
            }
            (_, version, len) => Ok((version, len.saturating_add((HEADER + CHECKSUM) as u64))),
        }
    }

    /// Lets `contents` read all that is in the frame.
    pub fn read<T>(self, bytes: &[u8], accept: Accept, contents: &dyn Fn(&mut Reader<'_>) -> Result<T>) -> Result<T> {
        during("load", || {
            let ((version, stated), found) = (self.header(bytes)?, bytes.len() as u64);
            check_whole(found, stated)?;
            let (framed, checksum) = bytes.split_at(bytes.len() - CHECKSUM);
            if found > stated || Sha256::digest(framed)[..] != *checksum {
                return Err(damaged("it is altered: its checksum does not match"));
            }
            let mut reader = Reader { rest: &framed[HEADER..], version, accept };
            let value = contents(&mut reader)?;
            if reader.rest.is_empty() { Ok(value) } else { Err(damaged("it is damaged: it holds more than it should")) }
        })
    }

    /// Frames what `contents` writes.
    pub fn write(self, contents: &dyn Fn(&mut Writer) -> Result<()>) -> Result<Vec<u8>> {
        let mut writer = Writer(vec_with_capacity(if self.is_secret() { ROOM_FOR_SECRETS } else { 0 })?);
        during("save", || {
            writer.bytes(&[&MAGIC[..], self.0, &VERSION.to_le_bytes(), &[0; 8]].concat())?;
            contents(&mut writer)?;
            let len = (writer.0.len() - HEADER) as u64;
            writer.0[HEADER - 8..HEADER].copy_from_slice(&len.to_le_bytes());
            writer.bytes(&Sha256::digest(&writer.0))
        })?;
        Ok(writer.0)
    }

    /// Gives `parse` the file's bytes, of which no more are read than its header states.
    pub fn load<T>(self, path: &Path, parse: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
        let unreadable = |cause| damaged(format_args!("cannot read it: {cause}"));
        let load = || {
            let (file, mut bytes) = (File::open(path).map_err(unreadable)?, Vec::with_capacity(ROOM_FOR_SECRETS));
            (&file).take(HEADER as u64).read_to_end(&mut bytes).map_err(unreadable)?;
            let (_, stated) = self.header(&bytes)?;
            if let Some(metadata) = file.metadata().ok().filter(|metadata| metadata.is_file()) {
                check_whole(metadata.len(), stated)?;
            }
            let rest = stated - HEADER as u64 + 1;
            let outcome = file.take(rest).read_to_end(&mut bytes).map_err(unreadable).and_then(|_| parse(&bytes));
            drop(self.is_secret().then(|| Zeroizing::new(bytes)));
            outcome
        };
        load().map_err(|error| error.within(path.display()).during("load"))
    }

    pub fn save(self, path: &Path, bytes: Vec<u8>) -> Result<()> {
        let outcome = match self.is_secret() {
            true => file::replace_privately(path, &bytes),
            false => file::replace(path, |mut file| file.write_all(&bytes)),
        };
        drop(self.is_secret().then(|| Zeroizing::new(bytes)));
        outcome.map_err(|cause| Error::file("save", format_args!("cannot write it: {cause}")).within(path.display()))
    }
}

fn check_whole(found: u64, stated: u64) -> Result<()> {
    if found < stated {
        return Err(damaged(format_args!("it is truncated: it has {found} of {stated} bytes")));
    }
    Ok(())
}

pub(crate) fn damaged(cause: impl Display) -> Error {
    Error::file("load", cause)
}

pub(crate) struct Writer(Vec<u8>);

impl Writer {
    fn reserve(&mut self, bytes: usize) -> Result<()> {
        self.0.try_reserve(bytes).map_err(|_| Error::host_memory("save", self.0.len().saturating_add(bytes)))
    }

    pub fn bytes(&mut self, bytes: &[u8]) -> Result<()> {
        self.reserve(bytes.len()).map(|()| self.0.extend_from_slice(bytes))
    }

    /// Sizes or counts, in 4 bytes each.
    pub fn numbers(&mut self, numbers: &[usize]) -> Result<()> {
        let too_many = |number| Error::limit("save", format_args!("{number} items are too many"));
        numbers.iter().try_for_each(|&number| self.words(&[u32::try_from(number).map_err(|_| too_many(number))?]))
    }

    pub fn words<W: Word>(&mut self, words: &[W]) -> Result<()> {
        self.reserve(size_of_val(words))?;
        words.iter().for_each(|&word| self.0.extend_from_slice(&word.into().to_le_bytes()[..size_of::<W>()]));
        Ok(())
    }
}

/// What is left of the contents. Nothing is allocated for more than is there.
pub(crate) struct Reader<'a> {
    rest: &'a [u8],
    pub version: u32,
    accept: Accept,
}

impl<'a> Reader<'a> {
    /// The bytes that are left.
    pub fn remaining(&self) -> usize {
        self.rest.len()
    }

    /// For parameters that hide nothing: fails unless the caller has asked for such.
    pub fn admit_insecure(&self) -> Result<()> {
        let refusal =
            || damaged("its parameters are for tests, and hide nothing; only `from_insecure_bytes` reads them");
        (self.accept == Accept::Any).then_some(()).ok_or_else(refusal)
    }

    pub fn bytes(&mut self, len: usize) -> Result<&'a [u8]> {
        self.rest.split_off(..len).ok_or_else(|| damaged("it is damaged: it holds less than it should"))
    }

    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.bytes(N).map(|bytes| std::array::from_fn(|index| bytes[index]))
    }

    pub fn word<W: Word>(&mut self) -> Result<W> {
        self.bytes(size_of::<W>()).map(word)
    }

    pub fn number(&mut self) -> Result<usize> {
        self.word::<u32>().map(|number| number as usize)
    }

    pub fn words<W: Word>(&mut self, len: usize) -> Result<Vec<W>> {
        let (bytes, mut words) = (self.bytes(len.saturating_mul(size_of::<W>()))?, vec_with_capacity(len)?);
        words.extend(bytes.chunks_exact(size_of::<W>()).map(word::<W>));
        Ok(words)
    }
}

fn word<W: Word>(bytes: &[u8]) -> W {
    let mut wide = [0; 8];
    wide[..size_of::<W>()].copy_from_slice(bytes);
    W::low_bits_of(u64::from_le_bytes(wide))
}

/// The public methods of a type that has `write(&self, &mut Writer)` and `read(&mut Reader)`, perhaps with a session.
macro_rules! stored {
    ($type:ty, $kind:ident $(, $session:ident)?) => {
        impl $type {
            /// Its stored form, which every later release reads.
            pub fn to_bytes(&self) -> anylane_core::Result<Vec<u8>> {
                $crate::stored::Kind::$kind.write(&|writer| self.write(writer))
            }

            /// Reads its stored form. Bytes that are truncated, altered or of another kind are an error that says which,
            /// and so are insecure parameters.
            pub fn from_bytes($($session: &anylane_runtime::Session,)? bytes: &[u8]) -> anylane_core::Result<Self> {
                $crate::stored::Kind::$kind.read(bytes, $crate::stored::Accept::Secure, &|reader| Self::read($($session,)? reader))
            }

            /// As [`from_bytes`](Self::from_bytes), for the tiny parameters of tests too, which hide nothing.
            pub fn from_insecure_bytes($($session: &anylane_runtime::Session,)? bytes: &[u8]) -> anylane_core::Result<Self> {
                $crate::stored::Kind::$kind.read(bytes, $crate::stored::Accept::Any, &|reader| Self::read($($session,)? reader))
            }

            /// Writes its stored form. A failure leaves an existing file as it was, and a file that holds a key is never
            /// replaced. On Unix, only its owner may read a client key's file.
            pub fn save(&self, path: impl AsRef<std::path::Path>) -> anylane_core::Result<()> {
                $crate::stored::Kind::$kind.save(path.as_ref(), self.to_bytes()?)
            }

            /// As [`from_bytes`](Self::from_bytes), from a file.
            pub fn load($($session: &anylane_runtime::Session,)? path: impl AsRef<std::path::Path>) -> anylane_core::Result<Self> {
                $crate::stored::Kind::$kind.load(path.as_ref(), |bytes| Self::from_bytes($($session,)? bytes))
            }
        }
    };
}
pub(crate) use stored;
