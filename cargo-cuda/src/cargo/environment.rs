//! The variables that Cargo is started with: those of `--archs` and the pins, and the launcher's if the graph needs it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex};

use cargo_metadata::Metadata;
use cuda_build::{ArchList, ErrorKind, Layout, Load, pins};
use cuda_build_engine::Store;
use cuda_build_toolkit::digest::Key;
use cuda_build_toolkit::sync::lock;
use cuda_build_toolkit::{Env, Memo, REAL_NVCC, Toolkit};

use super::late::{self, Late};
use super::selection::Selection;
use crate::failure::Result;
use crate::launcher::detect::{self, Need, Needs};
use crate::launcher::{Launcher, SWITCH_VARIABLE, Switch};
use crate::project::{self, Variable};
use crate::ui;

/// Holds the value of `exec --archs`, which stands for `--archs` in every verb below it.
pub const OUTER_ARCHS: &str = "CARGO_CUDA_EXEC_ARCHS";

/// From a bundle's programs to its libraries.
pub const BUNDLES_RPATH: &str = "$ORIGIN/../lib";

struct Added {
    variable: Variable,
    /// Whether cuda-build reads this value from the workspace's manifest.
    is_pin: bool,
}

pub struct Environment {
    /// What a build script would see without the launcher.
    pub env: Env,
    pub launcher: Option<Launcher>,
    /// Whether the user turned the launcher off.
    pub is_off: bool,
    /// The variables for `--archs` and the project's pins.
    added: Vec<(String, OsString)>,
    pub late: Option<Late>,
}

/// What a build script would see without the launcher, with `archs` as `CUDA_ARCHS`.
pub fn scripts_env(archs: Option<&str>) -> Result<Env> {
    with_added(archs).map(|(env, _)| env)
}

/// [`scripts_env`], and those of its variables that Cargo has to be given.
fn with_added(archs: Option<&str>) -> Result<(Env, Vec<Added>)> {
    let (mut env, pins) = (project::variables(), project::pins()?);
    let archs = archs.map(str::to_owned).or_else(|| env.text(OUTER_ARCHS));
    archs.as_deref().map(str::parse::<ArchList>).transpose()?;
    let (toolkit, pinned) =
        (pins.toolkit_variable(&env)?, archs.is_none().then(|| pins.archs_variable(&env)).flatten());
    let is_found_alike = toolkit.as_ref().is_some_and(|(_, root)| pins.is_found_by_scripts(root.as_ref(), &env));
    let toolkit = toolkit.map(|variable| (variable, is_found_alike));
    let archs = archs.map(|list| (("CUDA_ARCHS", list.into()), false)).or(pinned.map(|variable| (variable, true)));
    let added = Vec::from_iter(toolkit.into_iter().chain(archs).map(|(variable, is_pin)| Added { variable, is_pin }));
    added.iter().for_each(|Added { variable: (name, value), .. }| env.set(name, value.clone()));
    Ok((env, added))
}

impl Environment {
    /// A verb may run Cargo several times, and asks about each graph once.
    pub fn of(selection: &Selection) -> Result<Arc<Self>> {
        static KNOWN: Mutex<BTreeMap<String, Arc<Environment>>> = Mutex::new(BTreeMap::new());
        let key = format!(
            "{:?}",
            (selection.graph_flags(), &selection.compilation.target, &selection.arch_lists, selection.is_bundle)
        );
        let mut known = lock(&KNOWN);
        if !known.contains_key(&key) {
            known.insert(key.clone(), Arc::new(Self::new(selection)?));
        }
        Ok(Arc::clone(&known[&key]))
    }

    fn new(selection: &Selection) -> Result<Self> {
        let archs = Some(selection.arch_lists.join(",")).filter(|_| !selection.arch_lists.is_empty());
        let (mut env, mut added) = with_added(archs.as_deref())?;
        let paths = env.os("CUDA_BUILD_PATHS").is_none().then_some(("CUDA_BUILD_PATHS", "trimmed"));
        for (name, value) in [(late::VARIABLE, "late")].into_iter().chain(paths).filter(|_| selection.is_bundle) {
            env.set(name, value.into());
            added.push(Added { variable: (name, value.into()), is_pin: false });
        }
        let switch = if selection.no_launcher { Switch::Off } else { Switch::from_env(&env)? };
        let is_in_shell = env.path("NVCC").is_some_and(|nvcc| nvcc.with_file_name(REAL_NVCC).is_symlink());
        let workspace = (switch == Switch::Auto && !is_in_shell).then(|| selection.metadata().ok()).flatten();
        let store = Store::from_env(&env)?;
        let needs = workspace.as_ref().map(|workspace| needs(selection, workspace, &store)).transpose()?.flatten();
        let mut launcher = None;
        if switch != Switch::Off {
            let fallback = workspace.as_ref().map(|it| it.target_directory.join("cuda/launchers").into_std_path_buf());
            launcher = self::launcher(&env, switch, needs.as_ref(), fallback.as_deref())?;
        }
        if let Some(launcher) = &mut launcher {
            // A shell that has the launcher keeps its own variables, so that Cargo there and here build alike.
            launcher.is_for_shell = is_in_shell;
            launcher.root = workspace.map(|workspace| workspace.workspace_root.into());
        }
        // Under names of their own, pins do not rebuild what plain Cargo built with them.
        let is_quiet = needs.is_some_and(|needs| needs.most == Need::Nothing);
        let named = |Added { variable: (name, value), is_pin }| match is_pin && is_quiet {
            true => (pins::hidden_name(name), value),
            false => (name.to_owned(), value),
        };
        let mut added = Vec::from_iter(added.into_iter().map(named));
        let is_late = env.parsed(late::VARIABLE)? == Some(Load::Late) && selection.check_folder.is_none();
        let toolkit = is_late.then(|| Toolkit::find_in(&env, &store).ok()).flatten();
        let late = toolkit.map(|toolkit| Late::new(&env, toolkit, selection.platform()?)).transpose()?;
        let mut flags = Vec::from_iter(late.iter().map(|late| format!("-Lnative={}", late.folder().display())));
        // The older kind of rpath also serves the libraries that others open.
        flags.extend(selection.is_bundle.then(|| format!("-Clink-arg=-Wl,--disable-new-dtags,-rpath,{BUNDLES_RPATH}")));
        added.extend((!flags.is_empty()).then(|| selection.with_rustflags(flags)).transpose()?);
        Ok(Self { env, launcher, is_off: switch == Switch::Off, added, late })
    }

    pub fn apply(&self, cargo: &mut Command) {
        let changes = self.launcher.iter().flat_map(|launcher| launcher.changes(&self.env));
        let changes = changes.map(|(name, change)| (name.to_owned(), change.value(name, &self.env)));
        let variables = Vec::from_iter(self.added.iter().cloned().chain(changes));
        cargo.envs(variables.iter().cloned());
        // `--archs` outranks an entry of `[env]`, even a forced one, and the launcher's values have allowed for those.
        let forced = variables.iter().filter(|(name, _)| project::config().is_forced(name));
        cargo.args(forced.map(|(name, _)| format!("--config=env.{name}.force=false")));
        // The shell may have the launcher on its `PATH` already.
        cargo.envs(self.is_off.then_some((SWITCH_VARIABLE, "off")));
    }

    /// The launcher, or one that serves only to find the toolkit's libraries.
    pub fn launcher_or_toolkit(&self) -> Option<Launcher> {
        let toolkit = || Toolkit::find_in(&self.env, &Store::from_env(&self.env).ok()?).ok();
        self.launcher.clone().or_else(|| Launcher::without_list(&self.env, toolkit()?, None).ok())
    }

    /// Lets a program find the toolkit's shared libraries, also where no build script needed the launcher.
    pub fn add_library_path(&self, command: &mut Command, for_tests: bool) {
        if let Some(launcher) = (!self.is_off).then(|| self.launcher_or_toolkit()).flatten() {
            let (name, change) = launcher.library_path(for_tests);
            let own = command.get_envs().filter_map(|(name, value)| Some((name.to_str()?.into(), value?.into())));
            let env: Env = self.env.all().clone().into_iter().chain(own).collect();
            command.env(name, change.value(name, &env));
        }
    }
}

/// `None` if Cargo cannot tell the graph. That takes it as long as a build with nothing to do, so it is remembered where
/// the compiler is needed. A wrong "yes" can only cost a rebuild, and lasts until a manifest or script changes.
fn needs(selection: &Selection, workspace: &Metadata, memo: &dyn Memo) -> Result<Option<Needs>> {
    let key = || {
        let mut key = Key::new("needs the compiler");
        key.text(&format!("{:?}", (selection.graph_flags(), selection.triples())));
        let scripts = workspace.packages.iter().flat_map(|it| &it.targets).filter(|target| target.is_custom_build());
        let files =
            workspace.packages.iter().map(|it| it.manifest_path.clone()).chain(scripts.map(|it| it.src_path.clone()));
        for path in files.chain(["Cargo.toml", "Cargo.lock"].map(|name| workspace.workspace_root.join(name))) {
            key.path(path.as_ref()).bytes(&std::fs::read(path).unwrap_or_default());
        }
        key.finish()
    };
    if let Some(needs) = memo.recall(key()).and_then(|parts| serde_json::from_slice(parts.first()?).ok()) {
        return Ok(Some(needs));
    }
    let needs = selection.graph()?.as_deref().map(detect::needs);
    if let Some(needs) = needs.as_ref().filter(|needs| needs.most == Need::Compiler) {
        memo.remember(key(), &[&serde_json::to_vec(needs).unwrap_or_default()]);
    }
    Ok(needs)
}

fn launcher(env: &Env, switch: Switch, known: Option<&Needs>, fallback: Option<&Path>) -> Result<Option<Launcher>> {
    let needs = known.cloned().unwrap_or(Needs::UNKNOWN);
    if needs.most <= Need::Variables {
        return Ok(None);
    }
    let toolkit = match Toolkit::find_in(env, &Store::from_env(env)?) {
        Ok(toolkit) => toolkit,
        Err(error) if switch == Switch::On => return Err(error.into()),
        // Many scripts build without CUDA where there is none, and some take `NVCC=off`.
        Err(error) => {
            if known.is_some() && needs.most == Need::Compiler {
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
    if needs.most == Need::Layout && toolkit.layout() == Layout::System && needs.for_cudarc(toolkit.version()).is_none()
    {
        return Ok(None);
    }
    let mut launcher = Launcher::new(env, toolkit, fallback)?;
    launcher.needs = needs;
    Ok(Some(launcher))
}
