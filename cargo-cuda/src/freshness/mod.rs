//! Whether what a build script left is what it would make now, though Cargo finds it fresh or it has just run.
//!
//! Cargo goes by file times, and by what a script says it depends on. Many scripts also skip a call whose output is
//! there already. So when Cargo has ended, the record of every call is held against this machine, and all device code
//! must be some record's.

mod check;
mod lasting;
pub mod program;
mod remedy;
mod run;
mod script_files;
mod script_inputs;
mod unseen;

pub use check::Check;
pub use remedy::Stale;
pub use run::Run;
