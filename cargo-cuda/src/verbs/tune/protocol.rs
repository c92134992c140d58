//! What the verb and its replaying process say to each other, a line of JSON each.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::analysis::compare::Difference;
use super::analysis::ratio::Timing;
use super::recording::Shape;

#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    /// Does the recorded kernel write this piece without reading it?
    Probe(usize),
    Trial {
        image: PathBuf,
        symbol: String,
        shape: Shape,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    /// The first, which needs no request.
    Ready(Baseline),
    Probed(bool),
    Measured(Measured),
    /// The kernel no longer takes the recorded arguments or variables.
    OtherParameters,
    /// The driver would not load or launch it.
    Refused(String),
    /// After these the process ends.
    Fault(String),
    Hung,
    Unavailable(String),
    AddressTaken,
}

/// What the recorded kernel does in a replay.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Baseline {
    pub check: Check,
    pub ns: u64,
    pub usage: Usage,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Check {
    Reproduced,
    /// It changes no memory, so any kernel that does nothing would pass.
    NoEffect,
    /// Two replays differ.
    Varies(Difference),
    /// Replays agree with each other, and not with the program's run.
    Differs(Difference),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Measured {
    pub timing: Timing,
    /// From the recorded output.
    pub difference: Option<Difference>,
    pub usage: Usage,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Usage {
    pub registers: u32,
    /// The stack of a thread, which holds its spills.
    pub local_bytes: u32,
    /// From 0 to 1.
    pub occupancy: f64,
}
