//! A call's record where it lies, with what `cargo cuda` notes in it.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use cuda_build::manifest::SourceRecord;
use cuda_build::{Arch, DebugInfo};
use cuda_build_engine::CallRecord;
use cuda_build_formats::options::{self, Role};
use cuda_build_toolkit::digest::{Digest, Key};
use cuda_build_toolkit::{Env, files};
use serde::{Deserialize, Serialize};

use crate::failure::Result;

/// Holds a hash of the environment that a verb started Cargo with. The launcher copies it into its records.
pub const SETTINGS_VARIABLE: &str = "CARGO_CUDA_SETTINGS";

/// CMake tries the compiler in folders of these names. Nothing in them is part of a build.
pub const CMAKE_TESTS: [&str; 3] = ["CompilerIdCUDA", "CMakeScratch", "CMakeTmp"];

/// `None` outside a build script. Cargo also gives `OUT_DIR` to the programs that it runs, but not `NUM_JOBS`.
pub fn out_dir(env: &Env) -> Option<PathBuf> {
    env.path("OUT_DIR").filter(|_| env.os("NUM_JOBS").is_some())
}

/// The folder of `cargo cuda` in an `OUT_DIR`.
pub fn folder(out_dir: &Path) -> PathBuf {
    cuda_build::calls::folder(out_dir).join("launcher")
}

/// A `Build` writes none of this.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Notes {
    pub origin: Origin,
    /// Whether a verb has added the script's own inputs, which are known only when the script has ended.
    pub is_complete: bool,
    /// A hash of each module of device code that the call wrote. It is found again in archives and copies.
    pub code: Vec<Digest>,
    /// The package's features, which a complete record has.
    pub features: Vec<String>,
}

/// Who made a call.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub enum Origin {
    #[default]
    Build,
    Launcher(Box<Served>),
    /// Nobody saw it, but this file has its code.
    Unseen(PathBuf),
}

/// What the launcher knows of a call.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Served {
    /// `None` if Cargo was not started by `cargo cuda`.
    pub settings: Option<String>,
    /// When the call began and ended.
    pub time: [SystemTime; 2],
    /// The real compiler.
    pub nvcc: PathBuf,
    /// `None` for a link.
    pub source: Option<SourceRecord>,
    /// What the compilers printed.
    pub messages: String,
    pub debug_info: DebugInfo,
    /// Whether the script asked for `-G` itself, and got it.
    pub keeps_device_debug: bool,
    /// The `a` and `f` targets that it kept in spite of a list.
    pub pins: Vec<Arch>,
    /// Its macros that spell a target which the list replaced, such as `CUDA_ARCH=700`.
    pub overruled: Vec<String>,
    pub is_from_make: bool,
    /// The `DEP_` variables that the script got, with their values.
    pub from_dependencies: Vec<(String, String)>,
}

#[derive(Clone, Debug)]
pub struct Stored {
    pub path: PathBuf,
    pub record: CallRecord,
    pub notes: Notes,
}

impl Stored {
    /// A record in its script's `OUT_DIR`. It replaces that of an earlier call with the same sources and output.
    pub fn new(record: CallRecord, notes: Notes) -> Self {
        let mut name = Key::lasting("call");
        match (&notes.origin, record.outputs.first()) {
            (Origin::Unseen(file), _) => name.text("unseen").path(file),
            (_, Some((output, _))) => sources(&record).iter().fold(name.path(output), |name, source| name.path(source)),
            (_, None) => name.path(&record.folder).texts(record.arguments()),
        };
        let path = folder(&record.script.out_dir).join(name.finish().short()).with_extension(CallRecord::EXTENSION);
        Self { path, record, notes }
    }

    /// `None` if it is damaged.
    pub fn read(path: &Path) -> Option<Self> {
        let record = CallRecord::read(path)?;
        let notes =
            if record.notes.is_empty() { Notes::default() } else { serde_json::from_str(&record.notes).ok()? };
        Some(Self { path: path.to_owned(), record, notes })
    }

    pub fn save(&mut self) -> Result<()> {
        self.record.notes = serde_json::to_string(&self.notes).unwrap_or_default();
        Ok(self.record.write(&self.path)?)
    }

    pub fn served(&self) -> Option<&Served> {
        match &self.notes.origin {
            Origin::Launcher(served) => Some(served),
            Origin::Build | Origin::Unseen(_) => None,
        }
    }

    /// The files that it compiled or linked, by absolute paths.
    pub fn sources(&self) -> Vec<PathBuf> {
        sources(&self.record)
    }

    /// Whether the script would find out by itself, when it next runs, that this call has to be made again.
    pub fn is_from_build(&self) -> bool {
        matches!(self.notes.origin, Origin::Build)
    }

    /// The files that have its code.
    pub fn files(&self) -> impl Iterator<Item = &PathBuf> {
        let unseen = if let Origin::Unseen(file) = &self.notes.origin { Some(file) } else { None };
        self.record.outputs.iter().map(|(path, _)| path).chain(unseen)
    }

    /// The files that it wrote outside its `OUT_DIR`, which outlive `cargo clean`.
    pub fn outputs_elsewhere(&self) -> impl Iterator<Item = &(PathBuf, Digest)> {
        let out_dir = &self.record.script.out_dir;
        let real = out_dir.canonicalize().unwrap_or_else(|_| out_dir.clone());
        self.record.outputs.iter().filter(move |(path, _)| !path.starts_with(out_dir) && !path.starts_with(&real))
    }
}

/// Copies of records that outlive their `OUT_DIR`, as the code that they tell of may: a script can keep its objects
/// anywhere, and take them again after `cargo clean`. Checkouts can share those, so they share the copies too.
pub struct Lasting(PathBuf);

impl Lasting {
    /// For the packages of this name. `tree` is the root of any of the launcher's trees.
    pub fn new(tree: &Path, package: &str) -> Self {
        Self(tree.with_file_name("calls").join(package))
    }

    pub fn folder(&self) -> &Path {
        &self.0
    }

    /// Each result of a call has a copy of its own, so that old code is known beside new.
    pub fn path(&self, call: &Stored) -> PathBuf {
        let mut key = Key::lasting("lasting");
        key.path(&call.record.script.package)
            .path(&call.record.script.out_dir)
            .texts(&Vec::from_iter(call.record.outputs.iter().map(|(path, _)| path.to_string_lossy().into_owned())));
        call.notes.code.iter().for_each(|&module| _ = key.digest(module));
        self.0.join(key.finish().short()).with_extension(CallRecord::EXTENSION)
    }

    pub fn save(&self, call: &Stored) -> Result<()> {
        match &call.notes.origin {
            Origin::Build => Ok(()),
            Origin::Unseen(file) if file.starts_with(&call.record.script.out_dir) => Ok(()),
            _ => Stored { path: self.path(call), ..call.clone() }.save(),
        }
    }
}

fn sources(record: &CallRecord) -> Vec<PathBuf> {
    let inputs = options::parse(record.arguments()).into_iter().filter(|it| it.role == Role::Input);
    inputs.map(|input| files::tidy(&record.folder.join(input.value))).collect()
}
