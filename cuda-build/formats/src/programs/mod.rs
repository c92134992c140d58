//! Finds the device code in a file, and writes it again with less. No NVIDIA tool is needed for either.
//!
//! A file holds modules, and a module holds images. Listing them reads only headers.

mod coff;
mod container;
mod contents;
mod embedded;
mod fingerprint;
mod format;
mod host;
mod image;
mod module;
mod rewrite;
#[cfg(any(test, feature = "samples"))]
pub mod samples;
mod sizes;
mod strip;
#[cfg(test)]
mod tests;

pub use contents::Contents;
pub use fingerprint::{Fingerprint, Part, PartKind, fingerprint};
pub use format::{Format, modules};
pub use host::{defined_symbols, members};
pub use image::{Compression, Image, Kind, Target};
pub use module::{Form, Linkage, Module};
pub use rewrite::{Edit, blank, rewrite};
pub use sizes::{ImageSize, Size};
