//! Everything that talks to Cargo. Cargo selects and builds; we read what it says it made.

mod build;
mod built;
mod check;
mod cmake;
mod environment;
mod failed_script;
mod flags;
mod foreign;
pub mod input;
pub mod late;
pub mod libtest;
mod message_format;
mod messages;
mod missing;
mod mixed_link;
mod products;
mod progress;
pub mod runner;
mod runner_config;
mod script;
mod selection;
mod stale;
mod stderr;

pub use build::{TRIAL_ROOT, build, command, exec, run_build};
pub use built::{Artifact, Built, kernels_with_own_archs};
pub use environment::{BUNDLES_RPATH, Environment, OUTER_ARCHS, scripts_env};
pub use flags::{Packages, Targets};
pub use foreign::warn_once;
pub use message_format::{MessageFormat, Reporting};
pub use products::{Product, ProductKind};
pub use script::Script;
pub use selection::{CargoFlags, Selection};
