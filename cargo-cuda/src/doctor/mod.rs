//! `cargo cuda doctor`

mod checks;

use std::path::PathBuf;

use cuda_build::Toolkit;
use cuda_build::internal::{Env, Host};

use self::checks::{Check, Status};
use crate::failure::{Exit, Result};
use crate::nvidia::driver::Driver;
use crate::nvidia::tools::{self, Tool};
use crate::ui::{self, BAD, Format, GOOD, NOTE, WARN};

/// Check the toolkit, host compiler, driver, GPUs and tools
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  cargo cuda doctor")]
pub struct Args {
    /// How to print the result
    #[arg(long, value_name = "FORMAT", value_enum, default_value_t)]
    message_format: Format,
}

pub fn run(args: &Args) -> Result<Exit> {
    let env = Env::current();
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

fn print(check: &Check) {
    let (style, word) = match check.status {
        Status::Ok => (GOOD, "ok"),
        Status::Warning => (WARN, "warning"),
        Status::Error => (BAD, "error"),
    };
    outln!("{style}{word:8}{style:#}{:19}{}", check.subject, ui::plain(&check.detail));
    if let Some(cure) = &check.cure {
        outln!("{:27}{NOTE}help{NOTE:#}: {cure}", "");
    }
}
