//! Compiling one source as groups of kernels: cutting its text, joining the groups' PTX, and mending the linked cubin.
//!
//! Nothing here runs a program.

pub(crate) mod contents;
pub(crate) mod cubin;
pub(crate) mod group;
pub(crate) mod join;
pub(crate) mod ptx;
pub(crate) mod source;

use cuda_build_formats::bytes::find;

/// The error is the reason to compile the source whole.
pub(crate) type OrWhole<T> = Result<T, &'static str>;

pub(crate) const MOST_GROUPS: usize = 32;

/// What a kernel of another group has in place of its body. It shows in the PTX.
const ELSEWHERE: &str = "// in another group";

fn has(text: &[u8], part: &str) -> bool {
    find(text, part.as_bytes()).is_some()
}

fn is_name_part(byte: u8) -> bool {
    matches!(byte, b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_' | b'$' | 0x80..)
}

/// Where each mention of `name` as a whole word ends.
fn mentions(text: &[u8], name: &[u8]) -> Vec<usize> {
    let (mut ends, mut from) = (Vec::new(), 0);
    while let Some(found) = find(&text[from..], name).filter(|_| !name.is_empty()) {
        let start = from + found;
        from = start + name.len();
        if !(start > 0 && is_name_part(text[start - 1]) || from < text.len() && is_name_part(text[from])) {
            ends.push(from);
        }
    }
    ends
}

/// Where the line that holds `at` ends, before its line feed.
fn line_end(text: &[u8], at: usize) -> usize {
    find(&text[at..], b"\n").map_or(text.len(), |length| at + length)
}
