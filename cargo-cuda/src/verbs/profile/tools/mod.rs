//! NVIDIA's two profilers and its management library: their arguments in, typed records out.

pub mod flags;
pub mod launch;
pub mod ncu;
pub mod nsys;
pub mod nvml;
pub mod run;
