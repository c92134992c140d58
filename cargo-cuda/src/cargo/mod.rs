//! Everything that talks to Cargo. Cargo selects and builds; we read what it says it made.

mod build;
mod environment;
mod executable;
mod foreign;
pub mod input;
pub mod libtest;
mod products;
mod progress;
mod replay;
pub mod runner;
mod runner_config;
mod script;
mod selection;

pub use build::{Artifact, Built, build, command, run_build};
pub use environment::{Environment, scripts_env};
pub use products::{Product, ProductKind};
pub use script::Script;
pub use selection::Selection;
