//! Giving a request's paths to the compilers relative to its folder, and naming them as given again in messages.

use std::path::{Path, PathBuf};

use cuda_build_formats::bytes::find;
use cuda_build_formats::options::{self, Role};
use cuda_build_toolkit::files;

use crate::event::Message;
use crate::nvcc::tools::Tool;
use crate::paths::{MODULE_PATH, Paths, has_any_folder, module_argument};
use crate::request::{Call, Mode, Request};

impl Request {
    /// Has the output name the files below `root` relative to it. `others` has further folders that are elsewhere on
    /// another machine, the innermost first, each with the name and slash that stand for it under [`Paths::Trimmed`].
    pub fn name_paths(&mut self, paths: Paths, root: Option<&Path>, others: &[(PathBuf, String)]) {
        let variable = |variable, name: &str| self.env.unwatched(variable).map(|path| (path.into(), name.to_owned()));
        // The launcher's tree of links is there.
        let toolkit = [Some((self.toolkit.root().to_owned(), "cuda/".to_owned())), variable("CUDA_PATH", "cuda-path/")];
        let (checkout, home) = (root.map(|root| (root.to_owned(), String::new())), variable("HOME", "home/"));
        for (folder, name) in toolkit.iter().flatten().chain(others).chain(&checkout).chain(&home) {
            self.naming.folders.add(folder, name.trim_end_matches('/'));
        }
        if paths == Paths::Trimmed {
            self.mode = Mode::Steps;
            for (folder, name) in toolkit.iter().flatten().chain(&checkout).chain(others).chain(&home) {
                let is_users = folder.is_absolute() && folder.parent().is_some() && !folder.starts_with("/usr");
                if is_users {
                    self.naming.hidden.push((format!("{}/", files::tidy(folder).display()), name.clone()));
                }
            }
            self.naming.folder = self.naming.shown(&format!("{}/", self.folder.display()));
        }
        if paths == Paths::Absolute || self.mode != Mode::Steps {
            return;
        }
        let (root, up) = match root.and_then(|root| Some((root, way_up(&self.folder, root)?))) {
            Some((root, (folder, up))) => {
                (self.naming.folder, self.naming.root) = (Some(folder), Some(root.to_owned()));
                (root, up)
            }
            // Such as a package from a registry. Its line information keeps absolute paths.
            None => {
                let Some((folder, _)) = way_up(&self.folder, "/".as_ref()) else { return };
                self.naming.folder.get_or_insert(format!("/{folder}"));
                (self.folder.as_path(), PathBuf::new())
            }
        };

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
            let in_checkout = self.naming.root.as_ref().and_then(|root| source.strip_prefix(root).ok());
            let name = in_checkout.map(Path::to_owned).or_else(|| self.naming.folders.name_of(&source).map(Into::into));
            arguments.splice(..0, name.filter(|_| !is_named).map(|name| module_argument(&name)));
        }
        self.arguments = arguments;
    }

    /// A path that a compiler reported, as it would have for the arguments that the caller gave.
    pub fn path_as_given(&self, path: &str) -> String {
        if self.naming.has_respelled { absolute(path, &self.folder) } else { path.to_owned() }
    }

    pub(crate) fn name_as_given(&self, message: &mut Message) {
        if message.tool != Tool::Ptxas && self.naming.has_respelled {
            message.stderr = made_absolute(&message.stderr, &self.folder);
        }
        let Some(root) = self.naming.root.as_ref().filter(|_| self.naming.has_respelled && message.tool == Tool::Ptxas)
        else {
            return;
        };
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
    let leads_there = || Some(folder.join(&up).canonicalize().ok()? == root.canonicalize().ok()?);
    (has_any_folder() && (root.parent().is_none() || leads_there()?)).then_some((down, up))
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
    // The host compiler puts its own in front of a `--pre-include`.
    rest = rest.trim_start_matches("./");
    while let (Some(after), Some(above), false) = (rest.strip_prefix("../"), folder.parent(), folder.is_symlink()) {
        (rest, folder) = (after, above);
    }
    folder.join(rest).to_string_lossy().into_owned()
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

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
