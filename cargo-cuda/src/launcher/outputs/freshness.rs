//! Whether a script has to start over, though Cargo finds it fresh or it has just run.
//!
//! Running it again would not be enough: cudaforge and CMake keep results in `OUT_DIR`, and may compile nothing.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cuda_build_engine::{Recheck, Store};

use super::script::Outputs;
use crate::failure::Result;

const OTHER_SETTINGS: &str = "its kernels were built for another list, toolkit or flags, or outside `cargo cuda`";

impl Outputs {
    /// Why the outputs are stale under these settings and this compiler, if they are.
    pub fn staleness(&mut self, settings: &str, nvcc: &Path, store: &Arc<Store>) -> Result<Option<String>> {
        self.note_temporary_sources()?;
        let Some(calls) = &self.calls else { return Ok(Some("the launcher's records cannot be read".to_owned())) };
        // CMake goes on calling the compiler that it found first.
        if self.records().any(|record| record.settings.as_deref() != Some(settings) || record.nvcc != nvcc) {
            return Ok(Some(OTHER_SETTINGS.to_owned()));
        }
        let is_accounted_for = |path: &PathBuf, stamp: &String| {
            let verified = self.verified.files.get(path).filter(|_| self.verified.settings == settings);
            let is_recorded = |(output, at_end): &(PathBuf, String)| output == path && at_end == stamp;
            !path.starts_with(&self.out_dir)
                || self.is_new(path)
                || verified.is_some_and(|code| code.stamp == *stamp)
                || self.records().filter_map(|record| record.output.as_ref()).any(is_recorded)
        };
        if self.files.iter().any(|(path, code)| !code.units.is_empty() && !is_accounted_for(path, &code.stamp)) {
            return Ok(Some(OTHER_SETTINGS.to_owned()));
        }

        let real_out_dir = self.out_dir.canonicalize().unwrap_or_else(|_| self.out_dir.clone());
        let mut by_folder = HashMap::new();
        for call in calls {
            let (record, Some(inputs)) = (&call.record, call.inputs()) else {
                return Ok(Some("the launcher's records cannot be read".to_owned()));
            };
            // What the script writes itself changes only when it runs.
            let generated = [Some(&self.out_dir), Some(&real_out_dir), record.temporary.as_ref()];
            let skip = |path: &str| {
                let path = cuda_build_toolkit::files::tidy(&record.folder.join(path));
                generated.iter().flatten().any(|folder| path.starts_with(folder))
            };
            let recheck =
                by_folder.entry(&record.folder).or_insert_with(|| Recheck::new(record.folder.clone(), store.clone()));
            if let Some(reason) = recheck.difference(&inputs, &skip) {
                return Ok(Some(reason));
            }
        }
        Ok(None)
    }

    /// A source that is gone when the build that compiled it ends was the script's own, and its absence is no change.
    fn note_temporary_sources(&mut self) -> Result<()> {
        let mut calls = self.calls.take();
        for call in
            calls.iter_mut().flatten().filter(|call| call.record.temporary.is_none() && self.is_new(call.path()))
        {
            let source = call.record.source.iter().flat_map(|source| source.path.ancestors());
            if let Some(missing) = source.take_while(|path| !path.exists()).last() {
                call.record.temporary = Some(missing.to_owned());
                call.save()?;
            }
        }
        self.calls = calls;
        Ok(())
    }
}
