//! PTX text, read only as deep as its top-level statements.

use std::collections::BTreeMap;
use std::ops::Range;

use cuda_build::Arch;

use super::bytes::{Malformed, merged, printable};
use super::image::{Contents, Image, Kind, Target, main_source};

/// Directives that end with their line.
const LINE_DIRECTIVES: [&[u8]; 5] = [b".version", b".target", b".address_size", b".file", b".loc"];

/// The other directives that start a top-level statement.
const STATEMENTS: [&[u8]; 14] = [
    b".visible",
    b".extern",
    b".weak",
    b".common",
    b".entry",
    b".func",
    b".global",
    b".const",
    b".shared",
    b".local",
    b".tex",
    b".section",
    b".pragma",
    b".alias",
];

/// A PTX module.
#[derive(Debug)]
pub struct Ptx<'a> {
    pub text: &'a [u8],
    pub version: (u32, u32),
    pub arch: Arch,
    pub functions: Vec<Function>,
    /// The paths that `.loc` lines refer to by number.
    pub files: BTreeMap<u32, String>,
    has_variables: bool,
    debug_sections: Vec<Range<usize>>,
}

/// A kernel or device function with a body.
#[derive(Debug)]
pub struct Function {
    pub symbol: String,
    pub is_kernel: bool,
    /// Its place in the text.
    pub span: Range<usize>,
}

impl<'a> Ptx<'a> {
    /// Reads text that is PTX from start to end.
    pub fn parse(text: &'a [u8]) -> Result<Self, Malformed> {
        let mut ptx = Self::read(text, |word| word.starts_with(b"."))
            .ok_or_else(|| Malformed::new("it does not start with `.version` and `.target`"))?;
        let stop = skip_blanks(text, ptx.text.len());
        if text[stop..].iter().any(|&byte| byte != 0) {
            let line = memchr::memchr_iter(b'\n', &text[..stop]).count() + 1;
            return Err(Malformed::new(format!("the statement at line {line} is cut, or is not PTX")));
        }
        ptx.text = text;
        Ok(ptx)
    }

    /// Reads the PTX that `data` starts with. Rust strings have no terminator, so it ends where
    /// the bytes stop being PTX.
    pub(super) fn parse_prefix(data: &'a [u8]) -> Option<Self> {
        Self::read(data, |word| LINE_DIRECTIVES.contains(&word) || STATEMENTS.contains(&word))
    }

    fn read(data: &'a [u8], starts_statement: impl Fn(&[u8]) -> bool) -> Option<Self> {
        let (version, arch, mut end) = header(data)?;
        let (functions, files, debug_sections) = Default::default();
        let mut ptx = Self { text: data, version, arch, functions, files, has_variables: false, debug_sections };
        loop {
            let start = skip_blanks(data, end);
            let directive = word(data, start);
            if directive == b".version" || !starts_statement(directive) {
                break;
            }
            if LINE_DIRECTIVES.contains(&directive) {
                end = line_end(data, start);
                ptx.files.extend(file_directive(&data[start..end]));
            } else if let Some((stop, body)) = statement_end(data, start) {
                end = stop;
                ptx.note(start..end, body);
            } else {
                break;
            }
        }
        end += data[end..].iter().take_while(|byte| matches!(byte, b'\r' | b'\n')).count();
        ptx.text = &data[..end];
        Some(ptx)
    }

    /// Records the statement at `span`, whose first brace is at `body`.
    fn note(&mut self, span: Range<usize>, body: Option<usize>) {
        let text = &self.text[..body.unwrap_or(span.end)];
        let mut at = span.start;
        loop {
            let directive = word(text, at);
            at = skip_blanks(text, at + directive.len());
            match directive {
                b".visible" | b".weak" | b".common" => {}
                b".section" if word(text, at).starts_with(b".debug_") => return self.debug_sections.push(span),
                b".global" | b".const" => return self.has_variables = true,
                b".entry" | b".func" if body.is_some() && !function_name(text, at).is_empty() => {
                    let symbol = printable(function_name(text, at));
                    let is_kernel = directive == b".entry";
                    return self.functions.push(Function { symbol, is_kernel, span });
                }
                _ => return,
            }
        }
    }

    /// Where the debug sections and the lines with `.loc` or `.file` lie, in order.
    pub(super) fn line_info(&self) -> Vec<Range<usize>> {
        let (mut ranges, mut at) = (self.debug_sections.clone(), 0);
        for end in memchr::memchr_iter(b'\n', self.text).map(|end| end + 1).chain([self.text.len()]) {
            let line = self.text[at..end].trim_ascii_start();
            let is_directive = |name: &[u8]| line.starts_with(name) && word(line, 0) == name;
            if is_directive(b".file") || (is_directive(b".loc") && !line.contains(&b';')) {
                ranges.push(at..end);
            }
            at = end;
        }
        merged(ranges)
    }

    /// Whether its `.target` says that it was compiled with `-G`.
    pub(super) fn is_debug(&self) -> bool {
        let start = header(self.text).map_or(&[][..], |(_, _, end)| &self.text[..end]);
        let target = start.rsplit(|&byte| byte == b'\n').next().unwrap_or_default();
        memchr::memmem::find(target, b"debug").is_some()
    }

    pub(super) fn image(&self) -> Image<'a> {
        Image::bare(Target { kind: Kind::Ptx, arch: self.arch }, self.version, self.text)
    }

    pub(super) fn contents(&self) -> Contents {
        let symbols = |kernels| {
            let wanted = self.functions.iter().filter(|function| function.is_kernel == kernels);
            wanted.map(|function| function.symbol.clone()).collect()
        };
        Contents {
            kernels: symbols(true),
            functions: symbols(false),
            has_variables: self.has_variables,
            line_info: !self.files.is_empty(),
            source: main_source(self.files.values().cloned()),
            toolkit: None,
        }
    }
}

/// The version and target that `data` starts with, and where they end.
pub(super) fn header(data: &[u8]) -> Option<((u32, u32), Arch, usize)> {
    let mut at = if data.starts_with(b"\xef\xbb\xbf") { 3 } else { 0 };
    let mut next = || {
        at = skip_blanks(data, at);
        let word = word(data, at);
        at += word.len();
        std::str::from_utf8(word).ok()
    };
    next().filter(|&word| word == ".version")?;
    let (major, minor) = next()?.split_once('.')?;
    next().filter(|&word| word == ".target")?;
    let target = next()?;
    let arch = target.strip_prefix("sm_").or(target.strip_prefix("compute_"))?.parse().ok()?;
    Some(((major.parse().ok()?, minor.parse().ok()?), arch, line_end(data, at)))
}

fn word(data: &[u8], at: usize) -> &[u8] {
    let is_part = |byte: &&u8| byte.is_ascii_alphanumeric() || b"._$%".contains(byte);
    &data[at..at + data[at..].iter().take_while(is_part).count()]
}

fn line_end(data: &[u8], at: usize) -> usize {
    memchr::memchr2(b'\n', 0, &data[at..]).map_or(data.len(), |found| at + found)
}

/// The end of the comment that starts at `at`, if one does.
fn comment_end(data: &[u8], at: usize) -> Option<usize> {
    match data.get(at..at + 2)? {
        b"//" => Some(line_end(data, at)),
        b"/*" => Some(memchr::memmem::find(&data[at + 2..], b"*/").map_or(data.len(), |found| at + found + 4)),
        _ => None,
    }
}

fn skip_blanks(data: &[u8], mut at: usize) -> usize {
    loop {
        at += data[at..].iter().take_while(|byte| byte.is_ascii_whitespace()).count();
        match comment_end(data, at) {
            Some(end) => at = end,
            None => return at,
        }
    }
}

/// Where the statement at `at` ends, and where its first brace is. `None` if it is cut.
fn statement_end(data: &[u8], mut at: usize) -> Option<(usize, Option<usize>)> {
    let (mut depth, mut body) = (0_usize, None);
    loop {
        match *data.get(at)? {
            0 => return None,
            b'/' => at = comment_end(data, at).map_or(at, |end| end - 1),
            b'"' => at += 1 + memchr::memchr2(b'"', b'\n', &data[at + 1..])?,
            b'{' => {
                body.get_or_insert(at);
                depth += 1;
            }
            b'}' if depth == 1 => {
                let next = skip_blanks(data, at + 1);
                return Some((if data.get(next) == Some(&b';') { next } else { at } + 1, body));
            }
            b'}' => depth = depth.checked_sub(1)?,
            // A `.pragma` may stand between a kernel's parameters and its body.
            b';' if depth == 0 && data.get(skip_blanks(data, at + 1)) != Some(&b'{') => {
                return Some((at + 1, body));
            }
            _ => {}
        }
        at += 1;
    }
}

/// The name after `.entry` or `.func`, past any attribute and return parameter.
fn function_name(head: &[u8], mut at: usize) -> &[u8] {
    let mut depth = 0_usize;
    while at < head.len() {
        let word = word(head, at);
        match head[at] {
            b'(' => depth += 1,
            b')' => depth = depth.saturating_sub(1),
            first if depth == 0 && first != b'.' && !word.is_empty() => return word,
            _ => {}
        }
        at = skip_blanks(head, at + word.len().max(1));
    }
    b""
}

/// The number and path of `.file 1 "path"`.
fn file_directive(line: &[u8]) -> Option<(u32, String)> {
    let rest = line.strip_prefix(b".file")?.trim_ascii_start();
    let number = std::str::from_utf8(word(rest, 0)).ok()?.parse().ok()?;
    let quoted = rest.get(memchr::memchr(b'"', rest)? + 1..memchr::memrchr(b'"', rest)?)?;
    Some((number, super::recorded_path::decode(quoted)))
}
