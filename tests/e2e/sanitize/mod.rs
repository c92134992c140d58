//! `cargo cuda sanitize` where there is no GPU: with a replay of the real tool, and with the real tool.

pub mod replay;
mod running;
mod without_gpu;
