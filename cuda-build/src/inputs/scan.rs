//! What a source's text says that a list of the files it includes does not.

use cuda_build_toolkit::files::find;

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Scan {
    /// The headers that it asks about with `__has_include`. Their absence matters too.
    pub(super) asks_for: Vec<String>,
    /// Whether it asks about a header whose name a macro holds.
    pub(super) asks_blindly: bool,
    /// What makes its output depend on more than the files it includes.
    pub(super) volatile: Option<&'static str>,
}

pub(super) fn volatile(text: &[u8]) -> Option<&'static str> {
    ["__DATE__", "__TIME__", "__TIMESTAMP__", ".incbin"].into_iter().find(|word| find(text, word.as_bytes()).is_some())
}

pub(super) fn scan(text: &[u8]) -> Scan {
    let mut scan = Scan { volatile: volatile(text), ..Scan::default() };
    // Libraries wrap the operator in macros such as `_CCCL_HAS_INCLUDE`.
    for word in [&b"has_include"[..], b"HAS_INCLUDE"] {
        let mut from = 0;
        while let Some(found) = find(&text[from..], word) {
            from += found + word.len();
            let after = String::from_utf8_lossy(&text[from..text.len().min(from + 300)]);
            let call = after.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_').trim_start();
            let Some(argument) = call.strip_prefix('(').map(str::trim_start) else { continue };
            match argument.strip_prefix(['<', '"']).and_then(|rest| rest.split_once(['>', '"'])) {
                Some((name, _)) => scan.asks_for.push(name.to_owned()),
                None => {
                    // Only a wrapper that is named like the operator has its uses found here.
                    let line =
                        String::from_utf8_lossy(text[..from].rsplit(|&byte| byte == b'\n').next().unwrap_or_default());
                    let defined = line.split_once("define ").and_then(|(_, rest)| rest.split('(').next());
                    scan.asks_blindly |= !defined.is_some_and(|name| name.to_lowercase().contains("has_include"));
                }
            }
        }
    }
    scan
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn questions_about_headers_are_found() {
        let text =
            b"#if defined(__has_include) && __has_include ( <a/b.h> ) // caf\xe9\r\n#elif X_HAS_INCLUDE(\"c.h\")\n\
                     #define X_HAS_INCLUDE(x) __has_include(x)";
        assert_eq!(scan(text), Scan { asks_for: vec!["a/b.h".into(), "c.h".into()], ..Scan::default() });
        assert!(scan(b"#if __has_include(CONFIG)").asks_blindly);
        assert!(scan(b"#define HAS(x) __has_include(x)").asks_blindly);
        assert_eq!(scan(b"puts(__TIME__);").volatile, Some("__TIME__"));
    }
}
