//! One module for each of NVIDIA's tools: its arguments in, typed records out.

pub mod gdb;
pub mod libcuda;
pub mod sanitizer;
