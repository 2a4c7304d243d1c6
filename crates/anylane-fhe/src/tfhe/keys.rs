//! The bootstrapping key and the switching key, as they are made and stored: a seed for their masks, and their bodies.

use anylane_core::memory::filled_vec;
use anylane_core::{Result, stack};
use anylane_runtime::Session;
use anylane_runtime::internal::context;
use zeroize::Zeroizing;

use super::ClientKey;
use super::ciphertext::Owner;
use super::client::noise;
use super::gadget::to_torus;
use crate::aligned::Aligned;
use crate::fourier::Fourier;
use crate::random::{Seed, Stream};
use crate::stored::{Reader, Writer};

pub(super) struct Keys {
    pub owner: Owner,
    seed: Seed,
    /// For each bit of the short key, the body of each row of its encryption under the long key.
    bootstrapping: Vec<u32>,
    /// For each bit of the long key, the body of its encryption at each level.
    switching: Vec<u32>,
}

/// Lets `fill` make each chunk of `len` of `values`, given its number.
pub(super) fn for_chunks<T: Send>(
    session: &Session,
    values: &mut [T],
    len: usize,
    fill: impl Fn(usize, &mut [T]) -> Result<()> + Send + Sync,
) -> Result<()> {
    let cores = context(session).cores();
    cores.run(|| cores.threads().for_chunks(values, len, &|first, chunk| fill(first / len, chunk)))
}

impl Keys {
    pub fn generate(session: &Session, ClientKey(secret): &ClientKey) -> Result<Self> {
        let (owner, params, len) = (secret.owner, secret.owner.params, secret.owner.params.len);
        let (steps, bits) = (params.dimension * params.rows() * len, params.long() * params.switch.levels as usize);
        let zeros = || Result::<_>::Ok((filled_vec(steps, 0)?, filled_vec(bits, 0)?));
        let masks = zeros().map(|(bootstrapping, switching)| Self {
            owner,
            seed: *secret.entropy.seed(),
            bootstrapping,
            switching,
        })?;
        let (mut bootstrapping, mut switching) = zeros()?;
        let (errors, fourier) = (secret.entropy.seed(), Fourier::new(len, context(session).cores().level())?);
        let mut long = Zeroizing::new(Aligned::from_fn(params.long(), |at| secret.long()[at].into())?);
        stack::for_operation(|| long.chunks_mut(len).for_each(|polynomial| fourier.forward(polynomial)));

        for_chunks(session, &mut bootstrapping, params.rows() * len, |step, bodies| {
            let (mut stream, rows) = (Stream::new(&errors, step), masks.step(step));
            let (mut mask, mut sum) = (Aligned::zeros(len)?, Zeroizing::new(Aligned::zeros(len)?));
            for (row, (body, masks)) in bodies.chunks_mut(len).zip(rows.chunks(params.accumulator())).enumerate() {
                sum.fill(0.0);
                for (words, key) in masks.chunks(len).zip(long.chunks(len)) {
                    mask.iter_mut()
                        .zip(words)
                        .for_each(|(slot, word)| *slot = f64::from(word.cast_signed()) * 2.0 / len as f64);
                    fourier.forward(&mut mask);
                    fourier.add_product(&mut sum, &mask, key);
                }
                fourier.inverse(&mut sum);
                // The bit's weight belongs in one polynomial of the row. In a mask, it amounts to this in the body.
                let (level, polynomial) = (row / (params.rank + 1), row % (params.rank + 1));
                let (weight, key) =
                    (secret.short()[step] * params.bootstrap.weight(level), secret.long().chunks(len).nth(polynomial));
                for (at, word) in body.iter_mut().enumerate() {
                    let times = key.map_or(u32::from(at == 0), |key| key[at].wrapping_neg());
                    *word = to_torus(sum[at])
                        .wrapping_add(weight.wrapping_mul(times))
                        .wrapping_add(noise(&mut stream, params.glwe_noise));
                }
            }
            Ok(())
        })?;
        for_chunks(session, &mut switching, params.switch.levels as usize, |bit, bodies| {
            let (mut stream, rows) = (Stream::new(&errors, params.dimension + bit), masks.switch(bit));
            for (level, (body, mask)) in bodies.iter_mut().zip(rows.chunks(params.words())).enumerate() {
                *body = secret.body(mask, secret.long()[bit] * params.switch.weight(level), &mut stream);
            }
            Ok(())
        })?;
        Ok(Self { bootstrapping, switching, ..masks })
    }

    /// Each body, after its mask from a stream.
    fn expanded(&self, stream: usize, mask: usize, bodies: std::slice::Chunks<'_, u32>) -> Vec<u32> {
        let (mut stream, mut rows) = (Stream::new(&self.seed, stream), Vec::new());
        for body in bodies {
            rows.extend((0..mask).map(|_| stream.word()));
            rows.extend_from_slice(body);
        }
        rows
    }

    /// The rows for a bit of the short key, each like an accumulator.
    pub fn step(&self, bit: usize) -> Vec<u32> {
        let (params, len) = (&self.owner.params, self.owner.params.rows() * self.owner.params.len);
        self.expanded(bit, params.long(), self.bootstrapping[bit * len..][..len].chunks(params.len))
    }

    /// The ciphertexts for a bit of the long key.
    fn switch(&self, bit: usize) -> Vec<u32> {
        let (params, len) = (&self.owner.params, self.owner.params.switch.levels as usize);
        self.expanded(params.dimension + bit, params.dimension, self.switching[bit * len..][..len].chunks(1))
    }

    /// Those of all its bits, each `stride` words after the last.
    pub fn switching_key(&self, session: &Session, stride: usize) -> Result<Aligned<u32>> {
        let (params, mut key) = (&self.owner.params, Aligned::zeros(self.switching.len() * stride)?);
        for_chunks(session, &mut key, params.switch.levels as usize * stride, |bit, rows| {
            let words = self.switch(bit);
            rows.chunks_mut(stride)
                .zip(words.chunks(params.words()))
                .for_each(|(row, words)| row[..words.len()].copy_from_slice(words));
            Ok(())
        })?;
        Ok(key)
    }

    pub fn write(&self, writer: &mut Writer) -> Result<()> {
        self.owner.write(writer)?;
        writer
            .bytes(&self.seed)
            .and_then(|()| writer.words(&self.bootstrapping))
            .and_then(|()| writer.words(&self.switching))
    }

    pub fn read(reader: &mut Reader<'_>) -> Result<Self> {
        let (owner @ Owner { params, .. }, seed) = (Owner::read(reader)?, reader.array()?);
        let bootstrapping = reader.words(params.dimension * params.rows() * params.len)?;
        Ok(Self { owner, seed, bootstrapping, switching: reader.words(params.long() * params.switch.levels as usize)? })
    }
}
