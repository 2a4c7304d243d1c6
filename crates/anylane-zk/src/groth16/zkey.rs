//! A proving key as a `.zkey` file has it. Its long lists are held in memory, or read in pieces for each proof.

use std::collections::BTreeMap;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;

use anylane_core::frame::damaged;
use anylane_core::{Error, ErrorExt, Result, memory};
use anylane_field::algebra::Algebra;
use anylane_field::curve::decode::montgomery_coordinates;
use anylane_field::curve::{Affine, Curve, RawPoint};
use anylane_field::pairing::Pairing;
use anylane_field::{Fp, Modulus};
use anylane_runtime::internal::Threads;
use anylane_runtime::watch;

use super::PairingCurve;
use super::container::{KEY, number, prime, unreadable};
use super::verify::{Verifier, refuse_identity};

/// The items that are read at once, which stay in the cache while they are checked; and those that one thread checks.
const READ: usize = 1 << 13;
const CHECKED: usize = 1 << 9;

pub(super) trait Source: Read + Seek + Send {}

impl<T: Read + Seek + Send> Source for T {}

/// Where each section lies.
pub(super) struct Sections(BTreeMap<u32, Range<u64>>);

impl Sections {
    pub fn find(source: &mut dyn Source) -> Result<Self> {
        let cannot_seek = |cause| damaged(format_args!("a key is read out of order, so it must be a file: {cause}"));
        let (end, mut places) = (source.seek(SeekFrom::End(0)).map_err(cannot_seek)?, BTreeMap::new());
        source.rewind().map_err(unreadable)?;
        KEY.sections(source, |source, id, len| {
            let start = source.stream_position().map_err(unreadable)?;
            if len > end.saturating_sub(start) {
                return Err(damaged(format_args!(
                    "it is truncated: section {id} has {} of {len} bytes",
                    end.saturating_sub(start)
                )));
            }
            places.insert(id, start..start + len);
            source.seek(SeekFrom::Start(start + len)).map(drop).map_err(unreadable)
        })?;
        Ok(Self(places))
    }

    pub fn bytes(&self) -> u64 {
        self.0.values().map(|place| place.end - place.start).sum()
    }

    fn place(&self, id: u32) -> Result<Range<u64>> {
        self.0.get(&id).cloned().ok_or_else(|| damaged(format_args!("it is damaged: it has no section {id}")))
    }

    fn open<'a>(&self, source: &'a mut dyn Source, id: u32) -> Result<impl Read + use<'a>> {
        let place = self.place(id)?;
        source.seek(SeekFrom::Start(place.start)).map_err(unreadable)?;
        Ok(source.take(place.end - place.start))
    }

    /// The curve of a key for Groth16.
    pub fn curve(&self, source: &mut dyn Source) -> Result<PairingCurve> {
        let other =
            |name: &str| Err(Error::unsupported("load", format_args!("it is a key for {name}, not for Groth16")));
        match number(&mut self.open(source, 1)?)? {
            1 => {}
            2 => return other("PLONK"),
            10 => return other("FFLONK"),
            _ => return other("an unknown protocol"),
        }
        let mut header = self.open(source, 2)?;
        let (base, order) = (prime(&mut header)?, prime(&mut header)?);
        let curve = PairingCurve::with_order(&order).filter(|curve| curve.primes()[0] == base);
        curve.ok_or_else(|| Error::unsupported("load", "its curve is neither BN254 nor BLS12-381"))
    }

    /// The section's `len` items, after a `count` of them if it has one.
    fn list<T: Item>(&self, id: u32, len: usize, count: u64) -> Result<List<T>> {
        let place = self.place(id)?;
        if place.end - place.start != count + len as u64 * T::BYTES as u64 {
            return Err(damaged(format_args!(
                "it is damaged: section {id} does not have the {len} items that it should"
            )));
        }
        Ok(List { id, start: place.start + count, len, held: None })
    }
}

pub(super) trait Item: Copy + Default + Send + Sync {
    const BYTES: usize;

    fn decode(bytes: &[u8]) -> Result<Self>;
}

/// Its bytes are those of our type. It lies on the curve, but perhaps outside the group.
impl<C: Curve> Item for Affine<C> {
    const BYTES: usize = size_of::<Self>();

    #[inline]
    fn decode(bytes: &[u8]) -> Result<Self> {
        let [x, y] = montgomery_coordinates::<C>(bytes)?;
        // Both curves have an `a` of zero.
        let is_sound = Self::from_raw([x, y]).is_identity() || y.square() == x.square() * x + C::B;
        if is_sound {
            Ok(Self::from_raw([x, y]))
        } else {
            Err(Error::off_curve("load", "the point is not on the curve"))
        }
    }
}

/// An entry of the matrix A or B. Its value is R times the circuit's, where R is Montgomery's radix.
#[derive(Clone, Copy)]
pub(super) struct Entry<M: Modulus> {
    pub matrix: u32,
    pub row: u32,
    pub signal: u32,
    pub value: Fp<M>,
}

impl<M: Modulus> Default for Entry<M> {
    fn default() -> Self {
        Self { matrix: 0, row: 0, signal: 0, value: Fp::ZERO }
    }
}

impl<M: Modulus> Item for Entry<M> {
    const BYTES: usize = 12 + size_of::<Fp<M>>();

    #[inline]
    fn decode(bytes: &[u8]) -> Result<Self> {
        let [matrix, row, signal] = [0, 1, 2].map(|at| u32::from_le_bytes(bytes.as_chunks().0[at]));
        Ok(Self { matrix, row, signal, value: Fp::from_montgomery_bytes(&bytes[12..])? })
    }
}

/// The items of a section.
pub(super) struct List<T> {
    id: u32,
    start: u64,
    pub len: usize,
    pub held: Option<Vec<T>>,
}

impl<T: Item> List<T> {
    /// Replaces `items` by those of `range`, each checked.
    pub fn read(
        &self,
        source: &mut dyn Source,
        threads: Threads<'_>,
        range: Range<usize>,
        items: &mut Vec<T>,
    ) -> Result<()> {
        if items.capacity() < range.len() {
            *items = memory::vec_with_capacity(range.len())?;
        }
        items.clear();
        let mut bytes = memory::filled_vec(range.len().min(READ) * T::BYTES, 0)?;
        source.seek(SeekFrom::Start(self.start + (range.start * T::BYTES) as u64)).map_err(unreadable)?;
        while items.len() < range.len() {
            let (done, count) = (items.len(), READ.min(range.len() - items.len()));
            source.read_exact(&mut bytes[..count * T::BYTES]).map_err(unreadable)?;
            items.resize(done + count, T::default());
            let decode = |first: usize, items: &mut [T]| {
                (first..).zip(items).try_for_each(|(at, item)| {
                    let place = |error: Error| {
                        error.within(format_args!("item {} of section {}", range.start + done + at, self.id))
                    };
                    T::decode(&bytes[at * T::BYTES..][..T::BYTES]).map(|decoded| *item = decoded).map_err(place)
                })
            };
            watch::stage(0.0, || threads.for_chunks(&mut items[done..], CHECKED, &decode))?;
        }
        Ok(())
    }

    fn hold(&mut self, source: &mut dyn Source, threads: Threads<'_>) -> Result<()> {
        let mut items = Vec::new();
        self.read(source, threads, 0..self.len, &mut items).map(|()| self.held = Some(items))
    }
}

pub(super) struct Key<E: Pairing> {
    pub verifier: Verifier<E>,
    pub beta: Affine<E::G1>,
    pub delta: Affine<E::G1>,
    pub entries: List<Entry<E::Order>>,
    /// A point for each signal.
    pub a: List<Affine<E::G1>>,
    pub b1: List<Affine<E::G1>>,
    pub b2: List<Affine<E::G2>>,
    /// One for each private signal.
    pub c: List<Affine<E::G1>>,
    /// One for each row, of which there is a power of two.
    pub h: List<Affine<E::G1>>,
}

/// A point of the group.
fn point<C: Curve>(source: &mut impl Read, name: &str) -> Result<Affine<C>> {
    let mut bytes = vec![0; size_of::<Affine<C>>()];
    source.read_exact(&mut bytes).map_err(unreadable)?;
    Affine::from_montgomery_bytes(&bytes).map_err(|error| error.within(name))
}

impl<E: Pairing> Key<E> {
    /// Reads and checks the header, and the sizes of the rest.
    pub fn open(source: &mut dyn Source, sections: &Sections) -> Result<Self> {
        let mut header = sections.open(source, 2)?;
        prime(&mut header).and(prime(&mut header))?;
        let [signals, public, rows] =
            [number(&mut header)?, number(&mut header)?, number(&mut header)?].map(|count| count as usize);
        if public >= signals || Fp::<E::Order>::root_of_unity(rows).is_none() {
            return Err(damaged(format_args!(
                "it is damaged: it has {public} public signals of {signals}, and {rows} rows"
            )));
        }
        let (alpha, beta, beta2) = (point(&mut header, "α1")?, point(&mut header, "β1")?, point(&mut header, "β2")?);
        let (gamma, delta, delta2) = (point(&mut header, "γ2")?, point(&mut header, "δ1")?, point(&mut header, "δ2")?);
        drop(header);
        sections.list::<Affine<E::G1>>(3, public + 1, 0)?;
        let mut section = std::io::BufReader::new(sections.open(source, 3)?);
        let inputs = (0..=public).map(|_| point(&mut section, "a point of a public signal")).collect::<Result<_>>()?;
        drop(section);
        let verifier = Verifier::<E>::new(alpha, [beta2, gamma, delta2], inputs)?;
        // With any other δ, the blinding could cancel out of a proof.
        refuse_identity(&[("β1", beta.is_identity()), ("δ1", delta.is_identity())])?;
        if !E::check(&[(delta, Affine::generator()), (-Affine::generator(), delta2)]) {
            return Err(damaged("the key is unsafe: δ1 does not match δ2"));
        }
        let entries = number(&mut sections.open(source, 4)?)?;
        Ok(Self {
            verifier,
            beta,
            delta,
            entries: sections.list(4, entries as usize, 4)?,
            a: sections.list(5, signals, 0)?,
            b1: sections.list(6, signals, 0)?,
            b2: sections.list(7, signals, 0)?,
            c: sections.list(8, signals - public - 1, 0)?,
            h: sections.list(9, rows, 0)?,
        })
    }

    /// Reads every list into memory.
    pub fn hold(&mut self, source: &mut dyn Source, threads: Threads<'_>) -> Result<()> {
        watch::stage(0.1, || self.entries.hold(source, threads))?;
        watch::stage(0.3, || self.b2.hold(source, threads))?;
        let lists = (1..=4).rev().zip([&mut self.a, &mut self.b1, &mut self.c, &mut self.h]);
        lists
            .into_iter()
            .try_for_each(|(left, list)| watch::stage(1.0 / f64::from(left), || list.hold(source, threads)))
    }
}
