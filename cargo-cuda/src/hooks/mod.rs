//! The two small libraries that are loaded into a user's program.

pub mod launches;
pub mod nvrtc;
