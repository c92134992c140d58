//! Keeps a shared library's build fresh across a `cargo rustc` with other flags.
//!
//! Cargo gives an executable's files a hash of the flags, so other flags touch none of them. A shared
//! library's files have no hash: Cargo deletes them from `deps` and overwrites their fingerprint. No
//! Cargo interface avoids that, so this is the one place that knows the target folder's layout. Where
//! the layout is another, nothing is found or put back, and Cargo builds that one crate again.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use cargo_metadata::Metadata;

use crate::cargo::Artifact;

/// Puts everything back when it is dropped.
#[derive(Default)]
pub struct Keepsake {
    /// Each of the artifact's files, and its hard link in `deps`.
    twins: Vec<(PathBuf, PathBuf)>,
    fingerprints: Vec<Folder>,
}

/// A folder of small files, with their contents and times.
struct Folder {
    path: PathBuf,
    files: Vec<(PathBuf, Vec<u8>, SystemTime)>,
}

impl Keepsake {
    pub fn take(artifact: &Artifact, metadata: &Metadata) -> Self {
        Self::find(artifact, metadata).unwrap_or_default()
    }

    fn find(artifact: &Artifact, metadata: &Metadata) -> Option<Self> {
        let package = metadata.packages.iter().find(|package| package.id == artifact.package_id)?;
        let inside = artifact.filenames.first()?.parent()?.strip_prefix(&metadata.target_directory).ok()?;
        let profile = metadata.build_directory.as_ref().unwrap_or(&metadata.target_directory).join(inside);
        let mut twins = Vec::new();
        for file in &artifact.filenames {
            let twin = Some(profile.join("deps").join(file.file_name()?)).filter(|twin| twin.exists())?;
            twins.push((file.into(), twin.into()));
        }
        let is_the_librarys = |folder: &PathBuf| {
            folder.file_name().is_some_and(|name| name.to_string_lossy().starts_with(package.name.as_str()))
                && folder.join(format!("lib-{}", artifact.target.name)).exists()
        };
        let folders = list(profile.join(".fingerprint").as_ref()).ok()?.into_iter().filter(is_the_librarys);
        Some(Self { fingerprints: folders.map(Folder::read).collect::<io::Result<_>>().ok()?, twins })
    }

    /// If another build has made the files again meanwhile, the first link fails, and its fingerprint stays.
    fn restore(&self) -> io::Result<()> {
        self.twins.iter().try_for_each(|(artifact, twin)| fs::hard_link(artifact, twin))?;
        self.fingerprints.iter().try_for_each(Folder::restore)
    }
}

impl Drop for Keepsake {
    fn drop(&mut self) {
        let _ = self.restore();
    }
}

impl Folder {
    fn read(path: PathBuf) -> io::Result<Self> {
        let read = |file: PathBuf| Ok((file.clone(), fs::read(&file)?, file.metadata()?.modified()?));
        Ok(Self { files: list(&path)?.into_iter().map(read).collect::<io::Result<_>>()?, path })
    }

    fn restore(&self) -> io::Result<()> {
        // Cargo would repeat the warnings that it stored of the other build.
        let is_new = |file: &PathBuf| self.files.iter().all(|(old, ..)| old != file);
        let is_messages =
            |file: &PathBuf| file.file_name().is_some_and(|name| name.to_string_lossy().starts_with("output-"));
        list(&self.path)?.into_iter().filter(is_new).filter(is_messages).try_for_each(fs::remove_file)?;
        for (path, data, modified) in &self.files {
            if path.metadata().and_then(|now| now.modified()).ok() != Some(*modified) {
                let mut file = File::create(path)?;
                file.write_all(data)?;
                file.set_modified(*modified)?;
            }
        }
        Ok(())
    }
}

fn list(folder: &Path) -> io::Result<Vec<PathBuf>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect()
}
