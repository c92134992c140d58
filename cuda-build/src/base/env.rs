//! The environment as a value. It remembers what was read, so that Cargo can watch exactly that.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Mutex;

use super::error::{Error, Result};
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

    /// Reads a variable without making the build depend on it.
    pub(crate) fn unwatched(&self, name: &str) -> Option<&OsStr> {
        let value = self.vars.get(&canonical(name))?;
        (!value.to_string_lossy().trim().is_empty()).then_some(value)
    }

    pub(crate) fn os(&self, name: &str) -> Option<&OsStr> {
        lock(&self.read).insert(name.to_owned());
        self.unwatched(name)
    }

    pub(crate) fn text(&self, name: &str) -> Option<String> {
        self.os(name).map(|value| value.to_string_lossy().into_owned())
    }

    pub(crate) fn path(&self, name: &str) -> Option<PathBuf> {
        self.os(name).map(PathBuf::from)
    }

    pub(crate) fn parsed<T: FromStr<Err = Error>>(&self, name: &str) -> Result<Option<T>> {
        let parse = |text: String| text.parse().map_err(|error: Error| error.within(format!("in {name}")));
        self.text(name).map(parse).transpose()
    }

    /// A variable that Cargo sets for build scripts. Cargo tracks these itself.
    pub(crate) fn cargo(&self, name: &str) -> Result<String> {
        let value = self.unwatched(name).ok_or_else(|| {
            Error::setting(format!("{name} is not set")).help("call cuda-build from a build script that Cargo runs")
        })?;
        value.to_str().map(str::to_owned).ok_or_else(|| {
            Error::setting(format!("{name} is not valid UTF-8")).help("move the project to a folder with a UTF-8 name")
        })
    }

    pub(crate) fn in_build_script(&self) -> bool {
        ["OUT_DIR", "TARGET", "NUM_JOBS"].iter().all(|name| self.unwatched(name).is_some())
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.vars.keys().map(String::as_str)
    }

    pub(crate) fn names_read(&self) -> BTreeSet<String> {
        lock(&self.read).clone()
    }

    /// The user's folder for files that can be made again.
    pub(crate) fn cache_home(&self) -> Option<PathBuf> {
        self.user_folder("XDG_CACHE_HOME", ".cache")
    }

    /// The user's folder for installed data.
    pub(crate) fn data_home(&self) -> Option<PathBuf> {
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
        let vars = vars.into_iter().map(|(name, value)| (canonical(name.as_ref()), value.into())).collect();
        Self { vars, read: Mutex::default() }
    }
}
