//! How outputs name their sources, so that they do not depend on where a checkout is.
//!
//! The paths below a root are given to the compilers relative to the request's folder. What they read is then known by
//! relative paths too, and another checkout asks the same questions of its own files.

use std::path::{Path, PathBuf};

use cuda_build_formats::bytes::find;
use cuda_build_formats::options::{self, Role};
use cuda_build_toolkit::digest::Key;
use cuda_build_toolkit::files;

use crate::event::{Message, Tool};
use crate::request::{Call, Mode, Request};

/// Compilers take `PWD` for their folder if it leads there, and this does on any Linux.
pub(crate) const ANY_FOLDER: &str = "/proc/self/cwd";
/// nvcc makes private symbols unique by a hash of this option's value, which is by default the source's absolute path.
pub(crate) const MODULE_PATH: &str = "--orig_src_path_name";

keywords! {
    /// How line information and `__FILE__` name source files.
    pub enum Paths {
        /// By absolute paths. Another checkout then gets no whole output from the cache.
        Absolute = "absolute",
        /// The workspace's files by relative paths, and others by absolute ones.
        Relative = "relative",
        /// With no absolute path, for binaries that are shipped. Where one would remain, the build fails.
        Trimmed = "trimmed",
    }
}

/// How the output of a request names files. By default it does so as nvcc does.
#[derive(Clone, Debug, Default)]
pub struct Naming {
    /// What the request's folder is called, if not by its own path: nothing for the root, or a path and a slash.
    pub(crate) folder: Option<String>,
    /// Folders that no output may name, each with a slash, and what to write instead. The first that fits counts.
    pub(crate) hidden: Vec<(String, String)>,
    /// Whether a path in the arguments was made relative.
    has_respelled: bool,
    root: Option<PathBuf>,
}

/// The argument that stands in for a source's path in its private symbols. No two sources may share a `name`.
pub fn module_argument(name: &Path) -> String {
    format!("-Xcudafe={MODULE_PATH}={}", Key::new("module").path(name).finish().short())
}

impl Request {
    /// Has the output name the files below `root` relative to it. For [`Paths::Trimmed`], `others` has further folders
    /// that the caller knows of, each with the name and slash that stand for it.
    pub fn name_paths(&mut self, paths: Paths, root: Option<&Path>, others: &[(PathBuf, String)]) {
        if paths == Paths::Trimmed {
            self.mode = Mode::Steps;
            let known = [(self.toolkit.root().to_owned(), "cuda/".to_owned())];
            let home = self.env.unwatched("HOME").map(|home| (home.into(), "home/".to_owned()));
            let root = root.map(|root| (root.to_owned(), String::new()));
            for (folder, name) in known.iter().chain(&root).chain(others).chain(&home) {
                let is_users = folder.is_absolute() && folder.parent().is_some() && !folder.starts_with("/usr");
                if is_users {
                    self.naming.hidden.push((format!("{}/", files::tidy(folder).display()), name.clone()));
                }
            }
            self.naming.folder = self.naming.shown(&format!("{}/", self.folder.display()));
        }
        let Some(root) = root.filter(|_| paths != Paths::Absolute && self.mode == Mode::Steps) else { return };
        let Some((folder, up)) = way_up(&self.folder, root) else { return };
        (self.naming.folder, self.naming.root) = (Some(folder), Some(root.to_owned()));

        let mut arguments = Vec::new();
        for mut argument in options::parse(&self.arguments) {
            let is_path = ["--include-path", "--system-include", "--pre-include"].contains(&argument.name);
            let path = Path::new(&argument.value);
            // nvcc splits a value at its commas.
            let below = path.strip_prefix(root).ok().filter(|_| !argument.value.contains(','));
            if let (Some(below), Some(word), true) =
                (below, argument.words.last_mut(), is_path || argument.role == Role::Input)
            {
                let relative = match path.strip_prefix(&self.folder) {
                    Ok(inside) => Path::new(".").join(inside),
                    Err(_) => up.join(below),
                };
                word.truncate(word.len() - argument.value.len());
                word.push_str(relative.to_string_lossy().trim_end_matches('/'));
                self.naming.has_respelled = true;
            }
            arguments.append(&mut argument.words);
        }
        if let Call::Compile { source } = &self.call {
            let source = files::tidy(&self.folder.join(source));
            let is_named = arguments.iter().any(|argument| argument.contains(MODULE_PATH));
            if let (Ok(name), false) = (source.strip_prefix(root), is_named) {
                arguments.insert(0, module_argument(name));
            }
        }
        self.arguments = arguments;
    }

    /// A path that a compiler reported, as it would have for the arguments that the caller gave.
    pub fn path_as_given(&self, path: &str) -> String {
        if self.naming.has_respelled { absolute(path, &self.folder) } else { path.to_owned() }
    }

    pub(crate) fn name_as_given(&self, message: &mut Message) {
        let Some(root) = self.naming.root.as_ref().filter(|_| self.naming.has_respelled) else { return };
        if message.tool != Tool::Ptxas {
            message.stderr = made_absolute(&message.stderr, &self.folder);
            return;
        }
        // ptxas's messages were led back to the source through its line information.
        for line in std::mem::take(&mut message.stderr).split_inclusive('\n') {
            let is_located = !line.starts_with(['/', ' ']) && !line.starts_with("ptxas ");
            if is_located && line.split_once(':').is_some_and(|(name, _)| root.join(name).is_file()) {
                message.stderr.push_str(&format!("{}/", root.display()));
            }
            message.stderr.push_str(line);
        }
    }
}

/// The way from `root` to `folder`, and the way back, if that leads there.
fn way_up(folder: &Path, root: &Path) -> Option<(String, PathBuf)> {
    let (mut down, mut up) = (String::new(), PathBuf::from("."));
    for part in folder.strip_prefix(root).ok()? {
        // The name is written into PTX, and into an option that is split at `=`.
        down.extend([part.to_str().filter(|part| !part.contains(['=', '"', '\\']))?, "/"]);
        up.push("..");
    }
    (Path::new(ANY_FOLDER).exists() && folder.join(&up).canonicalize().ok()? == root.canonicalize().ok()?)
        .then_some((down, up))
}

impl Naming {
    /// What outputs are to call the file at `path`, if anything else.
    pub(crate) fn shown(&self, path: &str) -> Option<String> {
        if let (Some(mut rest), Some(folder)) = (path.strip_prefix(ANY_FOLDER), &self.folder) {
            let mut folder = Path::new(folder);
            loop {
                rest = rest.trim_start_matches('/');
                (rest, folder) = match (rest.split_once('/'), folder.parent()) {
                    (Some((".", after)), _) => (after, folder),
                    (Some(("..", after)), Some(above)) => (after, above),
                    _ => return Some(folder.join(rest).to_string_lossy().into_owned()),
                };
            }
        }
        for (folder, name) in &self.hidden {
            if let Some(rest) = path.strip_prefix(folder).or_else(|| path.strip_prefix(&in_ptx(folder.as_bytes()))) {
                return Some(format!("{name}{rest}"));
            }
        }
        path.strip_prefix('/').filter(|_| !self.hidden.is_empty()).map(str::to_owned)
    }

    /// The options that have the host compiler name files likewise. The last that fits counts.
    ///
    /// compute-sanitizer drops the folder that debug information gives for its relative paths. So as in rustc's, that
    /// folder is the root, and each path starts there.
    pub(crate) fn host_options(&self) -> Vec<String> {
        let member = self.folder.as_deref().filter(|folder| self.root.is_some() && !folder.is_empty());
        let mut options = member.map_or(Vec::new(), |folder| prefix_relative_paths(&format!("{folder}./")));
        options.extend(self.hidden.first().map(|_| "-ffile-prefix-map=/=".to_owned()));
        for (folder, name) in self.hidden.iter().rev() {
            options.push(format!("-ffile-prefix-map={folder}={name}"));
        }
        let start = if member.is_some() { Some("") } else { self.folder.as_deref() };
        options.extend(start.map(|folder| format!("-fdebug-prefix-map={ANY_FOLDER}=./{folder}")));
        options
    }

    /// The host compiler's options where paths must stay absolute after all. `folder` is the request's.
    pub(crate) fn absolute_host_options(&self, folder: &Path) -> Vec<String> {
        let prefix = folder.to_str().filter(|folder| self.has_respelled && !folder.contains('='));
        prefix.map_or(Vec::new(), |folder| prefix_relative_paths(&format!("{folder}/")))
    }

    /// Adds all of this that shows in an output.
    pub(crate) fn add_to(&self, key: &mut Key) {
        key.text(&format!("{:?}", self.folder));
        for (folder, name) in &self.hidden {
            let below = self.root.as_ref().and_then(|root| Path::new(folder).strip_prefix(root).ok());
            key.path(below.unwrap_or(folder.as_ref())).text(name);
        }
    }

    /// Whether `path` is an absolute path into the checkout.
    pub(crate) fn is_below_root(&self, path: &str) -> bool {
        self.root.as_ref().is_some_and(|root| Path::new(path).starts_with(root))
    }
}

/// The host compiler's options that put `prefix` before each relative path of its debug information.
fn prefix_relative_paths(prefix: &str) -> Vec<String> {
    // gcc maps its main file twice, so a path that has the prefix is left alone.
    let maps = [("", prefix), ("/", "/"), ("./", prefix), (prefix, prefix)];
    maps.map(|(old, new)| format!("-fdebug-prefix-map={old}={new}")).into()
}

/// PTX writes each byte beyond ASCII in octal.
pub(crate) fn in_ptx(name: &[u8]) -> String {
    let mut text = String::new();
    for &byte in name {
        if byte.is_ascii() { text.push(char::from(byte)) } else { text.push_str(&format!("\\{byte:o}")) }
    }
    text
}

/// `text` with the paths that were made relative as the caller gave them. `folder` is the request's.
fn made_absolute(mut text: &str, folder: &Path) -> String {
    let mut result = String::new();
    while let Some(at) = find(text.as_bytes(), b"./") {
        result.push_str(&text[..at]);
        text = &text[at..];
        let line = text.split('\n').next().unwrap_or(text);
        let starts_a_word = result.is_empty() || result.ends_with([' ', '\n', '"', '(']);
        let mut ends = line.match_indices(['(', ')', ':', '"', ',']).map(|(end, _)| end).chain([line.len()]);
        let end = ends.find(|&end| starts_a_word && folder.join(&line[..end]).is_file());
        match end {
            Some(end) => result.push_str(&absolute(&line[..end], folder)),
            None => result.push_str("./"),
        }
        text = &text[end.unwrap_or(2)..];
    }
    result + text
}

/// A path that starts with `./`, spelled from the file system's root. The way up from `folder` has no link.
fn absolute(path: &str, mut folder: &Path) -> String {
    let Some(mut rest) = path.strip_prefix("./") else { return path.to_owned() };
    while let (Some(after), Some(above), false) = (rest.strip_prefix("../"), folder.parent(), folder.is_symlink()) {
        (rest, folder) = (after, above);
    }
    folder.join(rest).to_string_lossy().into_owned()
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn line_information_names_files_from_the_root() {
        let mut naming = Naming { folder: Some("crates/k/".into()), ..Naming::default() };
        for (recorded, shown) in
            [("./a.cu", "crates/k/a.cu"), ("./../../x/../b.h", "x/../b.h"), ("../../../c.h", "../c.h")]
        {
            assert_eq!(naming.shown(&format!("{ANY_FOLDER}/{recorded}")).unwrap(), shown);
        }
        assert_eq!(naming.shown("/usr/include/x.h"), None);
        naming.hidden.push(("/home/é/".into(), "home/".into()));
        assert_eq!(naming.shown(r"/home/\303\251/x.h").unwrap(), "home/x.h");
        assert_eq!(naming.shown("/usr/include/x.h").unwrap(), "usr/include/x.h");
    }

    #[test]
    fn messages_name_files_as_the_caller_did() {
        let root = tempfile::tempdir().unwrap();
        let (folder, file) = (root.path().join("k"), root.path().join("a (1).cu"));
        std::fs::create_dir(&folder).unwrap();
        std::fs::write(&file, "").unwrap();
        let text = "./../a (1).cu(3): warning: at line 2 of ./../a (1).cu\n  x = 1./2; // ./none\n";
        assert_eq!(made_absolute(text, &folder), text.replace("./../a (1).cu", file.to_str().unwrap()));
    }
}
