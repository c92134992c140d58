//! The user's own runner, and how to put another in its place for one Cargo command.

use std::ffi::OsString;
use std::process::Command;

use toml::{Table, Value};

use super::selection::Selection;
use crate::failure::{Failure, Result};

pub struct RunnerConfig {
    triple: String,
    /// The user's runner with its arguments, or nothing.
    pub runner: Vec<OsString>,
    /// That runner as it was written, if it came from `--config`.
    on_command_line: Option<Value>,
}

impl RunnerConfig {
    pub fn read(selection: &Selection) -> Result<Self> {
        let unreadable =
            |cause| Failure::bad_input("Cargo's configuration could not be read").note(format!("{cause:#}"));
        let config = cargo_config2::Config::load().map_err(unreadable)?;
        let overrides: Vec<Table> = selection.config.iter().rev().filter_map(|text| parse_override(text)).collect();
        let overridden = |path: &[&str]| {
            overrides
                .iter()
                .find_map(|table| path[1..].iter().try_fold(table.get(path[0])?, |value, key| value.get(key)))
        };

        let mut asked = Vec::from_iter(selection.target.iter().map(String::as_str));
        asked.extend(overridden(&["build", "target"]).and_then(Value::as_str).filter(|_| selection.target.is_empty()));
        let targets = config.build_target_for_config(asked).map_err(unreadable)?;
        let [target] = &targets[..] else {
            return Err(Failure::bad_input("`--target` or `build.target` names several targets")
                .help("choose one with `--target`"));
        };
        let triple = target.triple().to_owned();

        let sections = overrides.iter().filter_map(|table| table.get("target")?.as_table()).flatten();
        if sections.into_iter().any(|(key, section)| key.starts_with("cfg(") && section.get("runner").is_some()) {
            return Err(Failure::bad_input("a runner under `cfg(…)` cannot be chained from `--config`")
                .help(format!("give it as `target.{triple}.runner`, or in a configuration file")));
        }
        let on_command_line = overridden(&["target", &triple, "runner"]).cloned();
        let runner = match &on_command_line {
            Some(value) => words(value),
            None => (config.runner(target).map_err(unreadable)?)
                .map_or_else(Vec::new, |runner| [vec![runner.path.into()], runner.args].concat()),
        };
        Ok(Self { triple, runner, on_command_line })
    }

    /// The variable through which [`Self::replace`] works.
    pub fn variable(&self) -> String {
        format!("CARGO_TARGET_{}_RUNNER", self.triple.to_uppercase().replace(['-', '.'], "_"))
    }

    /// Makes `program argument` the runner. Neither may hold a space.
    ///
    /// Cargo refuses to merge a string with an array, so `--config` would fail for one or the other
    /// way of writing a runner. The variable overrides both, and yields only to the user's `--config`.
    pub fn replace(&self, cargo: &mut Command, program: &str, argument: &str) {
        let text = format!("{program} {argument}");
        cargo.env(self.variable(), &text);
        if let Some(theirs) = &self.on_command_line {
            let ours = if theirs.is_array() { Value::from(vec![program, argument]) } else { Value::from(text) };
            cargo.arg(format!("--config=target.{}.runner={ours}", Value::from(self.triple.as_str())));
        }
    }
}

/// A `--config` value is a file, or a line of TOML. Cargo reports those that are neither.
fn parse_override(text: &str) -> Option<Table> {
    std::fs::read_to_string(text).as_deref().unwrap_or(text).parse().ok()
}

fn words(runner: &Value) -> Vec<OsString> {
    let mut words: Vec<OsString> = match runner {
        Value::Array(words) => words.iter().filter_map(Value::as_str).map(Into::into).collect(),
        other => other.as_str().unwrap_or_default().split_whitespace().map(Into::into).collect(),
    };
    // Tests start in their package's folder, where a relative path would lead elsewhere.
    if let Some(program) = words.first_mut().filter(|program| program.to_string_lossy().contains('/')) {
        *program = std::path::absolute(&program).map_or_else(|_| program.clone(), Into::into);
    }
    words
}
