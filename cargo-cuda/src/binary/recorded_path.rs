//! Source paths as the compiler records them in line info.

use super::bytes::printable;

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

/// Whether `text` ends inside a UTF-8 character.
fn is_cut(text: &[u8]) -> bool {
    let last_start = text.iter().rev().take(4).position(|byte| byte & 0xc0 != 0x80);
    last_start.is_some_and(|back| std::str::from_utf8(&text[text.len() - 1 - back..]).is_err())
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
