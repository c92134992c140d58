//! Searching bytes and reading fields from them, and the error for data that is not as it should be.

use std::fmt;

/// What is wrong with a file that is cut, corrupt, or beyond a limit.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Malformed(String);

impl Malformed {
    pub(crate) fn new(what: impl Into<String>) -> Self {
        Self(what.into())
    }

    /// Says where the fault lies, outermost place first.
    #[cfg(feature = "programs")]
    pub(crate) fn within(self, place: impl fmt::Display) -> Self {
        Self(format!("{place}: {}", self.0))
    }
}

impl fmt::Display for Malformed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl From<object::Error> for Malformed {
    fn from(error: object::Error) -> Self {
        Self(error.to_string())
    }
}

fn array<const N: usize>(data: &[u8], at: usize) -> Option<[u8; N]> {
    data.get(at..)?.first_chunk().copied()
}

pub(crate) fn u16_at(data: &[u8], at: usize) -> Option<u16> {
    array(data, at).map(u16::from_le_bytes)
}

pub(crate) fn u32_at(data: &[u8], at: usize) -> Option<u32> {
    array(data, at).map(u32::from_le_bytes)
}

pub(crate) fn u64_at(data: &[u8], at: usize) -> Option<u64> {
    array(data, at).map(u64::from_le_bytes)
}

/// The `len` bytes at `at`, where both numbers come from the file and may be out of range.
pub(crate) fn slice(data: &[u8], at: u64, len: u64) -> Option<&[u8]> {
    data.get(usize::try_from(at).ok()?..)?.get(..usize::try_from(len).ok()?)
}

/// Overwrites the bytes at `at`, which the caller has already read from.
#[cfg(feature = "programs")]
pub(crate) fn put<const N: usize>(data: &mut [u8], at: usize, value: [u8; N]) {
    data[at..at + N].copy_from_slice(&value);
}

/// `ranges` in order, with those that touch or overlap joined.
#[cfg(feature = "programs")]
pub(crate) fn merged(mut ranges: Vec<std::ops::Range<usize>>) -> Vec<std::ops::Range<usize>> {
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, last| {
        let joins = next.start <= last.end;
        last.end = if joins { last.end.max(next.end) } else { last.end };
        joins
    });
    ranges
}

#[cfg(feature = "programs")]
pub(crate) fn until_nul(data: &[u8]) -> &[u8] {
    &data[..find(data, b"\0").unwrap_or(data.len())]
}

/// A name from a file, made safe to print: control characters cannot reach the terminal.
pub fn printable(name: &[u8]) -> String {
    String::from_utf8_lossy(name).replace(char::is_control, "\u{fffd}")
}

/// A text without its byte order mark. `None` if it holds a NUL, as UTF-16 does, which no compiler here reads.
pub fn text(content: &[u8]) -> Option<&[u8]> {
    find(content, b"\0").is_none().then(|| without_bom(content))
}

/// What follows the byte order mark that some editors put before UTF-8.
pub fn without_bom(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)
}

/// Where `needle` first occurs. A loop written here would be unoptimised, and too slow for megabytes of headers.
pub fn find(haystack: &[u8], needle: &[u8]) -> Option<usize> {
    #[cfg(unix)]
    {
        // SAFETY: both pointers are valid for the lengths given, and `memmem` only reads.
        let found =
            unsafe { libc::memmem(haystack.as_ptr().cast(), haystack.len(), needle.as_ptr().cast(), needle.len()) };
        (!found.is_null()).then(|| found as usize - haystack.as_ptr() as usize)
    }
    #[cfg(not(unix))]
    haystack.windows(needle.len()).position(|window| window == needle)
}

/// `content` with `new` in place of each `old`, which must not be empty.
pub fn replaced(mut content: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    let mut result = Vec::new();
    while let Some(at) = find(content, old) {
        result.extend_from_slice(&content[..at]);
        result.extend_from_slice(new);
        content = &content[at + old.len()..];
    }
    result.extend_from_slice(content);
    result
}

/// A number of bytes, such as `96K` or `1.5 GiB`. The units are powers of 1024.
pub fn parse_size(text: &str) -> Option<u64> {
    let lower = text.trim().to_ascii_lowercase();
    let (number, unit) = lower.split_at(lower.find(|c: char| c.is_ascii_alphabetic()).unwrap_or(lower.len()));
    let shift = match unit.trim_end_matches("ib").trim_end_matches('b') {
        "" => Some(0),
        "k" => Some(10),
        "m" => Some(20),
        "g" => Some(30),
        "t" => Some(40),
        _ => None,
    };
    Some((number.trim().parse::<f64>().ok().filter(|number| *number >= 0.0)? * (1u64 << shift?) as f64) as u64)
}
