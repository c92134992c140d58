//! A report's bytes as lines of UTF-8, in bounded memory.

use std::io::{self, BufRead, Read};

use crate::source::decode_text;

/// A longer line arrives in pieces.
const MAX_LINE_BYTES: u64 = 1 << 20;

/// Reports hold paths as the file system has them, which need not be UTF-8.
pub(super) struct Utf8Lines<R> {
    reader: R,
    raw: Vec<u8>,
    line: String,
    consumed: usize,
}

impl<R: BufRead> Utf8Lines<R> {
    pub(super) fn new(reader: R) -> Self {
        Self { reader, raw: Vec::new(), line: String::new(), consumed: 0 }
    }

    /// The next line with its line break, or an empty one at the end.
    pub(super) fn next_line(&mut self) -> io::Result<&str> {
        self.raw.clear();
        self.reader.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut self.raw)?;
        self.line.clear();
        self.line.push_str(&decode_text(&self.raw));
        self.consumed = 0;
        Ok(&self.line)
    }
}

impl<R: BufRead> BufRead for Utf8Lines<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.consumed == self.line.len() {
            self.next_line()?;
        }
        Ok(&self.line.as_bytes()[self.consumed..])
    }

    fn consume(&mut self, amount: usize) {
        self.consumed += amount;
    }
}

impl<R: BufRead> Read for Utf8Lines<R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let amount = self.fill_buf()?.read(into)?;
        self.consume(amount);
        Ok(amount)
    }
}
