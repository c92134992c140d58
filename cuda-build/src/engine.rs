//! The script's one engine, under Cargo's job limit.

use std::path::Path;
use std::sync::OnceLock;

use cuda_build_engine::{Engine, Limits, Mode, Store};
use cuda_build_toolkit::{Env, Result, process};

use crate::calls;
use crate::cargo::CargoVariables;

static ENGINE: OnceLock<Engine> = OnceLock::new();

/// The first build's environment decides. None of the variables read here changes what is built, so none is watched.
pub(crate) fn get(env: &Env) -> Result<&'static Engine> {
    // SAFETY: Cargo opened the descriptors that its variables name, and they stay open for the whole process.
    let jobserver = ENGINE.get().is_none().then(|| unsafe { jobserver::Client::from_env() }).flatten();
    let limits = Limits::of_script(env, jobserver, calls::jobs_folder(env.cargo("OUT_DIR")?.as_ref()))?;
    let store = Store::from_env(env)?;
    Ok(ENGINE.get_or_init(|| Engine::new(store, limits)))
}

/// Ends the compilers of the builds on other threads, before the script exits.
pub(crate) fn shut_down() {
    if let Some(engine) = ENGINE.get() {
        engine.shut_down();
    }
}

/// Cargo's own wrapper serves nvcc too, if it is sccache.
pub(crate) fn mode(env: &Env) -> Result<Mode> {
    let rustc = env.unwatched("RUSTC_WRAPPER").map(Path::new);
    Mode::from_env(
        env,
        rustc.filter(|path| path.file_stem().is_some_and(|stem| stem == "sccache")).and_then(process::find),
    )
}
