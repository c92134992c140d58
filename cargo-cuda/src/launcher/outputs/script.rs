//! One script's calls and device code.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use cargo_metadata::{BuildScript, PackageId};
use cuda_build::manifest::BuildRecord;
use cuda_build_toolkit::files::{self, Stamp};
use rayon::prelude::*;

use super::code::{Code, Unit};
use super::listing::{self, is_code};
use crate::failure::{Exit, Failure, Result};
use crate::files::placeholder;
use crate::launcher::placeholders;
use crate::launcher::record::{self, Served, Stored};

pub struct Outputs {
    pub package_id: PackageId,
    pub out_dir: PathBuf,
    /// Every file that may have device code. Most have none.
    pub files: BTreeMap<PathBuf, Code>,
    /// When the verb's first Cargo started.
    started: SystemTime,
    calls: Vec<Served>,
    /// Files that were made to hold device code, and cannot be read.
    pub(super) unreadable: Vec<Failure>,
}

impl Outputs {
    /// `own` is what the script built with cuda-build, if it uses that.
    pub fn read(
        script: &BuildScript,
        own: Option<&[BuildRecord]>,
        calls: &[Stored],
        started: SystemTime,
    ) -> Result<Self> {
        let out_dir = script.out_dir.as_std_path();
        let memo = record::folder(out_dir).join("code.json");
        let known: BTreeMap<PathBuf, Code> =
            serde_json::from_slice(&std::fs::read(&memo).unwrap_or_default()).unwrap_or_default();

        let recorded = calls.iter().filter(|call| !call.is_from_build()).flat_map(Stored::files);
        let recorded: Vec<PathBuf> = recorded.filter(|path| path.is_file()).cloned().collect();
        let mut paths = [listing::in_out_dir(out_dir), recorded.clone()].concat();
        match own {
            Some(builds) => paths.retain(|path| builds.iter().all(|build| !build.files.contains(path))),
            None => paths.extend(listing::linked_archives(script)),
        }
        paths.sort();
        paths.dedup();
        let stamp = |path: &PathBuf| format!("{:?}", Stamp::of(path));
        let (mut files, mut unreadable) = (known, Vec::new());
        files.retain(|path, code| paths.contains(path) && code.stamp == stamp(path));
        paths.retain(|path| !files.contains_key(path));
        for (path, code) in paths.par_iter().map(|path| (path, Code::read(path, stamp(path)))).collect::<Vec<_>>() {
            // A script may have kept a copy of what it got in a check.
            if !placeholders::are_in(out_dir) && placeholder::is_of_a_check(path) {
                return Err(Failure::new(Exit::Findings, format!("{} has placeholders from a check", path.display()))
                    .help(
                        "delete the copy that its build script keeps outside the target folder, and run `cargo clean`",
                    ));
            }
            match code {
                Ok(code) => _ = files.insert(path.clone(), code),
                // Other outputs, such as OptiX IR, are in no form that has architectures.
                Err(failure) => unreadable.extend((recorded.contains(path) && is_code(path)).then_some(failure)),
            }
        }
        if !paths.is_empty() {
            files::write_json(&memo, &files)?;
        }
        let calls = calls.iter().filter_map(Stored::served).cloned().collect();
        Ok(Self {
            package_id: script.package_id.clone(),
            out_dir: out_dir.to_owned(),
            files,
            started,
            calls,
            unreadable,
        })
    }

    /// Whether the script has nothing to do with CUDA.
    pub fn is_empty(&self) -> bool {
        self.calls.is_empty() && self.units().next().is_none()
    }

    /// Whether the script called nvcc in this build.
    pub fn has_run(&self) -> bool {
        self.calls().any(|call| self.is_new(call))
    }

    /// Whether the file was put in place in this build, with whatever time.
    pub fn is_new_file(&self, path: &Path) -> bool {
        Stamp::of(path).is_some_and(|stamp| stamp.changed >= self.started)
    }

    pub(super) fn is_new(&self, call: &Served) -> bool {
        call.time[0] >= self.started
    }

    pub(super) fn calls(&self) -> impl Iterator<Item = &Served> {
        self.calls.iter()
    }

    pub(super) fn units(&self) -> impl Iterator<Item = &Unit> {
        self.files.values().flat_map(|code| &code.units)
    }
}
