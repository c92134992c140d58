//! A change to one environment variable.

use std::ffi::OsString;
use std::path::PathBuf;

use cuda_build_toolkit::Env;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    Set(OsString),
    /// These folders go in front of a search path.
    Prepend(Vec<PathBuf>),
}

impl Change {
    /// The variable's new value. Making a change twice gives the same as making it once.
    pub fn value(&self, name: &str, env: &Env) -> OsString {
        match self {
            Self::Set(value) => value.clone(),
            Self::Prepend(folders) => {
                let old = env.unwatched(name).map(std::env::split_paths).into_iter().flatten();
                let all = folders.iter().cloned().chain(old.filter(|folder| !folders.contains(folder)));
                std::env::join_paths(all).unwrap_or_default()
            }
        }
    }
}
