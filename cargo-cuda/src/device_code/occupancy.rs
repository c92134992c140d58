//! Theoretical occupancy: how many warps of a kernel one multiprocessor can hold at once.
//!
//! It assumes what a tuned launch does: all of the on-chip memory that can be shared memory is,
//! and a kernel that needs more than 48 KiB has opted in.

use cuda_build::Arch;
use serde::Serialize;

const WARP_THREADS: u32 = 32;
pub const MAX_BLOCK_THREADS: u32 = 1024;
const SM_REGISTERS: u32 = 65_536;
/// Registers are given to a warp in these units.
const REGISTER_UNIT: u32 = 256;
/// A multiprocessor has this many register files, and a warp lives in one.
const PARTITIONS: u32 = 4;

/// The capacity of one multiprocessor.
#[derive(Debug, Clone, Copy)]
pub struct Multiprocessor {
    warps: u32,
    blocks: u32,
    shared_bytes: u64,
    block_shared_bytes: u64,
    shared_unit: u64,
    /// Shared memory that the driver takes for each block.
    reserved_shared: u64,
    block_registers: u32,
    partitions: u32,
    /// Named barriers, which limit occupancy from 9.0 on.
    barriers: Option<u32>,
}

/// What one block of a kernel needs, apart from its threads.
#[derive(Debug, Clone, Copy)]
pub struct Demand {
    pub registers: u32,
    /// Static and dynamic together.
    pub shared_bytes: u64,
    pub barriers: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Limiter {
    Warps,
    Registers,
    Shared,
    Blocks,
    Barriers,
}

impl Limiter {
    pub fn name(self) -> &'static str {
        match self {
            Self::Warps => "warps",
            Self::Registers => "registers",
            Self::Shared => "shared",
            Self::Blocks => "blocks",
            Self::Barriers => "barriers",
        }
    }
}

/// The occupancy at one block size.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Occupancy {
    pub block_size: u32,
    pub blocks: u32,
    pub warps: u32,
    pub max_warps: u32,
    /// Every resource that has no room for one more block.
    pub limiters: Vec<Limiter>,
}

impl Occupancy {
    /// From 0 to 1.
    pub fn fraction(&self) -> f64 {
        f64::from(self.warps) / f64::from(self.max_warps)
    }
}

impl Multiprocessor {
    /// `None` for a compute capability whose limits are not known.
    pub fn of(arch: Arch) -> Option<Self> {
        let (warps, blocks, shared_kib, barriers) = match arch.number() {
            50 | 53 | 60 | 62 => (64, 32, 64, None),
            52 | 61 | 70 | 72 => (64, 32, 96, None),
            75 => (32, 16, 64, None),
            80 => (64, 32, 164, None),
            86 | 88 => (48, 16, 100, None),
            87 => (48, 16, 164, None),
            89 => (48, 24, 100, None),
            90 | 100 => (64, 32, 228, Some(64)),
            101 | 110 => (48, 24, 228, Some(24)),
            103 => (64, 32, 228, Some(32)),
            107 => (32, 16, 228, Some(16)),
            120 | 121 => (48, 24, 100, Some(24)),
            _ => return None,
        };
        let is_ampere_or_later = arch.major() >= 8;
        Some(Self {
            warps,
            blocks,
            shared_bytes: shared_kib * 1024,
            block_shared_bytes: if arch.major() >= 7 { shared_kib } else { 48 } * 1024,
            shared_unit: if is_ampere_or_later { 128 } else { 256 },
            reserved_shared: if is_ampere_or_later { 1024 } else { 0 },
            block_registers: if matches!(arch.number(), 53 | 62) { SM_REGISTERS / 2 } else { SM_REGISTERS },
            partitions: if arch.number() == 60 { 2 } else { PARTITIONS },
            barriers,
        })
    }

    pub fn occupancy(&self, demand: Demand, block_size: u32) -> Occupancy {
        let block_warps = block_size.div_ceil(WARP_THREADS).max(1);
        let by_warps = if block_size > MAX_BLOCK_THREADS { 0 } else { self.warps / block_warps };
        let limits = [
            (Limiter::Warps, Some(by_warps)),
            (Limiter::Registers, self.blocks_by_registers(demand.registers, block_warps)),
            (Limiter::Shared, self.blocks_by_shared(demand.shared_bytes)),
            (Limiter::Blocks, Some(self.blocks)),
            (Limiter::Barriers, self.barriers.and_then(|barriers| barriers.checked_div(demand.barriers))),
        ];
        let blocks = limits.iter().filter_map(|&(_, limit)| limit).min().unwrap_or(0);
        let limiters = limits.iter().filter(|&&(_, limit)| limit == Some(blocks)).map(|&(limiter, _)| limiter);
        Occupancy {
            block_size,
            blocks,
            warps: blocks * block_warps,
            max_warps: self.warps,
            limiters: limiters.collect(),
        }
    }

    /// The block size up to `max_threads` that keeps the most threads resident. Of equals, the largest.
    pub fn best(&self, demand: Demand, max_threads: u32) -> Occupancy {
        let limit = max_threads.clamp(1, MAX_BLOCK_THREADS);
        let smaller = (WARP_THREADS..limit).step_by(WARP_THREADS as usize).rev();
        let threads = |occupancy: &Occupancy| occupancy.blocks * occupancy.block_size;
        smaller
            .map(|size| self.occupancy(demand, size))
            .fold(self.occupancy(demand, limit), |best, next| if threads(&next) > threads(&best) { next } else { best })
    }

    fn blocks_by_registers(&self, registers: u32, block_warps: u32) -> Option<u32> {
        if registers > 256 {
            return Some(0);
        }
        let per_warp = (registers * WARP_THREADS).next_multiple_of(REGISTER_UNIT);
        // A launch is checked as if the block had the same number of warps in every partition.
        if u64::from(per_warp) * u64::from(block_warps.next_multiple_of(PARTITIONS)) > self.block_registers.into() {
            return Some(0);
        }
        Some((SM_REGISTERS / self.partitions).checked_div(per_warp)? * self.partitions / block_warps)
    }

    fn blocks_by_shared(&self, bytes: u64) -> Option<u32> {
        let given = bytes.saturating_add(self.reserved_shared).checked_next_multiple_of(self.shared_unit);
        match given.filter(|&given| given <= self.block_shared_bytes) {
            Some(given) => self.shared_bytes.checked_div(given).map(|blocks| blocks as u32),
            None => Some(0),
        }
    }
}
