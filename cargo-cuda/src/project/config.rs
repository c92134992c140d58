//! Cargo's configuration, from `--config`, variables, files, and the files that those include.
//!
//! cargo-config2 finds the files and the compiler, but reads neither `include` nor `--config`. Whatever cannot be read
//! is left out here, since Cargo reports it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use cargo_metadata::cargo_platform::{Cfg, Platform};
use cuda_build_toolkit::Env;
use toml::{Table, Value};

use crate::failure::{Failure, Result};
use crate::process;

/// A value, or a whole file's table.
#[derive(Clone, Debug)]
pub struct Setting {
    pub value: Value,
    /// Where its relative paths start.
    pub base: PathBuf,
    pub is_on_command_line: bool,
}

pub struct Config {
    folder: PathBuf,
    /// The one that outranks the others comes first.
    tables: Vec<Setting>,
}

impl Config {
    /// For a Cargo that starts in `folder`. Each of `overrides` is a file, or a line of TOML. It starts no program.
    pub(super) fn load(folder: &Path, overrides: &[String]) -> Self {
        let mut config = Self { folder: folder.to_owned(), tables: Vec::new() };
        for text in overrides.iter().rev() {
            if folder.join(text).is_file() {
                config.add_file(&folder.join(text), true, &[]);
            } else if let Ok(table) = text.parse() {
                config.add(
                    Setting { value: Value::Table(table), base: folder.into(), is_on_command_line: true },
                    folder,
                    &[],
                );
            }
        }
        cargo_config2::Walk::new(folder).for_each(|path| config.add_file(&path, false, &[]));
        config
    }

    /// `within` has the files that led to this one.
    fn add_file(&mut self, path: &Path, is_on_command_line: bool, within: &[PathBuf]) {
        let Some(real) = path.canonicalize().ok().filter(|real| !within.contains(real)) else { return };
        let Some(table) = std::fs::read_to_string(path).ok().and_then(|text| text.parse().ok()) else { return };
        let folder = path.parent().unwrap_or(path);
        let base = folder.parent().unwrap_or(folder).to_owned();
        self.add(Setting { value: Value::Table(table), base, is_on_command_line }, folder, &[within, &[real]].concat());
    }

    /// Adds a table, and the files that it includes from `folder`.
    fn add(&mut self, table: Setting, folder: &Path, within: &[PathBuf]) {
        self.tables.push(table.clone());
        for entry in table.value.get("include").and_then(Value::as_array).into_iter().flatten().rev() {
            if let Some(path) = entry.get("path").unwrap_or(entry).as_str() {
                self.add_file(&folder.join(path), table.is_on_command_line, within);
            }
        }
    }

    /// Every value of a key, starting with the one that holds.
    fn all(&self, key: &[&str]) -> Vec<Setting> {
        let of_key = |table: &Setting| {
            let value = key.iter().try_fold(&table.value, |value, part| value.get(part))?.clone();
            Some(Setting { value, base: table.base.clone(), is_on_command_line: table.is_on_command_line })
        };
        let mut settings: Vec<Setting> = self.tables.iter().filter_map(of_key).collect();
        if let Ok(text) = std::env::var(variable_of(key)) {
            let after_flags = settings.partition_point(|setting| setting.is_on_command_line);
            let setting = Setting { value: text.into(), base: self.folder.clone(), is_on_command_line: false };
            settings.insert(after_flags, setting);
        }
        settings
    }

    pub fn get(&self, key: &[&str]) -> Option<Setting> {
        self.all(key).into_iter().next()
    }

    /// A string or a number.
    pub fn text(&self, key: &[&str]) -> Option<String> {
        self.get(key).map(|setting| setting.value.as_str().map_or_else(|| setting.value.to_string(), str::to_owned))
    }

    /// A program's name, or its path if that has a folder in it.
    pub fn program(&self, key: &[&str]) -> Option<PathBuf> {
        let setting = self.get(key)?;
        setting.value.as_str().map(|text| if text.contains('/') { setting.base.join(text) } else { text.into() })
    }

    /// The keys in a top-level table.
    pub fn keys(&self, name: &str) -> BTreeSet<&str> {
        let tables = self.tables.iter().filter_map(|table| table.value.get(name)?.as_table());
        tables.flat_map(Table::keys).map(String::as_str).collect()
    }

    /// `build.target`. Lists from several files are joined.
    pub fn targets(&self) -> Vec<String> {
        let settings = self.all(&["build", "target"]);
        let targets: BTreeSet<&str> = match settings.first().and_then(|first| first.value.as_str()) {
            Some(target) => [target].into(),
            None => settings.iter().filter_map(|it| it.value.as_array()).flatten().filter_map(Value::as_str).collect(),
        };
        targets.into_iter().filter(|target| !target.is_empty()).map(str::to_owned).collect()
    }

    /// The flags that Cargo gives rustc for `target`: those of the first source that has any.
    pub fn rustflags(&self, target: &str) -> Result<Vec<String>> {
        let words = |text: &str| Vec::from_iter(text.split_whitespace().map(str::to_owned));
        if let Ok(text) = std::env::var("CARGO_ENCODED_RUSTFLAGS") {
            return Ok(text.split_terminator('\x1f').map(str::to_owned).collect());
        }
        if let Ok(text) = std::env::var("RUSTFLAGS") {
            return Ok(words(&text));
        }
        let list = |key: &[&str]| {
            let from_files =
                self.tables.iter().filter_map(|it| key.iter().try_fold(&it.value, |it, part| it.get(part)));
            let mut flags = match from_files.clone().next().and_then(Value::as_str) {
                Some(text) => words(text),
                None => from_files
                    .rev()
                    .filter_map(Value::as_array)
                    .flatten()
                    .filter_map(Value::as_str)
                    .map(Into::into)
                    .collect(),
            };
            flags.extend(words(&std::env::var(variable_of(key)).unwrap_or_default()));
            flags
        };
        let or_general = |flags: Vec<String>| if flags.is_empty() { list(&["build", "rustflags"]) } else { flags };
        let mut flags = list(&["target", target, "rustflags"]);
        for key in matching_cfgs(self, "rustflags", target, &or_general(flags.clone()))? {
            flags.extend(list(&["target", key, "rustflags"]));
        }
        Ok(or_general(flags))
    }

    /// The `[target.'cfg(…)']` tables that have `setting` and hold for `target`, by their keys.
    pub fn cfgs_with(&self, setting: &str, target: &str) -> Result<Vec<&str>> {
        matching_cfgs(self, setting, target, &self.rustflags(target)?)
    }

    /// Whether `[env]` overrides the variable where it is already set.
    pub fn is_forced(&self, variable: &str) -> bool {
        self.is_on(&["env", variable, "force"])
    }

    fn is_on(&self, key: &[&str]) -> bool {
        self.get(key).is_some_and(|setting| setting.value.as_bool() == Some(true))
    }

    /// Applies `[env]`, as Cargo does for a build script.
    pub(super) fn add_env(&self, env: &mut Env) {
        for name in self.keys("env") {
            let plain = self.get(&["env", name]).filter(|setting| setting.value.is_str());
            let Some(setting) = plain.or_else(|| self.get(&["env", name, "value"])) else { continue };
            if let Some(text) = setting.value.as_str().filter(|_| self.is_forced(name) || !env.all().contains_key(name))
            {
                let is_relative = self.is_on(&["env", name, "relative"]);
                env.set(name, if is_relative { setting.base.join(text).into() } else { text.into() });
            }
        }
    }
}

/// The variable that stands for a key, such as `CARGO_BUILD_JOBS`.
pub fn variable_of(key: &[&str]) -> String {
    format!("CARGO_{}", key.join("_").to_uppercase().replace(['-', '.'], "_"))
}

fn unreadable(cause: cargo_config2::Error) -> Failure {
    Failure::bad_input("Cargo's configuration could not be read").note(format!("{cause:#}"))
}

pub fn host_triple() -> Result<String> {
    cargo_config2::Config::load().and_then(|config| config.host_triple().map(str::to_owned)).map_err(unreadable)
}

/// The keys of the `[target.'cfg(…)']` tables that have `setting` and hold for `target`, where rustc gets `flags`.
fn matching_cfgs<'a>(config: &'a Config, setting: &str, target: &str, flags: &[String]) -> Result<Vec<&'a str>> {
    let has_it = |key: &&str| key.starts_with("cfg(") && config.get(&["target", key, setting]).is_some();
    let mut keys = Vec::from_iter(config.keys("target").into_iter().filter(has_it));
    if !keys.is_empty() {
        let mut rustc = Command::from(cargo_config2::Config::load().map_err(unreadable)?.rustc().clone());
        let printed = process::stdout_of(rustc.args(["--print=cfg", "--target", target]).args(flags))?;
        let cfgs: Vec<Cfg> = printed.lines().filter_map(|line| line.parse().ok()).collect();
        keys.retain(|key| key.parse::<Platform>().is_ok_and(|platform| platform.matches(target, &cfgs)));
    }
    Ok(keys)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_includes_itself_is_read_once() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("a.toml"), "include = ['./a.toml']\nonce = 1").unwrap();
        assert_eq!(Config::load(folder.path(), &["a.toml".into()]).all(&["once"]).len(), 1);
    }
}
