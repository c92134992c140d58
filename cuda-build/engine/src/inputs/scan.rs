//! What a source's text says that the preprocessor's output does not.

use cuda_build_toolkit::files::find;

use super::directives::{Form, raw_strings};

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Scan {
    /// The headers that it asks about with `__has_include`. Their absence matters too.
    pub(super) asks_for: Vec<(String, Form)>,
    /// What makes its output depend on more than can be recorded.
    pub(super) gap: Option<&'static str>,
}

/// With these the assembler reads a file of its own accord.
pub(super) const ASSEMBLER_READS: [&str; 3] = [".incbin", ".include \\\"", ".include\\\""];
const UNRECORDED: [&str; 6] = ["__DATE__", "__TIME__", "__TIMESTAMP__", "#embed", "# embed", "__has_embed"];
/// Libraries wrap the operator in macros such as `_CCCL_HAS_INCLUDE`.
const HAS_INCLUDE: [&str; 2] = ["has_include", "HAS_INCLUDE"];

pub(super) fn scan(text: &[u8]) -> Scan {
    match scan_code(text) {
        // Taking comments out is slow in an unoptimised build script, so it is done only where it may matter.
        Scan { gap: Some(_), .. } if raw_strings(text).is_empty() => scan_code(&without_comments(text)),
        scan => scan,
    }
}

fn scan_code(text: &[u8]) -> Scan {
    let gap = UNRECORDED.iter().chain(&ASSEMBLER_READS).find(|word| find(text, word.as_bytes()).is_some());
    let mut scan = Scan { gap: gap.copied(), asks_for: Vec::new() };
    for word in HAS_INCLUDE {
        let mut from = 0;
        while let Some(found) = find(&text[from..], word.as_bytes()) {
            from += found + word.len();
            let after = String::from_utf8_lossy(&text[from..text.len().min(from + 300)]);
            let is_gap = |c: char| c.is_whitespace() || c == '\\';
            let call =
                after.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_').trim_start_matches(is_gap);
            let line = String::from_utf8_lossy(text[..from].rsplit(|&byte| byte == b'\n').next().unwrap_or_default());
            let defined =
                line.split_once("define ").and_then(|(_, rest)| rest.trim_start().split(['(', ' ', '\t']).next());
            let argument = call.strip_prefix('(').map(|rest| rest.trim_start_matches(is_gap));
            let is_blind =
                match argument.map(|text| text.strip_prefix(['<', '"']).and_then(|rest| rest.split_once(['>', '"']))) {
                    Some(Some((name, _))) => {
                        let is_quoted = argument.is_some_and(|text| text.starts_with('"'));
                        scan.asks_for.push((name.to_owned(), if is_quoted { Form::Quoted } else { Form::Angled }));
                        false
                    }
                    // Only a wrapper that is named like the operator has its uses found here.
                    Some(None) => !defined.is_some_and(|name| HAS_INCLUDE.iter().any(|word| name.contains(word))),
                    None => defined.is_some_and(|name| {
                        !HAS_INCLUDE.iter().any(|word| name.contains(word)) && !line.contains("defined")
                    }),
                };
            if is_blind {
                scan.gap = Some("__has_include through a macro");
            }
        }
    }
    scan
}

/// A quote that is not closed ends with its line, so a mistake here keeps a comment and never hides code.
fn without_comments(mut text: &[u8]) -> Vec<u8> {
    let (mut code, mut quote) = (Vec::new(), None);
    loop {
        let (keep, skip) = match (text, quote) {
            ([], _) => return code,
            ([b'/', b'/', ..], None) => (0, find(text, b"\n").unwrap_or(text.len())),
            ([b'/', b'*', rest @ ..], None) => find(rest, b"*/").map_or((1, 0), |length| (0, length + 4)),
            ([b'\\', _, ..], _) => (2, 0),
            ([byte, ..], _) => {
                match (*byte, quote) {
                    (b'"' | b'\'', None) => quote = Some(*byte),
                    _ if *byte == b'\n' || Some(*byte) == quote => quote = None,
                    _ => {}
                }
                (1, 0)
            }
        };
        code.extend_from_slice(&text[..keep]);
        text = &text[keep + skip..];
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn questions_about_headers_are_found() {
        let text =
            b"#if defined(__has_include) && __has_include ( <a/b.h> ) // caf\xe9\r\n#elif X_HAS_INCLUDE(\"c.h\")\n\
                     #define X_HAS_INCLUDE(x) __has_include(x)";
        assert_eq!(
            scan(text),
            Scan { asks_for: vec![("a/b.h".into(), Form::Angled), ("c.h".into(), Form::Quoted)], gap: None }
        );
        for blind in ["#if __has_include(CONFIG)", "#define HAS(x) __has_include(x)", "#define HAS __has_include\n"] {
            assert_eq!(scan(blind.as_bytes()).gap, Some("__has_include through a macro"), "{blind}");
        }
    }

    #[test]
    fn a_comment_does_not_count_and_a_string_does_not_start_one() {
        assert_eq!(scan(b"puts(__TIME__);").gap, Some("__TIME__"));
        assert_eq!(scan(b"// No __TIME__ here.\n/* It's not\n__has_include(X) */ int a;").gap, None);
        assert_eq!(scan(b"puts(\"\\\"/*\"); puts(__DATE__); /* */").gap, Some("__DATE__"));
        assert_eq!(scan(b"R\"(\n/*)\"; asm(\".incbin x\"); /* */").gap, Some(".incbin"));
    }
}
