//! The errors and warnings of nvcc, the host compiler and ptxas, in rustc's forms.
//!
//! Their text → [`parse`] → [`Package::locate`], which reads the sources → rendering, for people or as JSON.

mod fold;
mod json;
mod locate;
mod message;
mod parse;
mod render;
#[cfg(test)]
mod tests;

pub use locate::Package;
pub use message::{Diagnostic, Level};
pub use parse::{is_from_a_compiler, parse};
