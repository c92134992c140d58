//! cuda-build and its dependencies, compiled once and copied into every target folder that the tests use.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use crate::{Run, clean_command, lasting_dir, repository};

/// The settings under which Cargo finds the seed fresh. Without the second, a build dependency gets debug information
/// wherever the program depends on it too.
pub(crate) const PROFILE: [(&str, &str); 2] =
    [("CARGO_INCREMENTAL", "0"), ("CARGO_PROFILE_DEV_BUILD_OVERRIDE_DEBUG", "false")];

/// Another process of tests may be compiling the seed, or copying it.
fn lock() -> File {
    crate::lock(&lasting_dir("seed").join("lock"))
}

/// Brings the seed up to date. Returns its target folder, and a text that changes whenever it is compiled.
fn compile() -> (PathBuf, String) {
    let folder = lasting_dir("seed");
    let _lock = lock();
    let manifest = format!(
        "[package]\nname = \"seed\"\nedition = \"2021\"\n[lib]\npath = \"lib.rs\"\n[workspace]\n\
         [build-dependencies]\ncuda-build.path = {:?}\n",
        repository().join("cuda-build")
    );
    for (name, text) in [("Cargo.toml", manifest.as_str()), ("build.rs", "fn main() {}"), ("lib.rs", "")] {
        if fs::read_to_string(folder.join(name)).ok().as_deref() != Some(text) {
            fs::write(folder.join(name), text).unwrap();
        }
    }
    fs::copy(repository().join("Cargo.lock"), folder.join("Cargo.lock")).unwrap();
    let (target, mut cargo) = (folder.join("target"), clean_command(env!("CARGO")));
    cargo.args(["build", "--message-format=json-render-diagnostics"]).current_dir(&folder);
    let artifacts = cargo.env("CARGO_TARGET_DIR", &target).envs(PROFILE).ok().messages("compiler-artifact");
    let library = artifacts.iter().find(|artifact| artifact["target"]["name"] == "cuda_build").unwrap();
    let modified = fs::metadata(library["filenames"][0].as_str().unwrap()).unwrap().modified().unwrap();
    (target, format!("{modified:?}"))
}

/// Copies the seed into `target`, unless it is there already. Nothing else may be using that folder.
pub fn seed_target_folder(target: &Path) {
    static SEED: OnceLock<(PathBuf, String)> = OnceLock::new();
    let ((seed, version), stamp) = (SEED.get_or_init(compile), target.join("seed"));
    if fs::read_to_string(&stamp).ok().as_ref() != Some(version) {
        let _lock = lock();
        // With the files' times kept, Cargo finds the copy fresh.
        Command::new("cp").arg("-a").arg(seed.join("debug")).arg(target).ok();
        fs::write(stamp, version).unwrap();
    }
}
