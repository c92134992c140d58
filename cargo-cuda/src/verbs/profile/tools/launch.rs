//! What both profilers say about a launch and the GPU it ran on.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The size of a launch. Launches of one kernel and one shape are expected to take equally long.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Shape {
    pub blocks: u64,
    /// Threads in a block.
    pub threads: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Gpu {
    pub name: String,
    pub sm_count: Option<u32>,
}

impl fmt::Display for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        self.sm_count.map_or(Ok(()), |count| write!(f, " ({count} SMs)"))
    }
}

/// Where a GPU is plugged in. Unlike its number, this is the same for every tool and process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PciAddress {
    pub domain: u32,
    pub bus: u32,
    pub device: u32,
}

impl PciAddress {
    /// From text such as `0000:4c:00.0`.
    pub fn parse(text: &str) -> Option<Self> {
        let mut parts = text.split([':', '.']).map(|part| u32::from_str_radix(part, 16).ok());
        Some(Self { domain: parts.next()??, bus: parts.next()??, device: parts.next()?? })
    }
}
