//! From the manifests of the scripts that ran to figures and findings. It reads no file and no clock.

mod costs;
mod critical_path;
mod findings;
mod schedule;
mod steps;
#[cfg(test)]
mod tests;
mod timings;

pub use findings::{Finding, findings};
pub use schedule::{Load, Schedule};
pub use steps::{File, ScriptRun, Step};
pub use timings::{Machine, Timings};
