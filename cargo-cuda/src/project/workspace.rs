//! The workspace's own packages, which Cargo is asked for once.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Mutex;

use cargo_metadata::{Metadata, MetadataCommand};
use cuda_build_toolkit::sync::lock;

use super::executable;
use crate::failure::{Failure, Result};
use crate::{process, ui};

/// Those of Cargo's flags that say which workspace is meant, and where it builds.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Workspace {
    pub manifest_path: Option<PathBuf>,
    pub config: Vec<String>,
    pub unstable: Vec<String>,
    pub target_dir: Option<PathBuf>,
}

impl Workspace {
    /// All but `--target-dir`, which `cargo metadata` takes only as a variable.
    pub fn flags(&self) -> Vec<OsString> {
        let joined = |path: &PathBuf| OsString::from_iter(["--manifest-path=".as_ref(), path.as_os_str()]);
        let config = self.config.iter().map(|text| format!("--config={text}").into());
        let unstable = self.unstable.iter().map(|flag| format!("-Z{flag}").into());
        self.manifest_path.iter().map(joined).chain(config).chain(unstable).collect()
    }

    /// The outer error is that Cargo could not be run, and the inner that it could not read the workspace.
    pub fn metadata(&self) -> Result<Result<Metadata>> {
        static KNOWN: Mutex<BTreeMap<Workspace, Metadata>> = Mutex::new(BTreeMap::new());
        if let Some(known) = lock(&KNOWN).get(self) {
            return Ok(Ok(known.clone()));
        }
        let mut command = executable::command()?;
        command.args(["metadata", "--format-version=1", "--no-deps"]).args(self.flags());
        let output = process::output(command.envs(self.target_dir.iter().map(|folder| ("CARGO_TARGET_DIR", folder))))?;
        let metadata = MetadataCommand::parse(String::from_utf8_lossy(&output.stdout)).map_err(|_| {
            let cause = ui::plain(String::from_utf8_lossy(&output.stderr).trim());
            Failure::bad_input("Cargo could not read the workspace").note(cause)
        });
        Ok(metadata.inspect(|metadata| _ = lock(&KNOWN).insert(self.clone(), metadata.clone())))
    }
}
