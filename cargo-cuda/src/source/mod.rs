//! Source lines for excerpts, from files in UTF-8 or Latin-1, with any line breaks.

pub mod diagnostic;
pub mod location;

use std::borrow::Cow;
use std::collections::HashMap;
use std::fs;
use std::ops::Range;
use std::path::{Component, Path, PathBuf};

use cuda_build_formats::bytes::without_bom;
use cuda_build_formats::recorded_path;

/// Larger files get no excerpt.
const MAX_FILE_BYTES: u64 = 32 << 20;
/// Longer lines are cut, and end in an ellipsis.
const MAX_LINE_CHARS: usize = 400;
const TAB_WIDTH: usize = 4;

/// Finds and reads the source files that a tool's report names. Each is read once.
#[derive(Debug, Default)]
pub struct Sources {
    roots: Vec<PathBuf>,
    files: HashMap<PathBuf, Option<SourceFile>>,
}

/// A source file, as lines that are safe to print.
#[derive(Debug)]
pub struct SourceFile {
    path: PathBuf,
    lines: Vec<String>,
}

impl Sources {
    /// `roots` are searched for relative paths, and for paths from the machine that built the
    /// program. Paths below the first root are shown relative to it.
    pub fn new(roots: impl IntoIterator<Item = PathBuf>) -> Self {
        Self { roots: roots.into_iter().collect(), files: HashMap::new() }
    }

    /// For a workspace with this root, if that is known; else for the one that the current folder is in.
    pub fn of_workspace(root: Option<PathBuf>) -> Self {
        Self::new(root.into_iter().chain(folders_from_here()))
    }

    /// The folder from which line information names files.
    pub fn workspace(&self) -> Option<&Path> {
        workspace(&self.roots)
    }

    /// The file that a report calls `path`, if this machine has it.
    pub fn file(&mut self, path: &Path) -> Option<&SourceFile> {
        let find = |path: &Path| candidates(&self.roots, path).find_map(SourceFile::read);
        let guess = || recorded_path::guesses(path.to_str()?).iter().find_map(|guess| find(guess.as_ref()));
        self.files.entry(path.to_owned()).or_insert_with(|| find(path).or_else(guess)).as_ref()
    }

    /// The text of one line, counted from 1.
    pub fn line(&mut self, path: &Path, number: u32) -> Option<&str> {
        self.file(path)?.line(number)
    }

    /// `path` as it should be shown: where it was found, and relative to the first root if it is
    /// below that.
    pub fn shown_path(&mut self, path: &Path) -> PathBuf {
        let found: PathBuf = self.file(path).map_or(path, |file| &file.path).components().collect();
        let relative = self.roots.first().and_then(|root| found.strip_prefix(root).ok());
        relative.unwrap_or(&found).to_owned()
    }
}

/// The current folder, and the packages and workspaces that it is in.
pub fn folders_from_here() -> Vec<PathBuf> {
    let here = std::env::current_dir().unwrap_or_default();
    let above = here.ancestors().skip(1).filter(|folder| folder.join("Cargo.toml").is_file());
    [here.as_path()].into_iter().chain(above).map(Path::to_owned).collect()
}

impl SourceFile {
    fn read(path: PathBuf) -> Option<Self> {
        let lines = decode(&read_bytes(&path)?);
        Some(Self { path, lines })
    }

    /// Where it was found.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The text of one line, counted from 1.
    pub fn line(&self, number: u32) -> Option<&str> {
        self.lines.get((number as usize).checked_sub(1)?).map(String::as_str)
    }
}

/// The content of a source file. A report may name anything, and reading a pipe or a device would never end.
pub fn read_bytes(path: &Path) -> Option<Vec<u8>> {
    fs::metadata(path).ok().filter(|meta| meta.is_file() && meta.len() <= MAX_FILE_BYTES)?;
    fs::read(path).ok()
}

fn workspace(roots: &[PathBuf]) -> Option<&Path> {
    roots.iter().map(PathBuf::as_path).find(|root| root.join("Cargo.lock").is_file())
}

/// Where `path` may be: itself, then its ever shorter tails below each root. A bare file name is
/// too weak a match for a longer path, since it would show another file's text. So is any
/// tail of a Rust file's path: every crate has a `src/lib.rs`.
fn candidates<'a>(roots: &'a [PathBuf], path: &'a Path) -> impl Iterator<Item = PathBuf> + 'a {
    let parts: Vec<_> = path.components().filter(|part| *part != Component::RootDir).collect();
    let is_rust = path.extension().is_some_and(|extension| extension == "rs");
    let tails = (0..if is_rust { 1 } else { parts.len().saturating_sub(1).max(1) })
        .map(move |skip| parts.iter().skip(skip).collect::<PathBuf>());
    // Line information names a workspace's files from its root, and a member may have a file of the same name.
    let itself = if path.is_absolute() { Some(path.to_owned()) } else { workspace(roots).map(|root| root.join(path)) };
    itself.into_iter().chain(tails.flat_map(|tail| roots.iter().map(move |root| root.join(&tail))))
}

fn decode(bytes: &[u8]) -> Vec<String> {
    without_bom(bytes).split_inclusive(|&byte| byte == b'\n').map(decode_line).collect()
}

/// Each line is decoded alone, so that one Latin-1 comment does not spoil a UTF-8 file.
fn decode_line(bytes: &[u8]) -> String {
    printable(decode_text(bytes.trim_ascii_end()).chars())
}

/// The bytes of a line that are code: without its indentation, and without a comment at its end.
pub fn code_range(line: &str) -> Range<usize> {
    let code = line.split(" //").next().unwrap_or_default().trim_end();
    code.len() - code.trim_start().len()..code.len()
}

/// `bytes` as UTF-8 if they are that, and otherwise as Latin-1.
pub fn decode_text(bytes: &[u8]) -> Cow<'_, str> {
    std::str::from_utf8(bytes).map_or_else(|_| bytes.iter().map(|&byte| char::from(byte)).collect(), Cow::Borrowed)
}

/// One line, with tabs expanded, control characters replaced, and its length limited.
pub fn printable(chars: impl Iterator<Item = char>) -> String {
    let mut line = Vec::new();
    for c in chars {
        if line.len() >= MAX_LINE_CHARS {
            line.push('…');
            break;
        }
        match c {
            '\t' => line.resize((line.len() / TAB_WIDTH + 1) * TAB_WIDTH, ' '),
            c if c.is_control() => line.push(char::REPLACEMENT_CHARACTER),
            c => line.push(c),
        }
    }
    line.into_iter().collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn every_way_of_saving_a_file_gives_the_same_lines() {
        let saved: [&[u8]; 5] = [
            "// café\n    x = 1;\n".as_bytes(),
            "// café\r\n    x = 1;\r\n".as_bytes(),
            "\u{feff}// café\n    x = 1;".as_bytes(),
            b"// caf\xE9\n    x = 1;\n",
            "// café\n  \tx = 1;\n".as_bytes(),
        ];
        for bytes in saved {
            assert_eq!(decode(bytes), ["// café", "    x = 1;"], "{bytes:?}");
        }
    }

    #[test]
    fn a_latin_1_line_leaves_its_utf_8_neighbours_alone() {
        assert_eq!(decode(b"\xE9\n\xC3\xA9\n"), ["é", "é"]);
    }

    #[test]
    fn a_path_from_another_machine_is_found_by_its_tail() {
        let root = tempfile::tempdir().unwrap();
        fs::create_dir_all(root.path().join("noyau é/cuda")).unwrap();
        fs::write(root.path().join("noyau é/cuda/k.cu"), "one\ntwo\n").unwrap();
        fs::write(root.path().join("other.cu"), "unrelated\n").unwrap();
        let mut sources = Sources::new([root.path().to_owned()]);

        let recorded = Path::new("/elsewhere/checkout/noyau é/cuda/k.cu");
        assert_eq!(sources.line(recorded, 2), Some("two"));
        assert_eq!(sources.line(recorded, 0), None);
        assert_eq!(sources.line(recorded, 3), None);
        assert_eq!(sources.shown_path(recorded), Path::new("noyau é/cuda/k.cu"));
        let dotted = Path::new("/elsewhere/noyau é/./cuda/k.cu");
        assert_eq!(sources.shown_path(dotted).to_str(), Some("noyau é/cuda/k.cu"));
        assert_eq!(sources.line(Path::new("other.cu"), 1), Some("unrelated"));

        fs::write(root.path().join("noyau é/lib.rs"), "unrelated\n").unwrap();
        assert_eq!(sources.line(Path::new("other/noyau é/lib.rs"), 1), None);
        let same_name = Path::new("/elsewhere/other.cu");
        assert_eq!(sources.line(same_name, 1), None);
        assert_eq!(sources.shown_path(same_name), same_name);
    }

    #[test]
    fn a_relative_path_starts_at_the_workspaces_root_even_from_a_member() {
        let root = tempfile::tempdir().unwrap();
        let member = root.path().join("member");
        fs::create_dir(&member).unwrap();
        for (file, text) in [("Cargo.lock", ""), ("k.cu", "the root's"), ("member/k.cu", "the member's")] {
            fs::write(root.path().join(file), text).unwrap();
        }
        let mut sources = Sources::new([member, root.path().to_owned()]);
        assert_eq!(sources.line(Path::new("k.cu"), 1), Some("the root's"));
        assert_eq!(sources.line(Path::new("member/k.cu"), 1), Some("the member's"));
    }

    #[test]
    fn a_path_is_found_however_a_tool_garbled_its_accents() {
        let root = tempfile::tempdir().unwrap();
        for file in ["noyau é/naïve.cu", "核/核心.cu", "303/251.cu"] {
            fs::create_dir_all(root.path().join(file).parent().unwrap()).unwrap();
            fs::write(root.path().join(file), "").unwrap();
        }
        let mut sources = Sources::new([root.path().to_owned()]);
        for (reported, meant) in [
            // As compute-sanitizer 2025.3 and ncu 2025.3, cuda-gdb 13.0, and host line tables give them.
            ("/p/noyau /303/251/na/303/257ve.cu", "noyau é/naïve.cu"),
            (r"/p/noyau \303\251/na\303/257ve.cu", "noyau é/naïve.cu"),
            ("/p/noyau 303251/na303257ve.cu", "noyau é/naïve.cu"),
            ("/p//346/240/270//346/240/270/345/277/203.cu", "核/核心.cu"),
            ("/p/346/240/270/346/240/270/345/277/203.cu", "核/核心.cu"),
            ("/p/303/251.cu", "303/251.cu"),
        ] {
            assert_eq!(sources.shown_path(reported.as_ref()), Path::new(meant));
        }
    }

    #[test]
    fn a_device_is_never_read() {
        assert_eq!(Sources::default().line(Path::new("/dev/zero"), 1), None);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn any_bytes_become_short_printable_lines(bytes in prop::collection::vec(any::<u8>(), 0..3000)) {
            for line in decode(&bytes) {
                prop_assert!(!line.contains(char::is_control));
                prop_assert!(line.chars().count() <= MAX_LINE_CHARS + 1);
            }
        }
    }
}
