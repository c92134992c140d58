//! One script's records and device code.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use cargo_metadata::{BuildScript, PackageId};
use cuda_build::manifest::BuildRecord;
use serde::{Deserialize, Serialize};

use super::code::{Code, Unit};
use super::listing;
use crate::failure::{Failure, Result};
use crate::launcher::record::{self, Record, Stored};
use crate::process::parallel;

/// The files of a script as they were when they were last found to be fresh.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Verified {
    pub(super) settings: String,
    pub(super) files: BTreeMap<PathBuf, Code>,
}

pub struct Outputs {
    pub package_id: PackageId,
    pub out_dir: PathBuf,
    /// When the verb's first Cargo started.
    pub(super) started: SystemTime,
    /// `None` if they cannot be read.
    pub(super) calls: Option<Vec<Stored>>,
    /// Every file that may have device code. Most have none.
    pub(super) files: BTreeMap<PathBuf, Code>,
    /// Files that were made to hold device code, and cannot be read.
    pub(super) unreadable: Vec<Failure>,
    pub(super) verified: Verified,
}

fn verified_path(out_dir: &Path) -> PathBuf {
    record::folder(out_dir).join("verified.json")
}

impl Outputs {
    /// Whether the launcher has ever served a script with this `OUT_DIR`.
    pub fn has_records(out_dir: &Path) -> bool {
        Stored::all(out_dir).is_none_or(|calls| !calls.is_empty())
    }

    /// `None` if the script has nothing to do with CUDA. `own` is what it built with cuda-build, if it uses that.
    pub fn read(script: &BuildScript, own: Option<&[BuildRecord]>, started: SystemTime) -> Option<Self> {
        let out_dir = script.out_dir.as_std_path();
        let calls = Stored::all(out_dir);
        let text = std::fs::read(verified_path(out_dir)).unwrap_or_default();
        let verified: Verified = serde_json::from_slice(&text).unwrap_or_default();

        let recorded = calls.iter().flatten().filter_map(|call| Some(call.record.output.as_ref()?.0.clone()));
        let recorded: Vec<PathBuf> = recorded.filter(|path| path.is_file()).collect();
        let mut paths = [listing::in_out_dir(out_dir), recorded.clone()].concat();
        match own {
            Some(builds) => paths.retain(|path| builds.iter().all(|build| !build.files.contains(path))),
            None => paths.extend(listing::linked_from_elsewhere(script)),
        }
        paths.sort();
        paths.dedup();
        let read = parallel::map(&paths, |path| {
            let stamp = record::stamp(path).unwrap_or_default();
            let known = verified.files.get(path).filter(|code| code.stamp == stamp);
            known.map_or_else(|| Code::read(path, stamp), |code| Ok(code.clone()))
        });
        let (mut files, mut unreadable) = (BTreeMap::new(), Vec::new());
        for (path, code) in paths.into_iter().zip(read) {
            match code {
                Ok(code) => _ = files.insert(path, code),
                Err(failure) => unreadable.extend(recorded.contains(&path).then_some(failure)),
            }
        }
        let (package_id, out_dir) = (script.package_id.clone(), out_dir.to_owned());
        let outputs = Self { package_id, out_dir, started, calls, files, unreadable, verified };
        let has_calls = outputs.calls.as_ref().is_none_or(|calls| !calls.is_empty());
        (has_calls || outputs.units().next().is_some()).then_some(outputs)
    }

    /// Notes that the files are fresh under these settings.
    pub fn mark_verified(&self, settings: &str) -> Result<()> {
        let verified = Verified { settings: settings.to_owned(), files: self.files.clone() };
        Ok(cuda_build_toolkit::files::write_json(&verified_path(&self.out_dir), &verified)?)
    }

    /// Whether the script called nvcc in this build.
    pub fn has_run(&self) -> bool {
        self.calls.iter().flatten().any(|call| self.is_new(call.path()))
    }

    pub(super) fn is_new(&self, path: &Path) -> bool {
        path.metadata().and_then(|data| data.modified()).is_ok_and(|time| time >= self.started)
    }

    pub(super) fn records(&self) -> impl Iterator<Item = &Record> {
        self.calls.iter().flatten().map(|call| &call.record)
    }

    pub(super) fn units(&self) -> impl Iterator<Item = &Unit> {
        self.files.values().flat_map(|code| &code.units)
    }
}
