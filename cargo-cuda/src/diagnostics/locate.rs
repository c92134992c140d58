//! Finding the text that a message is about in the source as it was written.

use std::ops::Range;
use std::path::{Path, PathBuf};

use cuda_build_formats::bytes::without_bom;
use cuda_build_toolkit::files::tidy;

use super::message::{Caret, Diagnostic};
use crate::files::package;
use crate::source::location::Location;
use crate::source::{code_range, decode_text, read_bytes};

const CUDA_EXTENSIONS: [&str; 2] = ["cu", "cuh"];
/// ptxas and nvlink give no line for a kernel's faults, and have one of these before its name.
const BEFORE_KERNEL: [&str; 3] = ["unction '", "kernel '", "for entry "];

/// The package whose build script ran the compilers.
pub struct Package {
    /// Paths below it are shown relative to it, as rustc's are.
    pub workspace: PathBuf,
    /// Where relative paths start.
    pub folder: PathBuf,
    pub script: PathBuf,
}

pub struct Located<'a> {
    pub diagnostic: &'a Diagnostic,
    pub span: Option<Span>,
    pub children: Vec<Located<'a>>,
}

/// A part of one line.
#[derive(Clone)]
pub struct Span {
    /// As it is shown.
    pub path: String,
    /// Whether the file is in the workspace or the package.
    pub is_own: bool,
    pub line: u32,
    /// Where the line starts in the file.
    pub offset: usize,
    /// `None` if the file cannot be read, or has no such line.
    pub text: Option<String>,
    /// Bytes of `text`.
    pub range: Range<usize>,
}

impl Package {
    pub fn locate<'a>(&self, diagnostic: &'a Diagnostic) -> Located<'a> {
        let span = match &diagnostic.location {
            Some(location) => Some(self.span(location, |text| marked(text, diagnostic, &location.path))),
            None => self.kernel(&diagnostic.message),
        };
        Located { diagnostic, span, children: diagnostic.children.iter().map(|child| self.locate(child)).collect() }
    }

    /// The first line of the build script.
    pub(super) fn script_span(&self) -> Span {
        self.span(&Location { path: self.script.clone(), line: 1 }, |_| None)
    }

    /// The part of the line that `find` gives, or else all its code.
    fn span(&self, location: &Location, find: impl Fn(&str) -> Option<Range<usize>>) -> Span {
        let path = tidy(&self.folder.join(&location.path));
        let (offset, text) = line_of(&path, location.line).unzip();
        Span {
            is_own: path.starts_with(&self.workspace) || path.starts_with(&self.folder),
            path: path.strip_prefix(&self.workspace).unwrap_or(&path).to_string_lossy().into_owned(),
            line: location.line,
            offset: offset.unwrap_or(0),
            range: text.as_deref().map_or(0..0, |text| find(text).unwrap_or_else(|| code_range(text))),
            text,
        }
    }

    /// The definition of the kernel that `message` names, if the package has exactly one of that name.
    fn kernel(&self, message: &str) -> Option<Span> {
        let name = BEFORE_KERNEL.iter().find_map(|before| Some(message.split_once(before)?.1))?;
        let name = name.split(['\'', ' ', '<']).next()?.rsplit("::").next()?;
        let mut found = Vec::new();
        for path in package::files(&self.folder, &CUDA_EXTENSIONS) {
            let bytes = read_bytes(&path).unwrap_or_default();
            let text = decode_text(&bytes);
            for (start, _) in text.match_indices("__global__") {
                let rest = &text[start..];
                let head =
                    rest.find(['{', ';']).filter(|&end| rest[end..].starts_with('{')).map_or("", |end| &rest[..end]);
                let at = occurrences(head, name).into_iter().find(|at| head[at.end..].trim_start().starts_with('('));
                let line = |at: Range<usize>| text[..start + at.start].matches('\n').count() as u32 + 1;
                found.extend(at.map(|at| Location { path: path.clone(), line: line(at) }));
            }
        }
        let [location] = &found[..] else { return None };
        Some(self.span(location, |text| occurrences(text, name).into_iter().next()))
    }
}

/// A line's place in its file, and its text.
fn line_of(path: &Path, number: u32) -> Option<(usize, String)> {
    let bytes = read_bytes(path)?;
    let mut lines = bytes.split_inclusive(|&byte| byte == b'\n');
    let offset: usize = lines.by_ref().take((number as usize).checked_sub(1)?).map(<[u8]>::len).sum();
    let line = lines.next()?;
    let text = without_bom(line);
    Some((offset + line.len() - text.len(), decode_text(text.trim_ascii_end()).into_owned()))
}

/// Each word, and each other character but spaces.
fn tokens(text: &str) -> Vec<Range<usize>> {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let mut tokens = Vec::<Range<usize>>::new();
    for (at, c) in text.char_indices().filter(|(_, c)| !c.is_whitespace()) {
        match tokens.last_mut().filter(|_| is_word(c) && text[..at].ends_with(is_word)) {
            Some(word) => word.end += c.len_utf8(),
            None => tokens.push(at..at + c.len_utf8()),
        }
    }
    tokens
}

fn occurrences(text: &str, token: &str) -> Vec<Range<usize>> {
    tokens(text).into_iter().filter(|range| text[range.clone()] == *token).collect()
}

/// The token of `line` that the compiler meant.
fn marked(line: &str, diagnostic: &Diagnostic, path: &Path) -> Option<Range<usize>> {
    let Caret { excerpt, column, is_from_host } = diagnostic.caret.as_ref()?;
    // The host compiler's columns are those of the code that nvcc generated, so only a name that it quotes can tell.
    if *is_from_host && package::has_extension(path, &CUDA_EXTENSIONS) {
        let mut parts = diagnostic.message.split(['\'', '‘', '’']);
        let is_name = parts
            .next()
            .is_some_and(|before| ["variable ", "parameter ", ""].contains(&before.trim_start_matches("unused ")));
        let [only] = &occurrences(line, parts.next().filter(|_| is_name)?)[..] else { return None };
        return Some(only.clone());
    }
    let (at, _) = excerpt.char_indices().nth(*column)?;
    let token = tokens(excerpt).into_iter().find(|token| token.contains(&at))?;
    let in_excerpt = occurrences(excerpt, &excerpt[token.clone()]);
    let code = line.split("//").next().filter(|_| !excerpt.contains("//")).unwrap_or(line);
    let in_line = occurrences(code, &excerpt[token.clone()]);
    // Macros add tokens. If they added this one, only its place from the end can tell, and only where no macro follows.
    let index = in_excerpt.iter().position(|other| *other == token)?;
    let same_ending = || {
        let text = |text: &str| text.split_whitespace().collect::<String>();
        in_line.iter().find(|other| text(&code[other.start..]) == text(&excerpt[token.start..]))
    };
    if in_excerpt.len() == in_line.len() { in_line.get(index) } else { same_ending() }.cloned()
}
