//! How a program ended.

use std::fmt;
use std::process::ExitStatus;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::tree;

/// How a program ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Termination {
    Exited(i32),
    Signalled(i32),
    /// It failed in an unknown way: a saved log records no exit code.
    Failed,
    TimedOut(Duration),
    Interrupted,
    NotStarted,
    /// It started, and then the sanitizer or the wrapper process died.
    Lost,
}

impl From<ExitStatus> for Termination {
    fn from(status: ExitStatus) -> Self {
        status.code().map_or_else(|| Self::Signalled(tree::signal_of(status)), Self::Exited)
    }
}

impl fmt::Display for Termination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Exited(101) => f.write_str("exited with code 101, as after a panic"),
            Self::Exited(code) => write!(f, "exited with code {code}"),
            Self::Signalled(signal) => match signal_hook::low_level::signal_name(signal) {
                Some(name) => write!(f, "was killed by {name}"),
                None => write!(f, "was killed by signal {signal}"),
            },
            Self::TimedOut(limit) => write!(f, "timed out after {} s", limit.as_secs_f64()),
            Self::Failed => f.write_str("failed"),
            Self::Interrupted => f.write_str("was interrupted"),
            Self::NotStarted => f.write_str("did not start"),
            Self::Lost => f.write_str("was lost"),
        }
    }
}
