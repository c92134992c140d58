//! The tests that run on Windows, with NVIDIA's real toolkit from `CUDA_TESTS_TOOLKIT`.
//!
//! `.ci/windows` runs them under Wine. Those whose names start with `wine_` need what it sets up.

#![allow(dead_code)]

#[path = "../src/script/call.rs"]
mod call;
mod library;
mod package;
mod reuse;
#[path = "../src/run.rs"]
mod run;
#[path = "../src/script/spec.rs"]
mod spec;
mod verbs;

use run::Ran;
use spec::Spec;

const KERNELS: &str = include_str!("kernels.cu");
