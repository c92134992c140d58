//! `cargo cuda doctor`

mod checks;
mod render;
pub mod trial;

use std::path::PathBuf;

use cuda_build::Toolkit;
use cuda_build_toolkit::gpu::{Driver, why_no_gpu};
use cuda_build_toolkit::{Host, NoMemo, Platform, named_host_compiler};

use self::checks::Status;
use self::render::print;
use crate::failure::{Exit, Result};
use crate::nvidia::tools::{self, Tool};
use crate::ui::{self, Format};

/// Check the toolkit, host compiler, driver, GPUs and tools, and build a kernel with them
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  cargo cuda doctor")]
pub struct Args {
    /// Do not compile, link and run a kernel, which takes some seconds
    #[arg(long)]
    no_build: bool,
    /// How to print the result
    #[arg(long, value_name = "FORMAT", value_enum, default_value_t)]
    message_format: Format,
}

pub fn run(args: &Args) -> Result<Exit> {
    let env = crate::project::env()?;
    let (found, driver) = (Toolkit::find_in(&env), Driver::find());
    let toolkit = found.as_ref().ok();
    let platform = Platform::native();
    let host = match toolkit {
        Some(toolkit) => Host::choose(&env, &platform, toolkit, &[], &NoMemo),
        None => {
            Host::find(&env, &platform, named_host_compiler(&env, &[]).as_deref(), &NoMemo).map(|host| (host, None))
        }
    };
    let has_gpu = driver.as_ref().is_some_and(|driver| !driver.gpus.is_empty());
    let to_try = toolkit.filter(|toolkit| !args.no_build && host.is_ok() && toolkit.check_release().is_ok());
    let trial = to_try.map(|toolkit| trial::run(&env, &platform, toolkit, has_gpu)).transpose()?.map(checks::kernel);
    let builds = trial.as_ref().is_some_and(|check| check.status != Status::Error);

    let mut checks = vec![
        checks::toolkit(&found),
        checks::host(&host, toolkit, builds),
        checks::driver(driver.as_ref(), toolkit.map(|it| it.version())),
    ];
    checks.extend(why_no_gpu().and_then(|why| checks::driver_library(&why, driver.is_some(), &env)));
    let gpus = driver.iter().flat_map(|driver| &driver.gpus).enumerate();
    checks.extend(gpus.map(|(index, gpu)| checks::gpu(index, gpu, toolkit.map(|it| it.supported_archs()))));
    // A compiler that does not fit is said once.
    checks.extend(trial.filter(|_| checks[1].status != Status::Error));
    let is_used =
        |tool: &Tool| cfg!(target_os = "linux") || matches!(tool, Tool::Ptxas | Tool::Cuobjdump | Tool::Nvdisasm);
    checks.extend(Tool::ALL.into_iter().filter(is_used).map(|tool| checks::tool(tool, usable(tool))));
    let pinned = &crate::project::pins()?;
    checks.extend(toolkit.filter(|_| !pinned.with.is_empty()).map(|it| checks::pinned_parts(pinned, it, &env)));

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
