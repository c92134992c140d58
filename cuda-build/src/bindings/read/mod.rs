//! From what the compilers wrote to an [`Interface`](super::Interface). Nothing here starts a program.

mod calls;
mod device;
mod dwarf;
mod family;
mod host;
mod layout;
mod object_file;
mod questions;
mod survey;
mod types;

pub(crate) use device::device_interface;
pub(crate) use host::{HostSource, host_interface};
pub(crate) use object_file::{exported_functions, handles};
pub(crate) use questions::Questions;

/// What is wanted of a source, beside all that it exports.
#[derive(Default)]
pub(crate) struct Wanted {
    /// Those that `instantiate` names.
    pub(crate) templates: Vec<String>,
    pub(crate) constants: Vec<String>,
    /// The text of each of the user's files, for their doc comments.
    pub(crate) texts: Vec<String>,
}
