//! A cubin with new line tables, laid out as ptxas lays it out.

use std::collections::HashMap;

use cuda_build_formats::elf::Elf;
use cuda_build_formats::ptx::lines::files;
use object::read::elf::FileHeader;
use object::{LittleEndian as LE, bytes_of, bytes_of_slice};

use super::ptx;
use super::table::{self, Change, Rename, Table};

/// The cubin that ptxas would make of the PTX at `new` positions, from what it made at `old` ones.
///
/// It is understood only if the same steps, with nothing moved, give it back to the byte.
pub(super) fn move_lines(cubin: &[u8], old: &[u8], new: &[u8]) -> Option<Vec<u8>> {
    let (old, new, elf) = (std::str::from_utf8(old).ok()?, std::str::from_utf8(new).ok()?, Elf::parse(cubin).ok()?);
    let (old_files, files, moves) = (files(old)?, files(new)?, ptx::moves(old, new)?);
    let with = |change: Change<'_>| rewrite(&elf, &|section| table::rewrite(section, &change));
    let is_understood = with(Change { files: &old_files, moves: None })? == cubin;
    with(Change { files: &files, moves: Some(&moves) }).filter(|_| is_understood)
}

/// The cubin that ptxas would make if its files were in the folders that `rename` gives.
pub(crate) fn rename_folders(cubin: &[u8], rename: Rename<'_>) -> Option<Vec<u8>> {
    let elf = Elf::parse(cubin).ok()?;
    // A relocatable image has a hash of its whole PTX in a section's name.
    let is_understood = !elf.is_relocatable() && rewrite(&elf, &|section| table::renamed(section, None))? == cubin;
    rewrite(&elf, &|section| table::renamed(section, Some(rename))).filter(|_| is_understood)
}

/// A stored cubin has the times that its files had then.
pub(super) fn update_times(cubin: &mut Vec<u8>) {
    _ = rename_folders(cubin, &<[u8]>::to_vec).map(|new| *cubin = new);
}

/// New offsets by old ones. `None` where things that were at one offset are no longer.
#[derive(Default)]
struct Offsets(HashMap<u64, Option<u64>>);

impl Offsets {
    fn add(&mut self, old: u64, new: usize) {
        let known = self.0.entry(old).or_insert(Some(new as u64));
        *known = known.filter(|&known| known == new as u64);
    }

    fn get(&self, old: u64) -> Option<u64> {
        *self.0.get(&old)?
    }
}

fn rewrite(elf: &Elf<'_>, change: &dyn Fn(&[u8]) -> Option<Table>) -> Option<Vec<u8>> {
    let is_table = |name: &[u8]| name == b".debug_line" || name == b".nv.merc.debug_line";
    let mut headers = Vec::from_iter(elf.sections.iter().map(|section| *section.header));
    // All before the first line table stays as it is.
    let first = elf.sections.iter().position(|section| is_table(section.name))?;
    let mut old_end = elf.sections[first].offset();
    let (mut result, mut starts, mut ends) = (elf.data[..old_end].to_vec(), Offsets::default(), Offsets::default());
    // Where each line table now has its addresses, by its section.
    let mut tables = HashMap::new();
    for (index, (section, header)) in elf.sections.iter().zip(&mut headers).enumerate().skip(first) {
        let offset = section.offset() as u64;
        // Some sections share the bytes of an earlier one.
        if section.offset() < old_end {
            header.sh_offset.set(LE, starts.get(offset).unwrap_or(offset));
            continue;
        }
        let mut content = section.data.to_vec();
        if is_table(section.name) {
            let table = change(section.data)?;
            content = table.bytes;
            header.sh_size.set(LE, content.len() as u64);
            tables.insert(index, (table.addresses, section.data.len(), content.len()));
        } else if section.name.ends_with(b".debug_line") {
            // Each relocation starts with the offset of one address.
            let mut places = Vec::from_iter(
                content
                    .chunks_mut(header.sh_entsize.get(LE).max(8) as usize)
                    .filter_map(|it| it.first_chunk_mut::<8>()),
            );
            places.sort_by_key(|place| u64::from_le_bytes(**place));
            let (addresses, old, new) = tables.get(&section.info())?;
            let shifted = |place: &&mut [u8; 8]| (u64::from_le_bytes(**place) as usize + new).checked_sub(*old);
            let addresses = addresses.clone().or_else(|| places.iter().map(shifted).collect());
            let addresses = addresses.filter(|it| it.len() == places.len())?;
            places.into_iter().zip(addresses).for_each(|(place, new)| *place = (new as u64).to_le_bytes());
        }
        result.resize(result.len().checked_next_multiple_of(header.sh_addralign.get(LE).max(1) as usize)?, 0);
        header.sh_offset.set(LE, result.len() as u64);
        starts.add(offset, result.len());
        result.extend_from_slice(&content);
        old_end = section.offset() + section.data.len();
        ends.add(old_end as u64, result.len());
    }
    // Releases pad differently here. The code's alignment keeps that as it was, and after a second table there is none.
    result.resize(result.len() + (elf.header.e_shoff.get(LE) as usize).checked_sub(old_end).filter(|gap| *gap < 8)?, 0);
    let mut header = *elf.header;
    header.e_shoff.set(LE, result.len() as u64);
    result.extend_from_slice(bytes_of_slice(&headers));

    // A part of a split source has no segments.
    let mut segments = elf.header.program_headers(LE, elf.data).ok()?.to_vec();
    if !segments.is_empty() {
        let (old, length) = (header.e_phoff.get(LE), size_of_val(&segments[..]));
        starts.add(old, result.len());
        ends.add(old + length as u64, result.len() + length);
        header.e_phoff.set(LE, result.len() as u64);
    }
    for segment in &mut segments {
        let (offset, size) = (segment.p_offset.get(LE), segment.p_filesz.get(LE));
        let start = starts.get(offset)?;
        let new_size = if size == 0 { 0 } else { ends.get(offset + size)?.checked_sub(start)? };
        segment.p_offset.set(LE, start);
        segment.p_filesz.set(LE, new_size);
        segment.p_memsz.set(LE, (segment.p_memsz.get(LE) + new_size).checked_sub(size)?);
    }
    result.extend_from_slice(bytes_of_slice(&segments));
    result[..size_of_val(&header)].copy_from_slice(bytes_of(&header));
    Some(result)
}
