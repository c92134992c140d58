//! Reads the device code in a file, and writes it again with less. No NVIDIA tool is needed for either.
//!
//! A file holds modules, and a module holds images. Listing them reads only headers.

mod bytes;
mod contents;
mod cubin;
mod dynamic;
mod elf;
mod embedded;
mod fatbin;
mod file;
mod fingerprint;
mod format;
mod host;
mod image;
mod line_table;
mod module;
pub mod placeholder;
mod ptx;
pub mod recorded_path;
mod rewrite;
#[cfg(test)]
pub mod samples;
mod sizes;
mod spill_lines;
mod strip;
mod symbols;
#[cfg(test)]
mod tests;

pub use bytes::Malformed;
pub use cubin::Cubin;
pub use cuda_build_toolkit::cubin::Resources;
pub use dynamic::Dynamic;
pub use file::Binary;
pub use fingerprint::{Fingerprint, Part, PartKind, fingerprint};
pub use format::{Format, modules};
pub use host::members;
pub use image::{Compression, Contents, Image, Kind, Target};
pub use line_table::Place;
pub use module::{Form, Linkage, Module};
pub use ptx::Ptx;
pub use rewrite::{Edit, rewrite};
pub use sizes::{ImageSize, Size};
pub use spill_lines::SpillLine;
pub use symbols::{Binding, defined_symbols};
