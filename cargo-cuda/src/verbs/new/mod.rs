//! `cargo cuda new`

mod origin;
mod template;

use std::path::{Path, PathBuf};

use self::origin::Origin;
use crate::cargo::Selection;
use crate::failure::{At, Exit, Failure, Result};
use crate::project::executable;
use crate::{process, ui};

/// Make a crate with a kernel, its launch, a test and a CI workflow
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  cargo cuda new saxpy && cd saxpy && cargo cuda build --setup")]
pub struct Args {
    /// The folder to make, which gives the package its name
    #[arg(value_name = "NAME")]
    folder: PathBuf,
    /// Make a library that can be published, and not a program
    #[arg(long)]
    lib: bool,
    /// Another name for the package
    #[arg(long, value_name = "PACKAGE")]
    name: Option<String>,
    /// Take cuda-build from this repository, not from where this program came from
    #[arg(long, value_name = "URL", value_parser = origin::parse_url)]
    git: Option<String>,
}

pub fn run(args: &Args) -> Result<Exit> {
    let folder = &args.folder;
    let origin = match &args.git {
        Some(url) => Origin::Git { url: url.clone(), commit: None },
        None => Origin::of_this_program()?,
    };
    let exists = folder.symlink_metadata().is_ok();
    if exists && !folder.read_dir().is_ok_and(|mut entries| entries.next().is_none()) {
        return Err(Failure::bad_input(format!("{} exists, and is not an empty folder", folder.display()))
            .help("choose another name; to use CUDA in a crate that you have, add cuda-build as a build dependency"));
    }
    make_package(args, if exists { "init" } else { "new" })?;

    // Every file in the folder is Cargo's, of a moment ago.
    let manifest_path = folder.join("Cargo.toml");
    let manifest = std::fs::read_to_string(&manifest_path).at("read", &manifest_path)?;
    for (name, text) in template::files(&manifest, &origin, args.lib) {
        cuda_build_toolkit::files::write(&folder.join(name), text.as_bytes())?;
    }

    ui::status("Created", format_args!("{}, with cuda-build from {origin}", folder.display()));
    if origin.is_local() {
        ui::warning("other machines, CI among them, may lack that folder; `--git URL` names a repository in its place");
    }
    if let Some(root) = enclosing_workspace(&manifest_path) {
        ui::warning(format_args!(
            "the crate joined the workspace in {}; GitHub runs {} only from the top of a repository",
            root.display(),
            template::WORKFLOW
        ));
    }
    let folder = cuda_build_formats::shell::quote(&folder.to_string_lossy());
    ui::status("Next", format_args!("cd {folder} && cargo cuda build --setup && cargo cuda test"));
    Ok(Exit::Clean)
}

/// Cargo checks the name, starts a repository, and adds the package to a workspace around it.
fn make_package(args: &Args, subcommand: &str) -> Result<()> {
    let mut cargo =
        executable::command().map_err(|failure| Failure { helps: vec!["install Rust".into()], ..failure })?;
    cargo
        .args([subcommand, if args.lib { "--lib" } else { "--bin" }, "--color=never"])
        .args(args.name.iter().map(|name| format!("--name={name}")));
    let output = process::output(cargo.arg("--").arg(&args.folder))?;
    let text = String::from_utf8_lossy(&output.stderr);
    let from = |word: &str| text.find(word).map(|at| text[at + word.len()..].trim_end());
    if !output.status.success() {
        return Err(Failure::bad_input(format!("could not make {}", args.folder.display()))
            .note(from("error: ").unwrap_or(&text)));
    }
    if let Some(warnings) = from("warning: ") {
        ui::warning(warnings.rsplit_once("\nnote: see more").map_or(warnings, |(warnings, _)| warnings));
    }
    Ok(())
}

fn enclosing_workspace(manifest: &Path) -> Option<PathBuf> {
    let metadata = Selection { manifest_path: Some(manifest.to_owned()), ..Selection::default() }.metadata().ok()?;
    let root = metadata.workspace_root.canonicalize().ok()?;
    (root != manifest.parent()?.canonicalize().ok()?).then_some(root)
}
