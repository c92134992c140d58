//! `cargo cuda setup`

pub mod install;
mod packages;

use self::install::Request;
use self::packages::{Part, Release, Source};
use crate::failure::{Exit, Result};
use crate::nvidia::tools;
use crate::ui::{self, Format};

/// Install a CUDA toolkit in your data folder
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  cargo cuda setup\n  cargo cuda setup --version 12.9 --with nsight,cublas")]
pub struct Args {
    /// The CUDA release [default: the one set up before; else 13.2, or 12.9 for a CUDA 12 driver]
    #[arg(long, value_name = "V")]
    version: Option<Release>,
    /// Further parts, separated by commas
    #[arg(long, value_name = "LIST", value_delimiter = ',', ignore_case = true)]
    with: Vec<Part>,
    /// Where to get it [default: conda if it is installed]
    #[arg(long, value_name = "SOURCE")]
    from: Option<Source>,
    /// How to print the result
    #[arg(long, value_name = "FORMAT", value_enum, default_value_t)]
    message_format: Format,
}

pub fn run(args: &Args) -> Result<Exit> {
    let toolkit = install::install(&Request {
        release: args.version,
        source: args.from,
        parts: args.with.iter().copied().collect(),
    })?;
    match args.message_format {
        Format::Human => outln!("CUDA {} is ready in {}", toolkit.version(), toolkit.root().display()),
        Format::Json => {
            let fields = serde_json::json!({ "version": toolkit.version().to_string(), "root": toolkit.root().to_string_lossy() });
            ui::json("toolkit", &fields);
        }
    }
    match tools::toolkit() {
        Ok(Some(used)) if used.nvcc() != toolkit.nvcc() => ui::warning(format_args!(
            "builds will use {used} in {}, chosen by {}; set CUDA_PATH={} to use this one",
            used.root().display(),
            used.origin(),
            toolkit.root().display()
        )),
        Err(failure) => ui::warning(format_args!("builds will not use it: {}", failure.message)),
        Ok(_) => {}
    }
    Ok(Exit::Clean)
}
