//! A device's global memory, at addresses that are never reused and that the host cannot read.

use std::sync::atomic::{AtomicU64, Ordering};

/// What new memory holds: no byte is zero, and it is a NaN in single and double precision.
pub const POISON: u64 = 0xfff7_a5cd_fff7_a5cd;

pub fn poison(bytes: &mut [u8]) {
    let (words, rest) = bytes.as_chunks_mut();
    words.fill(POISON.to_le_bytes());
    rest.copy_from_slice(&POISON.to_le_bytes()[..rest.len()]);
}

pub fn is_dirty(bytes: &[u8]) -> bool {
    bytes.iter().fold(0, |any, byte| any | byte) != 0
}

/// An address far from any other, with this alignment and no more.
pub fn reserve(size: usize, alignment: usize) -> u64 {
    const GAP: u64 = 1 << 20;
    static NEXT: AtomicU64 = AtomicU64::new(1 << 49);
    NEXT.fetch_add((size as u64).next_multiple_of(GAP) + GAP, Ordering::Relaxed) + alignment as u64
}

struct Block {
    address: u64,
    size: usize,
    /// Empty until the first access, so that a large allocation costs the host nothing.
    bytes: Vec<u8>,
}

#[derive(Default)]
pub struct Memory {
    /// In order of address.
    blocks: Vec<Block>,
    /// The block of the latest access.
    latest: usize,
}

impl Memory {
    /// Adds a block that holds `bytes`, or garbage if there are none.
    pub fn insert(&mut self, address: u64, size: usize, bytes: Vec<u8>) {
        let index = self.blocks.partition_point(|block| block.address < address);
        self.blocks.insert(index, Block { address, size, bytes });
    }

    pub fn remove(&mut self, address: u64) {
        self.blocks.retain(|block| block.address != address);
    }

    /// Whether the block that starts there has been used, and holds more than zeros.
    pub fn is_dirty(&self, address: u64) -> bool {
        self.find(address, 0).is_some_and(|index| is_dirty(&self.blocks[index].bytes))
    }

    fn find(&self, address: u64, length: usize) -> Option<usize> {
        let index = self.blocks.partition_point(|block| block.address <= address).checked_sub(1)?;
        let block = &self.blocks[index];
        ((address - block.address).checked_add(length as u64)? <= block.size as u64).then_some(index)
    }

    /// Whether one block holds the whole range.
    pub fn holds(&self, address: u64, length: usize) -> bool {
        self.find(address, length).is_some()
    }

    #[inline(never)]
    fn select_block(&mut self, address: u64, length: usize) -> Option<()> {
        self.latest = self.find(address, length)?;
        let block = &mut self.blocks[self.latest];
        if block.bytes.is_empty() {
            block.bytes = vec![0; block.size];
            poison(&mut block.bytes);
        }
        Some(())
    }

    #[inline(always)]
    pub fn bytes(&mut self, address: u64, length: usize) -> Option<&mut [u8]> {
        let near = |block: &Block| address.wrapping_sub(block.address) < block.bytes.len() as u64;
        if !self.blocks.get(self.latest).is_some_and(near) {
            self.select_block(address, length)?;
        }
        let block = &mut self.blocks[self.latest];
        block.bytes.get_mut(address.wrapping_sub(block.address) as usize..)?.get_mut(..length)
    }
}
