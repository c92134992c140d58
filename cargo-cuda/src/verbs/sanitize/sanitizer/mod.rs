//! compute-sanitizer: its arguments in, typed records out.
//!
//! A run leaves two reports. The XML file is the structured one, but it is written only when the
//! tool ends well. The text log is written as the run goes, and alone has whole kernel names, the
//! distance to the nearest allocation, and what the tool says about itself. Both become the same
//! [`Record`]s.

mod args;
mod input;
mod launches;
pub mod log;
mod record;
#[cfg(test)]
mod tests;
mod tool;
pub mod xml;

pub use args::{Options, Reports};
pub use launches::LaunchLog;
pub use record::*;
pub use tool::Tool;
