//! Checking a workflow for GitHub Actions.

use crate::{Run, clean_command, conda_package};

/// The workflow must pass actionlint, and its scripts shellcheck.
#[track_caller]
pub fn actionlint(workflow: &str) {
    let prefix = conda_package("actionlint", &["actionlint", "shellcheck"]);
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("cuda.yml"), workflow).unwrap();
    let mut actionlint = clean_command(prefix.join("bin/actionlint"));
    actionlint.arg("-shellcheck").arg(prefix.join("bin/shellcheck")).arg("cuda.yml").current_dir(&folder).ok();
}
