//! The little that is read from the text of C++ sources. The compiler is asked for all else.

use std::path::Path;

/// A file's text, or none.
pub(crate) fn read(path: &Path) -> String {
    String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into_owned()
}

/// Where `word` stands in `text` as a whole identifier.
pub(crate) fn places<'a>(text: &'a str, word: &'a str) -> impl Iterator<Item = usize> + 'a {
    let is_in_word = |c: char| c.is_alphanumeric() || c == '_';
    let is_whole =
        move |at: &usize| !text[..*at].ends_with(is_in_word) && !text[at + word.len()..].starts_with(is_in_word);
    text.match_indices(word).map(|(at, _)| at).filter(is_whole)
}

pub(crate) fn without_comments(mut text: &str) -> String {
    let mut code = String::new();
    while let Some(at) = text.find('/') {
        code += &text[..at];
        text = match &text[at..] {
            rest if rest.starts_with("//") => &rest[rest.find('\n').unwrap_or(rest.len())..],
            rest if rest.starts_with("/*") => rest[2..].split_once("*/").map_or("", |(_, rest)| rest),
            rest => &rest[1..],
        };
        code.push(' ');
    }
    code + text
}

/// Whether `code` has the body of a kernel template of this name.
pub(crate) fn defines_kernel_template(code: &str, name: &str) -> bool {
    places(code, name).any(|at| {
        let (before, after) = (code[..at].rsplit([';', '{', '}']).next().unwrap_or_default(), &code[at + name.len()..]);
        let has_body = after.find([';', '{']).is_some_and(|end| after[end..].starts_with('{'));
        let has = |word: &str| places(before, word).next().is_some();
        has("template") && has("__global__") && after.trim_start().starts_with('(') && has_body
    })
}

/// The names in its `#include` lines.
pub(crate) fn includes(code: &str) -> impl Iterator<Item = &str> {
    code.lines().filter_map(|line| {
        let rest =
            line.trim_start_matches(['\u{feff}', ' ', '\t']).strip_prefix('#')?.trim_start().strip_prefix("include")?;
        rest.split(['"', '<', '>']).nth(1)
    })
}

/// The doc comment of the declaration that has `name` on this line, counted from 1.
#[cfg(feature = "bindings")]
pub(crate) fn doc_comment(text: &str, line: usize, name: &str) -> Option<String> {
    let mut lines = Vec::from_iter(text.trim_start_matches('\u{feff}').lines().take(line).map(str::trim));
    let own = lines.pop().filter(|own| lines.len() + 1 == line && places(own, name).next().is_some())?;
    // An earlier declaration on the same line has the comment.
    if own[..places(own, name).next()?].contains([';', '}']) && !own.starts_with('}') {
        return None;
    }
    let is_same_declaration = |line: &&str| {
        !line.is_empty() && !line.starts_with("//") && !line.starts_with('#') && !line.ends_with([';', '{', '}', '/'])
    };
    lines.truncate(lines.len() - lines.iter().rev().take_while(|line| is_same_declaration(line)).count());
    let comment = match lines.last()?.ends_with("*/") {
        true => {
            let block = lines[lines.iter().rposition(|line| line.contains("/*"))?..].join("\n");
            let inside = block.strip_prefix("/**").or(block.strip_prefix("/*!"))?.strip_suffix("*/")?;
            Vec::from_iter(inside.lines().map(|line| line.trim_start_matches('*').trim().to_owned()))
        }
        false => {
            let marked = lines.iter().rev().map_while(|line| line.strip_prefix("///").or(line.strip_prefix("//!")));
            let mut comment = Vec::from_iter(marked.map(|line| line.trim_start_matches('/').trim().to_owned()));
            comment.reverse();
            comment
        }
    };
    Some(comment.join("\n").trim().to_owned()).filter(|comment| !comment.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_body_defines_a_template() {
        let defines = |text: &str| defines_kernel_template(&without_comments(text), "k");
        assert!(defines("int a; template <class T>\n__global__ void __launch_bounds__(64) k (T* x /* ; */) {}"));
        assert!(!defines("template <class T> __global__ void k(T* x);\nvoid go() { k(1); }"));
        assert!(!defines(
            "// template <class T> __global__ void k(T* x) {}\ntemplate <class T> __global__ void k2() {}"
        ));
    }

    #[cfg(feature = "bindings")]
    #[test]
    fn a_doc_comment_is_the_one_just_above() {
        let text = "/// One.\r\n/// Two.\r\ntemplate <int N>\r\nvoid a() {} void e();\n// Plain.\nvoid b();\n/**\n * Block.\n */\nstruct c {};\nvoid d();";
        let found = [(4, "a"), (4, "e"), (6, "b"), (10, "c"), (11, "d"), (4, "c"), (99, "d")]
            .map(|(line, name)| doc_comment(text, line, name));
        assert_eq!(found.map(Option::unwrap_or_default), ["One.\nTwo.", "", "", "Block.", "", "", ""]);
    }
}
