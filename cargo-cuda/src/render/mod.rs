//! Results, for people and for programs.

pub mod build;
pub mod columns;
pub mod coverage;
pub mod debug;
mod diagnostic;
pub mod disassembly;
pub mod images;
pub mod profile;
pub mod pruning;
pub mod report;
pub mod sanitize;
