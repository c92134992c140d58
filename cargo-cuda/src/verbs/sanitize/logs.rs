//! The folder of one invocation's raw logs. No two invocations share one, so none reads another's report.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tempfile::TempDir;

use crate::failure::{At, Result};

/// Folders in the target folder are removed by a later run once they are this old.
const KEEP_FOR: Duration = Duration::from_secs(7 * 24 * 60 * 60);
const MAX_NAME_CHARS: usize = 120;

/// It is removed again unless it is kept.
pub struct Logs(TempDir);

impl Logs {
    pub fn create(asked: Option<&Path>, target: Option<&Path>) -> Result<Self> {
        let parent = match (asked, target) {
            (Some(asked), _) => asked.to_owned(),
            (None, Some(target)) => remove_old(target.join("cuda/sanitize")),
            (None, None) => std::env::temp_dir(),
        };
        fs::create_dir_all(&parent).at("write to", &parent)?;
        TempDir::with_prefix_in("sanitize-", &parent).map(Self).at("write to", &parent)
    }

    /// Where the run with this index writes its file with this extension.
    pub fn file(&self, index: usize, name: &str, extension: &str) -> PathBuf {
        let words = name.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|word| !word.is_empty());
        let name = words.collect::<Vec<_>>().join("-");
        let name = &name[name.len().saturating_sub(MAX_NAME_CHARS)..];
        self.0.path().join(format!("{:03}-{name}.{extension}", index + 1))
    }

    pub fn folder(&self) -> &Path {
        self.0.path()
    }

    pub fn suppressions(&self) -> PathBuf {
        self.0.path().join("suppressions.xml")
    }

    pub fn keep(self) -> PathBuf {
        self.0.keep()
    }
}

fn remove_old(parent: PathBuf) -> PathBuf {
    for entry in fs::read_dir(&parent).into_iter().flatten().flatten() {
        let age = entry.metadata().and_then(|meta| meta.modified()).ok().and_then(|time| time.elapsed().ok());
        if entry.file_name().to_string_lossy().starts_with("sanitize-") && age.is_some_and(|age| age > KEEP_FOR) {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
    parent
}
