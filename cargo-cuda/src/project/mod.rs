//! What the project asks of every verb: Cargo's configuration, and the pins in Cargo.toml.

pub mod config;
pub mod executable;
mod parts;
mod pins;
pub mod table;
mod workspace;

use std::path::PathBuf;
use std::sync::OnceLock;

use cargo_metadata::PackageId;
use cuda_build_toolkit::Env;
pub use parts::{Part, Release, with_parts};
pub use pins::{Pins, Variable};

pub use workspace::Workspace;

use self::config::Config;
use crate::failure::Result;

static FLAGS: OnceLock<Workspace> = OnceLock::new();

/// The manifest of a verb that names its workspace by other flags.
static MANIFEST: OnceLock<PathBuf> = OnceLock::new();

/// Has the pins be those of this manifest.
pub fn choose_workspace(manifest: PathBuf) {
    MANIFEST.get_or_init(|| manifest);
}

/// Notes the verb's `--manifest-path`, `--target-dir`, `--config` and `-Z`, if it has them.
pub fn init(verb: &clap::ArgMatches) {
    let texts = |id| verb.try_get_many::<String>(id).into_iter().flatten().flatten().cloned().collect();
    let [manifest_path, target_dir] =
        ["manifest_path", "target_dir"].map(|id| verb.try_get_one(id).ok().flatten().cloned());
    FLAGS.get_or_init(|| Workspace { manifest_path, target_dir, config: texts("config"), unstable: texts("unstable") });
}

pub fn config() -> &'static Config {
    static CONFIG: OnceLock<Config> = OnceLock::new();
    let folder = || std::env::current_dir().unwrap_or_default();
    CONFIG.get_or_init(|| Config::load(&folder(), &FLAGS.get_or_init(Workspace::default).config))
}

/// The words of one of Cargo's aliases. It is asked for before the verb, and so its `--config`, is known.
pub fn alias(name: &str) -> Option<Vec<String>> {
    match Config::load(&std::env::current_dir().unwrap_or_default(), &[]).get(&["alias", name])?.value {
        toml::Value::String(line) => Some(line.split_whitespace().map(str::to_owned).collect()),
        words => words.try_into().ok(),
    }
}

/// Outside a workspace, or without Cargo, nothing is pinned.
pub fn pins() -> Result<Pins> {
    static PINS: OnceLock<Result<Pins>> = OnceLock::new();
    let read = || {
        let (flags, folder) = (FLAGS.get_or_init(Workspace::default), std::env::current_dir().unwrap_or_default());
        let manifest_path = MANIFEST.get().or(flags.manifest_path.as_ref()).cloned();
        let workspace = Workspace { manifest_path, ..flags.clone() };
        if workspace.manifest_path.is_none() && !folder.ancestors().any(|folder| folder.join("Cargo.toml").is_file()) {
            return Ok(Pins::default());
        }
        match workspace.metadata() {
            Ok(Ok(metadata)) => Pins::of(&metadata),
            Ok(Err(unread)) => Ok(Pins { unread: Some(unread), ..Pins::default() }),
            Err(_) => Ok(Pins::default()),
        }
    };
    PINS.get_or_init(read).clone()?.with_lock()
}

/// This process's variables, with `[env]` of Cargo's configuration.
pub fn variables() -> Env {
    let mut env = Env::current();
    config().add_env(&mut env);
    env
}

/// [`variables`], with the one that leads to the pinned toolkit. It fails if that is not installed.
pub fn env() -> Result<Env> {
    let mut env = variables();
    if let Some((name, value)) = pins()?.toolkit_variable(&env)? {
        env.set(name, value);
    }
    Ok(env)
}

/// From an ID such as `path+file:///a/b#name@1.0.0` or `path+file:///a/name#1.0.0`.
pub fn package_name(id: &PackageId) -> &str {
    let (url, fragment) = id.repr.rsplit_once('#').unwrap_or((&id.repr, ""));
    let last_segment = || url.split('?').next().unwrap_or(url).rsplit('/').next().unwrap_or(url);
    fragment.split_once('@').map_or_else(last_segment, |(name, _)| name)
}
