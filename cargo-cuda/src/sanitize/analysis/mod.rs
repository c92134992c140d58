//! From the sanitizer's records to findings, and from a run's evidence to its outcome.

mod digest;
mod explain;
mod frames;
mod group;
mod outcome;

pub use digest::Digest;
pub use explain::{Caller, Finding};
pub use frames::OwnCrates;
pub use outcome::{Evidence, Outcome, Run, Summary, Trouble};
