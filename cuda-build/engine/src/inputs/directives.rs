//! The `#include`s and line markers in the output of `-E -dI`.

use std::collections::HashSet;
use std::ops::Range;

use cuda_build_formats::bytes::find;

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Directive {
    /// A header was asked for. It need not be entered, if it is guarded.
    Include {
        name: String,
        form: Form,
    },
    /// `offset` is where its text starts.
    Enter {
        path: String,
        is_system: bool,
        offset: usize,
    },
    Leave {
        offset: usize,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    Quoted,
    Angled,
    /// `#include_next` or `__has_include`, for which every folder is taken to be searched.
    Anywhere,
}

/// Lists the directives, and blanks the lines that `-dI` added, which leaves the text of plain `-E`.
pub(crate) fn take(text: &mut [u8]) -> Vec<Directive> {
    let (mut directives, mut from) = (Vec::new(), 0);
    while let Some(found) = find(&text[from..], b"\n#") {
        let start = from + found + 1;
        from = find(&text[start..], b"\n").map_or(text.len(), |length| start + length);
        let line = &mut text[start..from];
        match line {
            [b'#', b' ', .., b'"'] => {}
            [b'#', b' ', ..] => directives.extend(marker(line, start)),
            [b'#', b'i' | b'_', ..] => {
                if let Some(directive) = include(&String::from_utf8_lossy(line)) {
                    directives.push(directive);
                    line.fill(b' ');
                }
            }
            _ => {}
        }
    }
    directives
}

/// From a line such as `# 1 "a.h" 1 3`.
fn marker(line: &[u8], offset: usize) -> Option<Directive> {
    let end = line.iter().rposition(|&byte| byte == b'"')?;
    match &line[end + 1..] {
        [b' ', b'2', ..] => Some(Directive::Leave { offset }),
        [b' ', b'1', rest @ ..] => {
            let path = unescaped(line.get(find(line, b"\"")? + 1..end)?);
            Some(Directive::Enter { path, is_system: !rest.is_empty(), offset })
        }
        _ => None,
    }
}

/// A marker's path is written as a C string. clang writes bytes beyond ASCII in octal.
fn unescaped(mut text: &[u8]) -> String {
    let mut bytes = Vec::new();
    while let Some(at) = find(text, b"\\") {
        bytes.extend_from_slice(&text[..at]);
        let (byte, rest) = match &text[at + 1..] {
            [a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', rest @ ..] => {
                ((a - b'0') * 64 + (b - b'0') * 8 + (c - b'0'), rest)
            }
            [b't', rest @ ..] => (b'\t', rest),
            [byte, rest @ ..] => (*byte, rest),
            [] => (b'\\', &[][..]),
        };
        bytes.push(byte);
        text = rest;
    }
    bytes.extend_from_slice(text);
    String::from_utf8_lossy(&bytes).into_owned()
}

fn include(line: &str) -> Option<Directive> {
    let (word, rest) = line.split_once(' ')?;
    let (name, form) = match rest.split_at_checked(1)? {
        ("\"", rest) => (rest.split_once('"')?.0, Form::Quoted),
        ("<", rest) => (rest.split_once('>')?.0, Form::Angled),
        _ => return None,
    };
    match word {
        "#include" | "#import" | "#__include_macros" => Some(Directive::Include { name: name.to_owned(), form }),
        "#include_next" => Some(Directive::Include { name: name.to_owned(), form: Form::Anywhere }),
        _ => None,
    }
}

/// The parts of a text of this `length` that are in the source itself, or in headers that are picked by their path and by
/// whether they are the system's.
pub(crate) fn ranges(directives: &[Directive], length: usize, picks: &dyn Fn(&str, bool) -> bool) -> Vec<Range<usize>> {
    let (mut ranges, mut is_picked, mut from) = (Vec::new(), vec![true], 0);
    for directive in directives {
        let (Directive::Enter { offset, .. } | Directive::Leave { offset }) = directive else { continue };
        ranges.extend((is_picked.last() != Some(&false)).then_some(from..*offset));
        from = *offset;
        match directive {
            Directive::Enter { path, is_system, .. } => is_picked.push(picks(path, *is_system)),
            _ => _ = is_picked.pop(),
        }
    }
    ranges.push(from..length);
    ranges
}

/// The content of each raw string literal. Text that only looks like one may be among them.
pub(crate) fn raw_strings(text: &[u8]) -> Vec<&[u8]> {
    // Each search for an end that never comes reads all the rest, so none is made twice.
    let (mut strings, mut from, mut missing) = (Vec::new(), 0, HashSet::new());
    while let Some(found) = find(&text[from..], b"R\"") {
        from += found + 2;
        // Most are the ends of plain strings, such as "ERROR".
        let prefix = text[..from - 2].rsplit(|byte| !byte.is_ascii_alphanumeric() && *byte != b'_').next();
        let length = find(&text[from..text.len().min(from + 17)], b"(");
        if let (Some(b"" | b"L" | b"u" | b"U" | b"u8"), Some(length)) = (prefix, length) {
            let (end, content) = ([b")", &text[from..from + length], b"\""].concat(), &text[from + length + 1..]);
            match (!missing.contains(&end)).then(|| find(content, &end)).flatten() {
                Some(length) => strings.push(&content[..length]),
                None => _ = missing.insert(end),
            }
        }
    }
    strings
}

/// Whether a line that [`take`] would blank might be part of a string, as in a kernel's source for NVRTC.
pub(crate) fn may_be_in_a_string(text: &[u8]) -> bool {
    raw_strings(text).iter().any(|string| find(string, b"\n#").is_some())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn includes_are_listed_and_blanked() {
        let lines = "# 0 \"t.cu\"\n#include <n.h> /* clang -E -dI */\n# 4 \"t.cu\"\n# 1 \"caf\\303\\251/\\\"n.h\" 1 3\n\
                     #ident \"x\"\n#include_next \"m.h\"\n# 5 \"t.cu\" 2\n";
        let mut text = lines.as_bytes().to_vec();
        let expected = [
            Directive::Include { name: "n.h".into(), form: Form::Angled },
            Directive::Enter { path: "café/\"n.h".into(), is_system: true, offset: 56 },
            Directive::Include { name: "m.h".into(), form: Form::Anywhere },
            Directive::Leave { offset: 115 },
        ];
        assert_eq!(take(&mut text), expected);
        let left = String::from_utf8(text).unwrap();
        assert!(!left.contains("include") && left.contains("#ident") && left.len() == lines.len());
    }

    #[test]
    fn only_a_whole_prefix_starts_a_raw_string() {
        assert_eq!(raw_strings(br#"f("ERROR"(a)"); u8R"x(b)x"; R"(c)"; R"y(d"#), [b"b", b"c"]);
    }

    #[test]
    fn a_directive_in_a_raw_string_is_noticed() {
        assert!(may_be_in_a_string(b"auto s = R\"x(a)\"\n#include <a.h>\n)x\";"));
        assert!(!may_be_in_a_string(b"auto s = R\"(a)\", t = \"ERROR\";\n#include <a.h>\n"));
    }
}
