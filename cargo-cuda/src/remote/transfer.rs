//! The bytes of one request, counted as they move.

use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

/// Of an entry, compressed or not.
pub(super) const MOST_BYTES: u64 = 1 << 30;

/// bazel-remote takes any content under this folder, by a name of 64 digits.
pub(super) const ENTRIES: &str = "ac";

/// The error is for the user, and has no secret.
pub(super) type Result<T> = std::result::Result<T, String>;

/// How far a request has got.
pub(super) struct Progress {
    pub moved: Arc<AtomicU64>,
    /// No further try starts after this.
    pub deadline: Instant,
}

pub(super) struct Counted<'a, R>(pub R, pub &'a Progress);

impl<R: Read> Read for Counted<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&count| _ = self.1.moved.fetch_add(count as u64, Ordering::Relaxed))
    }
}

/// The content and its size, or only the size of what is said to be too large.
pub(super) fn read_entry(source: impl Read, said: Option<u64>, progress: &Progress) -> io::Result<(Vec<u8>, u64)> {
    let mut data = Vec::new();
    match said {
        Some(bytes) if bytes > MOST_BYTES => Ok((data, bytes)),
        _ => Counted(source.take(MOST_BYTES + 1), progress).read_to_end(&mut data).map(|bytes| (data, bytes as u64)),
    }
}
