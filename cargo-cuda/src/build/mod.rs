//! `cargo cuda build`

mod compile_commands;
mod render;

use std::time::SystemTime;

use cuda_build::manifest::Manifest;
use cuda_build::{ArchList, ErrorKind, Toolkit};
use cuda_build_toolkit::Env;

use crate::cargo::{self, Selection};
use crate::failure::{Exit, Result};
use crate::setup::install;
use crate::ui::{self, Format};

/// Build, with live progress and the kernel report of every dependency
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  cargo cuda build --setup\n  cargo cuda build --release --archs 80,90a\n  \
                        cargo cuda build -v    # why each file was rebuilt, and where the time went")]
pub struct Args {
    /// The architectures to build, as in CUDA_ARCHS
    #[arg(long, value_name = "LIST")]
    archs: Option<String>,
    /// Install a toolkit first if none is found
    #[arg(long)]
    setup: bool,
    /// How to print the result
    #[arg(long, value_name = "FORMAT", value_enum, default_value_t)]
    message_format: Format,
    #[command(flatten)]
    selection: Selection,
}

pub fn run(args: &Args) -> Result<Exit> {
    args.archs.as_deref().map(str::parse::<ArchList>).transpose()?;
    let metadata = args.selection.metadata()?;
    if args.setup && Toolkit::find_in(&Env::current()).is_err_and(|error| error.kind() == ErrorKind::ToolkitNotFound) {
        install::install(&install::Request::default())?;
    }

    let started = SystemTime::now();
    let built = cargo::run_build("build", &args.selection, |cargo| {
        cargo.envs(args.archs.iter().map(|archs| ("CUDA_ARCHS", archs)));
    })?;
    for (script, build) in built.builds() {
        let has_run =
            Manifest::path(&script.out_dir).metadata().and_then(|data| data.modified()).is_ok_and(|at| at >= started);
        if args.message_format == Format::Json {
            ui::json("build", &render::Message { package: script.package(), has_run, build });
            continue;
        }
        // Cargo has shown the warnings of the workspace's own packages, and hides those of the rest.
        if !script.is_local() {
            build.report.iter().for_each(|line| outln!("{}: {}", script.package(), ui::plain(line)));
        }
        if ui::common().verbose > 0 {
            render::explanation(script.package(), build, has_run, metadata.workspace_root.as_std_path());
        }
    }
    compile_commands::gather(&built, metadata.target_directory.as_std_path())?;
    Ok(Exit::Clean)
}
