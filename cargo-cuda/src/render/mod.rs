//! Results, for people and for programs.

pub mod debug;
mod diagnostic;
pub mod sanitize;
