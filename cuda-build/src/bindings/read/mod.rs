//! From what the compilers wrote to an [`Interface`](super::Interface). Nothing here starts a program.

mod device;
mod dwarf;
mod host;
mod layout;
mod questions;
mod types;

pub(crate) use device::device_interface;
pub(crate) use host::{exported_functions, host_interface};
pub(crate) use questions::Questions;
