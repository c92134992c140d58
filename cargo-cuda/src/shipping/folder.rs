//! A bundle's folder. It is made and checked in a hidden folder inside, and then moved into place.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Component, Path, PathBuf};
use std::process::Command;

use cuda_build_formats::dynamic::Dynamic;
use cuda_build_toolkit::files::{self as basic, WorkDir};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::failure::{At, Exit, Failure, Result};
use crate::files::binary::Binary;
use crate::files::{self, stored};
use crate::launcher::is_cudas;
use crate::{process, ui};

const INDEX_FILE: &str = "bundle.json";
const STAGING: &str = ".cargo-cuda-partial";
const FORMAT: stored::Format = stored::Format { name: "cargo-cuda-bundle", version: 1, writer: "cargo cuda bundle" };

#[derive(Debug, Serialize, Deserialize)]
pub struct Index {
    pub target: String,
    pub toolkit: Option<String>,
    /// The compute capabilities that it was checked for.
    pub gpus: Vec<String>,
    pub images: Vec<String>,
    pub least_driver: Value,
    pub least_glibc: Option<String>,
    pub least_libstdcxx: Option<String>,
    /// Those that the machine must have, beside the driver.
    pub system_libraries: BTreeSet<String>,
    pub files: Vec<File>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct File {
    /// From the bundle's folder.
    pub path: String,
    pub role: Role,
    pub bytes: u64,
    pub sha256: String,
    pub device_bytes: u64,
    /// For a program, whether each GPU can run it.
    pub runs_on: Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// An executable or a shared library of the build.
    Program,
    /// NVIDIA's.
    Library,
    License,
}

pub(super) struct Wanted {
    pub role: Role,
    pub content: Content,
    pub device_bytes: u64,
    pub runs_on: Value,
}

pub(super) enum Content {
    Data(Vec<u8>),
    Copy(PathBuf),
    /// To a file beside it.
    Link(String),
}

impl Wanted {
    pub fn new(role: Role, content: Content) -> Self {
        Self { role, content, device_bytes: 0, runs_on: Value::Null }
    }

    pub fn dynamic(&self) -> Result<Dynamic> {
        Ok(match &self.content {
            Content::Data(data) => Dynamic::of(data),
            Content::Copy(path) => Dynamic::of(Binary::open(path)?.data()),
            Content::Link(_) => None,
        }
        .unwrap_or_default())
    }
}

impl Index {
    /// With the index itself, which is in `folder`.
    pub fn all_files(self, folder: &Path) -> Result<Vec<File>> {
        let own = describe(folder, INDEX_FILE, &Wanted::new(Role::License, Content::Data(Vec::new())))?;
        Ok(self.files.into_iter().chain([own]).collect())
    }
}

pub fn checksum(data: &[u8]) -> String {
    Sha256::digest(data).iter().map(|byte| format!("{byte:02x}")).collect()
}

fn describe(folder: &Path, path: &str, Wanted { role, device_bytes, runs_on, .. }: &Wanted) -> Result<File> {
    let file = Binary::open(&folder.join(path))?;
    let (bytes, sha256) = (file.data().len() as u64, checksum(file.data()));
    Ok(File {
        path: path.to_owned(),
        role: *role,
        bytes,
        sha256,
        device_bytes: *device_bytes,
        runs_on: runs_on.clone(),
    })
}

pub(super) fn write(
    folder: &Path,
    wanted: BTreeMap<String, Wanted>,
    mut index: Index,
    shared: &BTreeMap<String, PathBuf>,
    is_native: bool,
) -> Result<Index> {
    fs::create_dir_all(folder).at("make", folder)?;
    let _lock = lock(folder)?;
    let ours = written_before(folder)?;
    if let Some(path) = wanted.keys().find(|path| !ours.contains(*path) && folder.join(path).symlink_metadata().is_ok())
    {
        return Err(Failure::bad_input(format!(
            "{} is not as an earlier bundle wrote it",
            folder.join(path).display()
        ))
        .help("move it away, or choose another `--out-dir`"));
    }
    let staging = WorkDir::new(folder.join(STAGING))?;
    for (path, Wanted { content, .. }) in &wanted {
        stage(&staging.path().join(path), content, shared)?;
    }
    for (path, wanted) in &wanted {
        process::stop_if_interrupted()?;
        index.files.push(describe(staging.path(), path, wanted)?);
    }
    let loaded = index.files.iter().filter(|file| is_native && file.role != Role::License);
    loaded.into_iter().try_for_each(|file| resolve(staging.path(), file))?;
    FORMAT.save(&staging.path().join(INDEX_FILE), &index)?;

    // From here on an interrupt waits.
    process::stop_if_interrupted()?;
    for path in ours.iter().filter(|path| !wanted.contains_key(*path)).map(|path| folder.join(path)) {
        fs::remove_file(&path).at("remove", &path)?;
    }
    basic::create_dir(&folder.join("lib"))?;
    for path in wanted.keys().map(String::as_str).chain([INDEX_FILE]) {
        let to = folder.join(path);
        to.parent().into_iter().try_for_each(basic::create_dir)?;
        fs::rename(staging.path().join(path), &to).at("write", &to)?;
    }
    Ok(index)
}

/// The folder itself is locked, so that no file is left for it.
fn lock(folder: &Path) -> Result<fs::File> {
    let file = fs::File::open(folder).at("read", folder)?;
    if matches!(file.try_lock(), Err(fs::TryLockError::WouldBlock)) {
        ui::status("Blocking", "waiting for another bundle in this folder");
        file.lock().at("lock", folder)?;
    }
    Ok(file)
}

/// The files of `folder` that are as the last run wrote them, or as one did that was killed while it moved them.
fn written_before(folder: &Path) -> Result<BTreeSet<String>> {
    let path = folder.join(INDEX_FILE);
    let last = path.exists().then(|| FORMAT.load::<Index>(&path)).transpose();
    let last = last.map_err(|failure| failure.help("or choose another `--out-dir`"))?;
    let killed = FORMAT.load::<Index>(&folder.join(STAGING).join(INDEX_FILE)).ok();
    let is_intact = |file: &File| {
        Path::new(&file.path).components().all(|part| matches!(part, Component::Normal(_)))
            && Binary::open(&folder.join(&file.path)).is_ok_and(|found| checksum(found.data()) == file.sha256)
    };
    Ok(last.into_iter().chain(killed).flat_map(|index| index.files).filter(is_intact).map(|file| file.path).collect())
}

fn stage(path: &Path, content: &Content, shared: &BTreeMap<String, PathBuf>) -> Result<()> {
    path.parent().into_iter().try_for_each(basic::create_dir)?;
    match content {
        Content::Data(data) => {
            #[cfg(unix)]
            let permissions = Some(std::os::unix::fs::PermissionsExt::from_mode(0o755));
            #[cfg(not(unix))]
            let permissions = None;
            files::replace(path, data, permissions)
        }
        Content::Link(target) => Ok(basic::link(target.as_ref(), path)?),
        // Never a link to the toolkit's own file, which a `strip` of the bundle would change.
        Content::Copy(source) => {
            let file = Binary::open(source)?;
            let twin = (!shared.is_empty()).then(|| shared.get(&checksum(file.data()))).flatten();
            match twin.is_some_and(|twin| fs::hard_link(twin, path).is_ok()) {
                true => Ok(()),
                false => files::replace(path, file.data(), None),
            }
        }
    }
}

/// Has the loader find each library of `file`, with no variable to help it. NVIDIA's must be the bundle's own.
fn resolve(folder: &Path, file: &File) -> Result<()> {
    let (mut ldd, folder) =
        (Command::new(which::which("ldd").unwrap_or("ldd".into())), std::path::absolute(folder).at("find", folder)?);
    ldd.env_clear().env("LC_ALL", "C").arg(folder.join(&file.path));
    // A library is loaded for a program, whose rpath then serves it.
    ldd.envs(file.path.starts_with("lib/").then(|| ("LD_LIBRARY_PATH", folder.join("lib"))));
    let output = process::output(&mut ldd)?;
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    let is_wrong = |line: &&str| line.contains("not found") || (is_cudas(line.trim()) && !line.contains(STAGING));
    let wrong = Vec::from_iter(text.lines().filter(is_wrong).map(str::trim));
    if wrong.is_empty() && output.status.success() {
        return Ok(());
    }
    Err(Failure::new(Exit::Findings, format!("{} could not be loaded from the bundle, so none was written", file.path))
        .note(ui::plain(&if wrong.is_empty() { text.clone() } else { wrong.join("\n") }))
        .help("link that library statically, or use one that the system has"))
}
