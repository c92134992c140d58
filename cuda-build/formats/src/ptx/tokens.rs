//! The words and comments of PTX.

use crate::bytes::find;

fn is_name_part(byte: u8) -> bool {
    matches!(byte, b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_' | b'$' | b'%')
}

/// A name, a number or a directive, with any suffixes such as those of `ld.shared.u32` and `%tid.x`.
pub(super) fn word(data: &[u8], at: usize) -> &[u8] {
    &data[at..at + data[at..].iter().take_while(|&&byte| is_name_part(byte) || byte == b'.').count()]
}

/// A NUL ends a line too, since it ends embedded PTX.
pub(super) fn line_end(data: &[u8], at: usize) -> usize {
    let line = &data[at..at + find(&data[at..], b"\n").unwrap_or(data.len() - at)];
    at + find(line, b"\0").unwrap_or(line.len())
}

/// The end of the comment that starts at `at`, if one does.
pub(super) fn comment_end(data: &[u8], at: usize) -> Option<usize> {
    match data.get(at..at + 2)? {
        b"//" => Some(line_end(data, at)),
        b"/*" => Some(find(&data[at + 2..], b"*/").map_or(data.len(), |found| at + found + 4)),
        _ => None,
    }
}

pub(super) fn skip_blanks(data: &[u8], mut at: usize) -> usize {
    loop {
        at += data[at..].iter().take_while(|byte| byte.is_ascii_whitespace()).count();
        match comment_end(data, at) {
            Some(end) => at = end,
            None => return at,
        }
    }
}

/// Where each token that is the identifier `name` ends. An instruction, a directive or a suffix of that spelling is none.
pub fn mentions(text: &[u8], name: &str) -> Vec<usize> {
    let (mut ends, mut from) = (Vec::new(), 0);
    while let Some(found) = find(&text[from..], name.as_bytes()).filter(|_| !name.is_empty()) {
        let start = from + found;
        from = start + name.len();
        let is_whole = !text.get(from).is_some_and(|&byte| is_name_part(byte))
            && !text[..start].last().is_some_and(|&byte| is_name_part(byte) || byte == b'.');
        let line = || text[..start].rsplit(|&byte| byte == b'\n').next().unwrap_or_default();
        ends.extend((is_whole && is_identifier(line(), name, &text[from..])).then_some(from));
    }
    ends
}

/// `before` is the word's line up to it, and `after` all the text after it.
fn is_identifier(before: &[u8], word: &str, after: &[u8]) -> bool {
    let (line, next) = (before.trim_ascii(), after.trim_ascii_start().first().copied().unwrap_or_default());
    let is_text = find(line, b"//").is_some() || line.iter().filter(|&&byte| byte == b'"').count() % 2 == 1;
    if is_text || line.ends_with(b"::") || [&b".loc\t"[..], b".loc "].iter().any(|loc| line.starts_with(loc)) {
        return false;
    }
    // An instruction comes first in its statement, after any label and guard.
    let statement = line.rsplit(|byte| b";{}:".contains(byte)).next().unwrap_or_default().trim_ascii();
    let is_guard = statement.starts_with(b"@") && before.ends_with(b" ") && !statement.contains(&b' ');
    let is_instruction = (statement.is_empty() || is_guard) && !b",:+)}".contains(&next);
    !is_instruction && (word, next) != ("generic", b'(')
}

/// The lines that are neither blank nor comments.
pub fn code_lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|&byte| byte == b'\n')
        .map(<[u8]>::trim_ascii)
        .filter(|line| !line.is_empty() && !line.starts_with(b"//"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_identifier_is_a_mention() {
        // `#` marks the end of each mention.
        let text = ".shared .align 4 .b8 shared#[16];\n.global .u64 p[2] = {x#, generic(generic#)};\n\
                    \t.loc\t1 2 3, function_name f, inlined_at 1 4 5\n\
                    \tmov.u32 %r1, %tid.x; // x tid\n\tld.shared::cta.u32 %r2, [tid#+4];\n\tmov.u32 %r3, ret#;\n\
                    \tadd.s32 %r4, add#, cta#;\n\t@%p1 ret;\n\t{ .reg .pred x#; @x# add.s32 %r1, 1, 1; ret; }\n\
                    \tcall.uni\n\tinlined_at#,\n\t();\n\t.pragma \"x\";\n\tret;\n";
        let (mut ends, plain) = (Vec::new(), text.replace('#', ""));
        for name in ["shared", "x", "tid", "cta", "add", "ret", "generic", "inlined_at", "r1"] {
            ends.extend(mentions(plain.as_bytes(), name));
        }
        ends.sort();
        let mut marked = plain.clone();
        ends.iter().rev().for_each(|&end| marked.insert(end, '#'));
        assert_eq!(marked, text);
    }
}
