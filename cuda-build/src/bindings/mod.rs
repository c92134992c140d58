//! Typed Rust items for kernels, device variables and host functions.
//!
//! Compilers' debug information → `read` → an [`Interface`] for each pass → `merge` → `render`.

pub(crate) mod copy;
mod interface;
pub(crate) mod merge;
mod names;
pub(crate) mod read;
mod render;
mod text;

pub(crate) use interface::{Interface, ItemKind};
pub(crate) use render::{kernel_paths, render};
