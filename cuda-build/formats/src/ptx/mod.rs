//! PTX text, read only as deep as its top-level statements.

mod debug;
pub mod lines;
mod tokens;

use std::collections::BTreeMap;
use std::ops::Range;

pub use self::debug::Slot;
pub use self::tokens::{code_lines, mentions};
use self::tokens::{comment_end, line_end, skip_blanks, word};
use crate::arch::Arch;
use crate::bytes::{Malformed, find, printable, without_bom};

/// Directives that end with their line.
const LINE_DIRECTIVES: [&[u8]; 5] = [b".version", b".target", b".address_size", b".file", b".loc"];

/// The other directives that start a top-level statement.
const STATEMENTS: &str =
    ".visible .extern .weak .common .entry .func .global .const .shared .local .tex .section .pragma .alias";

/// A PTX module.
#[derive(Debug)]
pub struct Ptx<'a> {
    /// All of it.
    pub text: &'a [u8],
    /// Of the ISA.
    pub version: (u32, u32),
    /// Its `.target`.
    pub arch: Arch,
    /// Those at the top level, without the directives that end with their line.
    pub statements: Vec<Statement>,
    /// The paths that `.loc` lines refer to by number.
    pub files: BTreeMap<u32, String>,
}

/// What a statement declares.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names are PTX's")]
pub enum Kind {
    Kernel,
    Function,
    Global,
    Const,
    Shared,
    Section,
    Other,
}

/// A declaration or a definition.
#[derive(Debug)]
pub struct Statement {
    /// Of what.
    pub kind: Kind,
    /// Its name, safe to print.
    pub symbol: String,
    /// Whether something else defines it.
    pub is_extern: bool,
    /// Its place in the text.
    pub span: Range<usize>,
    /// Where its first brace is.
    pub body: Option<usize>,
}

impl Statement {
    fn read(data: &[u8], span: Range<usize>, body: Option<usize>) -> Self {
        let (head, mut at, mut is_extern) = (&data[..body.unwrap_or(span.end)], span.start, false);
        let kind = loop {
            let directive = word(head, at);
            at = skip_blanks(head, at + directive.len());
            match directive {
                b".visible" | b".weak" | b".common" | b".extern" => is_extern |= directive == b".extern",
                b".entry" => break Kind::Kernel,
                b".func" => break Kind::Function,
                b".global" => break Kind::Global,
                b".const" => break Kind::Const,
                b".shared" => break Kind::Shared,
                b".section" => break Kind::Section,
                _ => break Kind::Other,
            }
        };
        let symbol = printable(if kind == Kind::Section { word(head, at) } else { declared_name(head, at) });
        Self { kind, symbol, is_extern, span, body }
    }

    /// Whether it is a kernel or a device function with a body.
    pub fn is_code(&self) -> bool {
        matches!(self.kind, Kind::Kernel | Kind::Function) && self.body.is_some() && !self.symbol.is_empty()
    }

    /// Whether it is in global or constant memory.
    pub fn is_variable(&self) -> bool {
        matches!(self.kind, Kind::Global | Kind::Const)
    }

    /// Whether it is a section of debug information.
    pub fn is_debug(&self) -> bool {
        self.kind == Kind::Section && self.symbol.starts_with(".debug_")
    }
}

impl<'a> Ptx<'a> {
    /// Reads text that is PTX from start to end.
    pub fn parse(text: &'a [u8]) -> Result<Self, Malformed> {
        let mut ptx = Self::read(text, |word| word.starts_with(b"."))
            .ok_or_else(|| Malformed::new("it does not start with `.version` and `.target`"))?;
        let stop = skip_blanks(text, ptx.text.len());
        if text[stop..].iter().any(|&byte| byte != 0) {
            let line = text[..stop].split(|&byte| byte == b'\n').count();
            return Err(Malformed::new(format!("the statement at line {line} is cut, or is not PTX")));
        }
        ptx.text = text;
        Ok(ptx)
    }

    /// Reads the PTX that `data` starts with. Rust strings have no terminator, so it ends where
    /// the bytes stop being PTX.
    pub fn parse_prefix(data: &'a [u8]) -> Option<Self> {
        Self::read(data, |word| {
            LINE_DIRECTIVES.contains(&word) || STATEMENTS.split(' ').any(|it| it.as_bytes() == word)
        })
    }

    fn read(data: &'a [u8], starts_statement: impl Fn(&[u8]) -> bool) -> Option<Self> {
        let (version, arch, mut end) = header(data)?;
        let mut ptx = Self { text: data, version, arch, statements: Vec::new(), files: BTreeMap::new() };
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
                ptx.statements.push(Statement::read(data, start..end, body));
            } else {
                break;
            }
        }
        end += data[end..].iter().take_while(|byte| matches!(byte, b'\r' | b'\n')).count();
        ptx.text = &data[..end];
        Some(ptx)
    }

    /// The kernels and device functions that have a body.
    pub fn functions(&self) -> impl Iterator<Item = &Statement> {
        self.statements.iter().filter(|statement| statement.is_code())
    }

    /// The kernels among those.
    pub fn kernels(&self) -> impl Iterator<Item = &Statement> {
        self.functions().filter(|function| function.kind == Kind::Kernel)
    }
}

/// Whether a line holds a `.loc` or a `.file`, and nothing else.
pub fn is_line_info(line: &[u8]) -> bool {
    let line = line.trim_ascii_start();
    word(line, 0) == b".file" || (word(line, 0) == b".loc" && !line.contains(&b';'))
}

/// Whether cicc's output ends outside a function. Its inline assembly need not be valid, so it is not parsed.
pub fn is_complete(text: &[u8]) -> bool {
    let mut last_function = text;
    while let Some(at) = find(last_function, b"\n{\n") {
        last_function = &last_function[at + 2..];
    }
    let is_closed = last_function.len() == text.len() || find(last_function, b"\n}").is_some();
    is_closed && header(text).is_some() && matches!(text, [.., b'\n' | 0])
}

/// The version and target that `data` starts with, and where they end.
pub fn header(data: &[u8]) -> Option<((u32, u32), Arch, usize)> {
    let mut at = data.len() - without_bom(data).len();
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

/// Where the statement at `at` ends, and where its first brace is. `None` if it is cut.
fn statement_end(data: &[u8], mut at: usize) -> Option<(usize, Option<usize>)> {
    let (mut depth, mut body) = (0_usize, None);
    loop {
        match *data.get(at)? {
            0 => return None,
            b'/' => at = comment_end(data, at).map_or(at, |end| end - 1),
            b'"' => at += 1 + data[at + 1..].iter().position(|byte| matches!(byte, b'"' | b'\n'))?,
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

/// The first name from `at` on, past any attribute, type and return parameter.
fn declared_name(head: &[u8], mut at: usize) -> &[u8] {
    let mut depth = 0_usize;
    while at < head.len() {
        let word = word(head, at);
        match head[at] {
            b'(' => depth += 1,
            b')' => depth = depth.saturating_sub(1),
            first if depth == 0 && first != b'.' && !first.is_ascii_digit() && !word.is_empty() => return word,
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
    let quoted = rest.get(find(rest, b"\"")? + 1..rest.iter().rposition(|&byte| byte == b'"')?)?;
    Some((number, crate::recorded_path::decode(quoted)))
}
