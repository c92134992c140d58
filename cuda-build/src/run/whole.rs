//! Calling nvcc whole, directly or through a launcher such as sccache.

use std::path::{Path, PathBuf};

use super::Job;
use super::tokens::Urgency;
use super::tools::{Session, Stop};
use crate::plan::{Unit, shortened};
use cuda_build_toolkit::Env;
use cuda_build_toolkit::Error;
use cuda_build_toolkit::files;
use cuda_build_toolkit::sync::lock;

/// Intermediate files get plain names in the current folder, and not random ones that would end up in the output.
pub(super) const KEEP: [&str; 3] = ["--keep", "--keep-dir", "."];
const DEPFILE: &str = "inputs.d";

pub(super) fn wrapper(env: &Env) -> Result<Option<PathBuf>, Error> {
    match env.unwatched("CUDA_BUILD_WRAPPER") {
        Some(value) if value.eq_ignore_ascii_case("off") => Ok(None),
        Some(value) => which::which(value).map(Some).map_err(|_| {
            Error::setting(format!("CUDA_BUILD_WRAPPER={} is not a program", value.to_string_lossy()))
                .help("give the path of a launcher such as sccache, or `off`")
        }),
        None => {
            let rustc = env.unwatched("RUSTC_WRAPPER").map(Path::new);
            Ok(rustc
                .filter(|path| path.file_stem().is_some_and(|stem| stem == "sccache"))
                .and_then(|path| which::which(path).ok()))
        }
    }
}

pub(super) fn compile(session: &Session<'_>, unit: &Unit, weight: u64) -> Result<(), Stop> {
    let runner = session.runner;
    let nvcc = runner.tools.toolkit.nvcc();
    let arguments = with_options_file(session, &unit.arguments)?;
    let outputs = ["-MD", "-MF", DEPFILE, "-o", &session.output];
    let _token = session.token(Urgency::Compile(weight))?;
    let finish = |log| {
        lock(&session.trace).log = log;
        Ok(session.read_depfile(DEPFILE)?)
    };

    let wrapper = lock(&runner.wrapper).clone();
    if let Some(wrapper) = &wrapper {
        // A server that the launcher starts outlives this folder, so it must not keep its files here.
        let mut command = session.command(wrapper);
        command.env("TMPDIR", std::env::temp_dir()).arg(nvcc).args(&arguments).args(outputs);
        let is_whole = || [DEPFILE, &session.output].iter().all(|name| session.folder().join(name).is_file());
        if let Some(log) = session.run("wrapper", None, &mut command).ok().filter(|_| is_whole()) {
            return finish(log);
        }
    }

    let spare = runner.tokens.spare(unit.archs.as_ref().map_or(0, |archs| archs.targets().len() - 1));
    let mut command = session.command(nvcc);
    command.args(&arguments).args(outputs).args(KEEP).args(session.hide_folder()?).args(threads(spare.len()));
    let log = session.run("nvcc", None, &mut command)?;
    if let Some(wrapper) = wrapper.and_then(|_| lock(&runner.wrapper).take()) {
        let (wrapper, source) = (wrapper.display(), &session.label);
        lock(&runner.warnings)
            .push(format!("{wrapper} failed on {source}, which nvcc alone compiles; going on without it"));
    }
    finish(log)
}

/// One call of a toolkit program, whose inputs are already in the session's folder.
pub(super) fn call(session: &Session<'_>, program: &Path, job: &Job<'_>, parallel: usize) -> Result<(), Stop> {
    let tool = program.file_stem().unwrap_or_default().to_string_lossy();
    let _token = session.token(Urgency::Unblock)?;
    let spare = session.runner.tokens.spare(parallel.saturating_sub(1));
    let mut command = session.command(program);
    command.args(with_options_file(session, job.arguments)?).args(["-o", &session.output]);
    if tool == "nvcc" {
        command.args(KEEP).args(session.hide_folder()?).args(threads(spare.len()));
    }
    let log = session.run(if tool == "nvcc" { "device link" } else { &tool }, None, &mut command)?;
    lock(&session.trace).log = log;
    Ok(())
}

fn threads(spare: usize) -> Option<String> {
    (spare > 0).then(|| format!("--threads={}", spare + 1))
}

fn with_options_file(session: &Session<'_>, arguments: &[String]) -> Result<Vec<String>, Error> {
    let (arguments, file) = shortened(arguments);
    if let Some((name, content)) = file {
        files::write(&session.folder().join(name), content.as_bytes())?;
    }
    Ok(arguments)
}
