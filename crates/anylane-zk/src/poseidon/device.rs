//! The device body of the hashes: it feeds rows to the kernels in pieces that fit and that end soon.

use std::ops::Range;
use std::sync::OnceLock;

use anylane_core::{Error, ErrorExt, Result, memory};
use anylane_field::curve::bn254::Fr;
use anylane_runtime::internal::{Part, get_or_make, part, part_mut};
use anylane_runtime::split::{binding_room, for_each_tile, granule};
use anylane_runtime::{Buffer, Session};

use super::constants::Constants;
use super::kernels::{self, GROUP};
use super::{Chain, Rows, Shape};

/// The products in one launch: tens of milliseconds on a laptop's GPU.
const LAUNCH_PRODUCTS: usize = 1 << 28;

/// The products of one row, which one invocation does: a second or so, after which a display would reset the GPU.
pub(super) const ROW_PRODUCTS: usize = 1 << 22;

/// A session, and the constants that it has been sent.
pub(crate) struct Device {
    pub session: Session,
    constants: [OnceLock<Buffer<Fr>>; Shape::COUNT],
}

impl Device {
    pub fn new(session: &Session) -> Self {
        Self { session: session.clone(), constants: [const { OnceLock::new() }; _] }
    }

    fn constants(&self, shape: Shape) -> Result<&Buffer<Fr>> {
        get_or_make(&self.constants[shape.index()], || {
            let Constants { round_constants, factors } = Constants::of(shape);
            Buffer::from_slice(&self.session, &[&round_constants[..], factors].concat())
        })
    }

    /// The rows in a piece, which is a power of two, given the entries and the products of one.
    fn piece_len(&self, entries: usize, products: usize) -> usize {
        let fitting = binding_room(&self.session) / size_of::<Fr>() / entries.max(1);
        1 << fitting.min(LAUNCH_PRODUCTS / products.max(1)).max(1).ilog2()
    }

    /// The pairs in a piece of a buffer, which starts where a binding can.
    pub fn pairs_in_a_piece(&self, chain: Chain) -> usize {
        self.piece_len(chain.entries(), chain.products()).max(granule::<Fr>(&self.session))
    }

    /// Hashes the rows that are `listed`, or if none is, one for each of `digests`.
    pub fn launch(
        &self,
        chain: Chain,
        (rows, padding): (Part<&Buffer<Fr>>, Fr),
        listed: &[u32],
        (digests, range): (&mut Buffer<Fr>, Range<usize>),
    ) -> Result<()> {
        let count = if listed.is_empty() { range.len() } else { listed.len() };
        let (Chain { len, links, .. }, capacity, blocks) = (chain, chain.capacity(), chain.blocks());
        let config = kernels::Rows { capacity, padding, len, links, blocks, count: count as u32 };
        let operands = (self.constants(chain.shape)?, rows, listed, part_mut(digests, range));
        kernels::hashing(chain.shape).launch_with(&self.session, count.div_ceil(GROUP), operands, &config)
    }

    /// The digests of `count` rows.
    pub fn hash(&self, chain: Chain, count: usize, rows: Rows<'_>) -> Result<Vec<Fr>> {
        let mut digests = memory::filled_vec(count, Fr::ZERO)?;
        if chain.products() > ROW_PRODUCTS {
            let (len, most) = (chain.len, ROW_PRODUCTS / chain.shape.products() * (chain.shape.width as usize - 1));
            let cause = format_args!("a GPU hashes rows of up to {most} inputs, not {len}; the CPU takes any");
            return Err(Error::limit("hash", cause));
        }
        let piece_len = self.piece_len(chain.entries(), chain.products()).min(count);
        for_each_tile(&[count], &[piece_len], &mut |origin, sizes| {
            let (first, len) = (origin[0], sizes[0]);
            let mut entries = memory::vec_with_capacity(len * chain.entries())?;
            entries.extend((first..first + len).flat_map(|row| (0..chain.entries()).map(move |at| rows(row, at))));
            let entries = Buffer::from_slice(&self.session, &entries)?;
            let mut found = Buffer::zeros(&self.session, len)?;
            self.launch(chain, (part(&entries, 0..entries.len()), Fr::ZERO), &[], (&mut found, 0..len))?;
            found.copy_to_slice(&mut digests[first..][..len])
        })?;
        Ok(digests)
    }

    /// Permutes states that lie end to end.
    pub fn permute(&self, shape: Shape, states: &mut [Fr]) -> Result<()> {
        let width = shape.width as usize;
        states.chunks_mut(width * self.piece_len(width, shape.products())).try_for_each(|states| {
            let groups = (states.len() / width).div_ceil(GROUP);
            kernels::permuting(shape).launch(&self.session, groups, (self.constants(shape)?, states))
        })
    }
}
