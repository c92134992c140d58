//! What each kernel uses, and how that is read from the compiler's output.

mod nvlink;
mod ptxas;

use std::path::PathBuf;

use nvlink::is_call_graph_line;
use serde::{Deserialize, Serialize};

use crate::arch::Arch;
use crate::names::demangle;

pub use nvlink::linked_kernels;
pub use ptxas::{Assembled, Function, KernelTime, parse_ptxas, read_kernel_times};

/// The resources of one kernel on one architecture. Under rdc they are those after the link.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Kernel {
    /// The demangled name, without parameters.
    pub name: String,
    /// The symbol, as a driver-API loader looks it up.
    pub symbol: String,
    /// The architecture of the machine code.
    pub arch: Arch,
    /// The source file, where it is known.
    pub source: Option<PathBuf>,
    /// Registers per thread.
    pub registers: u32,
    /// Static shared memory per block as the kernel declared it, without the part that the driver reserves.
    pub shared_bytes: u32,
    /// Constant memory for parameters and literals. ptxas does not give it from sm_90 on.
    pub constant_bytes: Option<u32>,
    /// Stack per thread, with that of the functions it calls.
    pub stack_bytes: u32,
    /// Bytes stored because registers ran out, in the kernel and the functions it calls.
    pub spill_store_bytes: Option<u32>,
    /// Bytes loaded back.
    pub spill_load_bytes: Option<u32>,
}

impl Kernel {
    /// A kernel of which no usage is known yet.
    pub fn new(symbol: &str, arch: Arch) -> Self {
        Self {
            name: demangle(symbol),
            symbol: symbol.to_owned(),
            arch,
            source: None,
            registers: 0,
            shared_bytes: 0,
            constant_bytes: None,
            stack_bytes: 0,
            spill_store_bytes: None,
            spill_load_bytes: None,
        }
    }

    /// The larger of the spill stores and loads; 0 where they are unknown.
    pub fn spill_bytes(&self) -> u32 {
        self.spill_store_bytes.max(self.spill_load_bytes).unwrap_or(0)
    }

    fn add_spills(&mut self, stores: u32, loads: u32) {
        self.spill_store_bytes = Some(self.spill_store_bytes.unwrap_or(0).saturating_add(stores));
        self.spill_load_bytes = Some(self.spill_load_bytes.unwrap_or(0).saturating_add(loads));
    }

    /// Takes in a line such as "Used 72 registers, 2048 bytes smem", from ptxas or nvlink.
    fn read_usage(&mut self, line: &str) {
        for (amount, unit) in amounts(line) {
            match unit {
                "registers" => self.registers = amount,
                "bytes smem" => self.shared_bytes = amount,
                "stack" | "bytes cumulative stack size" => self.stack_bytes = self.stack_bytes.max(amount),
                _ if unit.starts_with("bytes cmem[") => {
                    self.constant_bytes = Some(self.constant_bytes.unwrap_or(0).saturating_add(amount));
                }
                _ => {}
            }
        }
    }
}

/// Kernels, for finding by symbol.
pub struct KernelIndex<'a>(Vec<&'a Kernel>);

impl<'a> KernelIndex<'a> {
    /// Indexes `kernels`.
    pub fn new(kernels: &'a [Kernel]) -> Self {
        let mut sorted: Vec<&Kernel> = kernels.iter().collect();
        sorted.sort_by(|one, other| one.symbol.cmp(&other.symbol));
        Self(sorted)
    }

    /// The kernel with this symbol, on `arch` or on any architecture.
    pub fn find(&self, symbol: &str, arch: Option<Arch>) -> Option<&'a Kernel> {
        let first = self.0.partition_point(|kernel| kernel.symbol.as_str() < symbol);
        let mut same = self.0[first..].iter().take_while(|kernel| kernel.symbol == symbol);
        same.find(|kernel| arch.is_none_or(|arch| arch == kernel.arch)).copied()
    }
}

/// The numbers of a line, each with its unit.
fn amounts(line: &str) -> impl Iterator<Item = (u32, &str)> {
    line.split(',').filter_map(|field| {
        let (amount, unit) = field.trim_start_matches(|c: char| !c.is_ascii_digit()).split_once(' ')?;
        Some((amount.parse().ok()?, unit.trim()))
    })
}

/// Splits off the "(target: sm_80)" that nvlink adds when it links several architectures.
pub fn split_target(line: &str) -> (&str, Option<Arch>) {
    let line = line.trim_end();
    let tagged = || {
        let (text, target) = line.strip_suffix(')')?.rsplit_once(" (target: ")?;
        Some((text, Some(target.parse().ok()?)))
    };
    tagged().unwrap_or((line, None))
}

/// The text of a line such as "ptxas info    : text".
fn info<'a>(line: &'a str, tool: &str) -> Option<&'a str> {
    Some(line.strip_prefix(tool)?.trim_start().strip_prefix("info")?.trim_start().strip_prefix(':')?.trim())
}

/// Whether this line only reports resource usage, and is nothing to show a user.
pub fn is_usage_line(line: &str) -> bool {
    info(line, "ptxas").or(info(line, "nvlink")).is_some()
        || line.contains(" bytes stack frame, ")
        || is_call_graph_line(line)
}
