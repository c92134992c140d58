//! One entry of a sanitizer report.

use super::tool::Tool;
use crate::nvidia::runtime::{Thread, is_sticky_code};
use crate::source::location::Location;

/// What the tool saw, for one thread or one call.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub fault: Fault,
    pub thread: Option<Thread>,
    /// Innermost first, so the last is the kernel.
    pub device: Vec<Frame>,
    /// Innermost first: the launch, the allocation or the failed call.
    pub host: Vec<Frame>,
}

/// What went wrong.
#[derive(Clone, Debug, PartialEq)]
pub enum Fault {
    /// A device access outside an allocation, or misaligned.
    Invalid { access: Access, problem: Problem, nearest: Option<Allocation> },
    /// A device read of memory that nothing wrote.
    Uninitialised(Access),
    /// A copy from device memory that nothing wrote.
    UninitialisedCopy { bytes: u64 },
    /// A misused barrier, in the tool's words.
    Barrier(String),
    /// Two accesses to shared memory with no barrier between them.
    Race(Race),
    /// An allocation that was never freed.
    Leak { bytes: u64, device_heap: bool },
    /// A CUDA call that returned an error.
    Api(ApiError),
    /// The driver's explanation of the API error that comes next.
    ApiDetail(String),
    /// A fault that stops the kernel: an assertion, a trap, a stack overflow, a bad `free`.
    Exception(String),
    /// A kind of record that has no closer description here.
    Other(String),
    /// The tool about itself, such as an unsupported device.
    Notice { text: String, impact: Impact },
}

/// What a notice means for the run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Impact {
    /// Everything was still checked.
    Harmless,
    /// Something may have gone unchecked. Every warning counts as this unless it is known to be harmless.
    Partial,
    /// The tool failed.
    Fatal,
}

/// A load, store or atomic operation on the device.
#[derive(Clone, Debug, PartialEq)]
pub struct Access {
    /// `global`, `shared` or `local`.
    pub space: String,
    /// `read`, `write` or `atomic`.
    pub direction: String,
    pub bytes: u64,
    pub address: u64,
}

/// Why an access is invalid.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Problem {
    OutOfBounds,
    Misaligned,
    Other(String),
}

/// A block of device memory.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Allocation {
    pub address: u64,
    pub bytes: u64,
}

/// The two sides of a race.
#[derive(Clone, Debug, PartialEq)]
pub struct Race {
    pub sides: [RaceSide; 2],
    /// The total, in a record that sums a race up. `None` in a record of a single hazard.
    pub hazards: Option<u64>,
}

/// One access of a race.
#[derive(Clone, Debug, PartialEq)]
pub struct RaceSide {
    pub is_write: bool,
    pub frame: Frame,
    pub thread: Option<Thread>,
}

/// A failed call of the runtime or the driver.
#[derive(Clone, Debug, PartialEq)]
pub struct ApiError {
    pub call: String,
    pub name: String,
    pub code: u32,
    pub message: String,
}

/// A function, and where in it if the program has line tables.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Frame {
    pub function: String,
    pub location: Option<Location>,
}

impl Fault {
    pub(super) fn notice(text: &str, is_error: bool) -> Self {
        let impact = match is_error {
            true => Impact::Fatal,
            // The driver's remarks on a call that succeeded, which the tool only passes on.
            false if text.starts_with("CUDA API Warning") => Impact::Harmless,
            false => Impact::Partial,
        };
        Self::Notice { text: text.to_owned(), impact }
    }

    /// The tool that reports this kind of fault, if only one does.
    pub fn tool(&self) -> Option<Tool> {
        match self {
            Self::Uninitialised(_) | Self::UninitialisedCopy { .. } => Some(Tool::Initcheck),
            Self::Barrier(_) => Some(Tool::Synccheck),
            Self::Race(_) => Some(Tool::Racecheck),
            Self::Other(_) | Self::Notice { .. } => None,
            _ => Some(Tool::Memcheck),
        }
    }

    /// Whether the CUDA context is dead afterwards, so that every later call fails.
    pub fn ends_context(&self) -> bool {
        match self {
            Self::Invalid { .. } | Self::Barrier(_) | Self::Exception(_) => true,
            Self::Api(error) => error.is_sticky(),
            _ => false,
        }
    }
}

impl Access {
    /// Reads `Invalid __global__ write of size 4 bytes`, and the like.
    pub(super) fn parse(text: &str, address: u64) -> Option<Self> {
        let (what, size) = text.split_once(" of size ")?;
        let space = what.split(' ').find(|word| word.starts_with("__"));
        Some(Self {
            space: space.map_or("device", |space| space.trim_matches('_')).to_owned(),
            direction: what.rsplit(' ').next()?.to_owned(),
            bytes: number(size.split(' ').next()?)?,
            address,
        })
    }
}

impl Problem {
    pub(super) fn parse(text: &str) -> Self {
        match text {
            "out of bounds" => Self::OutOfBounds,
            "misaligned" => Self::Misaligned,
            other => Self::Other(other.to_owned()),
        }
    }
}

impl ApiError {
    /// Whether a kernel's fault caused this, and not the call itself.
    pub fn is_sticky(&self) -> bool {
        is_sticky_code(self.code)
    }

    /// Whether it only tells a program that asks for peer access how the GPUs are joined.
    pub fn is_an_answer(&self) -> bool {
        matches!(self.code, 217 | 704) && self.call.ends_with("EnablePeerAccess")
    }

    /// Whether the cause is the machine, not the program: a missing, busy or unfit driver or device.
    pub fn means_no_gpu(&self) -> bool {
        matches!(self.code, 34 | 35 | 46 | 100 | 802..=804)
    }
}

/// Reads hexadecimal after `0x`, or decimal with any locale's separators.
pub(super) fn number(text: &str) -> Option<u64> {
    match text.strip_prefix("0x") {
        Some(hex) => u64::from_str_radix(hex, 16).ok(),
        None if text.starts_with(|c: char| c.is_ascii_digit()) => {
            text.chars().filter(char::is_ascii_digit).collect::<String>().parse().ok()
        }
        None => None,
    }
}
