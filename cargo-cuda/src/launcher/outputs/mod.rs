//! What a foreign build script left behind: what it covers, and its kernels.

mod code;
mod coverage;
mod listing;
mod script;
mod summary;

pub use code::{Code, Unit};
pub use coverage::Request;
pub use listing::{link_folders, linked_archives, remove_escaped_placeholders};
pub use script::Outputs;
