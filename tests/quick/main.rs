//! Tests of `cargo cuda` that need no toolkit and no network. `UPDATE_EXPECT=1` writes their snapshots again.

mod debug;
mod device_code;
mod harness;
mod help;
mod manual;
mod profile;
mod sanitize;
mod session;
