//! The host's batch work on BLS12-381: pairings, maps to the groups, and multiples of many points.

pub(crate) mod by_blst;
pub(crate) mod compressed;
#[cfg(test)]
mod tests;

use anylane_core::{Error, ErrorExt, Result, memory, once_for};
use anylane_field::curve::bls12_381::{Fq, FqModulus, Fr, G1, G1Affine, G1Projective, G2, G2Affine};
use anylane_field::curve::glv::Endomorphism;
use anylane_field::curve::map::Map;
use anylane_field::curve::scale::scale;
use anylane_field::curve::{Affine, Curve};
use anylane_field::packed::{Packed, Task, dispatch};
use anylane_field::pairing::{Fq12, miller_loops};
use anylane_runtime::Session;
use anylane_runtime::internal::{Cores, Threads, context};

use by_blst::Group;

/// The fewest pairs that are worth a thread.
const FEWEST_PAIRS: usize = 3;
/// The pairs that share the squares and the inversions of one Miller loop, whose state then takes 400 KB.
const PAIRS_IN_A_LOOP: usize = 512;

type MapLoop<C> = fn(&[<C as Curve>::Base], &mut [Affine<C>]);

/// The loops for one kind of lane, and the threads that may run them.
#[derive(Clone, Copy)]
pub(crate) struct Engine<'a> {
    pub threads: Threads<'a>,
    pub lanes: usize,
    miller: fn(&[G1Affine], &[G2Affine]) -> Vec<Fq12>,
    scale: fn(&Endomorphism<G1>, &mut [G1Projective], &[Fr]),
    maps: (MapLoop<G1>, MapLoop<G2>),
}

/// A group whose map an [`Engine`] has.
pub(crate) trait HasMapLoop: Group {
    fn map_loop(engine: &Engine<'_>) -> MapLoop<Self>;
}

impl HasMapLoop for G1 {
    fn map_loop(engine: &Engine<'_>) -> MapLoop<Self> {
        engine.maps.0
    }
}

impl HasMapLoop for G2 {
    fn map_loop(engine: &Engine<'_>) -> MapLoop<Self> {
        engine.maps.1
    }
}

/// How many of `len` items are for the lanes of `P`. The rest go to blst.
const fn in_lanes<P: Packed>(len: usize) -> usize {
    if len % P::LANES < P::FEWEST { len - len % P::LANES } else { len }
}

fn miller<P: Packed<Scalar = Fq>>(g1: &[G1Affine], g2: &[G2Affine]) -> Vec<Fq12> {
    let ours = if const { P::LANES > 1 } { in_lanes::<P>(g1.len()) } else { 0 };
    let mut factors = Vec::from_iter(by_blst::miller_loop(&g1[ours..], &g2[ours..]));
    if const { P::LANES > 1 } && ours > 0 {
        factors.extend(miller_loops::<P>(&g1[..ours], &g2[..ours]));
    }
    factors
}

/// For up to a vector of points.
fn map<C: Group, P: Packed<Scalar = Fq>>(elements: &[C::Base], points: &mut [Affine<C>]) {
    if const { P::LANES > 1 } && in_lanes::<P>(points.len()) > 0 {
        return once_for(Map::<C>::default).to_group::<P>(elements, points);
    }
    elements.chunks(elements.len() / points.len()).zip(points).for_each(|(elements, point)| *point = C::map(elements));
}

impl<'a> Engine<'a> {
    /// Runs `work` on the session's cores.
    pub fn run<T: Send>(session: &Session, work: impl FnOnce(Engine<'_>, &Cores) -> Result<T> + Send) -> Result<T> {
        struct Pick<'a>(Threads<'a>);
        impl<'a> Task<FqModulus> for Pick<'a> {
            type Output = Engine<'a>;

            fn run<P: Packed<Scalar = Fq>>(self) -> Engine<'a> {
                Engine::of::<P>(self.0)
            }
        }
        context(session).run_natively(|cores| work(dispatch(cores.level(), Pick(cores.threads())), cores))
    }

    fn of<P: Packed<Scalar = Fq>>(threads: Threads<'a>) -> Self {
        let maps: (MapLoop<G1>, MapLoop<G2>) = (map::<G1, P>, map::<G2, P>);
        Self { threads, lanes: P::LANES, miller: miller::<P>, scale: scale::<G1, P>, maps }
    }

    /// Whether the product of the pairings of `pairs` is 1.
    pub fn pairings_are_one(self, pairs: impl IntoIterator<Item = (G1Affine, G2Affine)>) -> Result<bool> {
        let (g1, g2) = without_identities(pairs);
        let loops = g1.len().div_ceil(PAIRS_IN_A_LOOP).next_multiple_of(self.threads.count()).max(1);
        let len = g1.len().div_ceil(loops).max(FEWEST_PAIRS).next_multiple_of(self.lanes);
        let factors = self.threads.map(g1.chunks(len).zip(g2.chunks(len)), |(g1, g2)| Ok((self.miller)(g1, g2)))?;
        Ok(by_blst::final_exp_is_one(&factors.concat()))
    }

    /// `len` points of the group, each from the one or two elements that `elements` appends for its index.
    pub fn map<C: HasMapLoop>(
        self,
        len: usize,
        elements: impl Fn(usize, &mut Vec<C::Base>) + Sync,
    ) -> Result<Vec<Affine<C>>> {
        let mut points = memory::filled_vec(len, Affine::identity())?;
        self.threads.for_chunks(&mut points, self.lanes, &|first, points| {
            let mut given = Vec::new();
            (first..first + points.len()).for_each(|index| elements(index, &mut given));
            C::map_loop(&self)(&given, points);
            Ok(())
        })?;
        Ok(points)
    }

    /// Multiplies each point of the group by its scalar.
    pub fn scale(self, points: &mut [G1Projective], scalars: &[Fr]) -> Result<()> {
        let endomorphism = Endomorphism::get().expect("BLS12-381 has an endomorphism");
        self.threads.for_chunks(points, self.lanes, &|first, points| {
            (self.scale)(endomorphism, points, &scalars[first..][..points.len()]);
            Ok(())
        })
    }
}

fn without_identities(pairs: impl IntoIterator<Item = (G1Affine, G2Affine)>) -> (Vec<G1Affine>, Vec<G2Affine>) {
    pairs.into_iter().filter(|(g1, g2)| !g1.is_identity() && !g2.is_identity()).unzip()
}

/// As [`Engine::pairings_are_one`], through blst on this thread.
pub(crate) fn few_pairings_are_one(pairs: impl IntoIterator<Item = (G1Affine, G2Affine)>) -> bool {
    let (g1, g2) = without_identities(pairs);
    by_blst::final_exp_is_one(by_blst::miller_loop(&g1, &g2).as_slice())
}

/// Whether the product of the pairings of each two points is 1, as it is for no pairs. They lie in their groups.
pub fn pairing_check(session: &Session, pairs: &[(G1Affine, G2Affine)]) -> Result<bool> {
    Engine::run(session, |engine, _| engine.pairings_are_one(pairs.iter().copied()))
}

/// Fills `bytes` from the operating system's generator.
pub(crate) fn fill_randomly(operation: &'static str, bytes: &mut [u8]) -> Result<()> {
    let failed = |cause| Error::unavailable(operation, format_args!("the system gives no random numbers: {cause}"));
    getrandom::fill(bytes).map_err(failed)
}

/// Random scalars for a linear combination, each one of 2^66 and none zero.
///
/// Each is `a + b * lambda` for a cube root of unity, so an endomorphism splits it into halves of about 33 bits. No two
/// such pairs give one scalar, since the shortest pair that gives zero has 127 bits.
pub(crate) fn random_weights(len: usize) -> Result<Vec<Fr>> {
    const LAMBDA: Fr = Fr::constant("0xac45a4010001a40200000000ffffffff");
    let mut halves = memory::filled_vec(2 * len, [0; 8])?;
    fill_randomly("verify", halves.as_flattened_mut())?;
    let half = |bytes: [u8; 8]| Fr::from(1 + (u64::from_le_bytes(bytes) >> 31));
    Ok(halves.chunks(2).map(|pair| half(pair[0]) + half(pair[1]) * LAMBDA).collect())
}
