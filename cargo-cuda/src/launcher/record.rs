//! What the stand-in notes of each call, in the `OUT_DIR` of the script that made it.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use cuda_build::manifest::SourceRecord;
use cuda_build::{Arch, DebugInfo};
use cuda_build_toolkit::digest::Digest;
use cuda_build_toolkit::files::{self, Stamp};
use serde::{Deserialize, Serialize};

use crate::failure::Result;

/// Holds a hash of the settings that Cargo was started with. The stand-in copies it into its records.
pub const SETTINGS_VARIABLE: &str = "CARGO_CUDA_SETTINGS";

/// The launcher's folder in an `OUT_DIR`. It goes when Cargo cleans the package.
pub const FOLDER: &str = ".cargo-cuda";
/// CMake tries the compiler in folders of these names. Nothing in them is part of a build.
pub const CMAKE_TESTS: [&str; 3] = ["CompilerIdCUDA", "CMakeScratch", "CMakeTmp"];

pub fn folder(out_dir: &Path) -> PathBuf {
    out_dir.join(FOLDER)
}

/// One state of a file, as text that can be stored.
pub fn stamp(path: &Path) -> Option<String> {
    Stamp::of(path).map(|stamp| format!("{stamp:?}"))
}

/// One call that made something.
#[derive(Debug, Serialize, Deserialize)]
pub struct Record {
    /// `None` if Cargo was not started by `cargo cuda`.
    pub settings: Option<String>,
    /// When the call began and ended.
    pub time: [SystemTime; 2],
    /// The real compiler.
    pub nvcc: PathBuf,
    /// Where the call ran.
    pub folder: PathBuf,
    /// The output, and its stamp when the call ended.
    pub output: Option<(PathBuf, String)>,
    /// `None` for a link.
    pub source: Option<SourceRecord>,
    /// What the compilers printed.
    pub messages: String,
    pub debug_info: DebugInfo,
    /// Whether the script asked for `-G` itself, and got it.
    pub keeps_device_debug: bool,
    /// The `a` and `f` targets that it kept in spite of a list.
    pub pins: Vec<Arch>,
    /// The script removed this path, with the source below it, before it ended. Nothing below it is an input.
    pub temporary: Option<PathBuf>,
}

/// A record where it lies. Its inputs are in a file beside it, since they are long.
pub struct Stored {
    path: PathBuf,
    pub record: Record,
}

impl Stored {
    /// A later call with the same `name` replaces the record.
    pub fn create(out_dir: &Path, name: Digest, record: Record, inputs: &str) -> Result<()> {
        let stored = Self { path: folder(out_dir).join(format!("{}.call", name.short())), record };
        files::write(&stored.path.with_extension("inputs"), inputs.as_bytes())?;
        // A record that is written again with the same content must still show that the call was made.
        let _ = std::fs::remove_file(&stored.path);
        stored.save()
    }

    pub fn save(&self) -> Result<()> {
        Ok(files::write_json(&self.path, &self.record)?)
    }

    /// `None` if any cannot be read, as when another version wrote it.
    pub fn all(out_dir: &Path) -> Option<Vec<Self>> {
        let paths = files::children(&folder(out_dir)).into_iter();
        let read = |path| Some(Self { record: serde_json::from_slice(&std::fs::read(&path).ok()?).ok()?, path });
        paths.filter(|path| path.extension().is_some_and(|extension| extension == "call")).map(read).collect()
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn inputs(&self) -> Option<String> {
        std::fs::read_to_string(self.path.with_extension("inputs")).ok()
    }
}
