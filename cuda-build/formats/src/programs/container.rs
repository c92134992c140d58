//! The fatbin container: a header, then one entry for each image or group of images.
//!
//! ```text
//! container  0x00 u32 magic   0x04 u16 version   0x06 u16 header size   0x08 u64 size of the entries
//! entry      0x00 u16 kind    0x04 u32 header size        0x08 u64 payload size
//!            0x10 u32 compressed size                     0x14 u32 offset of the extra block
//!            0x18 u16 minor, u16 major version            0x1c u32 architecture
//!            0x20 u32 offset, u32 length of the name      0x28 u64 flags    0x38 u64 unpacked size
//! ```
//!
//! An image's extra block is an offset and a length: for PTX, those of its compiler options.
//! A group's (`nvcc --concat`) is a count, a size, and its members' entry headers, each of which
//! has its offset in the unpacked payload where an entry has its header size.

use rayon::prelude::*;
use zstd::zstd_safe::get_frame_content_size;

use super::image::{Compression, Effort, Image, Kind, MAX_IMAGE_BYTES, Payload, Target};
use crate::arch::{Arch, Variant};
use crate::bytes::{Malformed, printable, put, slice, u16_at, u32_at, u64_at, until_nul};
use crate::fatbin::{self, HEADER_BYTES, SIGNATURE};

const ENTRY_BYTES: usize = 64;

const KIND_PTX: u16 = 1;
const KIND_SASS: u16 = 2;
const KIND_LTO: u16 = 8;
const KIND_GROUP: u16 = 0x100;

const FLAG_LZ4: u64 = 0x2000;
const FLAG_ZSTD: u64 = 0x8000;
const FLAG_SPECIFIC: u64 = 0x10_0000;
const FLAG_FAMILY: u64 = 0x20_0000;

/// LZ4 spends at least one byte on every 255 that it yields.
const MAX_LZ4_RATIO: u64 = 256;

/// A parsed container.
#[derive(Debug)]
pub(super) struct Container<'a> {
    pub bytes: &'a [u8],
    entries: Vec<Entry<'a>>,
}

#[derive(Debug)]
struct Entry<'a> {
    bytes: &'a [u8],
    /// One image, or a group's, each with its own header.
    images: Vec<(Header<'a>, Image<'a>)>,
}

/// An entry header of at least [`ENTRY_BYTES`].
#[derive(Debug, Clone, Copy)]
struct Header<'a>(&'a [u8]);

/// Whether `data` starts with a container and a first entry, as a stray copy of the magic does not.
pub(super) fn plausibly_starts(data: &[u8]) -> bool {
    data.starts_with(&SIGNATURE)
        && matches!(u16_at(data, HEADER_BYTES), Some(KIND_PTX | KIND_SASS | KIND_LTO | KIND_GROUP))
        && u16_at(data, HEADER_BYTES + 2) == Some(0x101)
}

/// Reads data that holds only containers and zero padding. Gives each one with its offset.
pub(super) fn parse_all(data: &[u8]) -> Result<Vec<(usize, Container<'_>)>, Malformed> {
    let mut containers = Vec::new();
    let mut at = 0;
    while let Some(padding) = data[at..].iter().position(|&byte| byte != 0) {
        at += padding;
        let container = Container::parse(&data[at..])
            .map_err(|error| error.within(format_args!("the fatbin at offset {at:#x}")))?;
        let len = container.bytes.len();
        containers.push((at, container));
        at += len;
    }
    Ok(containers)
}

impl<'a> Container<'a> {
    /// Reads the container that `data` starts with. Nothing is decompressed.
    pub fn parse(data: &'a [u8]) -> Result<Self, Malformed> {
        let mut rest = fatbin::entries(data)?;
        let bytes = &data[..HEADER_BYTES + rest.len()];
        let mut entries = Vec::new();
        while !rest.is_empty() {
            let entry =
                Entry::parse(rest).map_err(|error| error.within(format_args!("entry {}", entries.len() + 1)))?;
            rest = &rest[entry.bytes.len()..];
            entries.push(entry);
        }
        Ok(Self { bytes, entries })
    }

    pub fn images(&self) -> Vec<Image<'a>> {
        let images = self.entries.iter().flat_map(|entry| &entry.images);
        images.map(|(_, image)| image.clone()).collect()
    }

    /// This container with only the images marked in `keep`, which follows [`Self::images`].
    pub fn rewrite(&self, keep: &[bool], strip_lines: bool, compress: Choice<'_>) -> Result<Vec<u8>, Malformed> {
        let mut keep = keep.iter();
        let kept = |entry: &Entry<'a>| Vec::from_iter((0..entry.images.len()).filter(|_| keep.next() == Some(&true)));
        let work: Vec<_> = self.entries.iter().zip(self.entries.iter().map(kept)).collect();
        let entries = work.par_iter().map(|(entry, kept)| entry.rewrite(kept, strip_lines, compress));
        Ok(fatbin::of_entries(&entries.collect::<Result<Vec<_>, _>>()?.concat()))
    }
}

type Choice<'a> = &'a (dyn Fn(&Image<'_>) -> bool + Sync);

/// An entry of its own for an image, with `data` in place of the image's.
fn new_entry(header: Header<'_>, compression: Compression, data: &[u8]) -> Vec<u8> {
    let packed = compression.pack(data, Effort::Thorough);
    let (flag, packed_len, unpacked_len) = match compression {
        Compression::None => (0, 0, 0),
        Compression::Lz4 => (FLAG_LZ4, packed.len(), data.len()),
        Compression::Zstd => (FLAG_ZSTD, packed.len(), data.len()),
    };
    let padded_len = packed.len().next_multiple_of(8);
    let mut out = header.0.to_vec();
    put(&mut out, 0x04, (header.0.len() as u32).to_le_bytes());
    put(&mut out, 0x08, (padded_len as u64).to_le_bytes());
    put(&mut out, 0x10, (packed_len as u32).to_le_bytes());
    put(&mut out, 0x28, (header.flags() & !(FLAG_ZSTD | FLAG_LZ4) | flag).to_le_bytes());
    put(&mut out, 0x38, (unpacked_len as u64).to_le_bytes());
    out.extend(packed);
    out.resize(header.0.len() + padded_len, 0);
    out
}

/// Blanks the source's name in the entry that has this header.
fn clear_identifier(entry: &mut [u8], header: Header<'_>) {
    let (at, len) = (header.u32(0x20) as usize, header.u32(0x24) as usize);
    if let Some(name) = entry[..header.0.len()].get_mut(at..at + len).filter(|_| at >= ENTRY_BYTES) {
        name.fill(0);
        put(entry, 0x20, [0; 8]);
    }
}

impl<'a> Entry<'a> {
    /// The images at `kept`. A group is taken apart if any of its images goes or changes.
    fn rewrite(&self, kept: &[usize], strip_lines: bool, compress: Choice<'_>) -> Result<Vec<u8>, Malformed> {
        let images = || kept.iter().map(|&at| &self.images[at]);
        let stripped = images().map(|(_, image)| if strip_lines { image.stripped() } else { Ok(None) });
        let stripped = stripped.collect::<Result<Vec<_>, _>>()?;
        let is_group = Header(self.bytes).kind() == KIND_GROUP;
        let is_named = strip_lines && images().any(|(_, image)| image.identifier.is_some());
        if kept.len() == self.images.len()
            && stripped.iter().all(Option::is_none)
            && !is_named
            && (is_group || !images().any(|(_, image)| compress(image)))
        {
            return Ok(self.bytes.to_vec());
        }
        let mut out = Vec::new();
        for ((header, image), stripped) in images().zip(stripped) {
            let compression = if compress(image) { Compression::Zstd } else { image.payload.compression };
            let mut entry = match stripped {
                Some(mut data) => {
                    // The driver reads PTX as a C string.
                    data.resize((data.len() + usize::from(image.target.kind == Kind::Ptx)).next_multiple_of(8), 0);
                    new_entry(*header, compression, &data)
                }
                None if is_group => new_entry(*header, compression, &image.padded_data()?),
                None if compress(image) => std::cmp::min_by_key(
                    self.bytes.to_vec(),
                    new_entry(*header, compression, &image.padded_data()?),
                    Vec::len,
                ),
                None => self.bytes.to_vec(),
            };
            if strip_lines {
                clear_identifier(&mut entry, *header);
            }
            out.extend(entry);
        }
        Ok(out)
    }

    fn parse(data: &'a [u8]) -> Result<Self, Malformed> {
        let header = u32_at(data, 4)
            .and_then(|len| Header::new(data, len.into()))
            .ok_or_else(|| Malformed::new("its header is cut, or gives itself an impossible size"))?;
        let size = header.u64(0x08);
        let stored = slice(data, header.0.len() as u64, size).ok_or_else(|| {
            Malformed::new(format!("it claims {size} bytes, but {} follow", data.len() - header.0.len()))
        })?;
        let payload = header.payload(stored)?;
        let images = if header.kind() == KIND_GROUP {
            group_members(header, payload)?
        } else {
            vec![(header, header.image(payload, 0..payload.unpacked_len, size)?)]
        };
        Ok(Self { bytes: &data[..header.0.len() + stored.len()], images })
    }
}

fn group_members<'a>(group: Header<'a>, payload: Payload<'a>) -> Result<Vec<(Header<'a>, Image<'a>)>, Malformed> {
    let broken = || Malformed::new("the table of its group is corrupt");
    let table = group.0.get(group.u32(0x14) as usize..).ok_or_else(broken)?;
    let count = u32_at(table, 0).ok_or_else(broken)?;
    let mut rest = table.get(8..).ok_or_else(broken)?;
    let mut members = Vec::new();
    let mut end = 0;
    for _ in 0..count {
        let header = Header::of_member(rest).ok_or_else(broken)?;
        rest = &rest[header.0.len()..];
        let (start, len) = (u64::from(header.u32(0x04)), header.u64(0x08));
        let whole = payload.unpacked_len as u64;
        if header.kind() == KIND_GROUP || start < end || len == 0 || len > whole.saturating_sub(start) {
            return Err(broken());
        }
        end = start + len;
        let share = (u128::from(len) * payload.stored.len() as u128 / u128::from(whole)) as u64;
        members.push((header, header.image(payload, start as usize..end as usize, share)?));
    }
    Ok(members)
}

impl<'a> Header<'a> {
    fn new(data: &'a [u8], len: u64) -> Option<Self> {
        slice(data, 0, len).filter(|header| header.len() >= ENTRY_BYTES).map(Self)
    }

    /// A member's header does not give its own size. It ends with its last string, NUL and padding.
    fn of_member(data: &'a [u8]) -> Option<Self> {
        let fixed = Self::new(data, ENTRY_BYTES as u64)?;
        let string_end = |at: usize| Some(u64::from(u32_at(data, at)?) + u64::from(u32_at(data, at + 4)?) + 1);
        let mut len = string_end(0x20)?.max(ENTRY_BYTES as u64);
        if fixed.u32(0x14) != 0 {
            len = len.max(string_end(fixed.u32(0x14) as usize)?);
        }
        Self::new(data, len.next_multiple_of(8))
    }

    fn u16(self, at: usize) -> u16 {
        u16_at(self.0, at).unwrap_or_default()
    }

    fn u32(self, at: usize) -> u32 {
        u32_at(self.0, at).unwrap_or_default()
    }

    fn u64(self, at: usize) -> u64 {
        u64_at(self.0, at).unwrap_or_default()
    }

    fn kind(self) -> u16 {
        self.u16(0)
    }

    fn flags(self) -> u64 {
        self.u64(0x28)
    }

    /// The text whose offset and length are at `at`.
    fn text(self, at: usize) -> Option<String> {
        let text = slice(self.0, self.u32(at).into(), self.u32(at + 4).into())?;
        Some(printable(until_nul(text).trim_ascii())).filter(|text| !text.is_empty())
    }

    fn payload(self, stored: &'a [u8]) -> Result<Payload<'a>, Malformed> {
        let compression = match self.flags() {
            flags if flags & FLAG_ZSTD != 0 => Compression::Zstd,
            flags if flags & FLAG_LZ4 != 0 => Compression::Lz4,
            _ => return Ok(Payload::plain(stored)),
        };
        let (packed, unpacked) = (u64::from(self.u32(0x10)), self.u64(0x38));
        let stored = slice(stored, 0, packed).ok_or_else(|| {
            Malformed::new(format!("it claims {packed} compressed bytes in a payload of {}", stored.len()))
        })?;
        if unpacked > MAX_IMAGE_BYTES {
            return Err(Malformed::new(format!(
                "it claims to unpack to {unpacked} bytes, and the limit is {MAX_IMAGE_BYTES}"
            )));
        }
        let possible = match compression {
            Compression::Zstd => !matches!(get_frame_content_size(stored), Ok(Some(size)) if size != unpacked),
            _ => unpacked <= packed * MAX_LZ4_RATIO,
        };
        if !possible {
            return Err(Malformed::new(format!(
                "its {packed} compressed bytes cannot unpack to the {unpacked} that it claims"
            )));
        }
        Ok(Payload { compression, stored, unpacked_len: unpacked as usize })
    }

    fn image(
        self,
        payload: Payload<'a>,
        window: std::ops::Range<usize>,
        stored_bytes: u64,
    ) -> Result<Image<'a>, Malformed> {
        let kind = match self.kind() {
            KIND_PTX => Kind::Ptx,
            KIND_SASS => Kind::Sass,
            KIND_LTO => Kind::Lto,
            _ => Kind::Other,
        };
        let variant = match self.flags() {
            flags if flags & FLAG_SPECIFIC != 0 => Variant::Specific,
            flags if flags & FLAG_FAMILY != 0 => Variant::Family,
            _ => Variant::Plain,
        };
        let number = self.u32(0x1c);
        if number > 9999 || (number < 10 && kind != Kind::Other) {
            return Err(Malformed::new(format!("{number} is not an architecture")));
        }
        let extra = self.u32(0x14) as usize;
        Ok(Image {
            target: Target { kind, arch: Arch::new(number).with_variant(variant) },
            version: (self.u16(0x1a).into(), self.u16(0x18).into()),
            identifier: self.text(0x20),
            options: (kind == Kind::Ptx && extra != 0).then(|| self.text(extra)).flatten(),
            stored_bytes,
            payload,
            window,
        })
    }
}

/// Where the wrappers in `data` point to fatbins that came from a device link.
///
/// nvcc registers each fatbin through a wrapper (`fatbinary_section.h`): a magic number, a version,
/// and a pointer to the fatbin. Version 2 is a device link's.
pub(super) fn link_wrappers(data: &[u8]) -> impl Iterator<Item = usize> {
    const WRAPPER_MAGIC: u32 = 0x4662_43b1;
    const LINK_VERSION: u32 = 2;
    let is_links = |at: &usize| (u32_at(data, *at), u32_at(data, at + 4)) == (Some(WRAPPER_MAGIC), Some(LINK_VERSION));
    (0..data.len()).step_by(8).filter(is_links).map(|at| at + 8)
}
