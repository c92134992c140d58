//! From compiled outputs to something that Rust can use: a library with its link lines, or a module.

pub(crate) mod archive;
pub(crate) mod cxx_library;
pub(crate) mod device;
mod exact;
pub(crate) mod exports;
pub(crate) mod instances;
pub(crate) mod libraries;
mod loader;
pub(crate) mod module;
pub(crate) mod placeholder;
mod private;
