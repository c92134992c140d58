//! `cargo cuda doctor`

mod checks;
mod render;

use std::path::PathBuf;

use cuda_build::Toolkit;
use cuda_build_toolkit::Host;
use cuda_build_toolkit::gpu::Driver;

use self::checks::Status;
use self::render::print;
use crate::failure::{Exit, Result};
use crate::nvidia::tools::{self, Tool};
use crate::ui::{self, Format};

/// Check the toolkit, host compiler, driver, GPUs and tools
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  cargo cuda doctor")]
pub struct Args {
    /// How to print the result
    #[arg(long, value_name = "FORMAT", value_enum, default_value_t)]
    message_format: Format,
}

pub fn run(args: &Args) -> Result<Exit> {
    let env = crate::project::env()?;
    let (found, driver) = (Toolkit::find_in(&env), Driver::find());
    let toolkit = found.as_ref().ok();
    let triple =
        format!("{}-{}", std::env::consts::ARCH, if cfg!(windows) { "pc-windows-msvc" } else { "unknown-linux-gnu" });
    let release = toolkit.map(|toolkit| (toolkit.version().major, toolkit.version().minor));

    let mut checks = vec![
        checks::toolkit(&found),
        checks::host(&Host::native(&env, &triple), toolkit),
        checks::driver(driver.as_ref(), release),
    ];
    let gpus = driver.iter().flat_map(|driver| &driver.gpus).enumerate();
    checks.extend(gpus.map(|(index, gpu)| checks::gpu(index, gpu, toolkit.map(Toolkit::supported_archs))));
    checks.extend(Tool::ALL.map(|tool| checks::tool(tool, usable(tool))));

    for check in &checks {
        match args.message_format {
            Format::Human => print(check),
            Format::Json => ui::json("check", check),
        }
    }
    Ok(if checks.iter().any(|check| check.status == Status::Error) { Exit::Unavailable } else { Exit::Clean })
}

fn usable(tool: Tool) -> Result<Option<PathBuf>> {
    let found = tool.find()?;
    if let (Tool::Sanitizer, Some(path)) = (tool, &found) {
        tools::check_sanitizer(path)?;
    }
    Ok(found)
}
