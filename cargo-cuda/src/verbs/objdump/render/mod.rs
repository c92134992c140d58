//! The results of `cargo cuda objdump`, as text and as JSON.

pub mod coverage;
pub mod disassembly;
pub mod images;
