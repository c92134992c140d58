//! What is known of nvcc: its options, its variables, and the commands that it runs. Nothing here starts a program.

pub(crate) mod dry_run;
pub(crate) mod long_command;
pub(crate) mod ptx_lines;
pub(crate) mod tools;
pub mod variables;
