//! NVIDIA's two profilers: their arguments in, typed records out.

pub mod flags;
pub mod launch;
pub mod ncu;
pub mod nsys;
pub mod run;
