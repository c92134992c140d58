//! Compiling one source as groups of kernels: cutting its text, joining the groups' PTX, and mending the linked cubin.

mod contents;
mod cubin;
mod group;
mod join;
mod ptx;
mod rewrite;
mod source;

pub(crate) use rewrite::rewrite;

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

/// Where the line that holds `at` ends, before its line feed.
fn line_end(text: &[u8], at: usize) -> usize {
    find(&text[at..], b"\n").map_or(text.len(), |length| at + length)
}
