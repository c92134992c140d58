//! The variables that Cargo is started with: those of `--archs` and the pins, and the launcher's if the graph needs it.

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::{Arc, Mutex};

use cuda_build::{ArchList, ErrorKind, Layout};
use cuda_build_engine::Store;
use cuda_build_toolkit::sync::lock;
use cuda_build_toolkit::{Env, REAL_NVCC, Toolkit};

use super::selection::Selection;
use crate::failure::Result;
use crate::launcher::detect::{self, Need};
use crate::launcher::{Launcher, SWITCH_VARIABLE, Switch};
use crate::project::{self, Variable};
use crate::ui;

pub struct Environment {
    /// What a build script would see without the launcher.
    pub env: Env,
    pub launcher: Option<Launcher>,
    /// Whether the user turned the launcher off.
    pub is_off: bool,
    /// The variables for `--archs` and the project's pins.
    added: Vec<Variable>,
}

/// What a build script would see without the launcher, with `archs` as `CUDA_ARCHS`.
pub fn scripts_env(archs: Option<&str>) -> Result<Env> {
    with_added(archs).map(|(env, _)| env)
}

/// [`scripts_env`], and those of its variables that Cargo has to be given.
fn with_added(archs: Option<&str>) -> Result<(Env, Vec<Variable>)> {
    archs.map(str::parse::<ArchList>).transpose()?;
    let (mut env, pins) = (project::variables(), project::pins()?);
    let archs = archs.map(|list| ("CUDA_ARCHS", list.into())).or_else(|| pins.archs_variable(&env));
    let added: Vec<Variable> = pins.toolkit_variable(&env)?.into_iter().chain(archs).collect();
    added.iter().for_each(|(name, value)| env.set(name, value.clone()));
    Ok((env, added))
}

impl Environment {
    /// A verb may run Cargo several times, and asks about each graph once.
    pub fn of(selection: &Selection) -> Result<Arc<Self>> {
        static KNOWN: Mutex<BTreeMap<String, Arc<Environment>>> = Mutex::new(BTreeMap::new());
        let key = format!("{:?}", (selection.graph_flags(), &selection.target, &selection.arch_lists));
        let mut known = lock(&KNOWN);
        if !known.contains_key(&key) {
            known.insert(key.clone(), Arc::new(Self::new(selection)?));
        }
        Ok(Arc::clone(&known[&key]))
    }

    fn new(selection: &Selection) -> Result<Self> {
        let archs = Some(selection.arch_lists.join(",")).filter(|_| !selection.arch_lists.is_empty());
        let (env, added) = with_added(archs.as_deref())?;
        let switch = if selection.no_launcher { Switch::Off } else { Switch::from_env(&env)? };
        let launcher = if switch == Switch::Off || !cfg!(unix) { None } else { launcher(selection, &env, switch)? };
        Ok(Self { env, launcher, is_off: switch == Switch::Off, added })
    }

    pub fn apply(&self, cargo: &mut Command) {
        cargo.envs(self.added.iter().cloned());
        // `--archs` outranks an entry of `[env]`, even a forced one.
        let forced = self.added.iter().filter(|(name, _)| project::config().is_forced(name));
        cargo.args(forced.map(|(name, _)| format!("--config=env.{name}.force=false")));
        // The shell may have the stand-in on its `PATH` already.
        cargo.envs(self.is_off.then_some((SWITCH_VARIABLE, "off")));
        if let Some(launcher) = &self.launcher {
            launcher.apply(cargo, &self.env);
        }
    }

    /// Lets a program find the toolkit's shared libraries, also where no build script needed the launcher.
    pub fn add_library_path(&self, command: &mut Command) {
        let toolkit = || Toolkit::find_in(&self.env, &Store::from_env(&self.env).ok()?).ok();
        let launcher = || Launcher::without_list(&self.env, toolkit()?, None).ok();
        if let Some(launcher) = (self.launcher.is_none() && !self.is_off).then(launcher).flatten() {
            let (name, change) = launcher.library_path();
            let own = command.get_envs().filter_map(|(name, value)| Some((name.to_str()?.into(), value?.into())));
            let env: Env = self.env.all().clone().into_iter().chain(own).collect();
            command.env(name, change.value(name, &env));
        }
    }
}

fn launcher(selection: &Selection, env: &Env, switch: Switch) -> Result<Option<Launcher>> {
    let is_in_shell = env.path("NVCC").is_some_and(|nvcc| nvcc.with_file_name(REAL_NVCC).is_symlink());
    let graph = if switch == Switch::On || is_in_shell { None } else { selection.graph()? };
    // Where the graph cannot be had, a needless rebuild is better than a stale kernel.
    let need = graph.as_ref().map_or(Need::Compiler, detect::need);
    if need == Need::Nothing {
        return Ok(None);
    }
    let toolkit = match Toolkit::find_in(env, &Store::from_env(env)?) {
        Ok(toolkit) if need == Need::Toolkit && toolkit.layout() == Layout::System => return Ok(None),
        Ok(toolkit) => toolkit,
        Err(error) if switch == Switch::On => return Err(error.into()),
        // Many scripts build without CUDA where there is none, and some take `NVCC=off`.
        Err(error) => {
            if graph.is_some() && need == Need::Compiler {
                let help =
                    if error.kind() == ErrorKind::ToolkitNotFound { "; `cargo cuda setup` installs one" } else { "" };
                let cause = error.to_string();
                ui::warning(format_args!(
                    "building without the launcher: {}{help}",
                    cause.lines().next().unwrap_or_default()
                ));
            }
            return Ok(None);
        }
    };
    let fallback = graph.as_ref().map(|graph| graph.target_directory.join("cuda/launchers").into_std_path_buf());
    let mut launcher = Launcher::new(env, toolkit, fallback.as_deref())?;
    // A shell that has the launcher keeps its own variables, so that Cargo there and here build alike.
    launcher.root = graph.map(|graph| graph.workspace_root.into());
    Ok(Some(launcher))
}
