//! Results, for people and for programs.

pub mod build;
pub mod debug;
mod diagnostic;
pub mod profile;
pub mod sanitize;
