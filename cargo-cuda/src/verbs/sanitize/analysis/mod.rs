//! From the sanitizer's records to findings, and from a run's reports to its outcome.

mod aggregator;
mod explain;
mod frames;
mod group;
mod outcome;
pub mod pools;

pub use aggregator::Aggregator;
pub use explain::Finding;
pub use frames::{Caller, OwnCrates};
pub use outcome::{Outcome, Run, RunData, Summary, UncheckedReason};
