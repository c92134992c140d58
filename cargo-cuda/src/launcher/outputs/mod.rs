//! What a foreign build script left behind: whether it is stale, what it covers, and its kernels.

mod code;
mod coverage;
mod freshness;
mod listing;
mod script;
mod summary;

pub use coverage::Request;
pub use script::Outputs;
