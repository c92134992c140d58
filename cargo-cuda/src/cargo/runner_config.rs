//! The user's own runner, and how to put another in its place for one Cargo command.

use std::ffi::OsString;
use std::path::is_separator;
use std::process::Command;

use toml::Value;

use super::selection::Selection;
use crate::failure::{Failure, Result};
use crate::project;
use crate::project::config::{Setting, host_triple, variable_of};

pub struct RunnerConfig {
    triple: String,
    /// The user's runner with its arguments, or nothing.
    pub runner: Vec<OsString>,
    /// That runner as it was written, if it came from `--config`.
    on_command_line: Option<Value>,
}

impl RunnerConfig {
    pub fn read(selection: &Selection) -> Result<Self> {
        let target = match &selection.triples()[..] {
            [] => host_triple()?,
            [target] => target.clone(),
            _ => {
                return Err(Failure::bad_input("`--target` or `build.target` names several targets")
                    .help("choose one with `--target`"));
            }
        };
        // A target's specification is known by the name of its file.
        let triple = target.rsplit(['/', '\\']).next().unwrap_or(&target).trim_end_matches(".json").to_owned();
        let own = project::config().get(&["target", &triple, "runner"]);
        let on_command_line = own.as_ref().filter(|own| own.is_on_command_line).map(|own| own.value.clone());
        let setting = if own.is_some() { own } else { runner_under_cfg(&target)? };
        Ok(Self { triple, runner: setting.as_ref().map(words).unwrap_or_default(), on_command_line })
    }

    /// The variable through which [`Self::replace`] works.
    pub fn variable(&self) -> String {
        variable_of(&["target", &self.triple, "runner"])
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

/// The runner of the `[target.'cfg(…)']` that holds for `target`.
fn runner_under_cfg(target: &str) -> Result<Option<Setting>> {
    let config = project::config();
    let keys = config.cfgs_with("runner", target)?;
    if let [one, other, ..] = &keys[..] {
        return Err(Failure::bad_input(format!("both `{one}` and `{other}` give a runner in Cargo's configuration"))
            .help(format!("remove one, or choose with `target.{target}.runner`")));
    }
    Ok(keys.first().and_then(|key| config.get(&["target", key, "runner"])))
}

fn words(runner: &Setting) -> Vec<OsString> {
    let mut words: Vec<OsString> = match &runner.value {
        Value::Array(words) => words.iter().filter_map(Value::as_str).map(Into::into).collect(),
        other => other.as_str().unwrap_or_default().split_whitespace().map(Into::into).collect(),
    };
    if let Some(program) = words.first_mut().filter(|program| program.to_string_lossy().contains(is_separator)) {
        *program = runner.base.join(&program).into();
    }
    words
}
