//! From files, folders and exclusions to the list of sources.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::FileOptions;
use cuda_build_toolkit::files;
use cuda_build_toolkit::glob::path_matches;
use cuda_build_toolkit::{Error, Result};

#[derive(Clone, Debug, Default)]
pub(crate) struct Sources {
    pub(super) files: Vec<(PathBuf, Option<FileOptions>)>,
    pub(crate) dirs: Vec<PathBuf>,
    pub(super) excludes: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Language {
    Cuda,
    Cxx,
    C,
}

#[derive(Clone, Debug)]
pub(crate) struct Source {
    /// Absolute.
    pub(crate) path: PathBuf,
    pub(crate) language: Language,
    pub(crate) options: FileOptions,
}

impl Sources {
    /// Each source once. Relative paths start at `package`; a folder's search never enters `out_dir`'s target folder.
    pub(crate) fn list(&self, package: &Path, out_dir: &Path) -> Result<Vec<Source>> {
        let mut named: Vec<(PathBuf, Option<FileOptions>)> = Vec::new();
        for dir in &self.dirs {
            named.extend(
                self.search(&files::tidy(&package.join(dir)), package, out_dir)?.into_iter().map(|path| (path, None)),
            );
        }
        named.extend(self.files.iter().map(|(path, options)| (files::tidy(&package.join(path)), options.clone())));

        let (mut sources, mut places) = (Vec::<Source>::new(), HashMap::new());
        for (path, options) in named {
            let at = *places.entry(path.clone()).or_insert(sources.len());
            if at == sources.len() {
                sources.push(Source { language: language(&path)?, path, options: FileOptions::default() });
            }
            if let Some(options) = options {
                sources[at].options = options;
            }
        }
        Ok(sources)
    }

    fn search(&self, dir: &Path, package: &Path, out_dir: &Path) -> Result<Vec<PathBuf>> {
        if !dir.is_dir() {
            return Err(Error::setting(format!("{} is not a folder", dir.display())).help(RELATIVE));
        }
        let wanted = |entry: &walkdir::DirEntry| {
            // An editor's lock and backup files are hidden, and may be links to nowhere.
            let hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
            let relative =
                entry.path().strip_prefix(package).or(entry.path().strip_prefix(dir)).unwrap_or(entry.path());
            let excluded = self.excludes.iter().any(|pattern| path_matches(pattern, &relative.to_string_lossy()));
            entry.depth() == 0 || !(hidden || excluded || out_dir.starts_with(entry.path()))
        };
        let mut found = Vec::new();
        for entry in walkdir::WalkDir::new(dir).follow_links(true).sort_by_file_name().into_iter().filter_entry(wanted)
        {
            let is_source = |path: &Path| {
                path.extension().is_some_and(|extension| extension == "cu")
                    && !path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
            };
            match entry {
                Ok(entry) if entry.file_type().is_file() && is_source(entry.path()) => found.push(entry.into_path()),
                Err(cause)
                    if cause.loop_ancestor().is_none()
                        && cause.path().is_none_or(|path| path.exists() || is_source(path)) =>
                {
                    return Err(Error::io("search", dir, &cause.into()));
                }
                _ => {}
            }
        }
        Ok(found)
    }
}

const RELATIVE: &str = "check the path in build.rs; a relative one starts at the package's folder";

fn language(path: &Path) -> Result<Language> {
    if !path.is_file() {
        return Err(Error::setting(format!("{} is not a file", path.display())).help(RELATIVE));
    }
    match path.extension().and_then(|extension| extension.to_str()) {
        Some("cu") => Ok(Language::Cuda),
        Some("cpp" | "cc" | "cxx") => Ok(Language::Cxx),
        Some("c") => Ok(Language::C),
        _ => Err(Error::setting(format!("{} is not a kind of source that can be compiled", path.display()))
            .help("sources end in .cu, .cpp, .cc, .cxx or .c; headers are found and watched without being listed")),
    }
}
