//! Finding NVIDIA's tools, and the terms of CUDA's runtime that several of them print.

pub mod runtime;
pub mod tools;
