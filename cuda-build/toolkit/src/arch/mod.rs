//! Lists of GPU architectures, and what they mean for a toolkit.

mod list;
mod resolve;

pub use cuda_build_formats::arch::{Arch, Variant};
pub use list::{ArchList, IntoArchList};
pub use resolve::{Archs, ListRequest, Support, Target};
