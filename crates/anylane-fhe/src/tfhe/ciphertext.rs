//! Encrypted bits, digits and lists of numbers, and where their words are.

use std::fmt;
use std::ops::{Deref, Not};
use std::sync::{Arc, OnceLock};

use anylane_core::{Error, ErrorExt, Result, memory};
use anylane_runtime::Buffer;
use anylane_runtime::internal::get_or_make;

use super::Params;
use super::params::LOG_FAILURE;
use crate::random::Identity;
use crate::stored::{Reader, Writer, damaged, stored};

/// True, on a torus of 2^32. False is its negation.
pub(super) const EIGHTH: u32 = 1 << 29;

/// Which key something belongs to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Owner {
    pub params: Params,
    pub identity: Identity,
}

impl Owner {
    pub fn check(&self, other: &Self) -> Result<()> {
        let [ours, theirs] = [self, other].map(|owner| owner.params.name());
        let cause = format_args!("the ciphertext is under another key, with the parameters {theirs} and not {ours}");
        match other {
            _ if other == self => Ok(()),
            _ if ours == theirs => Err(Error::argument("tfhe", "the ciphertext is under another key")),
            _ => Err(Error::argument("tfhe", cause)),
        }
    }

    pub fn write(&self, writer: &mut Writer) -> Result<()> {
        writer.numbers(&[self.params.code]).and_then(|()| writer.bytes(&self.identity))
    }

    pub fn read(reader: &mut Reader<'_>) -> Result<Self> {
        Ok(Self { params: Params::read(reader)?, identity: reader.array()? })
    }
}

/// Ciphertexts that were made together, end to end.
pub(super) struct LweList {
    pub owner: Owner,
    pub device: Option<Buffer<u32>>,
    /// Those on a device are fetched when they are first needed here.
    host: OnceLock<Vec<u32>>,
}

/// A mask and then a body, perhaps negated.
#[derive(Clone)]
pub(super) struct Lwe {
    pub list: Arc<LweList>,
    pub index: usize,
    /// 1 or -1.
    pub sign: u32,
}

impl Lwe {
    pub fn on_host(owner: Owner, words: Vec<u32>) -> Self {
        Self { list: Arc::new(LweList { owner, device: None, host: words.into() }), index: 0, sign: 1 }
    }

    pub fn on_device(owner: Owner, words: Buffer<u32>) -> impl Iterator<Item = Self> {
        let count = words.len() / owner.params.words();
        let list = Arc::new(LweList { owner, device: Some(words), host: OnceLock::new() });
        (0..count).map(move |index| Self { list: Arc::clone(&list), index, sign: 1 })
    }

    pub fn owner(&self) -> &Owner {
        &self.list.owner
    }

    pub fn words(&self) -> Result<impl Iterator<Item = u32>> {
        let LweList { owner, device, host } = &*self.list;
        let all = get_or_make(host, || device.as_ref().map_or(Ok(Vec::new()), Buffer::to_vec))?;
        let len = owner.params.words();
        Ok(all[self.index * len..][..len].iter().map(|word| word.wrapping_mul(self.sign)))
    }

    /// Adds `times` this ciphertext to the words of `sum`.
    pub fn add_to(&self, sum: &mut [u32], times: u32) -> Result<()> {
        sum.iter_mut().zip(self.words()?).for_each(|(sum, word)| *sum = sum.wrapping_add(word.wrapping_mul(times)));
        Ok(())
    }

    fn write(&self, writer: &mut Writer) -> Result<()> {
        writer.words(&self.words()?.collect::<Vec<_>>())
    }

    fn read(owner: Owner, reader: &mut Reader<'_>) -> Result<Self> {
        Ok(Self::on_host(owner, reader.words(owner.params.words())?))
    }
}

/// An encrypted bit. Clones share their memory, and `!` needs no key and adds no noise.
///
/// One that a GPU made stays there, and keeps the memory of its whole batch.
#[derive(Clone)]
pub struct Ciphertext(pub(super) Lwe);

impl Not for &Ciphertext {
    type Output = Ciphertext;

    fn not(self) -> Ciphertext {
        Ciphertext(Lwe { sign: self.0.sign.wrapping_neg(), ..self.0.clone() })
    }
}

impl Not for Ciphertext {
    type Output = Self;

    fn not(self) -> Self {
        !&self
    }
}

/// A bit is stored as one number of one bit.
impl Ciphertext {
    fn write(&self, writer: &mut Writer) -> Result<()> {
        Numbers(vec![vec![self.clone()]]).write(writer)
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self> {
        match &Numbers::read(reader)?.concat()[..] {
            [only] => Ok(only.clone()),
            bits => Err(damaged(format_args!("it holds {} bits, and not one: read it as `Numbers`", bits.len()))),
        }
    }
}

stored!(Ciphertext, TFHE_BITS);

/// The inputs or the outputs of a circuit: a list of encrypted bits for each, from the lowest bit up.
#[derive(Clone, Debug, Default)]
pub struct Numbers(Vec<Vec<Ciphertext>>);

impl Numbers {
    fn write(&self, writer: &mut Writer) -> Result<()> {
        let first = self.iter().flatten().next().ok_or_else(|| Error::argument("save", "there are no bits"))?;
        let owner = first.0.owner();
        owner.write(writer)?;
        writer.numbers(&[self.len()])?;
        self.iter().try_for_each(|number| writer.numbers(&[number.len()]))?;
        self.iter().flatten().try_for_each(|bit| owner.check(bit.0.owner()).and_then(|()| bit.0.write(writer)))
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self> {
        let (owner, count) = (Owner::read(reader)?, reader.number()?);
        // A number takes 4 bytes and has a list of its own, and a bit takes a little more in memory than it does here.
        memory::require(count.min(reader.remaining() / 4) * size_of::<Vec<Ciphertext>>() + reader.remaining() / 8 * 9)?;
        let widths = reader.words::<u32>(count)?;
        widths.into_iter().map(|width| (0..width).map(|_| Lwe::read(owner, reader).map(Ciphertext)).collect()).collect()
    }
}

stored!(Numbers, TFHE_BITS);

impl Deref for Numbers {
    type Target = [Vec<Ciphertext>];

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl FromIterator<Vec<Ciphertext>> for Numbers {
    fn from_iter<I: IntoIterator<Item = Vec<Ciphertext>>>(numbers: I) -> Self {
        Self(numbers.into_iter().collect())
    }
}

impl IntoIterator for Numbers {
    type Item = Vec<Ciphertext>;
    type IntoIter = std::vec::IntoIter<Self::Item>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl<'a> IntoIterator for &'a Numbers {
    type Item = &'a Vec<Ciphertext>;
    type IntoIter = std::slice::Iter<'a, Vec<Ciphertext>>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.iter()
    }
}

/// An encrypted number below a small base, which a table can be looked up with.
#[derive(Clone)]
pub struct Digit {
    pub(super) lwe: Lwe,
    pub(super) base: usize,
}

impl Digit {
    /// What it is below.
    pub fn base(&self) -> usize {
        self.base
    }

    pub(super) fn check_base(params: &Params, base: usize) -> Result<()> {
        let (failure, largest, name) = (params.log_table_failure(base).abs(), params.largest_table(), params.name());
        let cause = format_args!(
            "a table of {base} entries would fail once in 2^{failure:.0} lookups, more often than 2^{LOG_FAILURE}; {name} allows {largest}"
        );
        match base {
            0 => Err(Error::argument("lookup", "a table has at least one entry")),
            _ if base <= largest => Ok(()),
            _ => Err(Error::argument("lookup", cause)),
        }
    }

    /// `halves / 2` as a point of the torus, of which digits use the first half.
    pub(super) fn encode(halves: usize, base: usize) -> u32 {
        (((halves as u64) << 30) / base as u64) as u32
    }

    fn write(&self, writer: &mut Writer) -> Result<()> {
        self.lwe.owner().write(writer).and_then(|()| writer.numbers(&[self.base])).and_then(|()| self.lwe.write(writer))
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self> {
        let (owner, base) = (Owner::read(reader)?, reader.number()?);
        Self::check_base(&owner.params, base).map_err(|error| damaged(error.message()))?;
        Ok(Self { lwe: Lwe::read(owner, reader)?, base })
    }
}

stored!(Digit, TFHE_DIGIT);

impl fmt::Debug for Ciphertext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Ciphertext({})", self.0.owner().params.name())
    }
}

impl fmt::Debug for Digit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Digit({}, below {})", self.lwe.owner().params.name(), self.base)
    }
}
