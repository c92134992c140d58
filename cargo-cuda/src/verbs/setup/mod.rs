//! `cargo cuda setup`

mod install;
mod locked;
mod packages;
mod release;

use std::path::PathBuf;

use cuda_build::Toolkit;
use cuda_build::pins::toolkit_override;

use self::install::{Home, Request, install};
use self::locked::Change;
use self::packages::Source;
use crate::failure::{Exit, Failure, Result};
use crate::nvidia::tools;
use crate::project::{self, Part, Release};
use crate::ui::{self, Format};

/// Install a CUDA toolkit in your data folder
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  cargo cuda setup\n  cargo cuda setup --version 12.9 --with nsight,cublas")]
pub struct Args {
    /// The CUDA release [default: the pinned one; else the one set up before; else 13.2, or an older one that the GPU or driver needs]
    #[arg(long, value_name = "V")]
    version: Option<Release>,
    /// Further parts, separated by commas [default: the pinned ones]
    #[arg(long, value_name = "LIST", value_delimiter = ',', ignore_case = true)]
    with: Vec<Part>,
    /// Where to get it [default: conda if it is installed]
    #[arg(long, value_name = "SOURCE")]
    from: Option<Source>,
    /// Fail where cuda.lock would have to change
    #[arg(long, conflicts_with_all = ["update", "version"])]
    locked: bool,
    /// Lock the newest packages of the pinned release
    #[arg(long, conflicts_with = "version")]
    update: bool,
    /// The Cargo.toml whose workspace has the pins
    #[arg(long, value_name = "PATH")]
    manifest_path: Option<PathBuf>,
    /// How to print the result
    #[arg(long, value_name = "FORMAT", value_enum, default_value_t)]
    message_format: Format,
}

/// For `--setup`: installs what the project pins, unless builds find it already. `arch_lists` are those of `--archs`.
pub fn if_needed(arch_lists: &[String], is_locked: bool) -> Result<()> {
    let (pins, mut env) = (&project::pins()?, project::variables());
    if !arch_lists.is_empty() {
        env.set("CUDA_ARCHS", arch_lists.join(",").into());
    }
    if let Some((pinned, parts)) = pins.to_install(&env) {
        if pins.toolkit.is_some() && toolkit_override(&env).is_none() {
            return locked::install(
                pins,
                None,
                &[],
                if is_locked { Change::Refused } else { Change::WhereNeeded },
                &env,
            )
            .map(drop);
        }
        let pinned = if pinned == pins.toolkit { release::pinned(pins, &env) } else { pinned };
        install(&Request { pinned, parts, ..Request::default() }, &env)?;
    }
    Ok(())
}

/// For `--setup`: adds the `parts` that a build lacked. Returns false if `toolkit` is not one that they can be added to.
pub fn add(parts: &[Part], toolkit: &Toolkit) -> Result<bool> {
    let Ok(home) = Home::open(&project::variables()) else { return Ok(false) };
    let Some((name, release, source)) = home.name_of(Some(toolkit.root())) else { return Ok(false) };
    home.add(&name, release, source, parts).map(|()| true)
}

pub fn run(args: &Args) -> Result<Exit> {
    let (pins, env) = (&project::pins()?, project::variables());
    match &pins.unread {
        Some(failure) if args.manifest_path.is_some() => return Err(failure.clone()),
        Some(failure) => {
            ui::warning(format_args!("{}, so no pins are used: {}", failure.message, failure.notes.concat()))
        }
        None => {}
    }
    let change = match (args.locked, args.update) {
        (true, _) => Change::Refused,
        (_, true) => Change::ToTheNewest,
        _ => Change::WhereNeeded,
    };
    let toolkit = match (pins.toolkit.is_some() && args.version.is_none(), change) {
        (true, _) => locked::install(pins, args.from, &args.with, change, &env)?,
        (false, Change::WhereNeeded) => {
            let parts = if args.with.is_empty() { pins.with.clone() } else { args.with.clone() };
            install(&Request { release: args.version, pinned: None, source: args.from, parts }, &env)?
        }
        (false, _) => {
            return Err(Failure::bad_input("no toolkit is pinned here, so there is no cuda.lock")
                .help("add `toolkit = \"13.2\"` to [workspace.metadata.cuda] in Cargo.toml"));
        }
    };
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
