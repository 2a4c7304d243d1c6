//! Batch verification by a random linear combination, with one final exponentiation, and the search for what fails.

use anylane_core::Result;
use anylane_field::curve::bls12_381::{Fr, G1Affine, G1Projective, G2, G2Affine};
use anylane_runtime::internal::Cores;
use anylane_runtime::{Session, watch};

use super::hash::hash_to_field;
use crate::lists::number_distinct;
use crate::msm;
use crate::pairing::{Engine, few_pairings_are_one, random_weights};

/// From this many keys on, their sum is an MSM, whose additions share inversions.
const LONG_SUM: usize = 32;
/// Up to this many items that fail together are next checked one by one.
const SMALLEST_GROUP: usize = 8;

fn sum(cores: &Cores, keys: &[G1Affine]) -> Result<G1Projective> {
    if keys.len() < LONG_SUM { Ok(keys.iter().sum()) } else { msm::on_host(cores, keys, &vec![Fr::ONE; keys.len()]) }
}

/// The sum of the keys of each of `len` items.
pub(super) fn sum_keys(
    session: &Session,
    len: usize,
    keys: &(dyn Fn(usize) -> Vec<G1Affine> + Sync),
) -> Result<Vec<G1Affine>> {
    Engine::run(session, |engine, cores| {
        G1Projective::batch_to_affine(&engine.threads.map(0..len, |item| sum(cores, &keys(item)))?)
    })
}

/// Keys, each with the hash of what it is said to have signed.
pub(super) struct Batch<'a> {
    engine: Engine<'a>,
    cores: &'a Cores,
    keys: &'a [G1Affine],
    /// The hash of each distinct message, and which of them each item has.
    hashes: Vec<G2Affine>,
    messages: Vec<usize>,
    /// The items whose key is not the identity, those of one message together.
    items: Vec<usize>,
}

impl<'a> Batch<'a> {
    pub fn new(
        engine: Engine<'a>,
        cores: &'a Cores,
        tag: &[u8],
        keys: &'a [G1Affine],
        messages: &[&[u8]],
    ) -> Result<Self> {
        let (distinct, messages) = number_distinct(messages);
        let hash = |index: usize, elements: &mut _| hash_to_field::<G2>(tag, distinct[index], 2, elements);
        let hashes = watch::stage(0.4, || engine.map(distinct.len(), hash))?;
        let mut items: Vec<_> = (0..keys.len()).filter(|&item| !keys[item].is_identity()).collect();
        items.sort_by_key(|&item| messages[item]);
        Ok(Self { engine, cores, keys, hashes, messages, items })
    }

    /// Whether `signature` is the plain sum of the signatures of all items.
    pub fn verify_aggregate(&self, signature: G2Affine) -> Result<bool> {
        let runs = self.runs(&self.items);
        let keys = watch::stage(0.1, || self.engine.threads.map(&runs, |run| sum(self.cores, &pick(self.keys, run))))?;
        self.check_pairings(&runs, &keys, signature)
    }

    /// The verdict on each item's signature. An item meets random weights at most twice.
    pub fn verify_each(&self, signatures: &[G2Affine]) -> Result<Vec<bool>> {
        let (len, mut suspects) = (self.items.len(), self.items.clone());
        let group_len = len.isqrt().max(SMALLEST_GROUP).next_multiple_of(self.engine.lanes);
        for size in [usize::MAX].into_iter().chain([group_len, 1].into_iter().filter(|&size| size < len)) {
            let groups: Vec<_> = suspects.chunks(size).collect();
            let failed = |group| Ok(if self.verify_weighted(group, signatures)? { &[][..] } else { group });
            suspects = self.engine.threads.map(groups, failed)?.concat();
        }
        let mut verdicts: Vec<_> = self.keys.iter().map(|key| !key.is_identity()).collect();
        suspects.into_iter().for_each(|item| verdicts[item] = false);
        Ok(verdicts)
    }

    /// Whether the signatures of `items` are all valid, by a fresh random linear combination.
    fn verify_weighted(&self, items: &[usize], signatures: &[G2Affine]) -> Result<bool> {
        if let &[item] = items {
            let claim = (self.keys[item], self.hashes[self.messages[item]]);
            return Ok(few_pairings_are_one([claim, (-G1Affine::generator(), signatures[item])]));
        }
        let weights = random_weights(items.len())?;
        let signature = watch::stage(0.1, || msm::on_host(self.cores, &pick(signatures, items), &weights))?;

        // The keys of a long run are one MSM, and all others are multiplied side by side.
        let (runs, mut rest) = (self.runs(items), &weights[..]);
        let weighted: Vec<_> = runs.iter().map(|&run| (run, rest.split_off(..run.len()).unwrap_or_default())).collect();
        let short =
            weighted.iter().filter(|(run, _)| run.len() < LONG_SUM).flat_map(|&(run, weights)| run.iter().zip(weights));
        let (mut products, factors): (Vec<_>, Vec<_>) =
            short.map(|(&item, &weight)| (G1Projective::from(self.keys[item]), weight)).unzip();
        watch::stage(0.1, || self.engine.scale(&mut products, &factors))?;
        let mut products = products.into_iter();
        let sums: Vec<Option<G1Projective>> =
            runs.iter().map(|run| (run.len() < LONG_SUM).then(|| products.by_ref().take(run.len()).sum())).collect();
        let keys = watch::stage(0.05, || {
            self.engine.threads.map(sums.into_iter().zip(weighted), |(sum, (run, weights))| {
                sum.map_or_else(|| msm::on_host(self.cores, &pick(self.keys, run), weights), Ok)
            })
        })?;
        self.check_pairings(&runs, &keys, signature.into())
    }

    /// Groups `items` by their message.
    fn runs<'b>(&self, items: &'b [usize]) -> Vec<&'b [usize]> {
        items.chunk_by(|&a, &b| self.messages[a] == self.messages[b]).collect()
    }

    /// Whether `signature` is the sum of one for each run's message, under the key given for that run.
    fn check_pairings(&self, runs: &[&[usize]], keys: &[G1Projective], signature: G2Affine) -> Result<bool> {
        let hashes = runs.iter().map(|run| self.hashes[self.messages[run[0]]]);
        let claims = G1Projective::batch_to_affine(keys)?.into_iter().zip(hashes);
        self.engine.pairings_are_one(claims.chain([(-G1Affine::generator(), signature)]))
    }
}

fn pick<T: Copy>(all: &[T], items: &[usize]) -> Vec<T> {
    items.iter().map(|&item| all[item]).collect()
}
