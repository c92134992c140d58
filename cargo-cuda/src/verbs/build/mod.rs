//! `cargo cuda build`

mod compile_commands;
mod reasons;
mod render;
mod run_time;
mod timings;
mod verify;

use cuda_build::ArchList;

use crate::cargo::{self, MessageFormat, Reporting, Selection};
use crate::failure::{Exit, Result};
use crate::project;
use crate::ui::Format;
use crate::verbs::setup;

/// Build, with live progress and the kernel report of every dependency
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  cargo cuda build --setup\n  cargo cuda build --release --archs 80,90a\n  \
                        cargo cuda build -v    # why each file was rebuilt, and where the time went")]
pub struct Args {
    /// Install what is missing: a toolkit, the pinned parts, and the libraries that the build needs
    #[arg(long)]
    setup: bool,
    /// Compile each file again with plain nvcc and no cache; exits 1 if any code differs
    #[arg(long)]
    verify: bool,
    /// Write a web page of where the kernels' build time went
    #[arg(long)]
    timings: bool,
    #[command(flatten)]
    message_format: MessageFormat,
    #[command(flatten)]
    selection: Selection,
}

pub fn run(args: &Args) -> Result<Exit> {
    args.selection.arch_lists.iter().try_for_each(|list| list.parse::<ArchList>().map(drop))?;
    if args.setup {
        args.selection.metadata()?;
        setup::if_needed(&args.selection.arch_lists, args.selection.lock.locked || args.selection.lock.frozen)?;
    }

    let mut reporting = Reporting::new(&args.message_format, false)?;
    reporting.has_readable_log = true;
    let format = if reporting.is_json() { Format::Json } else { Format::Human };
    let installer = args.setup.then_some(setup::add as _);
    let built = cargo::build(&Selection { reporting, installer, ..args.selection.clone() })?;
    match format {
        Format::Human => render::human(&built),
        Format::Json => render::json(&built),
    }
    run_time::report(&args.selection, &built, format)?;
    compile_commands::gather(&built)?;
    if args.timings {
        timings::write(&built, args.selection.job_count(), format)?;
    }
    if !args.verify {
        return Ok(Exit::Clean);
    }
    let cap = project::variables().text("CUDA_BUILD_JOBS").and_then(|text| text.trim().parse().ok());
    verify::run(&built, args.selection.job_count().min(cap.unwrap_or(usize::MAX)), format)
}
