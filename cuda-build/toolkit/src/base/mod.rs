//! Small pieces that know nothing of CUDA. Everything else may use them.

#[macro_use]
pub mod record;

pub mod digest;
pub(crate) mod env;
pub(crate) mod error;
pub mod files;
pub mod flags;
pub mod glob;
pub mod order;
pub mod process;
#[cfg(test)]
pub(crate) mod seeded;
pub mod shell;
pub mod sync;
