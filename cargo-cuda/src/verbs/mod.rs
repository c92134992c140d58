//! One file per verb. Each holds the verb's arguments, and joins the parts that do its work.

pub mod build;
pub mod cache;
pub mod debug;
pub mod doctor;
pub mod matrix;
pub mod objdump;
pub mod profile;
pub mod prune;
pub mod report;
pub mod sanitize;
pub mod setup;
