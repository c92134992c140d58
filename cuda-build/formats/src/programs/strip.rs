//! A cubin or PTX without its line info.

use std::ops::Range;

use object::LittleEndian as LE;
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};

use super::image::{Image, Kind};
use crate::bytes::{Malformed, put};
use crate::cubin::Cubin;
use crate::ptx::Ptx;

/// Where a 64-bit ELF file gives the place of its two header tables.
const PROGRAM_TABLE: usize = 0x20;
const SECTION_TABLE: usize = 0x28;
const PROGRAM_HEADER_BYTES: usize = 56;
const SECTION_HEADER_BYTES: usize = 64;

impl Image<'_> {
    /// The image as a file of its own, without line info. `None` if it has none that can be removed.
    pub(super) fn stripped(&self) -> Result<Option<Vec<u8>>, Malformed> {
        let data = self.data()?;
        let stripped = match self.target.kind {
            Kind::Sass => Cubin::parse(&data).and_then(|cubin| cubin.stripped()),
            Kind::Ptx => Ptx::parse(&data).map(|ptx| ptx.stripped()),
            Kind::Lto | Kind::Other => Ok(None),
        };
        stripped.map_err(|error| self.add_context(error))
    }
}

impl Ptx<'_> {
    /// Code that was compiled with `-G` does not assemble without its debug information.
    fn stripped(&self) -> Option<Vec<u8>> {
        let lines = self.line_info();
        let text = without(self.text, &lines);
        // A `.loc` that shares its line with an instruction is still there, and needs its `.file`.
        let is_whole =
            memchr::memmem::find_iter(&text, ".loc").all(|at| !text.get(at + 4).is_some_and(u8::is_ascii_whitespace));
        (!lines.is_empty() && !self.is_debug() && is_whole).then_some(text)
    }
}

impl Cubin<'_> {
    /// The sections are emptied, not removed: other sections hold their numbers, and from sm_100 on nvlink crashes
    /// on a null section.
    fn stripped(&self) -> Result<Option<Vec<u8>>, Malformed> {
        let (elf, lines) = (&self.elf, self.line_info());
        if lines.is_empty() {
            return Ok(None);
        }
        // Only whole multiples of the largest alignment are cut, so that all that follows stays aligned.
        let stored = elf.sections.iter().filter(|section| !section.data.is_empty());
        let step = stored.map(|section| section.header.sh_addralign(LE) as usize).fold(8, usize::max);
        let cuts: Vec<_> = lines.iter().map(|range| range.start..range.end - range.len() % step).collect();
        let moved = |at: u64| {
            at - cuts.iter().map(|cut| at.clamp(cut.start as u64, cut.end as u64) - cut.start as u64).sum::<u64>()
        };

        let mut data = elf.data.to_vec();
        lines.iter().for_each(|range| data[range.clone()].fill(0));
        let (programs, sections) = (elf.header.e_phoff(LE), elf.header.e_shoff(LE));
        put(&mut data, PROGRAM_TABLE, moved(programs).to_le_bytes());
        put(&mut data, SECTION_TABLE, moved(sections).to_le_bytes());
        for (index, section) in elf.sections.iter().enumerate() {
            let at = sections as usize + index * SECTION_HEADER_BYTES;
            put(&mut data, at + 0x18, moved(section.header.sh_offset(LE)).to_le_bytes());
            if section.is_line_info() {
                put(&mut data, at + 0x20, 0_u64.to_le_bytes());
            }
        }
        for (index, segment) in elf.header.program_headers(LE, elf.data)?.iter().enumerate() {
            let (at, (start, len)) = (programs as usize + index * PROGRAM_HEADER_BYTES, segment.file_range(LE));
            let new_len = moved(start.saturating_add(len)) - moved(start);
            put(&mut data, at + 0x08, moved(start).to_le_bytes());
            put(&mut data, at + 0x20, new_len.to_le_bytes());
            put(&mut data, at + 0x28, segment.p_memsz(LE).saturating_sub(len - new_len).to_le_bytes());
        }
        let data = without(&data, &cuts);

        let result = Cubin::parse(&data)?;
        let is_same = result.elf.sections.len() == elf.sections.len()
            && (result.elf.sections.iter().zip(&elf.sections))
                .all(|(new, old)| old.is_line_info() || new.data == old.data);
        if !is_same {
            return Err(Malformed::new("its line info shares bytes with other sections, so it cannot be removed"));
        }
        Ok(Some(data))
    }
}

/// `data` without `cuts`, which are in order and apart.
fn without(data: &[u8], cuts: &[Range<usize>]) -> Vec<u8> {
    let (mut rest, mut from) = (Vec::with_capacity(data.len()), 0);
    for cut in cuts {
        rest.extend_from_slice(&data[from..cut.start]);
        from = cut.end;
    }
    rest.extend_from_slice(&data[from..]);
    rest
}
