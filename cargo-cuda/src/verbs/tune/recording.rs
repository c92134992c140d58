//! One launch as it was saved. Its folder also has the module, and each region's memory before and after.

use std::ops::Range;
use std::path::{Path, PathBuf};

use cuda_build::Arch;
use cuda_build::manifest::PlainCall;
use serde::{Deserialize, Serialize};

use crate::failure::Result;
use crate::files;

const FILE: &str = "recording.json";
pub const MODULE: &str = "module.cubin";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Recording {
    /// The program and its arguments. With others it is made again.
    pub made_for: String,
    pub symbol: String,
    pub launch: Launch,
    /// The error says why the kernel cannot be compiled again.
    pub source: std::result::Result<Source, String>,
    /// What each parameter points to, as far as that is known.
    pub elements: Vec<Option<Element>>,
    /// The [`Self::pieces`] that the kernel writes and does not read.
    pub outputs: Vec<usize>,
}

/// What the hook writes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Launch {
    pub device: i32,
    pub shape: Shape,
    pub is_cooperative: bool,
    /// The offset and the size of each in `arguments`.
    pub parameters: Vec<(usize, usize)>,
    pub arguments: Vec<u8>,
    /// The launch's, as an array of `CUlaunchAttribute`.
    pub attributes: Vec<u8>,
    /// The function's attributes that a program can set, with their values.
    pub settings: Vec<(i32, i32)>,
    pub registers: u32,
    pub regions: Vec<Region>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shape {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub dynamic_shared: u32,
}

/// An allocation, or a variable of the module.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Region {
    pub address: u64,
    pub bytes: u64,
    pub kind: Memory,
    pub variable: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Memory {
    Device,
    Host,
    Managed,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Source {
    pub path: PathBuf,
    pub nvcc: PathBuf,
    pub call: PlainCall,
    /// Whether its script does not use cuda-build.
    pub is_foreign: bool,
    pub virtual_arch: Arch,
    /// `None` where the driver compiled the program's PTX.
    pub machine_arch: Option<Arch>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Element {
    F16,
    Bf16,
    F32,
    F64,
    /// Of so many bytes.
    Signed(usize),
    Unsigned(usize),
}

/// Memory from one parameter's pointer, or an allocation's start, up to the next.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Piece {
    pub range: Range<u64>,
    /// From 0.
    pub parameter: Option<usize>,
}

impl Recording {
    /// `None` if there is none that this release can read.
    pub fn read(folder: &Path) -> Option<Self> {
        serde_json::from_slice(&std::fs::read(folder.join(FILE)).ok()?).ok()
    }

    pub fn write(&self, folder: &Path) -> Result<()> {
        files::write(&folder.join(FILE), &serde_json::to_vec(self).unwrap_or_default())
    }

    pub fn allocations(&self) -> impl Iterator<Item = (usize, &Region)> {
        self.launch.regions.iter().enumerate().filter(|(_, region)| region.variable.is_none())
    }

    pub fn variables(&self) -> impl Iterator<Item = (usize, &str)> {
        self.launch.regions.iter().enumerate().filter_map(|(at, region)| Some((at, region.variable.as_deref()?)))
    }

    /// In the order of their addresses.
    pub fn pieces(&self) -> Vec<Piece> {
        let (words, _) = self.launch.arguments.as_chunks::<8>();
        let owner = |at: usize| self.launch.parameters.iter().rposition(|&(offset, _)| offset <= at * 8);
        let mut pieces = Vec::new();
        for (_, &Region { address, bytes, .. }) in self.allocations() {
            let pointers = words.iter().enumerate().map(|(at, word)| (u64::from_le_bytes(*word), owner(at)));
            let mut starts = Vec::from_iter(
                pointers.filter(|(it, _)| (address..address + bytes).contains(it)).chain([(address, None)]),
            );
            starts.sort_by_key(|(start, _)| *start);
            starts.dedup_by_key(|(start, _)| *start);
            let ends = starts.iter().skip(1).map(|(start, _)| *start).chain([address + bytes]);
            pieces.extend(
                starts.iter().zip(ends).map(|(&(start, parameter), end)| Piece { range: start..end, parameter }),
            );
        }
        pieces.sort_by_key(|piece| piece.range.start);
        pieces
    }
}
