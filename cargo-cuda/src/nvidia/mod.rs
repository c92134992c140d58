//! One module for each of NVIDIA's tools: its arguments in, typed records out.

pub mod flags;
pub mod gdb;
pub mod launch;
pub mod libcuda;
pub mod ncu;
pub mod nsys;
pub mod profiled;
pub mod sanitizer;
