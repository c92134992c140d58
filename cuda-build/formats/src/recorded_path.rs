//! Source paths as the compiler records them in line info.

use crate::bytes::printable;

/// The path that line info means.
///
/// PTX writes each byte outside ASCII as an octal escape, and ptxas copies those into the cubin as they are.
/// It also takes the last backslash for a folder's end, so that `ï` in a file's name becomes `\303/257`.
pub fn decode(mut recorded: &[u8]) -> String {
    let mut path = Vec::new();
    loop {
        let (byte, len) = match *recorded {
            [lead @ (b'\\' | b'/'), a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', ..]
                if lead == b'\\' || is_cut(&path) =>
            {
                ((a - b'0') << 6 | (b - b'0') << 3 | (c - b'0'), 4)
            }
            [b'\\', byte @ (b'\\' | b'"'), ..] => (byte, 2),
            [byte, ..] => (byte, 1),
            [] => return printable(&path),
        };
        path.push(byte);
        recorded = &recorded[len..];
    }
}

/// The paths that one of NVIDIA's tools may mean by `reported`, if it holds what is left of octal escapes.
///
/// For `é`, cuda-gdb prints `\303\251`, the sanitizer and ncu `/303/251`, and host line tables `303251`.
/// Such digits can be a real name, and the slash before them a real one, so only the file system can decide.
pub fn guesses(reported: &str) -> Vec<String> {
    const MAX_GUESSES: usize = 64;
    let (mut guesses, mut rest, mut is_changed) = (vec![String::new()], reported, false);
    while let Some(first) = rest.chars().next() {
        let (character, after) = escaped_character(rest).unwrap_or((first, &rest[first.len_utf8()..]));
        is_changed |= character != first;
        if character != first && first == '/' && guesses.len() < MAX_GUESSES {
            guesses.extend(guesses.clone().into_iter().map(|guess| guess + "/"));
        }
        guesses.iter_mut().for_each(|guess| guess.push(character));
        rest = after;
    }
    if is_changed { guesses } else { Vec::new() }
}

/// The character outside ASCII whose bytes start `text` in octal, and the rest of the text.
fn escaped_character(mut text: &str) -> Option<(char, &str)> {
    let mut bytes = Vec::new();
    while bytes.len() < 4 {
        let (digits, rest) = text.strip_prefix(['/', '\\']).unwrap_or(text).split_at_checked(3)?;
        bytes.push(u8::from_str_radix(digits, 8).ok().filter(|byte| !byte.is_ascii())?);
        text = rest;
        if let Ok(character) = std::str::from_utf8(&bytes) {
            return Some((character.chars().next()?, text));
        }
    }
    None
}

/// Whether `text` ends inside a UTF-8 character.
fn is_cut(text: &[u8]) -> bool {
    let last_start = text.iter().rev().take(4).position(|byte| byte & 0xc0 != 0x80);
    last_start.is_some_and(|back| std::str::from_utf8(&text[text.len() - 1 - back..]).is_err())
}

/// PTX writes each byte beyond ASCII in octal.
pub fn in_ptx(name: &[u8]) -> String {
    let mut text = String::new();
    for &byte in name {
        if byte.is_ascii() { text.push(char::from(byte)) } else { text.push_str(&format!("\\{byte:o}")) }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_are_undone_and_folders_are_left_alone() {
        assert_eq!(decode(br"/\303\251/200/na\303/257ve.cu"), "/é/200/naïve.cu");
        assert_eq!(decode(br"/a/\346\240/270.cu"), "/a/核.cu");
        assert_eq!(decode(br#"C:\\src\k \"1\".cu"#), r#"C:\src\k "1".cu"#);
    }
}
