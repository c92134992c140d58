#![doc = include_str!("../README.md")]

#[macro_use]
mod keywords;
pub mod arch;
pub mod bytes;
pub mod cubin;
pub mod dynamic;
pub mod elf;
mod error;
pub mod fatbin;
pub mod flags;
pub mod glob;
mod gpu_names;
pub mod names;
pub mod options;
#[cfg(feature = "programs")]
#[allow(missing_docs, reason = "only cargo-cuda uses it, and most names say all")]
pub mod programs;
pub mod ptx;
pub mod recorded_path;
#[cfg(test)]
mod seeded;
pub mod shell;
pub mod usage;

pub use bytes::Malformed;
pub use error::{Error, ErrorKind, FULL_DISK, Result, TOO_MUCH_CODE};
