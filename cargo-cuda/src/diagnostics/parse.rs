//! Reading what nvcc's front ends, gcc, clang, ptxas and nvlink print.

use cuda_build_formats::names::demangle;
use cuda_build_formats::usage::{is_usage_line, split_target};

use super::fold::fold;
use super::message::{Caret, Diagnostic, Level};

const LEVELS: [(&str, Level); 10] = [
    ("error", Level::Error),
    ("Error", Level::Error),
    ("fatal", Level::Error),
    ("fatal error", Level::Error),
    ("catastrophic error", Level::Error),
    ("internal error", Level::Error),
    ("warning", Level::Warning),
    ("Warning", Level::Warning),
    ("remark", Level::Warning),
    ("note", Level::Note),
];

/// These print `ptxas error   : text`.
const TOOLS: [&str; 4] = ["nvcc", "ptxas", "nvlink", "fatbinary"];

/// Lines with these words only sum up other lines.
const SUMMARIES: [&str; 8] = [
    " detected in the compilation of ",
    "Remark: The warnings can be",
    "ompilation terminated.",
    "Ptx assembly aborted due to errors",
    " warnings being treated as errors",
    " generated.",
    "In file included from ",
    ": At global scope:",
];

/// Each message once, and the lines that belong to none.
pub fn parse(text: &str) -> (Vec<Diagnostic>, Vec<String>) {
    let lines = Vec::from_iter(text.lines().filter(|line| !line.trim().is_empty() && !is_usage_line(line)));
    let (mut diagnostics, mut context, mut others) = (Vec::<Diagnostic>::new(), Vec::new(), Vec::new());
    let mut rest = &lines[..];
    while let [line, after @ ..] = rest {
        rest = after;
        let Some(kind) = Line::of(line) else {
            others.push((*line).to_owned());
            continue;
        };
        let body;
        (body, rest) = after.split_at(body_length(line, after));
        match kind {
            Line::Summary => {}
            Line::Context(note) => context.push(with_body(note, body)),
            Line::Message(head) => {
                let mut diagnostic = with_body(head, body);
                diagnostic.children.append(&mut context);
                match diagnostics.last_mut().filter(|_| diagnostic.level == Level::Note) {
                    Some(parent) => {
                        let own = std::mem::take(&mut diagnostic.children);
                        parent.children.extend([diagnostic].into_iter().chain(own));
                    }
                    None => diagnostics.push(diagnostic),
                }
            }
        }
    }
    (fold(diagnostics), others)
}

pub fn is_from_a_compiler(line: &str) -> bool {
    Line::of(line).is_some()
}

enum Line {
    Message(Diagnostic),
    /// gcc says before a message which function it is in, and what instantiated that.
    Context(Diagnostic),
    Summary,
}

impl Line {
    fn of(line: &str) -> Option<Self> {
        let line = split_target(line.trim()).0;
        let message = of_tool(line).or_else(|| of_compiler(line));
        let is_summary = SUMMARIES.iter().any(|words| line.contains(words));
        match message {
            Some(message) if message.location.is_some() || !is_summary => Some(Self::Message(message)),
            _ if is_summary => Some(Self::Summary),
            _ => context(line).map(Self::Context),
        }
    }
}

/// `ptxas warning : text`, or `ptxas k.ptx, line 3; error   : text`, whose file is gone by now.
fn of_tool(line: &str) -> Option<Diagnostic> {
    let (head, text) = line.split_once(": ")?;
    let (_, rest) = head.split_once(' ').filter(|(tool, _)| TOOLS.contains(tool))?;
    Some(Diagnostic::new(level(rest.rsplit("; ").next()?.trim())?, &readable(text)))
}

/// `k.cu(3): warning #177-D: text`, `k.cu:3:5: error: text [-Wname]` or `g++: error: text`.
fn of_compiler(line: &str) -> Option<Diagnostic> {
    line.match_indices(": ").find_map(|(at, _)| {
        let (origin, (kind, text)) = (&line[..at], line[at + 2..].split_once(": ")?);
        let (kind, code) = match kind.rsplit_once(' ').filter(|(_, code)| code.contains(|c: char| c.is_ascii_digit())) {
            Some((kind, code)) => (kind, Some(code.trim_start_matches('#'))),
            None => (kind, None),
        };
        let (level, place) = (level(kind)?, place(origin));
        let flag = text.strip_suffix(']').and_then(|text| text.rsplit_once(" [")).filter(|it| it.1.starts_with("-W"));
        let (text, code) = flag.map_or((text, code), |(text, flag)| (text, Some(flag)));
        let diagnostic = Diagnostic { code: code.map(str::to_owned), ..Diagnostic::new(level, &readable(text)) };
        (place.is_some() || !origin.contains(' ')).then(|| diagnostic.at(place))
    })
}

/// `k.cu: In function 'f':` or `k.cu:9:5:   required from here`.
fn context(line: &str) -> Option<Diagnostic> {
    if let Some((_, function)) = line.strip_suffix(':').and_then(|line| line.split_once(": In ")) {
        return Some(Diagnostic::new(Level::Note, &format!("in {function}")));
    }
    let (origin, text) = line.split_once(":   ")?;
    Some(Diagnostic::new(Level::Note, text).at(Some(place(origin)?)))
}

fn level(word: &str) -> Option<Level> {
    LEVELS.iter().find(|(name, _)| *name == word).map(|&(_, level)| level)
}

/// From `k.cu(3)`, `k.cu(3,5)`, `k.cu:3` or `k.cu:3:5`.
fn place(origin: &str) -> Option<(&str, u32)> {
    if let Some((path, numbers)) = origin.strip_suffix(')').and_then(|origin| origin.rsplit_once('(')) {
        return Some((path, numbers.split(',').next()?.parse().ok()?));
    }
    fn numbered(text: &str) -> Option<(&str, u32)> {
        text.rsplit_once(':').and_then(|(path, number)| Some((path, number.parse().ok()?)))
    }
    numbered(origin).map(|(path, line)| numbered(path).unwrap_or((path, line)))
}

/// With its symbols demangled.
fn readable(text: &str) -> String {
    let word = |part: &str| {
        let symbol = part.trim_end_matches([' ', '\'']);
        if symbol.starts_with("_Z") { demangle(symbol) + &part[symbol.len()..] } else { part.to_owned() }
    };
    text.trim().split_inclusive([' ', '\'']).map(word).collect()
}

fn indentation(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

fn is_caret(line: &str) -> bool {
    line.contains('^') && line.chars().all(|c| " \t^~".contains(c))
}

/// How many of `lines` go with `head`. Older releases of clang do not indent their excerpt.
fn body_length(head: &str, lines: &[&str]) -> usize {
    let excerpt = if lines.get(1).is_some_and(|line| is_caret(line)) { 2 } else { 0 };
    excerpt + lines[excerpt..].iter().take_while(|line| indentation(line) > indentation(head)).count()
}

/// What follows the margin in `   12 | code`, which the host compilers print.
fn after_margin(line: &str) -> Option<&str> {
    let (margin, rest) = line.split_once('|')?;
    margin.chars().all(|c| c.is_ascii_digit() || c == ' ' || c == '+').then_some(rest)
}

fn with_body(mut diagnostic: Diagnostic, body: &[&str]) -> Diagnostic {
    let at = body.iter().position(|line| is_caret(after_margin(line).unwrap_or(line))).filter(|&at| at > 0);
    if let Some(at) = at {
        let host = after_margin(body[at - 1]).zip(after_margin(body[at]));
        let (excerpt, marks) = host.unwrap_or((body[at - 1], body[at]));
        let column = marks.find('^').unwrap_or_default();
        diagnostic.caret = Some(Caret { excerpt: excerpt.to_owned(), column, is_from_host: host.is_some() });
    }
    let own_path = diagnostic.location.as_ref().map(|location| location.path.to_string_lossy().into_owned());
    for (index, line) in body.iter().enumerate() {
        let is_excerpt = after_margin(line).is_some() || at.is_some_and(|at| (at - 1..=at).contains(&index));
        if !is_excerpt && line.trim() != "detected during:" {
            diagnostic.children.push(note(line.trim(), own_path.as_deref()));
        }
    }
    diagnostic
}

/// nvcc ends a step of an instantiation with `at line 4 of k.cu`, and leaves out the file if it is the message's own.
fn note(text: &str, own_path: Option<&str>) -> Diagnostic {
    let located = || {
        let (text, place) = text.rsplit_once(" at line ")?;
        let (line, path) = place.split_once(" of ").or(own_path.map(|path| (place, path)))?;
        let text = text.replacen("detected during ", "", 1);
        Some(Diagnostic::new(Level::Note, &format!("during {text}")).at(Some((path, line.parse().ok()?))))
    };
    located().unwrap_or_else(|| Diagnostic::new(Level::Note, text))
}
