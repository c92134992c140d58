//! One image: machine code, PTX or LTO IR for one architecture, and how it is stored.

use std::borrow::Cow;
use std::io::Read;
use std::ops::Range;

use serde::Serialize;

use crate::arch::Arch;
use crate::bytes::Malformed;

/// The most that one image may unpack to. The largest in cuBLAS is a few tens of MiB.
pub const MAX_IMAGE_BYTES: u64 = 1 << 30;

/// What an image holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Sass,
    Ptx,
    Lto,
    /// A kind that a later toolkit added. It is listed, and never pruned.
    Other,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Sass => "sass",
            Self::Ptx => "ptx",
            Self::Lto => "lto",
            Self::Other => "other",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Compression {
    None,
    Lz4,
    Zstd,
}

/// How hard to compress.
#[derive(Clone, Copy)]
pub(super) enum Effort {
    Quick,
    /// About as `nvcc --compress-mode=size`.
    Thorough,
}

impl Compression {
    pub(super) fn pack(self, data: &[u8], effort: Effort) -> Vec<u8> {
        match (self, effort) {
            (Self::None, _) => data.to_vec(),
            (Self::Lz4, _) => lz4_flex::block::compress(data),
            (Self::Zstd, effort) => {
                let level = if matches!(effort, Effort::Quick) { 3 } else { 19 };
                zstd::bulk::compress(data, level).expect("the level is valid, and zstd sizes its own buffer")
            }
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Lz4 => "lz4",
            Self::Zstd => "zstd",
        }
    }
}

/// A kind and an architecture, written as nvcc's `code=` is: `sm_90a`, `compute_90`, `lto_80`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Target {
    pub kind: Kind,
    pub arch: Arch,
}

impl std::fmt::Display for Target {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let prefix = match self.kind {
            Kind::Sass | Kind::Other => "sm",
            Kind::Ptx => "compute",
            Kind::Lto => "lto",
        };
        write!(f, "{prefix}_{}", self.arch.short_name())
    }
}

impl Serialize for Target {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// An image, borrowed from the file that holds it.
#[derive(Debug, Clone)]
pub struct Image<'a> {
    pub target: Target,
    /// For PTX, the ISA version.
    pub version: (u32, u32),
    /// The source's name as the container records it, which nvcc does along with line info.
    pub identifier: Option<String>,
    /// For PTX, the options that the driver compiles it with.
    pub options: Option<String>,
    /// Its bytes in the file. Images compressed together divide theirs by unpacked size.
    pub stored_bytes: u64,
    pub payload: Payload<'a>,
    /// Its part of the unpacked payload.
    pub(super) window: Range<usize>,
}

/// Stored bytes, which hold one image or a group of them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Payload<'a> {
    pub compression: Compression,
    pub(super) stored: &'a [u8],
    pub(super) unpacked_len: usize,
}

impl<'a> Payload<'a> {
    pub(super) fn plain(stored: &'a [u8]) -> Self {
        Self { compression: Compression::None, stored, unpacked_len: stored.len() }
    }

    fn unpack(&self) -> Result<Cow<'a, [u8]>, Malformed> {
        let broken = |cause: &dyn std::fmt::Display| {
            Malformed::new(format!("its {} data is corrupt: {cause}", self.compression.name()))
        };
        let unpacked = match self.compression {
            Compression::None => return Ok(Cow::Borrowed(self.stored)),
            Compression::Lz4 => {
                lz4_flex::block::decompress(self.stored, self.unpacked_len).map_err(|error| broken(&error))?
            }
            Compression::Zstd => {
                // The buffer grows with the data, so that a false size in the header cannot cause a large allocation.
                let mut unpacked = Vec::new();
                zstd::Decoder::with_buffer(self.stored)
                    .map_err(|error| broken(&error))?
                    .single_frame()
                    .take(self.unpacked_len as u64 + 1)
                    .read_to_end(&mut unpacked)
                    .map_err(|error| broken(&error))?;
                unpacked
            }
        };
        if unpacked.len() != self.unpacked_len {
            return Err(broken(&format_args!(
                "it does not unpack to the {} bytes that its header gives",
                self.unpacked_len
            )));
        }
        Ok(Cow::Owned(unpacked))
    }
}

impl<'a> Image<'a> {
    /// An image that stands alone, with no container around it.
    pub(super) fn bare(target: Target, version: (u32, u32), data: &'a [u8]) -> Self {
        Self {
            target,
            version,
            identifier: None,
            options: None,
            stored_bytes: data.len() as u64,
            payload: Payload::plain(data),
            window: 0..data.len(),
        }
    }

    pub fn unpacked_bytes(&self) -> u64 {
        self.window.len() as u64
    }

    /// How many bytes opening this image has to decompress.
    pub fn cost_to_open(&self) -> u64 {
        let is_packed = self.is_readable() && self.payload.compression != Compression::None;
        if is_packed { self.payload.unpacked_len as u64 } else { 0 }
    }

    /// Whether [`Self::contents`] can tell what it holds.
    pub fn is_readable(&self) -> bool {
        matches!(self.target.kind, Kind::Sass | Kind::Ptx)
    }

    /// The image as its container would hold it uncompressed, padding included.
    pub(super) fn padded_data(&self) -> Result<Cow<'a, [u8]>, Malformed> {
        Ok(match self.payload.unpack().map_err(|error| self.add_context(error))? {
            Cow::Borrowed(all) => Cow::Borrowed(&all[self.window.clone()]),
            Cow::Owned(all) if all.len() == self.window.len() => Cow::Owned(all),
            Cow::Owned(all) => Cow::Owned(all[self.window.clone()].to_vec()),
        })
    }

    /// The image as a file of its own: a cubin, or PTX text. LTO IR is obfuscated, and comes as stored.
    pub fn data(&self) -> Result<Cow<'a, [u8]>, Malformed> {
        match self.target.kind {
            Kind::Lto | Kind::Other => Ok(Cow::Borrowed(self.payload.stored)),
            Kind::Sass => self.padded_data(),
            Kind::Ptx => Ok(match self.padded_data()? {
                Cow::Borrowed(text) => Cow::Borrowed(crate::bytes::until_nul(text)),
                Cow::Owned(mut text) => {
                    text.truncate(crate::bytes::until_nul(&text).len());
                    Cow::Owned(text)
                }
            }),
        }
    }

    /// Equal for two images that hold the same code, stored in the same way.
    pub fn identity(&self) -> (Target, usize, &'a [u8]) {
        (self.target, self.window.start, self.payload.stored.trim_ascii())
    }

    pub(super) fn add_context(&self, error: Malformed) -> Malformed {
        error.within(format_args!("the {} image", self.target))
    }
}
