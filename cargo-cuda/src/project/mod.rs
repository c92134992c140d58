//! What the project asks of every verb: Cargo's configuration, and the pins in Cargo.toml.

pub mod config;
mod parts;
mod pins;
pub mod table;

use std::path::PathBuf;
use std::sync::OnceLock;

use cargo_metadata::MetadataCommand;
use cuda_build_toolkit::Env;
pub use parts::{Part, Release, with_parts};
pub use pins::{INSTALL_RECORD, Pins, Variable};

use self::config::Config;
use crate::failure::{Failure, Result};
use crate::ui;

/// Those of Cargo's flags that say which project is meant.
#[derive(Default)]
struct Flags {
    manifest_path: Option<PathBuf>,
    config: Vec<String>,
    unstable: Vec<String>,
}

static FLAGS: OnceLock<Flags> = OnceLock::new();

/// Notes the verb's `--manifest-path`, `--config` and `-Z`, if it has them.
pub fn init(verb: &clap::ArgMatches) {
    let texts = |id| verb.try_get_many::<String>(id).into_iter().flatten().flatten().cloned().collect();
    let manifest_path = verb.try_get_one("manifest_path").ok().flatten().cloned();
    FLAGS.get_or_init(|| Flags { manifest_path, config: texts("config"), unstable: texts("unstable") });
}

pub fn config() -> &'static Config {
    static CONFIG: OnceLock<Config> = OnceLock::new();
    let folder = || std::env::current_dir().unwrap_or_default();
    CONFIG.get_or_init(|| Config::load(&folder(), &FLAGS.get_or_init(Flags::default).config))
}

/// Outside a workspace, or without Cargo, nothing is pinned.
pub fn pins() -> Result<&'static Pins> {
    static PINS: OnceLock<Result<Pins>> = OnceLock::new();
    let read = || {
        let flags = FLAGS.get_or_init(Flags::default);
        let options = flags.config.iter().map(|text| format!("--config={text}"));
        let options: Vec<_> = options.chain(flags.unstable.iter().map(|flag| format!("-Z{flag}"))).collect();
        let folder = std::env::current_dir().unwrap_or_default();
        let nearest = || folder.ancestors().map(|folder| folder.join("Cargo.toml")).find(|path| path.is_file());
        let Some(manifest) = flags.manifest_path.clone().or_else(nearest) else { return Ok(Pins::default()) };
        match MetadataCommand::new().no_deps().manifest_path(&manifest).other_options(options).exec() {
            Ok(metadata) => Pins::of(&metadata),
            Err(cargo_metadata::Error::CargoMetadata { stderr }) => {
                let unread = Failure::bad_input("Cargo could not read the workspace").note(ui::plain(stderr.trim()));
                Ok(Pins { unread: Some(unread), ..Pins::default() })
            }
            Err(_) => Ok(Pins::default()),
        }
    };
    PINS.get_or_init(read).as_ref().map_err(Clone::clone)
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
