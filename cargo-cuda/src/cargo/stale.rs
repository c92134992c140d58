//! Running Cargo again for the scripts that are stale.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;
use std::time::SystemTime;

use cargo_metadata::{Artifact, BuildScript};
use cuda_build_toolkit::Env;
use cuda_build_toolkit::digest::Key;
use cuda_build_toolkit::files::Stamp;
use serde_json::json;

use super::environment::Environment;
use super::script::Script;
use crate::failure::Result;
use crate::freshness::{Check, Run, Stale};
use crate::launcher::outputs::Outputs;
use crate::launcher::record::SETTINGS_VARIABLE;
use crate::project::package_name;
use crate::ui;

/// Shells and verbs set these anew each time, and no script goes by them.
const VOLATILE: [&str; 5] = ["_", "PWD", "OLDPWD", "SHLVL", SETTINGS_VARIABLE];

const MOST_RACES: usize = 3;

/// What one run of Cargo said of its build scripts.
#[derive(Default)]
pub struct Scripts {
    /// Those that ended well.
    pub runs: Vec<BuildScript>,
    /// Those that called nvcc and then failed.
    pub failed: Vec<BuildScript>,
    pub programs: Vec<Artifact>,
}

impl Scripts {
    pub fn all<'s>(&'s self) -> Vec<Run<'s>> {
        let run = |(message, has_succeeded): (&'s BuildScript, bool)| {
            let programs = self.programs.iter().filter(|program| program.package_id == message.package_id).collect();
            Run { message, has_succeeded, programs }
        };
        self.runs.iter().map(|run| (run, true)).chain(self.failed.iter().map(|run| (run, false))).map(run).collect()
    }
}

/// The runs of Cargo that one build takes.
pub struct Rounds<'a> {
    environment: &'a Environment,
    /// As Cargo has it.
    pub env: Env,
    pub started: SystemTime,
    /// The `OUT_DIR` of each script that has started over.
    repeated: Vec<PathBuf>,
    /// How often another verb has come between Cargo and the check.
    races: usize,
    /// The scripts that starting over did not help.
    still_stale: Vec<Stale>,
    /// What each script last made through the launcher.
    pub outputs: Vec<Outputs>,
}

impl<'a> Rounds<'a> {
    /// `cargo` has all its variables, and is about to start.
    pub fn new(environment: &'a Environment, cargo: &mut Command) -> Self {
        let mut variables: BTreeMap<_, _> = environment.env.all().clone();
        variables.extend(cargo.get_envs().filter_map(|(name, value)| Some((name.to_str()?.into(), value?.into()))));
        if environment.launcher.is_some() {
            let mut key = Key::new("settings");
            let is_ours = |name: &str| name.starts_with("CARGO_CUDA_") || name.ends_with("_RUNNER");
            for (name, value) in variables.iter().filter(|(name, _)| !VOLATILE.contains(&&***name) && !is_ours(name)) {
                key.text(name).bytes(value.as_encoded_bytes());
            }
            cargo.env(SETTINGS_VARIABLE, key.finish().to_string());
            variables.insert(SETTINGS_VARIABLE.to_owned(), key.finish().to_string().into());
        }
        let (env, started) = (variables.into_iter().collect(), SystemTime::now());
        Self { environment, env, started, repeated: Vec::new(), races: 0, still_stale: Vec::new(), outputs: Vec::new() }
    }

    /// Checks every script, and has those that are stale start over. Returns whether Cargo must run again.
    /// `own` has the scripts that use cuda-build.
    pub fn needs_another(&mut self, scripts: &Scripts, own: &[Script]) -> Result<bool> {
        let runs = scripts.all();
        let mut check = Check::new(&self.env, self.environment.launcher.as_ref(), self.started, &runs)?;
        let programs =
            || Vec::from_iter(scripts.programs.iter().flat_map(|it| &it.filenames).map(|it| Stamp::of(it.as_ref())));
        let (repeated, before) = (self.repeated.len(), programs());
        (self.outputs, self.still_stale) = Default::default();
        let mut found = Vec::new();
        for run @ Run { message, .. } in &runs {
            let builds = own.iter().find(|script| script.out_dir == message.out_dir).map(|script| &script.builds[..]);
            let examined = check.script(run, builds)?;
            self.outputs.extend(examined.outputs);
            found.extend(examined.stale.map(|stale| (message.out_dir.clone().into_std_path_buf(), stale)));
        }
        // Another verb is having a script start over, so its records were not those of our build.
        if (before.contains(&None) || programs() != before) && self.races < MOST_RACES {
            self.races += 1;
            return Ok(true);
        }
        for (out_dir, stale) in found {
            if self.repeated.contains(&out_dir) {
                self.still_stale.push(stale);
                continue;
            }
            let package = package_name(&stale.package_id);
            ui::status("Stale", format_args!("{package}: {}", ui::plain(stale.cause())));
            if ui::common().is_json {
                ui::json("stale", &json!({ "package": package, "cause": stale.cause() }));
            }
            stale.start_over()?;
            self.repeated.push(out_dir);
        }
        Ok(self.repeated.len() > repeated)
    }

    /// It is a finding if old code is left in a build that succeeded.
    pub fn conclude(&self) -> Result<()> {
        self.still_stale.iter().try_for_each(Stale::conclude)
    }
}
