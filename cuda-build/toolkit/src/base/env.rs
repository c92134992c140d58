//! The environment as a value. It remembers what was read, so that Cargo can watch exactly that.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Mutex;

use cuda_build_formats::{Error, Result, shell};

use super::sync::lock;

/// A set of environment variables. An empty variable counts as unset.
#[derive(Debug, Default)]
pub struct Env {
    vars: BTreeMap<String, OsString>,
    read: Mutex<BTreeSet<String>>,
}

impl Env {
    /// The variables of this process.
    pub fn current() -> Self {
        std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value))).collect()
    }

    /// Adds a variable, or replaces it.
    pub fn set(&mut self, name: &str, value: OsString) {
        self.vars.insert(canonical(name), value);
    }

    /// Reads a variable without making the build depend on it.
    pub fn unwatched(&self, name: &str) -> Option<&OsStr> {
        let value = self.vars.get(&canonical(name))?;
        (!value.to_string_lossy().trim().is_empty()).then_some(value)
    }

    /// Reads a variable, and notes that it was read.
    pub fn os(&self, name: &str) -> Option<&OsStr> {
        lock(&self.read).insert(name.to_owned());
        self.unwatched(name)
    }

    /// [`os`](Self::os), as text.
    pub fn text(&self, name: &str) -> Option<String> {
        self.os(name).map(|value| value.to_string_lossy().into_owned())
    }

    /// [`os`](Self::os), as a path.
    pub fn path(&self, name: &str) -> Option<PathBuf> {
        self.os(name).map(PathBuf::from)
    }

    /// [`os`](Self::os), parsed. An error names the variable.
    pub fn parsed<T: FromStr<Err = Error>>(&self, name: &str) -> Result<Option<T>> {
        let parse = |text: String| text.parse().map_err(|error: Error| error.within(format!("in {name}")));
        self.text(name).map(parse).transpose()
    }

    /// [`unwatched`](Self::unwatched), as a number of jobs.
    pub fn jobs(&self, name: &str) -> Result<Option<usize>> {
        let parse = |text: &str| match text.parse() {
            Ok(jobs @ 1..) => Ok(jobs),
            _ => Err(Error::setting(format!("{name}={text} is not a number of jobs")).help("give 1 or more")),
        };
        self.unwatched(name).map(|value| parse(value.to_string_lossy().trim())).transpose()
    }

    /// The flags that nvcc ends up with: `flags` between those of its two variables.
    pub fn with_nvcc_flags(&self, flags: &[String]) -> Vec<String> {
        let of = |name| shell::quoted_words(&self.text(name).unwrap_or_default());
        [of("NVCC_PREPEND_FLAGS"), flags.to_vec(), of("NVCC_APPEND_FLAGS")].concat()
    }

    /// Every variable as it is, empty ones too.
    pub fn all(&self) -> &BTreeMap<String, OsString> {
        &self.vars
    }

    /// The name of every variable.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.vars.keys().map(String::as_str)
    }

    /// The variables that were asked for, set or not.
    pub fn names_read(&self) -> BTreeSet<String> {
        lock(&self.read).clone()
    }

    /// The user's folder for files that can be made again.
    pub fn cache_home(&self) -> Option<PathBuf> {
        self.user_folder("XDG_CACHE_HOME", ".cache")
    }

    /// The user's folder for installed data.
    pub fn data_home(&self) -> Option<PathBuf> {
        self.user_folder("XDG_DATA_HOME", ".local/share")
    }

    fn user_folder(&self, variable: &str, below_home: &str) -> Option<PathBuf> {
        let absolute = |name| self.unwatched(name).map(PathBuf::from).filter(|path| path.is_absolute());
        absolute(variable).or_else(|| absolute("LOCALAPPDATA")).or_else(|| Some(absolute("HOME")?.join(below_home)))
    }
}

fn canonical(name: &str) -> String {
    if cfg!(windows) { name.to_ascii_uppercase() } else { name.to_owned() }
}

impl<K: AsRef<str>, V: Into<OsString>> FromIterator<(K, V)> for Env {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(vars: I) -> Self {
        let mut env = Self::default();
        vars.into_iter().for_each(|(name, value)| env.set(name.as_ref(), value.into()));
        env
    }
}
