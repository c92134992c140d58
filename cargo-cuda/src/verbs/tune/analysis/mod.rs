//! What the measurements mean. Nothing here needs a GPU.

pub mod compare;
pub mod memory;
pub mod ratio;
pub mod sweep;
