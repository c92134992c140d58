//! One build script with one `OUT_DIR`, as Cargo tells of it.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use cargo_metadata::{Artifact, BuildScript};
use cuda_build::manifest::ANNOUNCEMENT;
use cuda_build_engine::{CallRecord, prerequisites};
use cuda_build_toolkit::files;
use walkdir::{DirEntry, WalkDir};

use crate::files::package::has_extension;
use crate::launcher::record::Stored;

pub struct Run<'a> {
    pub message: &'a BuildScript,
    /// Whether it ended well.
    pub has_succeeded: bool,
    /// The compiled script. A package has two if it is built for the host and for the target.
    pub programs: Vec<&'a Artifact>,
}

impl Run<'_> {
    pub fn out_dir(&self) -> &Path {
        self.message.out_dir.as_std_path()
    }

    pub(super) fn package(&self) -> &Path {
        self.programs.first().and_then(|it| it.manifest_path.as_std_path().parent()).unwrap_or("".as_ref())
    }

    /// Its `build.rs`, and the modules of that.
    pub(super) fn sources(&self) -> Vec<PathBuf> {
        self.programs.first().map(|script| sources(script)).unwrap_or_default()
    }

    pub(super) fn features(&self) -> Vec<String> {
        self.programs.iter().flat_map(|program| program.features.clone()).collect()
    }

    pub(super) fn program_files(&self) -> Vec<PathBuf> {
        self.programs.iter().flat_map(|program| &program.filenames).map(PathBuf::from).collect()
    }

    /// The records of its calls, and the paths of those that are damaged.
    pub(super) fn calls(&self) -> (Vec<Stored>, Vec<PathBuf>) {
        let entries = WalkDir::new(cuda_build::calls::folder(self.out_dir())).max_depth(3).sort_by_file_name();
        let paths = entries.into_iter().flatten().map(DirEntry::into_path);
        let (mut calls, mut damaged) = (Vec::new(), Vec::new());
        for path in paths.filter(|path| path.extension().is_some_and(|extension| extension == CallRecord::EXTENSION)) {
            match Stored::read(&path) {
                Some(call) => calls.push(call),
                None => damaged.push(path),
            }
        }
        let is_announced = self.message.env.iter().any(|(name, _)| name == ANNOUNCEMENT);
        let last_run = cuda_build::calls::last_run(self.out_dir()).filter(|_| is_announced);
        calls.retain(|call| !call.is_from_build() || Some(call.record.script.started) == last_run);
        (calls, damaged)
    }

    /// Cargo's copy of the script's output, in either of the places where it has been. Cargo's messages leave out what
    /// a script watches, and what it tells its dependants.
    fn output(&self) -> Option<PathBuf> {
        ["output", "run/stdout"].map(|name| self.out_dir().with_file_name(name)).into_iter().find(|path| path.is_file())
    }

    /// When its last run began. Cargo gives the file that time.
    pub(super) fn started(&self) -> Option<SystemTime> {
        self.output()?.metadata().ok()?.modified().ok()
    }

    /// When its last run ended.
    pub fn ended(&self) -> Option<SystemTime> {
        Some(files::Stamp::of(&self.output()?)?.changed)
    }

    /// The key and value of each directive that it printed.
    pub(super) fn directives(&self) -> Vec<(String, String)> {
        let directive = |line: &str| {
            let text = line.trim().strip_prefix("cargo:")?.trim_start_matches(':');
            let (key, value) = text.strip_prefix("metadata=").unwrap_or(text).split_once('=')?;
            Some((key.to_owned(), value.to_owned()))
        };
        let text = self.output().and_then(|path| std::fs::read(path).ok()).unwrap_or_default();
        String::from_utf8_lossy(&text).lines().filter_map(directive).collect()
    }
}

/// The package's Rust files that the program is compiled from, as rustc listed them.
pub(super) fn sources(script: &Artifact) -> Vec<PathBuf> {
    let main = script.target.src_path.as_std_path();
    let listed = || {
        let beside = files::children(script.filenames.first()?.parent()?.as_ref());
        let rule = std::fs::read_to_string(beside.iter().find(|path| has_extension(path, &["d"]))?).ok()?;
        let paths = prerequisites(&rule, &|path| Path::new(path).exists());
        // They start at the folder that rustc ran in, and the first is the main file.
        let folder = main.ancestors().find(|folder| paths.first().is_some_and(|first| folder.join(first) == main))?;
        Some(Vec::from_iter(paths.iter().map(|path| files::tidy(&folder.join(path)))))
    };
    listed().unwrap_or_else(|| vec![main.to_owned()])
}
