//! From files, folders, globs and exclusions to the list of sources.

use std::path::{Path, PathBuf};

use cuda_build_formats::glob::{path_matches, whole_path_matches};
use cuda_build_toolkit::{Error, Result, files};

use super::FileOptions;
use super::family::Instance;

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
    Ptx,
    Cubin,
}

impl Language {
    /// Whether such a source is device code that is compiled already.
    pub(crate) fn is_image(self) -> bool {
        matches!(self, Self::Ptx | Self::Cubin)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Source {
    /// Absolute.
    pub(crate) path: PathBuf,
    pub(crate) language: Language,
    pub(crate) options: FileOptions,
    /// 0, and then 1, 2 and so on where one file is compiled with several sets of options.
    pub(crate) variant: usize,
    /// Those that `instantiate` adds to it.
    pub(crate) instances: Vec<Instance>,
}

impl Source {
    pub(crate) fn new(path: PathBuf, language: Language) -> Self {
        Self { path, language, options: FileOptions::default(), variant: 0, instances: Vec::new() }
    }
}

/// The sources of a build, as they are being listed.
pub(crate) struct Listing<'a> {
    settings: &'a Sources,
    package: &'a Path,
    out_dir: &'a Path,
    /// By exclusion.
    has_excluded: Vec<bool>,
    pub(crate) sources: Vec<Source>,
    /// The folders that globs searched.
    pub(crate) searched: Vec<PathBuf>,
    pub(crate) warnings: Vec<String>,
}

const RELATIVE: &str = "check the path in build.rs; a relative one starts at the package's folder";

impl Sources {
    /// Relative paths start at `package`; a search never enters `out_dir`'s target folder.
    pub(crate) fn list<'a>(&'a self, package: &'a Path, out_dir: &'a Path) -> Result<Listing<'a>> {
        let (has_excluded, sources) = (vec![false; self.excludes.len()], Vec::new());
        let (searched, warnings) = (Vec::new(), Vec::new());
        let mut listing = Listing { settings: self, package, out_dir, has_excluded, sources, searched, warnings };
        for dir in &self.dirs {
            let dir = listing.absolute(dir);
            if !dir.is_dir() {
                return Err(Error::setting(format!("{} is not a folder", dir.display())).help(RELATIVE));
            }
            listing.search(&dir, &|path| language(path) == Some(Language::Cuda))?;
        }
        let (mut globs, mut paths) = (Vec::new(), Vec::new());
        for (path, options) in &self.files {
            let absolute = listing.absolute(path);
            if options.is_some() && path.to_string_lossy().contains(['*', '?']) && !absolute.exists() {
                globs.extend((!globs.contains(path)).then(|| path.clone()));
            } else {
                listing.add(&absolute)?;
                paths.extend((options.is_some() && !paths.contains(&absolute)).then_some(absolute));
            }
        }
        globs.iter().try_for_each(|glob| listing.add_matches(glob))?;
        // A file's own options go on top of those of the globs that match it.
        globs.iter().for_each(|glob| listing.give_options(glob, true));
        paths.iter().for_each(|path| listing.give_options(path, false));
        for (pattern, _) in self.excludes.iter().zip(&listing.has_excluded).filter(|(_, has)| !**has) {
            listing.warnings.push(format!("exclude({pattern:?}) matches nothing that dir(…) finds"));
        }
        Ok(listing)
    }
}

impl Listing<'_> {
    fn absolute(&self, path: &Path) -> PathBuf {
        files::tidy(&self.package.join(path))
    }

    fn add(&mut self, path: &Path) -> Result<()> {
        if !path.is_file() {
            return Err(Error::setting(format!("{} is not a file", path.display())).help(RELATIVE));
        }
        let language = language(path).ok_or_else(|| {
            Error::setting(format!("{} is not a kind of source that can be compiled", path.display()))
                .help("sources end in .cu, .cpp, .cc, .cxx, .c, .ptx or .cubin; headers are found and watched without being listed")
        })?;
        if !self.sources.iter().any(|source| source.path.as_os_str() == path.as_os_str()) {
            self.sources.push(Source::new(path.to_owned(), language));
        }
        Ok(())
    }

    /// Adds the files below `top` that are `wanted`, sorted.
    fn search(&mut self, top: &Path, wanted: &dyn Fn(&Path) -> bool) -> Result<()> {
        self.search_in(top, top, &mut Vec::new(), wanted)
    }

    /// `above` has the real paths of the folders on the way, since a link may lead back to one.
    fn search_in(
        &mut self,
        top: &Path,
        dir: &Path,
        above: &mut Vec<PathBuf>,
        wanted: &dyn Fn(&Path) -> bool,
    ) -> Result<()> {
        let failed = |cause: std::io::Error| Error::io("search", dir, &cause);
        let real = std::fs::read_dir(dir).and_then(|_| dir.canonicalize()).map_err(failed)?;
        if above.contains(&real) {
            return Ok(());
        }
        above.push(real);
        for path in files::children(dir) {
            // An editor's lock and backup files are hidden, and may be links to nowhere.
            let is_hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
            let relative =
                path.strip_prefix(self.package).or(path.strip_prefix(top)).unwrap_or(&path).to_string_lossy();
            let mut is_left_out = is_hidden || self.out_dir.starts_with(&path);
            for (pattern, has_excluded) in self.settings.excludes.iter().zip(&mut self.has_excluded) {
                if path_matches(pattern, &relative) {
                    (is_left_out, *has_excluded) = (true, true);
                }
            }
            match () {
                () if is_left_out => {}
                () if path.is_dir() => self.search_in(top, &path, above, wanted)?,
                () if wanted(&path) => self.add(&path)?,
                () => {}
            }
        }
        above.pop();
        Ok(())
    }

    fn matches(&self, glob: &Path, path: &Path) -> bool {
        whole_path_matches(&self.absolute(glob).to_string_lossy(), &path.to_string_lossy())
            || path_matches(&glob.to_string_lossy(), &path.strip_prefix(self.package).unwrap_or(path).to_string_lossy())
    }

    /// A glob adds what it matches below the folder that it starts with. One that starts with none is for the sources
    /// that are listed already, if it matches any.
    fn add_matches(&mut self, glob: &Path) -> Result<()> {
        let start: PathBuf = glob.iter().take_while(|part| !part.to_string_lossy().contains(['*', '?'])).collect();
        let is_used = |listing: &Self| listing.sources.iter().any(|source| listing.matches(glob, &source.path));
        let (folder, whole) = (self.absolute(&start), self.absolute(glob).to_string_lossy().into_owned());
        if folder != self.package || !is_used(self) {
            // Images often lie beside their sources, so a glob takes them only by their extension.
            let is_wanted = |found: Language| !found.is_image() || language(glob) == Some(found);
            if folder.is_dir() {
                self.search(&folder, &|path| {
                    language(path).is_some_and(is_wanted) && whole_path_matches(&whole, &path.to_string_lossy())
                })?;
            }
            self.searched.push(folder);
        }
        if !is_used(self) {
            self.warnings.push(format!("file_with({glob:?}) matches no source"));
        }
        Ok(())
    }

    /// Each call of `file_with` for `target` that has macros or flags of its own makes a variant of its sources.
    fn give_options(&mut self, target: &Path, is_glob: bool) {
        let mut variants: Vec<&FileOptions> = Vec::new();
        for (path, options) in &self.settings.files {
            if let Some(options) =
                options.as_ref().filter(|_| if is_glob { path == target } else { self.absolute(path) == target })
            {
                variants.retain(|other| (&other.defines, &other.flags) != (&options.defines, &options.flags));
                variants.push(options);
            }
        }
        for source in std::mem::take(&mut self.sources) {
            if if is_glob { !self.matches(target, &source.path) } else { source.path != target } {
                self.sources.push(source);
                continue;
            }
            for (index, options) in variants.iter().enumerate() {
                let (options, variant) = (source.options.with(options), source.variant * variants.len() + index);
                self.sources.push(Source { options, variant, ..source.clone() });
            }
        }
    }
}

fn language(path: &Path) -> Option<Language> {
    match path.extension()?.to_str()? {
        "c" => Some(Language::C),
        other => match other.to_ascii_lowercase().as_str() {
            "cu" => Some(Language::Cuda),
            "ptx" => Some(Language::Ptx),
            "cubin" => Some(Language::Cubin),
            "cpp" | "cc" | "cxx" => Some(Language::Cxx),
            _ => None,
        },
    }
}
