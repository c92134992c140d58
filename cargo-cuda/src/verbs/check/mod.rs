//! `cargo cuda check`

mod rust_project;

use std::path::Path;

use cuda_build::manifest::CHECK_VARIABLE;
use cuda_build_toolkit::files::tidy;

use crate::cargo::{self, CargoFlags};
use crate::failure::{Exit, Result};

/// Find errors in Rust and CUDA sources, as `cargo check` does, without generating device code
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  cargo cuda check\n  \
                        cargo cuda check --workspace --all-targets --message-format json    # for an editor")]
pub struct Args {
    #[command(flatten)]
    cargo: CargoFlags,
}

pub fn run(args: &Args) -> Result<Exit> {
    let mut selection = args.cargo.selection()?;
    let metadata = selection.metadata()?;
    // Cargo's `check` and `build` share what a build script made, so only a folder of its own keeps the two apart.
    let own = |folder: &Path| tidy(folder).join("cuda").join("check");
    let target_dir = own(metadata.target_directory.as_std_path());
    let build_dir =
        metadata.build_directory.as_ref().map_or_else(|| target_dir.clone(), |folder| own(folder.as_std_path()));
    if build_dir != target_dir {
        selection.config.push(format!("build.build-dir={}", toml::Value::from(&*build_dir.to_string_lossy())));
    }
    rust_project::write(&metadata, &target_dir)?;
    selection.compilation.target_dir = Some(target_dir);
    cargo::run_build("check", &selection, |cargo| _ = cargo.env(CHECK_VARIABLE, &build_dir))?;
    Ok(Exit::Clean)
}
