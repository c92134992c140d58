//! Groups of Cargo's flags. Each field is named after its flag, and [`forward`] spells them for Cargo.

use std::path::PathBuf;

use serde::Serialize;
use serde_json::{Value, json};

#[derive(Clone, Debug, Default, Serialize, clap::Args)]
#[group(skip)]
pub struct Packages {
    /// The package to build
    #[arg(short, long, value_name = "SPEC")]
    pub package: Vec<String>,
    /// Every package of the workspace
    #[arg(long, alias = "all")]
    pub workspace: bool,
    /// A package to leave out
    #[arg(long, value_name = "SPEC")]
    pub exclude: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, clap::Args)]
#[group(skip)]
pub struct Targets {
    /// The library
    #[arg(long)]
    pub lib: bool,
    /// This binary
    #[arg(long, value_name = "NAME")]
    pub bin: Vec<String>,
    /// Every binary
    #[arg(long)]
    pub bins: bool,
    /// This example
    #[arg(long, value_name = "NAME")]
    pub example: Vec<String>,
    /// Every example
    #[arg(long)]
    pub examples: bool,
    /// This test target
    #[arg(long, value_name = "NAME")]
    pub test: Vec<String>,
    /// Every test target
    #[arg(long)]
    pub tests: bool,
    /// This benchmark
    #[arg(long, value_name = "NAME")]
    pub bench: Vec<String>,
    /// Every benchmark
    #[arg(long)]
    pub benches: bool,
    /// Every target
    #[arg(long)]
    pub all_targets: bool,
}

#[derive(Clone, Debug, Default, Serialize, clap::Args)]
#[group(skip)]
pub struct Features {
    /// Features to turn on
    #[arg(short = 'F', long)]
    pub features: Vec<String>,
    /// Turn on every feature
    #[arg(long)]
    pub all_features: bool,
    /// Leave the `default` feature off
    #[arg(long)]
    pub no_default_features: bool,
}

#[derive(Clone, Debug, Default, Serialize, clap::Args)]
#[group(skip)]
pub struct Compilation {
    /// Build with the release profile
    #[arg(short, long, conflicts_with = "profile")]
    pub release: bool,
    /// Build with this profile
    #[arg(long, value_name = "NAME")]
    pub profile: Option<String>,
    /// Build for this target triple
    #[arg(long, value_name = "TRIPLE")]
    pub target: Vec<String>,
    /// The folder for everything that is built
    // A path need not be UTF-8, so `forward` cannot spell it.
    #[serde(skip)]
    #[arg(long, value_name = "DIR")]
    pub target_dir: Option<PathBuf>,
    /// The number of parallel jobs
    #[arg(short, long, value_name = "N", allow_negative_numbers = true)]
    pub jobs: Option<String>,
    /// Build as much as possible after an error
    #[arg(long)]
    pub keep_going: bool,
    /// Report code that a later Rust will refuse
    #[arg(long)]
    pub future_incompat_report: bool,
}

#[derive(Clone, Debug, Default, Serialize, clap::Args)]
#[group(skip)]
pub struct Lock {
    /// Require Cargo.lock to stay as it is
    #[arg(long)]
    pub locked: bool,
    /// Do not use the network
    #[arg(long)]
    pub offline: bool,
    /// Both --locked and --offline
    #[arg(long)]
    pub frozen: bool,
}

impl Packages {
    pub fn of(artifact: &cargo_metadata::Artifact) -> Self {
        Self { package: vec![artifact.package_id.repr.clone()], ..Self::default() }
    }
}

impl Targets {
    pub fn of(target: &cargo_metadata::Target) -> Self {
        let (name, none) = (vec![target.name.clone()], Self::default());
        match () {
            () if target.is_bin() => Self { bin: name, ..none },
            () if target.is_example() => Self { example: name, ..none },
            () if target.is_test() => Self { test: name, ..none },
            () if target.is_bench() => Self { bench: name, ..none },
            () => Self { lib: true, ..none },
        }
    }

    pub fn is_empty(&self) -> bool {
        forward(self).is_empty()
    }
}

/// The flags that are set in `group`. A value is joined to its flag, so that it can never be read as a flag itself.
pub fn forward(group: &impl Serialize) -> Vec<String> {
    let mut flags = Vec::new();
    for (field, value) in json!(group).as_object().into_iter().flatten() {
        let name = field.replace('_', "-");
        for value in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
            match value {
                Value::Bool(true) => flags.push(format!("--{name}")),
                Value::String(text) => flags.push(format!("--{name}={text}")),
                _ => {}
            }
        }
    }
    flags
}
