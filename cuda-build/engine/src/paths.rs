//! How outputs name their sources, so that they do not depend on where a checkout is.
//!
//! The paths below a root are given to the compilers relative to the request's folder. What they read is then known by
//! relative paths too, and another checkout asks the same questions of its own files.

use std::path::{Path, PathBuf};

use cuda_build_formats::recorded_path::in_ptx;
use cuda_build_toolkit::digest::Key;

use crate::folders::Folders;

/// Compilers take `PWD` for their folder if it leads there, and this does on any Linux.
pub(crate) const ANY_FOLDER: &str = "/proc/self/cwd";
/// nvcc makes private symbols unique by a hash of this option's value, which is by default the source's absolute path.
pub(crate) const MODULE_PATH: &str = "--orig_src_path_name";

pub(crate) fn has_any_folder() -> bool {
    cfg!(unix) && Path::new(ANY_FOLDER).exists()
}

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
    /// What the request's folder is called, where the compilers are not to know: nothing for the root, or a path and a slash.
    pub(crate) folder: Option<String>,
    /// Folders that no output may name, each with a slash, and what to write instead. The first that fits counts.
    pub(crate) hidden: Vec<(String, String)>,
    /// Whether a path in the arguments was made relative.
    pub(crate) has_respelled: bool,
    pub(crate) root: Option<PathBuf>,
    pub(crate) folders: Folders,
}

/// The argument that stands in for a source's path in its private symbols. No two sources may share a `name`.
pub fn module_argument(name: &Path) -> String {
    format!("-Xcudafe={MODULE_PATH}={}", Key::new("module").path(name).finish().short())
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
                    // Only the way up to the root is known to have no link.
                    (Some(("..", after)), Some(above)) if folder.is_relative() => (after, above),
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
        if let Some(folder) = self.folder.as_deref().filter(|folder| folder.starts_with('/')) {
            let own = format!("-fdebug-prefix-map={ANY_FOLDER}={}", folder.trim_end_matches('/'));
            return [prefix_relative_paths(folder), vec![own]].concat();
        }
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

    /// All of this that shows in an output.
    pub(crate) fn describe(&self) -> String {
        let mut text = self.folder.as_ref().map_or(String::new(), |folder| format!("in {folder}\0"));
        // Where they are does not show.
        self.hidden.iter().for_each(|(_, name)| text.extend([name, "\0"]));
        text
    }
}

/// The host compiler's options that put `prefix` before each relative path of its debug information.
fn prefix_relative_paths(prefix: &str) -> Vec<String> {
    // gcc maps its main file twice, so a path that has the prefix is left alone.
    let maps = [("", prefix), ("/", "/"), ("./", prefix), (prefix, prefix)];
    maps.map(|(old, new)| format!("-fdebug-prefix-map={old}={new}")).into()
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
}
