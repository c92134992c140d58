//! The output folder: each entry's files, their checksums, and the index.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::failure::{At, Failure, Result};
use crate::files::binary::Binary;
use crate::files::{self, stored};
use crate::shipping::{self, checksum};

pub const INDEX_FILE: &str = "index.json";
pub const CHECKSUM_FILE: &str = "SHA256SUMS";

const FORMAT: stored::Format = stored::Format { name: "cargo-cuda-matrix", version: 1, writer: "cargo cuda matrix" };

#[derive(Debug, Default, Serialize, Deserialize)]
struct Index {
    entries: Vec<Record>,
}

/// What became of one entry.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Record {
    pub name: String,
    pub ok: bool,
    pub error: Option<String>,
    /// As it was written.
    pub archs: String,
    /// What that meant to the toolkit, such as `sm_90` and `compute_90`.
    pub images: Vec<String>,
    pub features: Vec<String>,
    pub target: Option<String>,
    pub toolkit: Option<String>,
    pub least_driver: Value,
    /// The driver and NVIDIA's shared libraries that it uses when it runs.
    #[serde(default)]
    pub needs: BTreeSet<String>,
    pub files: Vec<FileRecord>,
    pub kernels: Value,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct FileRecord {
    /// From the output folder, with forward slashes.
    pub path: String,
    pub role: Role,
    pub bytes: u64,
    pub device_bytes: u64,
    pub sha256: String,
    /// Whether each of the entry's GPUs can run it.
    pub runs_on: Value,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Artifact,
    Fatbin,
    Ptx,
    /// Any file of a bundle but its programs.
    Bundle,
}

impl FileRecord {
    pub fn of_bundle(entry: &str, file: shipping::File) -> Self {
        let role = if file.role == shipping::Role::Program { Role::Artifact } else { Role::Bundle };
        let shipping::File { path, bytes, sha256, device_bytes, runs_on, .. } = file;
        Self { path: format!("{entry}/{path}"), role, bytes, device_bytes, sha256, runs_on }
    }
}

/// An output folder. Only files that its index lists are ever removed from it.
pub struct Output {
    folder: PathBuf,
    index: Index,
}

impl Output {
    /// Takes over an earlier run's entries, if they are still in the matrix and their files are as they were.
    pub fn open(folder: &Path, names: &[&str]) -> Result<Self> {
        std::fs::create_dir_all(folder).at("make", folder)?;
        let path = folder.join(INDEX_FILE);
        let mut output = Self { folder: folder.to_owned(), index: Index::default() };
        if path.exists() {
            output.index = FORMAT.load(&path).map_err(|failure| failure.help("or choose another `--out-dir`"))?;
        } else if folder.join(CHECKSUM_FILE).exists() {
            return Err(Failure::bad_input(format!("{} already has a {CHECKSUM_FILE} of its own", folder.display()))
                .help("choose another `--out-dir`"));
        }
        let is_current =
            |record: &&Record| names.contains(&&*record.name) && record.files.iter().all(|file| output.is_intact(file));
        let stale: Vec<_> =
            output.index.entries.iter().filter(|record| !is_current(record)).map(|it| it.name.clone()).collect();
        stale.iter().try_for_each(|name| output.remove(name))?;
        Ok(output)
    }

    fn is_intact(&self, file: &FileRecord) -> bool {
        let is_inside = Path::new(&file.path).components().all(|part| matches!(part, Component::Normal(_)));
        is_inside && Binary::open(&self.folder.join(&file.path)).is_ok_and(|copy| checksum(copy.data()) == file.sha256)
    }

    /// Takes an entry out, so that an old artifact is not mistaken for the result of a build which fails or is
    /// interrupted.
    pub fn remove(&mut self, name: &str) -> Result<()> {
        let Some(at) = self.index.entries.iter().position(|record| record.name == name) else { return Ok(()) };
        // All are read first, since one may be a link to another.
        for file in Vec::from_iter(self.index.entries.remove(at).files.into_iter().filter(|file| self.is_intact(file)))
        {
            let path = self.folder.join(&file.path);
            std::fs::remove_file(&path).at("remove", &path)?;
            let folders = path.ancestors().skip(1).take_while(|&folder| folder != self.folder);
            folders.map_while(|folder| std::fs::remove_dir(folder).ok()).for_each(drop);
        }
        self.save()
    }

    pub fn path(&self, inside: &str) -> PathBuf {
        self.folder.join(inside)
    }

    /// By its checksum, each file that a bundle here has beside its programs.
    pub fn libraries(&self) -> BTreeMap<String, PathBuf> {
        let files = self.index.entries.iter().flat_map(|record| &record.files).filter(|file| file.role == Role::Bundle);
        files.map(|file| (file.sha256.clone(), self.path(&file.path))).filter(|(_, path)| !path.is_symlink()).collect()
    }

    /// Writes `data`, which is made of `source`.
    pub fn copy(&self, source: &Path, data: &[u8], to: &str) -> Result<()> {
        let path = self.folder.join(to);
        files::check_outputs(&[("--out-dir", Some(&path))], [source])?;
        files::replace(&path, data, Some(source.metadata().at("read", source)?.permissions()))
    }

    pub fn add(&mut self, record: Record) -> Result<()> {
        self.index.entries.push(record);
        self.index.entries.sort_by(|a, b| a.name.cmp(&b.name));
        self.save()
    }

    fn save(&self) -> Result<()> {
        // `sha256sum` marks a line whose name it had to escape.
        let line = |file: &FileRecord| match file.path.replace('\\', "\\\\").replace('\n', "\\n") {
            path if path == file.path => format!("{}  {path}\n", file.sha256),
            path => format!("\\{}  {path}\n", file.sha256),
        };
        let sums: String = self.index.entries.iter().flat_map(|record| &record.files).map(line).collect();
        FORMAT.save(&self.folder.join(INDEX_FILE), &self.index)?;
        files::replace(&self.folder.join(CHECKSUM_FILE), sums.as_bytes(), None)
    }
}
