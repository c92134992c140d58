//! One kernel's resource usage on one architecture, and the occupancy that follows from it.

use cuda_build::Arch;
use cuda_build_formats::cubin::{Resources, SpillLine};
use cuda_build_formats::names::{demangle, signature};
use serde::{Deserialize, Serialize};

use super::launch::{Figure, Launch};
use super::occupancy::{Demand, Limiter, MAX_BLOCK_THREADS, Multiprocessor, Occupancy};

/// What a baseline keeps. Nothing in it depends on where the build ran.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ResourceUsage {
    pub name: String,
    /// With `arch`, the key that builds are compared by.
    pub signature: String,
    pub arch: Arch,
    /// The base name of the source file.
    pub source: Option<String>,
    pub registers: u32,
    pub shared_bytes: u64,
    pub constant_bytes: u64,
    pub module_constant_bytes: u64,
    pub stack_bytes: u64,
    pub spill_store_bytes: Option<u64>,
    pub spill_load_bytes: Option<u64>,
    pub barriers: u32,
    pub max_threads: Option<u32>,
    pub required_threads: Option<u32>,
}

/// What the resource usage was read from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Basis {
    MachineCode,
    /// PTX, assembled for the report. A driver's own compiler may do otherwise.
    Ptx,
    /// Relocatable code, whose resource usage a device link can raise.
    Unlinked,
}

/// A line of the report.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Row {
    #[serde(flatten)]
    pub usage: ResourceUsage,
    pub basis: Basis,
    pub symbol: String,
    pub package: Option<String>,
    /// The CUDA release that made the machine code, such as `13.2`.
    pub toolkit: Option<String>,
    /// From the worst down. Empty without line information.
    pub spill_lines: Vec<SpillLine>,
}

/// A kernel's theoretical occupancy, and the ways to raise it.
#[derive(Debug, Clone, Serialize)]
pub struct OccupancyEstimate {
    pub block_size: u32,
    /// From 0 to 1.
    pub occupancy: f64,
    pub blocks_per_sm: u32,
    pub limiters: Vec<Limiter>,
    pub best_block_size: u32,
    pub best_occupancy: f64,
    pub next_step: Option<Step>,
}

/// The fewest registers to give up for a higher occupancy.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Step {
    pub fewer_registers: u32,
    pub occupancy: f64,
}

impl ResourceUsage {
    pub fn new(resources: &Resources, arch: Arch, source: Option<String>) -> Self {
        Self {
            name: portable(&demangle(&resources.symbol)),
            signature: portable(&signature(&resources.symbol)),
            arch,
            source,
            registers: resources.registers,
            shared_bytes: resources.shared_bytes,
            constant_bytes: resources.constant_bytes,
            module_constant_bytes: resources.module_constant_bytes,
            stack_bytes: resources.stack_bytes,
            spill_store_bytes: resources.spills.map(|spills| spills.store_bytes),
            spill_load_bytes: resources.spills.map(|spills| spills.load_bytes),
            barriers: resources.barriers,
            max_threads: resources.max_threads,
            required_threads: resources.required_threads,
        }
    }

    /// The larger of the spill stores and loads; 0 where they are unknown.
    pub fn spill_bytes(&self) -> u64 {
        self.spill_store_bytes.max(self.spill_load_bytes).unwrap_or(0)
    }

    pub fn all_constant_bytes(&self) -> u64 {
        self.constant_bytes.saturating_add(self.module_constant_bytes)
    }

    /// `None` for an architecture whose limits are not known. A baseline has no `symbol`, so its kernel's is that of now.
    pub fn estimate(&self, launch: &Launch, symbol: &str) -> Option<OccupancyEstimate> {
        let sm = Multiprocessor::of(self.arch)?;
        let bound = self.max_threads.unwrap_or(MAX_BLOCK_THREADS);
        let shared_bytes = self.shared_bytes.saturating_add(Figure::of(&launch.dynamic_shared, symbol).unwrap_or(0));
        let block_size = Figure::of(&launch.block_size, symbol).or(self.max_threads);
        let at = |registers, block_size: Option<u32>| -> Occupancy {
            let demand = Demand { registers, shared_bytes, barriers: self.barriers };
            match self.required_threads.or(block_size.map(|size| size.min(bound))) {
                Some(size) => sm.occupancy(demand, size),
                None => sm.best(demand, bound),
            }
        };
        let (now, best) = (at(self.registers, block_size), at(self.registers, None));
        let step = |registers| {
            let then = at(registers, block_size);
            (then.warps > now.warps)
                .then(|| Step { fewer_registers: self.registers - registers, occupancy: then.fraction() })
        };
        // Registers are given out eight at a time, so only those counts can differ.
        let counts = (8..self.registers.min(256)).step_by(8).rev();
        Some(OccupancyEstimate {
            next_step: counts.filter(|_| now.warps < now.max_warps).find_map(step),
            block_size: now.block_size,
            occupancy: now.fraction(),
            blocks_per_sm: now.blocks,
            best_block_size: best.block_size,
            best_occupancy: best.fraction(),
            limiters: now.limiters,
        })
    }
}

/// A name without what varies from one machine or architecture list to the next.
fn portable(name: &str) -> String {
    // A symbol that could not be demangled keeps nvcc's hashes, each eight digits after an underscore.
    let is_hashed = name.contains("_GLOBAL__N_") || name.contains("_INTERNAL_");
    let without_hash = |part: &str| match part.split_at_checked(8) {
        Some((hash, rest)) if is_hashed && hash.bytes().all(|byte| byte.is_ascii_hexdigit()) => {
            format!("00000000{rest}")
        }
        _ => part.to_owned(),
    };
    let name: String = name.split_inclusive('_').map(without_hash).collect();

    // CUB and Thrust put their version and the architecture list in an inline namespace.
    let is_abi_namespace = |scope: &&str| {
        ["CUB_", "THRUST_", "_V_"].iter().any(|prefix| scope.starts_with(prefix))
            && scope.contains("_SM_")
            && scope.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
    };
    name.split("::").filter(|scope| !is_abi_namespace(scope)).collect::<Vec<_>>().join("::")
}

#[cfg(test)]
pub fn sample(signature: &str, arch: u32, registers: u32) -> ResourceUsage {
    ResourceUsage {
        name: signature.into(),
        signature: signature.into(),
        arch: Arch::new(arch),
        source: None,
        registers,
        shared_bytes: 0,
        constant_bytes: 0,
        module_constant_bytes: 0,
        stack_bytes: 0,
        spill_store_bytes: Some(0),
        spill_load_bytes: Some(0),
        barriers: 1,
        max_threads: None,
        required_threads: None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at_256(bytes: u64) -> Launch {
        Launch {
            block_size: vec![Figure { kernels: None, value: 256 }],
            dynamic_shared: vec![Figure { kernels: None, value: bytes }],
        }
    }

    #[test]
    fn the_next_step_is_the_fewest_registers_that_help() {
        let estimate = sample("k", 80, 70).estimate(&at_256(0), "k").unwrap();
        assert_eq!((estimate.occupancy, estimate.limiters), (0.375, vec![Limiter::Registers]));
        assert_eq!(estimate.next_step, Some(Step { fewer_registers: 6, occupancy: 0.5 }));
        assert_eq!((estimate.best_block_size, estimate.best_occupancy), (896, 0.4375));

        let bound_by_shared = sample("k", 80, 70).estimate(&at_256(100_000), "k").unwrap();
        assert_eq!((bound_by_shared.limiters, bound_by_shared.next_step), (vec![Limiter::Shared], None));
    }

    #[test]
    fn launch_bounds_limit_the_block_size() {
        let sizes =
            |usage: ResourceUsage| usage.estimate(&at_256(0), "k").map(|it| (it.block_size, it.best_block_size));
        assert_eq!(sizes(ResourceUsage { max_threads: Some(128), ..sample("k", 90, 16) }), Some((128, 128)));
        assert_eq!(sizes(ResourceUsage { required_threads: Some(384), ..sample("k", 90, 16) }), Some((384, 384)));
        assert_eq!(sizes(sample("k", 990, 16)), None);
    }

    #[test]
    fn names_do_not_depend_on_the_folder_or_the_architecture_list() {
        assert_eq!(portable("cub::CUB_200802_SM_800_900::Empty<thrust::_V_300200_SM_750::x>"), "cub::Empty<thrust::x>");
        assert_eq!(
            portable("_ZN36_GLOBAL__N__38cebf3f_4_s_cu_cee8d4722k3X"),
            "_ZN36_GLOBAL__N__00000000_4_s_cu_000000002k3X"
        );
        assert_eq!(portable("add_deadbeef"), "add_deadbeef");
    }
}
