//! This program, when it is called as `nvcc`.

mod archs;
mod call;
mod caller;
mod context;
mod depfile;
mod direct;
mod jobs;
mod rewrite;
mod served;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::sync::Arc;
use std::time::SystemTime;

use cuda_build::{ArchList, DebugInfo, Paths};
use cuda_build_engine::Store;
use cuda_build_toolkit::{Env, REAL_NVCC, Toolkit};

use self::call::{Call, Purpose};
use self::caller::Caller;
use self::context::Context;
use self::jobs::Jobs;
use self::rewrite::Rewritten;
use super::environment::archs_origin;
use super::log::Entry;
use super::switch::Switch;
use crate::failure::{At, Failure, Result};
use crate::{process, ui};

/// The real nvcc, if this process is a stand-in for it.
pub fn real_nvcc() -> Option<PathBuf> {
    std::fs::read_link(std::env::current_exe().ok()?.with_file_name(REAL_NVCC)).ok()
}

/// Serves the call on this process's command line.
pub fn main(real: &Path) -> ExitCode {
    let code = serve(real, std::env::args_os().skip(1).collect()).unwrap_or_else(|mut failure| {
        failure.message = format!("cargo cuda's launcher: {}", failure.message);
        ui::failure(&failure);
        1
    });
    code.into()
}

fn serve(real: &Path, arguments: Vec<OsString>) -> Result<u8> {
    // Before any file is opened, since a closed descriptor of the jobserver would then name that file.
    let jobs = Jobs::inherit();
    let env = Env::current();
    let caller = Caller::new(&env, std::env::current_dir().at("find", Path::new("."))?);
    let untouched = || Err(exec(Command::new(real).args(&arguments)));
    if Switch::from_env(&env)? == Switch::Off || caller.is_cuda_build() {
        return untouched();
    }
    let Some(given) = arguments.iter().map(|word| word.to_str().map(str::to_owned)).collect::<Option<Vec<_>>>() else {
        return untouched();
    };
    let call = Call::parse(&given, &|path| std::fs::read_to_string(path).ok());
    let (package, purpose) = (caller.package.clone(), call.purpose(&caller.folder));
    let (script, compiles) = (env.path("CARGO_MANIFEST_DIR").zip(caller.out_dir.clone()), purpose == Purpose::Compile);
    let mut entry = Entry {
        package,
        script,
        compiles,
        run: given.clone(),
        given,
        dropped: vec![],
        how: String::new(),
        error: None,
    };
    if let Purpose::Other(what) = purpose {
        entry.how = format!("passed to nvcc, as {what}");
        entry.append(&env);
        return untouched();
    }

    let store = Store::from_env(&env)?;
    let with_real: Env = [("NVCC", real)].into_iter().collect();
    let toolkit = Arc::new(Toolkit::find_in(&with_real, &store)?);
    let resolve = |list: ArchList| toolkit.resolve(&list, &archs_origin(&env));
    let archs = env.parsed("CUDA_ARCHS")?.map(resolve).transpose()?;
    let debug_info: Option<DebugInfo> = env.parsed("CUDA_BUILD_DEBUG")?;
    let rewritten = Rewritten::new(call, purpose, &env, archs.as_ref(), debug_info);
    (entry.run, entry.dropped) = (rewritten.words(&entry.given), rewritten.dropped.clone());
    let mut nvcc = Command::new(real);
    nvcc.args(&entry.run).envs(rewritten.variables.iter().cloned());
    if purpose == Purpose::CompilerTest {
        entry.how = "passed to nvcc, as a test of the compiler".to_owned();
        entry.append(&env);
        return Err(exec(&mut nvcc));
    }

    let slot = jobs.admit(&env, &caller, &rewritten.call)?;
    let _running = caller.begin();
    let context =
        Context { env: &env, caller: &caller, toolkit: &toolkit, rewritten: &rewritten, started: SystemTime::now() };
    let (code, made) = match served::compile(&context, store, &slot)? {
        Ok(made) => {
            let outcomes = made.iter().filter_map(|made| Some(made.source.as_ref()?.outcome.to_string()));
            entry.how = Vec::from_iter(outcomes).join(", ");
            (0, made)
        }
        Err(reason) => {
            entry.how = format!("passed to nvcc, because {reason}");
            let ended = direct::run(&context, &mut nvcc, &reason)?;
            if ended.code == 0 && entry.compiles && env.parsed("CUDA_BUILD_PATHS")? == Some(Paths::Trimmed) {
                return Err(Failure::bad_input(format!("the paths of this call cannot be trimmed, because {reason}"))
                    .help("set CUDA_BUILD_PATHS=relative"));
            }
            entry.error = (ended.code != 0).then_some(ended.stderr);
            (ended.code, ended.made)
        }
    };
    entry.append(&env);
    made.into_iter().try_for_each(|made| context.record(made))?;
    Ok(code)
}

fn exec(nvcc: &mut Command) -> Failure {
    process::exec(nvcc)
        .help("if the toolkit has moved, build with `cargo cuda`, or evaluate `cargo cuda env` in a new shell")
}
