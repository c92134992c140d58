//! GPU threads and error codes, as both compute-sanitizer and cuda-gdb print them.

use std::fmt;

use serde::Serialize;

/// A thread of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Thread {
    pub block: [u32; 3],
    pub thread: [u32; 3],
}

impl Thread {
    /// Sorts threads as CUDA numbers them: by block, and with x running fastest.
    pub fn rank(&self) -> [u32; 6] {
        let ([bx, by, bz], [x, y, z]) = (self.block, self.thread);
        [bz, by, bx, z, y, x]
    }
}

impl fmt::Display for Thread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ([bx, by, bz], [x, y, z]) = (self.block, self.thread);
        write!(f, "thread ({x},{y},{z}) of block ({bx},{by},{bz})")
    }
}

/// Reads the first `(1,2,3)` that follows `label`.
pub fn triple_after(text: &str, label: &str) -> Option<[u32; 3]> {
    let inside = text.split_once(label)?.1.trim_start().strip_prefix('(')?.split_once(')')?.0;
    let parts: Option<Vec<u32>> = inside.split(',').map(|part| part.parse().ok()).collect();
    parts?.try_into().ok()
}

/// Whether `code` is one that a faulting kernel leaves, and every later call returns.
pub fn is_sticky_code(code: u32) -> bool {
    matches!(code, 700 | 702 | 710 | 714..=719)
}
