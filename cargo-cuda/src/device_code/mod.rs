//! What several verbs ask of built device code: its kernels, their resource usage, and the GPUs that it runs on.

pub mod coverage;
pub mod driver_level;
pub mod gather;
pub mod gpus;
pub mod inventory;
pub mod kernel_names;
pub mod launch;
pub mod occupancy;
mod ptxas;
pub mod uncovered;
pub mod usage;
