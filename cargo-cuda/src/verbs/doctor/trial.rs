//! Building a real kernel as a crate's script would, linking it, and running it.

use std::path::Path;
use std::process::{Command, Output};

use cuda_build::{Build, Report, Toolkit};
use cuda_build_toolkit::{Env, Platform};

use crate::failure::{At, Exit, Result};
use crate::{files, process};

/// The hidden verb by which this program serves as the build script.
pub const VERB: &str = "__trial-script";

/// How far a kernel got.
pub enum Trial {
    /// What the build script said.
    NotCompiled(String),
    /// What the linker said.
    NotLinked(String),
    /// It was not linked: only rustc knows how to call MSVC's linker.
    Compiled,
    /// It was not run, for want of a GPU.
    Linked,
    /// What the program said.
    NotRun(String),
    Ran,
}

/// The body of the build script. Variables outrank its list, as they do a crate's.
pub fn script(source: &Path, archs: &str) -> Exit {
    Build::new().file(source).archs(archs).report(Report::Off).compile("trial");
    Exit::Clean
}

pub fn run(env: &Env, platform: &Platform, toolkit: &Toolkit, has_gpu: bool) -> Result<Trial> {
    let scratch = files::scratch()?;
    let (source, out_dir) = (scratch.path().join("trial.cu"), scratch.path().join("out"));
    cuda_build_toolkit::files::write(&source, include_bytes!("trial.cu"))?;
    cuda_build_toolkit::files::create_dir(&out_dir)?;
    let command = |program: &Path| {
        let mut command = Command::new(program);
        command.envs(env.all());
        command
    };

    // Relative paths in the user's flags start at the package.
    let package = std::env::current_dir().at("find", Path::new("."))?;
    let mut script = command(&std::env::current_exe().at("find", Path::new("cargo-cuda"))?);
    let lowest = toolkit.supported_archs().first().map(|arch| format!("{}-real,", arch.short_name()));
    script
        .arg(VERB)
        .arg(source)
        .arg(lowest.unwrap_or_default() + "native?")
        .env_remove("DOCS_RS")
        .env_remove("CUDA_BUILD_SKIP");
    script.env("CARGO_MANIFEST_DIR", &package).env("OUT_DIR", &out_dir).env("CARGO_PKG_NAME", "doctor");
    script.env("TARGET", &platform.target).env("HOST", &platform.host).env("CUDA_BUILD_CACHE", "off");
    let compiled = process::output(&mut script)?;
    if !compiled.status.success() {
        return Ok(Trial::NotCompiled(error_text(&compiled)));
    }
    if platform.is_msvc() {
        return Ok(Trial::Compiled);
    }

    let (program, directives) = (out_dir.join("trial"), String::from_utf8_lossy(&compiled.stdout));
    let Ok(linker) = which::which("cc") else { return Ok(Trial::NotLinked("`cc` was not found".to_owned())) };
    let linked =
        process::output(command(&linker).args(directives.lines().filter_map(linker_flag)).arg("-o").arg(&program))?;
    if !linked.status.success() {
        return Ok(Trial::NotLinked(error_text(&linked)));
    }
    if !has_gpu {
        return Ok(Trial::Linked);
    }
    let ran = process::output(&mut command(&program))?;
    Ok(if ran.status.success() { Trial::Ran } else { Trial::NotRun(error_text(&ran)) })
}

/// What rustc makes of a line of a build script.
fn linker_flag(directive: &str) -> Option<String> {
    match directive.split_once('=')? {
        ("cargo:rustc-link-search", folder) => Some(format!("-L{}", folder.strip_prefix("native=")?)),
        ("cargo:rustc-link-lib", library) => Some(format!("-l{}", library.rsplit('=').next()?)),
        _ => None,
    }
}

fn error_text(ended: &Output) -> String {
    let text = String::from_utf8_lossy(&ended.stderr);
    Some(text.trim().trim_start_matches("error: ").to_owned())
        .filter(|text| !text.is_empty())
        .unwrap_or_else(|| ended.status.to_string())
}
