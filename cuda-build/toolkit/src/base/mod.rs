//! Small pieces that know nothing of CUDA. Everything else may use them.

pub mod digest;
pub(crate) mod env;
pub mod files;
pub mod process;
#[cfg(test)]
pub(crate) mod seeded;
pub mod sync;

#[cfg(windows)]
mod windows;
