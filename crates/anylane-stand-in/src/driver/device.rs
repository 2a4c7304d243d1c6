//! The names, limits and attributes of the devices.

use crate::status::{Fault, INVALID_VALUE, Outcome};

#[derive(Clone)]
pub struct Device {
    pub name: String,
    /// Such as `sm_90` or `gfx942`.
    pub architecture: String,
    pub amd: bool,
    pub is_integrated: bool,
    /// The major version times ten, plus the minor.
    pub capability: u32,
    pub memory: u64,
    pub warp_size: u32,
    /// The most shared memory in a block, without opting in to more.
    pub shared_memory: u32,
    multiprocessors: u32,
    shared_per_multiprocessor: u32,
    threads_per_multiprocessor: u32,
    cache: u32,
    bus_width: u32,
    /// In kilohertz.
    clock: u32,
    memory_clock: u32,
}

pub const MAX_THREADS: u32 = 1024;

impl Device {
    /// A card like the H100 from compute capability 9.0, like the A10 from 8.0, and otherwise like the T4.
    pub fn nvidia(capability: u32) -> Self {
        let (gibibytes, [multiprocessors, shared, threads, cache, bus_width, megahertz, memory_megahertz]) =
            match capability {
                90.. => (80, [132, 228, 2048, 50, 5120, 1980, 2619]),
                80.. => (24, [72, 100, 1536, 6, 384, 1695, 6251]),
                _ => (16, [40, 64, 1024, 4, 256, 1590, 5001]),
            };
        Self {
            name: format!("Stand-in sm_{capability}"),
            architecture: format!("sm_{capability}"),
            amd: false,
            is_integrated: false,
            capability,
            memory: gibibytes << 30,
            warp_size: 32,
            shared_memory: 48 << 10,
            multiprocessors,
            shared_per_multiprocessor: shared << 10,
            threads_per_multiprocessor: threads,
            cache: cache << 20,
            bus_width,
            clock: megahertz * 1000,
            memory_clock: memory_megahertz * 1000,
        }
    }

    pub fn amd() -> [Self; 2] {
        [("gfx942", 94, 64, 304), ("gfx1250", 125, 32, 256)].map(|(name, capability, warp_size, multiprocessors)| {
            Self {
                name: format!("Stand-in {name}"),
                architecture: name.into(),
                amd: true,
                is_integrated: false,
                capability,
                memory: 192 << 30,
                warp_size,
                shared_memory: 64 << 10,
                multiprocessors,
                shared_per_multiprocessor: 64 << 10,
                threads_per_multiprocessor: 2048,
                cache: 4 << 20,
                bus_width: 8192,
                clock: 2_100_000,
                memory_clock: 1_300_000,
            }
        })
    }

    pub fn max_block(&self) -> [u32; 3] {
        [MAX_THREADS, MAX_THREADS, if self.amd { MAX_THREADS } else { 64 }]
    }

    pub fn max_grid(&self) -> [u32; 3] {
        [i32::MAX as u32, 65535, 65535]
    }

    /// The value of a `CUdevice_attribute`, or on AMD of a `hipDeviceAttribute_t`.
    pub fn attribute(&self, attribute: i32) -> Outcome<i32> {
        let (block, grid) = (self.max_block(), self.max_grid());
        let reserved = if self.capability >= 80 && !self.amd { 1024 } else { 0 };
        // CUDA's number, HIP's number, and the value.
        let table = [
            (1, 56, MAX_THREADS),
            (2, 26, block[0]),
            (3, 27, block[1]),
            (4, 28, block[2]),
            (5, 29, grid[0]),
            (6, 30, grid[1]),
            (7, 31, grid[2]),
            (8, 74, self.shared_memory),
            (9, 83, 64 << 10), // constant memory
            (10, 87, self.warp_size),
            (11, 58, i32::MAX as u32), // pitch
            (12, 71, 64 << 10),        // registers in a block
            (13, 5, self.clock),
            (16, 63, self.multiprocessors),
            (17, 18, 0), // time limit on kernels
            (18, 16, self.is_integrated.into()),
            (19, 3, 1),                // can map host memory
            (20, 6, 0),                // compute mode
            (31, 8, 1),                // concurrent kernels
            (32, 0, 1),                // ECC
            (33, 67, self.capability), // PCI bus
            (34, 68, 0),               // PCI device
            (36, 60, self.memory_clock),
            (37, 59, self.bus_width),
            (38, 19, self.cache),
            (39, 57, self.threads_per_multiprocessor),
            (40, 2, 3),  // copy engines
            (41, 85, 1), // unified addressing
            (50, 69, 0), // PCI domain
            (75, 23, self.capability / 10),
            (76, 61, self.capability % 10),
            (81, 10002, self.shared_per_multiprocessor),
            (82, 72, 64 << 10),                                   // registers in a multiprocessor
            (87, 77, if self.capability >= 90 { 2 } else { 32 }), // single to double precision
            (97, 75, self.shared_per_multiprocessor - reserved),
            (106, 25, self.threads_per_multiprocessor / 64), // blocks in a multiprocessor
            (111, 73, reserved),
        ];
        let row = table.into_iter().find(|(cuda, hip, _)| attribute == if self.amd { *hip } else { *cuda });
        let unknown = || Fault::new(INVALID_VALUE, format!("the stand-in does not know attribute {attribute}"));
        row.map(|row| row.2 as i32).ok_or_else(unknown)
    }

    /// A `hipDeviceProp_tR0600`. The fields that are not written here are zero.
    pub fn properties(&self) -> [u8; 1472] {
        let mut bytes = [0; 1472];
        let mut put = |offset: usize, value: &[u8]| bytes[offset..][..value.len()].copy_from_slice(value);
        let features = if self.architecture == "gfx942" { ":sramecc+:xnack-" } else { "" };
        put(0, self.name.as_bytes());
        put(1160, format!("{}{features}", self.architecture).as_bytes());
        put(288, &self.memory.to_le_bytes());
        // The offset of each field, and the attribute that it repeats.
        #[rustfmt::skip]
        let fields = [
            (296, 74), (304, 71), (308, 87), (312, 58), (320, 56), (324, 26), (328, 27), (332, 28), (336, 29),
            (340, 30), (344, 31), (348, 5), (352, 83), (360, 23), (364, 61), (388, 63), (396, 16), (400, 3), (576, 8),
            (580, 0), (584, 67), (604, 85), (608, 60), (612, 59), (616, 19), (624, 57), (640, 10002), (1416, 10002),
        ];
        for (offset, attribute) in fields {
            put(offset, &self.attribute(attribute).unwrap_or(0).to_le_bytes());
        }
        bytes
    }
}
