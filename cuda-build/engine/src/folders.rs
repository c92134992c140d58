//! The folders that are elsewhere on another machine. Keys and entries have a name in place of each.

use std::path::Path;

use cuda_build_formats::bytes::{find, replaced};
use cuda_build_formats::recorded_path::in_ptx;
use cuda_build_toolkit::digest::Key;
use cuda_build_toolkit::files;

/// These enclose a name.
const OPEN: char = '\u{1}';
const CLOSE: char = '\u{2}';

/// Each path with its enclosed name. Of two that hold a file, the first counts.
#[derive(Clone, Debug, Default)]
pub(crate) struct Folders(Vec<(String, String)>);

impl Folders {
    /// Leaves out one that is the system's, or that a command would have to quote.
    pub(crate) fn add(&mut self, folder: &Path, name: &str) {
        let path = files::tidy(folder).to_string_lossy().into_owned();
        let is_plain = !path.contains(|c: char| c.is_control() || "\\\"'`$,:=\u{fffd}".contains(c));
        if is_plain && path.starts_with('/') && !["/", "/usr", "/usr/local"].contains(&&*path) {
            self.0.push((path, format!("{OPEN}{name}{CLOSE}")));
        }
    }

    /// For paths as PTX and line tables spell them.
    pub(crate) fn in_ptx(&self) -> Self {
        Self(self.0.iter().map(|(path, name)| (in_ptx(path.as_bytes()), name.clone())).collect())
    }

    /// `text` with names in place of paths.
    pub(crate) fn named(&self, text: &[u8]) -> Vec<u8> {
        let mut text = text.to_vec();
        for (path, name) in &self.0 {
            let (mut result, mut done) = (Vec::new(), 0);
            for at in occurrences(&text, path) {
                result.extend_from_slice(&text[done..at]);
                result.extend_from_slice(name.as_bytes());
                done = at + path.len();
            }
            text.splice(..done, result);
        }
        text
    }

    /// The reverse, with this machine's paths.
    pub(crate) fn spelled(&self, text: &[u8]) -> Vec<u8> {
        self.0.iter().fold(text.to_vec(), |text, (path, name)| replaced(&text, name.as_bytes(), path.as_bytes()))
    }

    /// One of these paths that `text` has at an offset which `counts`.
    pub(crate) fn found_in(&self, text: &[u8], counts: &dyn Fn(usize) -> bool) -> Option<&str> {
        self.0.iter().map(|(path, _)| path.as_str()).find(|path| occurrences(text, path).any(counts))
    }

    /// One of these paths that an image has in a string of its program. PTX spells those as lists of numbers.
    pub(crate) fn found_in_data(&self, image: &[u8]) -> Option<&str> {
        let numbers = |path: &str| Vec::from_iter(path.bytes().chain([b'/']).map(|it| it.to_string())).join(", ");
        let listed = self.0.iter().find(|(path, _)| find(image, numbers(path).as_bytes()).is_some());
        listed.map(|(path, _)| path.as_str()).or_else(|| self.found_in(image, &|_| true))
    }

    /// A name for the file at `path` that it has on any machine, if there is one.
    pub(crate) fn name_of(&self, path: &Path) -> Option<String> {
        let named = String::from_utf8(self.named(path.as_os_str().as_encoded_bytes())).ok()?;
        Some(named.strip_prefix(OPEN)?.replace(CLOSE, ""))
    }

    /// Adds the path of each folder that one of `texts` has the name of.
    pub(crate) fn add_paths(&self, key: &mut Key, texts: [&[u8]; 2]) {
        for (path, name) in &self.0 {
            if texts.iter().any(|text| find(text, name.as_bytes()).is_some()) {
                key.text(path);
            }
        }
    }
}

/// Where a path in `text` starts with `folder`. One may follow an option such as `-I`, or a letter that gives its kind.
fn occurrences<'a>(text: &'a [u8], folder: &'a str) -> impl Iterator<Item = usize> + 'a {
    let mut from = 0;
    std::iter::from_fn(move || {
        loop {
            let at = from + find(&text[from..], folder.as_bytes())?;
            let is_of_a_path =
                |byte: u8| byte.is_ascii_alphanumeric() || !byte.is_ascii() || b"/._-+@~\x02".contains(&byte);
            let mut start = at;
            while start > 0 && is_of_a_path(text[start - 1]) {
                start -= 1;
            }
            let starts = match &text[start..at] {
                [] => true,
                [kind] => kind.is_ascii_alphabetic(),
                word => word[0] == b'-' && !word.contains(&b'/'),
            };
            let ends = text.get(at + folder.len()).is_none_or(|byte| b"/\0\x03\n:,=\"'".contains(byte));
            from = at + if starts && ends { folder.len() } else { 1 };
            if starts && ends {
                return Some(at);
            }
        }
    })
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn only_whole_folders_at_the_start_of_a_path_are_named() {
        let folders = |paths: [&str; 3]| {
            let mut folders = Folders::default();
            paths.iter().zip(["out", "root", "home"]).for_each(|(path, name)| folders.add(path.as_ref(), name));
            folders
        };
        let (one, other) = (folders(["/src/t", "/src", "/"]), folders(["/o", "/my files", "/h"]));
        let text = "-I/src/t/src/a ./src/a /usr/src/a /srcs/a -isystem=/src,/src/tt:/src";
        let named = one.named(text.as_bytes());
        assert_eq!((one.spelled(&named), one.found_in(&named, &|_| true)), (text.into(), None));
        assert_eq!(
            other.spelled(&named),
            b"-I/o/src/a ./src/a /usr/src/a /srcs/a -isystem=/my files,/my files/tt:/my files"
        );
        assert_eq!(one.name_of("/src/a.cu".as_ref()).unwrap(), "root/a.cu");
    }
}
