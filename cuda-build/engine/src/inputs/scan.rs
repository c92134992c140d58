//! What a source's text says that the preprocessor's output does not.

use cuda_build_formats::bytes::find;

use super::directives::{Form, raw_strings};

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Scan {
    /// The headers that it asks about with `__has_include`. Their absence matters too.
    pub(super) asks_for: Vec<(String, Form)>,
    /// What makes its output depend on more than can be recorded.
    pub(super) uncacheable: Option<&'static str>,
}

/// With these the assembler reads a file of its own accord.
pub(super) const ASSEMBLER_READS: [&str; 4] = [".incbin", ".include \"", ".include \\\"", ".include\\\""];
const UNRECORDED: [&str; 4] = ["__DATE__", "__TIME__", "__TIMESTAMP__", "__has_embed"];
/// Libraries wrap the operator in macros such as `_CCCL_HAS_INCLUDE`.
const HAS_INCLUDE: [&str; 2] = ["has_include", "HAS_INCLUDE"];

pub(super) fn scan(text: &[u8]) -> Scan {
    match scan_code(text) {
        // Taking comments out is slow in an unoptimised build script, so it is done only where it may matter.
        Scan { uncacheable: Some(_), .. } if raw_strings(text).is_empty() => scan_code(&without_comments(text)),
        scan => scan,
    }
}

/// The header of each `#include`, whether or not it is reached. `None` stands for one that a macro names.
pub(super) fn includes(text: &[u8]) -> Vec<Option<(String, Form)>> {
    let include = |(before, after): (String, String)| {
        let start = before.trim_end().strip_suffix('#')?.trim_start_matches('\u{feff}').trim();
        let rest = after.strip_prefix("_next").unwrap_or(&after).trim_start();
        let name = rest.strip_prefix(['<', '"']).and_then(|rest| rest.split_once(['>', '"']));
        let form = if rest.starts_with('"') { Form::Quoted } else { Form::Angled };
        (name.is_some() || start.is_empty()).then(|| name.map(|(name, _)| (name.to_owned(), form)))
    };
    surroundings(text, "include").into_iter().filter_map(include).collect()
}

fn scan_code(text: &[u8]) -> Scan {
    let gap = UNRECORDED.iter().chain(&ASSEMBLER_READS).find(|word| find(text, word.as_bytes()).is_some());
    let mut scan = Scan { uncacheable: gap.copied(), asks_for: Vec::new() };
    let mut rest = text;
    while let Some(at) = find(rest, b"embed") {
        if rest[..at].trim_ascii_end().ends_with(b"#") && !rest.get(at + 5).is_some_and(u8::is_ascii_alphanumeric) {
            scan.uncacheable = Some("#embed");
        }
        rest = &rest[at + 5..];
    }
    for (before, after) in HAS_INCLUDE.iter().flat_map(|word| surroundings(text, word)) {
        let is_name_part = |c: char| c.is_ascii_alphanumeric() || c == '_';
        // Of the macro in whose body this is: its name, and what follows that.
        let definition = before.replace('\t', " ").split_once("define ").map(|(_, rest)| rest.trim_start().to_owned());
        let definition = definition.as_ref().map(|text| text.split_at(text.find(|c| !is_name_part(c)).unwrap_or(0)));
        let is_wrapper = definition.is_some_and(|(name, _)| HAS_INCLUDE.iter().any(|word| name.contains(word)));
        let has_parameters = definition.is_some_and(|(_, rest)| rest.starts_with('('));

        let mut call = after.trim_start_matches(is_name_part).trim_start();
        while let Some((_, rest)) = call.strip_prefix("/*").and_then(|comment| comment.split_once("*/")) {
            call = rest.trim_start();
        }
        let is_blind = match call.strip_prefix('(').map(str::trim_start) {
            // This is the name of the macro that is being defined.
            _ if definition.is_some_and(|(name, _)| name.is_empty()) => false,
            Some(argument) => match argument.strip_prefix(['<', '"']).and_then(|rest| rest.split_once(['>', '"'])) {
                Some((name, _)) => {
                    let form = if argument.starts_with('"') { Form::Quoted } else { Form::Angled };
                    scan.asks_for.push((name.to_owned(), form));
                    // A parameter is replaced between angle brackets too.
                    has_parameters && form == Form::Angled
                }
                // Only a wrapper that is named like the operator has its uses found here.
                None => !(is_wrapper && has_parameters),
            },
            None => definition.is_some() && !is_wrapper && !before.contains("defined"),
        };
        if is_blind {
            scan.uncacheable = Some("__has_include through a macro");
        }
    }
    scan
}

/// For each `word` in `text`, its line up to there and some of what follows, with continued lines joined.
fn surroundings(text: &[u8], word: &str) -> Vec<(String, String)> {
    let joined = |part: &[u8]| String::from_utf8_lossy(part).replace("\\\r\n", "").replace("\\\n", "");
    let (mut all, mut from) = (Vec::new(), 0);
    while let Some(found) = find(&text[from..], word.as_bytes()) {
        let (at, mut start) = (from + found, from + found);
        while start > 0 && (text[start - 1] != b'\n' || matches!(text[..start - 1], [.., b'\\'] | [.., b'\\', b'\r'])) {
            start -= 1;
        }
        from = at + word.len();
        all.push((joined(&text[start..at]), joined(&text[from..text.len().min(from + 300)])));
    }
    all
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
            Scan { asks_for: vec![("a/b.h".into(), Form::Angled), ("c.h".into(), Form::Quoted)], uncacheable: None }
        );
        for blind in [
            "#if __has_include(CONFIG)",
            "#if __has_include /* why */ (CONFIG)",
            "#define HAS(x) __has_include(x)",
            "#define HAS(x) __has_include(<x.h>)",
            "#define HAS __has_include\n",
            "#define\tHAS \\\r\n  __has_include\n",
            "#define X_HAS_INCLUDE __has_include(CONFIG)",
        ] {
            assert_eq!(scan(blind.as_bytes()).uncacheable, Some("__has_include through a macro"), "{blind}");
        }
    }

    #[test]
    fn includes_are_listed_as_they_are_written() {
        let text = b"\xef\xbb\xbf#include <a.h>\r\n # include\"b c.h\"\n// An #include guard\n#\tinclude CONFIG\n";
        assert_eq!(includes(text), [Some(("a.h".into(), Form::Angled)), Some(("b c.h".into(), Form::Quoted)), None]);
    }

    #[test]
    fn a_comment_does_not_count_and_a_string_does_not_start_one() {
        assert_eq!(scan(b"puts(__TIME__);").uncacheable, Some("__TIME__"));
        assert_eq!(scan(b"// No __TIME__ here.\n/* It's not\n__has_include(X) */ int a;").uncacheable, None);
        assert_eq!(scan(b"puts(\"\\\"/*\"); puts(__DATE__); /* */").uncacheable, Some("__DATE__"));
        assert_eq!(scan(b"#\t embed <a.bin>").uncacheable, Some("#embed"));
        assert_eq!(scan(b"asm(R\"(.include \"a.s\")\");").uncacheable, Some(".include \""));
        assert_eq!(scan(b"R\"(\n/*)\"; asm(\".incbin x\"); /* */").uncacheable, Some(".incbin"));
    }
}
