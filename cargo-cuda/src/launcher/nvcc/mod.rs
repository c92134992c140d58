//! This program, when it is called as `nvcc`.

mod archs;
mod call;
mod caller;
mod context;
mod depfile;
mod direct;
mod jobs;
mod macros;
mod native;
mod rewrite;
mod served;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::sync::Arc;
use std::time::SystemTime;

use cuda_build::{ArchList, Archs, DebugInfo, Paths};
use cuda_build_engine::{Engine, SavedInputs, Store, variables};
use cuda_build_formats::options::Argument;
use cuda_build_toolkit::gpu::local_gpus;
use cuda_build_toolkit::{Env, Platform, REAL_NVCC, Toolkit};

use self::call::{Call, Purpose};
use self::caller::Caller;
use self::context::Context;
use self::jobs::Jobs;
use self::rewrite::{Rewritten, Targets, with_variables};
use super::environment::archs_origin;
use super::fronts;
use super::log::Entry;
use super::record::SETTINGS_VARIABLE;
use super::switch::Switch;
use crate::failure::{At, Failure, Result};
use crate::{process, ui};

/// The real nvcc, if this process is the launcher.
pub fn real_nvcc() -> Option<PathBuf> {
    std::fs::read_link(std::env::current_exe().ok()?.with_file_name(REAL_NVCC)).ok()
}

/// Serves the call on this process's command line.
pub fn main(real: &Path) -> ExitCode {
    let mut words = std::env::args_os();
    let (called, arguments) = (PathBuf::from(words.next().unwrap_or_default()), Vec::from_iter(words));
    let result = fronts::serve(&called, real, &arguments).unwrap_or_else(|| serve(real, arguments));
    let code = result.unwrap_or_else(|mut failure| {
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
    if Switch::from_env(&env)? == Switch::Off {
        return untouched();
    }
    let Some(given) = arguments.iter().map(|word| word.to_str().map(str::to_owned)).collect::<Option<Vec<_>>>() else {
        return untouched();
    };
    let call = Call::parse(&given, &|path| std::fs::read_to_string(path).ok());
    let (package, purpose) = (caller.package.clone(), call.purpose(&caller.folder));
    let (script, compiles) = (caller.script.clone(), purpose == Purpose::Compile);
    let mut entry = Entry {
        package,
        script,
        compiles,
        run: given.clone(),
        given,
        dropped: vec![],
        how: String::new(),
        error: None,
        warning: None,
    };
    if let Purpose::Other(what) = purpose {
        entry.how = format!("passed to nvcc, as {what}");
        entry.append(&env);
        return untouched();
    }

    let store = Store::from_env(&env)?;
    let with_real: Env = [("NVCC", real)].into_iter().collect();
    let toolkit = Arc::new(Toolkit::find_in(&with_real, &store)?);
    // A script may drop what its compiler prints.
    let tell = |failure: &Failure| {
        let error = Some(format!("error: {}\n  help: {}\n", failure.message, failure.helps.join("; ")));
        Entry { how: "refused".to_owned(), error, ..entry.clone() }.append(&env);
    };
    let crt_static =
        env.text("CARGO_CFG_TARGET_FEATURE").is_some_and(|list| list.split(',').any(|it| it == "crt-static"));
    let platform = Platform { target: env.text("TARGET").unwrap_or_default(), host: String::new(), crt_static };
    platform.check_can_load_driver().map_err(Failure::from).inspect_err(tell)?;
    let (targets, chosen_by) = targets(&call, purpose, &env, &toolkit).inspect_err(tell)?;
    // `cc` adds `-G` by itself, and the paths of such code cannot be trimmed.
    let is_trimmed = env.parsed("CUDA_BUILD_PATHS")? == Some(Paths::Trimmed);
    let debug_info = env.parsed("CUDA_BUILD_DEBUG")?.or(is_trimmed.then_some(DebugInfo::Lines));
    let rewritten = Rewritten::new(call, purpose, &env, &targets, debug_info);
    // A verb reports this when the build has ended, for all sources at once.
    if !rewritten.overruled.is_empty() && env.os(SETTINGS_VARIABLE).is_none() {
        let message = format!("-D{} names another GPU than {}", rewritten.overruled.join(" -D"), archs_origin(&env));
        return Err(Failure::bad_input(message).help("ask for the architecture that the macro names, or for none"));
    }
    (entry.run, entry.dropped) = (rewritten.words(&entry.given), rewritten.dropped.clone());
    let mut nvcc = Command::new(real);
    nvcc.args(&entry.run).envs(rewritten.variables.iter().cloned());
    if purpose == Purpose::CompilerTest {
        if let (Some(list), Some((_, out_dir))) = (&targets.list, &caller.script) {
            nvcc.args(native::arguments(&rewritten.call, list, &caller.folder, out_dir)?);
        }
        entry.how = "passed to nvcc, as a test of the compiler".to_owned();
        entry.append(&env);
        return Err(exec(&mut nvcc));
    }

    let engine = Engine::new(store, jobs.limits(&env, &caller, &rewritten.call)?);
    let _running = caller.begin();
    let started = SystemTime::now();
    let context = Context { env: &env, caller: &caller, toolkit: &toolkit, rewritten: &rewritten, started, chosen_by };
    let served = served::compile(&context, &engine)?;
    entry.warning = engine.store().trouble();
    let (code, made) = match served {
        Ok(outcomes) => {
            entry.how = outcomes.join(", ");
            (0, Vec::new())
        }
        Err(reason) => {
            entry.how = format!("passed to nvcc, because {reason}");
            let ended = engine.admit(|| direct::run(&context, &mut nvcc, &reason))?;
            if ended.code == 0 && entry.compiles && is_trimmed {
                return Err(Failure::bad_input(format!("the paths of this call cannot be trimmed, because {reason}"))
                    .help("set CUDA_BUILD_PATHS=relative"));
            }
            entry.error = (ended.code != 0).then_some(ended.stderr);
            (ended.code, ended.made)
        }
    };
    entry.append(&env);
    made.into_iter().try_for_each(|made| context.record(made, None))?;
    Ok(code)
}

/// Also gives what they depend on, besides the variables.
fn targets(call: &Call, purpose: Purpose, env: &Env, toolkit: &Toolkit) -> Result<(Targets, SavedInputs)> {
    let resolve = |list: ArchList| toolkit.resolve(&list, &archs_origin(env));
    let list = env.parsed("CUDA_ARCHS")?.filter(|_| purpose != Purpose::Archive).map(resolve).transpose()?;
    let is_for_size = env.os(variables::SHIPPED).is_some() && toolkit.version().major >= 13;
    if purpose == Purpose::CompilerTest || !with_variables(call, env).arguments.iter().any(Argument::is_native) {
        return Ok((Targets { list, native: None, is_for_size }, SavedInputs::default()));
    }
    let gpus = local_gpus(Some(toolkit.nvcc()));
    let native = Archs::of_images(&gpus, &[], "-arch=native");
    match (&list, &native) {
        (Some(_), _) => Ok((Targets { list, native, is_for_size }, SavedInputs::default())),
        (None, Some(_)) => Ok((Targets { list, native, is_for_size }, SavedInputs::of_gpus(toolkit.nvcc(), &gpus))),
        // nvcc would only warn, and build for its oldest GPU.
        (None, None) => Err(Failure::bad_input("`-arch=native` needs a GPU, and none was found")
            .help("name the GPUs to build for, such as `--archs 80,90` or CUDA_ARCHS=80,90")),
    }
}

fn exec(nvcc: &mut Command) -> Failure {
    process::exec(nvcc)
        .help("if the toolkit has moved, build with `cargo cuda`, or evaluate `cargo cuda env` in a new shell")
}
