//! A CMake configuration that failed. CMake keeps what it did not find, and would fail again when the cause is gone.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

#[derive(Default)]
pub struct Configurations {
    /// Where failed scripts ran CMake, as the `cmake` crate prints it.
    folders: Vec<PathBuf>,
    has_failed: bool,
}

impl Configurations {
    /// Reads a line of Cargo's output.
    pub fn read(&mut self, line: &str) {
        self.has_failed |= line.contains("Configuring incomplete, errors occurred");
        let quoted = line.trim().strip_prefix("running: cd ").and_then(|rest| rest.split_once(" && "));
        self.folders.extend(quoted.and_then(|(folder, _)| serde_json::from_str(folder).ok()));
    }

    /// Removes those below `build_dir`. Returns whether one was older than `started`, and so may have been the cause.
    pub fn discard(&self, build_dir: &Path, started: SystemTime) -> bool {
        let mut was_old = false;
        for folder in self.folders.iter().filter(|folder| self.has_failed && folder.starts_with(build_dir)) {
            let files = folder.join("CMakeFiles");
            let created = files.metadata().and_then(|data| data.created());
            let is_gone = fs::remove_file(folder.join("CMakeCache.txt")).and(fs::remove_dir_all(files)).is_ok();
            was_old |= is_gone && created.is_ok_and(|created| created < started);
        }
        was_old
    }
}
