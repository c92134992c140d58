//! A cubin with new line tables, laid out as ptxas lays it out.

use super::ptx;
use super::table::{self, Change};

/// Offsets of fields in a 64-bit ELF file's header, a section's header and a segment's header.
const SEGMENTS: usize = 0x20;
pub(crate) const SECTIONS: usize = 0x28;
const SEGMENT_COUNT: usize = 0x38;
pub(crate) const SECTION_COUNT: usize = 0x3c;
pub(crate) const NAMES_SECTION: usize = 0x3e;
pub(crate) const OFFSET: usize = 0x18;
pub(crate) const SIZE: usize = 0x20;
const INFO: usize = 0x2c;
const ALIGNMENT: usize = 0x30;
const ENTRY_SIZE: usize = 0x38;
const SEGMENT_OFFSET: usize = 8;
const SEGMENT_SIZES: [usize; 2] = [0x20, 0x28];
pub(crate) const SECTION_HEADER: usize = 64;
const SEGMENT_HEADER: usize = 56;
/// The types of sections that take no room: ELF's own, and NVIDIA's for global, local, shared and reserved memory.
const NO_BITS: [usize; 5] = [8, 0x7000_0007, 0x7000_0009, 0x7000_000a, 0x7000_0015];

pub(crate) fn get(bytes: &[u8], at: usize, length: usize) -> Option<usize> {
    let mut number = [0; 8];
    number[..length].copy_from_slice(bytes.get(at..at.checked_add(length)?)?);
    Some(u64::from_le_bytes(number) as usize)
}

pub(crate) fn set(bytes: &mut [u8], at: usize, number: usize) -> Option<()> {
    bytes.get_mut(at..at + 8)?.copy_from_slice(&(number as u64).to_le_bytes());
    Some(())
}

/// The cubin that ptxas would make of the PTX at `new` positions, from what it made at `old` ones.
///
/// It is understood only if the same steps, with nothing moved, give it back to the byte.
pub(crate) fn move_lines(cubin: &[u8], old: &[u8], new: &[u8]) -> Option<Vec<u8>> {
    let (old, new) = (std::str::from_utf8(old).ok()?, std::str::from_utf8(new).ok()?);
    let (old_files, files, moves) = (ptx::files(old)?, ptx::files(new)?, ptx::moves(old, new)?);
    let is_understood = rewrite(cubin, &Change { files: &old_files, moves: None })? == cubin;
    rewrite(cubin, &Change { files: &files, moves: Some(&moves) }).filter(|_| is_understood)
}

fn rewrite(cubin: &[u8], change: &Change<'_>) -> Option<Vec<u8>> {
    let (sections_at, segments_at) = (get(cubin, SECTIONS, 8)?, get(cubin, SEGMENTS, 8)?);
    let mut headers = cubin.get(sections_at..)?.get(..get(cubin, SECTION_COUNT, 2)? * SECTION_HEADER)?.to_vec();
    let names = cubin.get(get(&headers, get(cubin, NAMES_SECTION, 2)? * SECTION_HEADER + OFFSET, 8)?..)?;

    // All before the first line table stays as it is.
    let (mut result, mut old_end) = (Vec::new(), 0);
    // The addresses of each line table, by its section; and the old and new offsets of each section's start and end.
    let (mut tables, mut starts, mut ends) = (Vec::new(), Vec::new(), Vec::new());
    for (index, header) in headers.chunks_mut(SECTION_HEADER).enumerate() {
        let name = names.get(get(header, 0, 4)?..)?.split(|&byte| byte == 0).next()?;
        let (offset, is_table) = (get(header, OFFSET, 8)?, name == b".debug_line" || name == b".nv.merc.debug_line");
        let size = if NO_BITS.contains(&get(header, 4, 4)?) { 0 } else { get(header, SIZE, 8)? };
        if is_table && tables.is_empty() {
            (result, old_end) = (cubin.get(..offset)?.to_vec(), offset);
        } else if tables.is_empty() {
            continue;
        }
        // Some sections share the bytes of an earlier one.
        if offset < old_end {
            set(header, OFFSET, moved(&starts, offset).unwrap_or(offset))?;
            continue;
        }
        let mut content = cubin.get(offset..)?.get(..size)?.to_vec();
        if is_table {
            let table = table::rewrite(&content, change)?;
            content = table.bytes;
            set(header, SIZE, content.len())?;
            tables.push((index, table.addresses));
        } else if name.ends_with(b".debug_line") {
            let (_, addresses) = tables.iter().find(|(index, _)| Some(*index) == get(header, INFO, 4))?;
            for relocation in content.chunks_mut(get(header, ENTRY_SIZE, 8)?.max(1)) {
                set(relocation, 0, moved(addresses, get(relocation, 0, 8)?)?)?;
            }
        }
        result.resize(result.len().checked_next_multiple_of(get(header, ALIGNMENT, 8)?.max(1))?, 0);
        set(header, OFFSET, result.len())?;
        starts.push((offset, result.len()));
        result.extend_from_slice(&content);
        old_end = offset + size;
        ends.push((old_end, result.len()));
    }

    // From sm_100 on a second set of sections follows the first, and nothing pads it.
    result.resize(result.len().next_multiple_of(if tables.len() > 1 { 1 } else { 8 }), 0);
    let new_sections_at = result.len();
    set(&mut result, SECTIONS, new_sections_at)?;
    result.extend_from_slice(&headers);
    // A part of a split source has no segments.
    if segments_at == 0 {
        return Some(result);
    }
    let mut segments = cubin.get(segments_at..)?.get(..get(cubin, SEGMENT_COUNT, 2)? * SEGMENT_HEADER)?.to_vec();
    starts.push((segments_at, result.len()));
    ends.push((segments_at + segments.len(), result.len() + segments.len()));
    set(&mut result, SEGMENTS, new_sections_at + headers.len())?;
    for segment in segments.chunks_mut(SEGMENT_HEADER) {
        let (offset, size) = (get(segment, SEGMENT_OFFSET, 8)?, get(segment, SEGMENT_SIZES[0], 8)?);
        let start = moved(&starts, offset)?;
        let new_size = if size == 0 { 0 } else { moved(&ends, offset + size)?.checked_sub(start)? };
        set(segment, SEGMENT_OFFSET, start)?;
        for field in SEGMENT_SIZES {
            set(segment, field, (get(segment, field, 8)? + new_size).checked_sub(size)?)?;
        }
    }
    result.extend_from_slice(&segments);
    Some(result)
}

/// The new offset, if all that were at the old one agree on it.
fn moved(offsets: &[(usize, usize)], old: usize) -> Option<usize> {
    let mut new = offsets.iter().filter(|pair| pair.0 == old).map(|pair| pair.1);
    new.next().filter(|&first| new.all(|other| other == first))
}
