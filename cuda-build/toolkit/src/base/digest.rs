//! Content hashes, and the keys made from them.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

/// A BLAKE3 hash.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Digest([u8; 32]);

impl Digest {
    /// The hash that [`bytes`](Self::bytes) gave.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        Some(Self(bytes.try_into().ok()?))
    }

    /// The hash of `bytes`.
    pub fn of(bytes: &[u8]) -> Self {
        Self(blake3::hash(bytes).into())
    }

    /// Reads the file in pieces: compilers and their outputs are large.
    pub fn of_file(path: &Path) -> std::io::Result<Self> {
        Ok(Self(blake3::Hasher::new().update_reader(std::fs::File::open(path)?)?.finalize().into()))
    }

    /// The hash itself.
    pub fn bytes(&self) -> &[u8; 32] {
        &self.0
    }

    /// Enough digits to tell apart the files of one build.
    pub fn short(&self) -> String {
        self.to_string()[..12].to_owned()
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&blake3::Hash::from(self.0).to_hex())
    }
}

impl FromStr for Digest {
    type Err = blake3::HexError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        blake3::Hash::from_hex(text).map(|hash| Self(hash.into()))
    }
}

stored_as_text!(Digest);

/// Hashes a sequence of parts, such that moving a boundary between parts changes the result.
pub struct Key(blake3::Hasher);

impl Key {
    /// Keys made for different purposes, or by different releases of this crate, never meet.
    pub fn new(purpose: &str) -> Self {
        let mut key = Self::lasting(purpose);
        key.text(env!("CARGO_PKG_VERSION"));
        key
    }

    /// A key that every release makes alike.
    pub fn lasting(purpose: &str) -> Self {
        let mut key = Self(blake3::Hasher::new());
        key.text(purpose);
        key
    }

    /// Adds a part.
    pub fn bytes(&mut self, part: &[u8]) -> &mut Self {
        self.0.update(&(part.len() as u64).to_le_bytes()).update(part);
        self
    }

    /// Adds a text.
    pub fn text(&mut self, part: &str) -> &mut Self {
        self.bytes(part.as_bytes())
    }

    /// Adds a list of texts.
    pub fn texts(&mut self, parts: &[String]) -> &mut Self {
        self.bytes(&(parts.len() as u64).to_le_bytes());
        parts.iter().fold(self, |key, part| key.text(part))
    }

    /// Adds a path.
    pub fn path(&mut self, part: &Path) -> &mut Self {
        self.bytes(part.as_os_str().as_encoded_bytes())
    }

    /// Adds another hash.
    pub fn digest(&mut self, part: Digest) -> &mut Self {
        self.bytes(part.bytes())
    }

    /// The hash of the parts so far.
    pub fn finish(&self) -> Digest {
        Digest(self.0.finalize().into())
    }
}
