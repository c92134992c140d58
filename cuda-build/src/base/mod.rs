//! Small pieces that know nothing of CUDA. Everything else may use them.

#[macro_use]
mod record;

pub(crate) use record::take_field;

pub(crate) mod digest;
pub(crate) mod directive;
pub(crate) mod env;
pub(crate) mod error;
pub(crate) mod files;
pub(crate) mod flags;
pub(crate) mod glob;
pub(crate) mod interrupt;
pub(crate) mod process;
#[cfg(test)]
pub(crate) mod seeded;
pub(crate) mod shell;
pub(crate) mod sync;
