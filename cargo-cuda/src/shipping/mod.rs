//! What `matrix` and `bundle` deliver: programs that are checked, and the libraries that they need.

mod bundle;
mod check;
mod folder;
mod libraries;
mod licenses;

pub use bundle::Bundle;
pub use check::{Check, image_names};
pub use folder::{File, Role, checksum};
pub use libraries::{Libraries, Needs};
