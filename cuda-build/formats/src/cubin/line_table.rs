//! The source line of each instruction of a cubin, from its DWARF line table.

use std::collections::BTreeMap;
use std::path::PathBuf;

use gimli::{
    DebugLine, DebugLineOffset, DwLne, EndianSlice, FileEntry, LineInstruction, LineProgramHeader, LineRow,
    LittleEndian,
};
use serde::Serialize;

use crate::bytes::{u32_at, u64_at};
use crate::cubin::Cubin;
use crate::recorded_path;

/// NVIDIA's own instruction: the rows that follow are inlined at the row of this number, or at none for 0.
pub const INLINED_CALL: DwLne = DwLne(0x90);

type Bytes<'a> = EndianSlice<'a, LittleEndian>;

/// A line of a source.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Place {
    /// As the line table has it.
    pub file: PathBuf,
    /// From 1.
    pub line: u32,
}

/// Where an instruction comes from.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Origin {
    /// Where it was written.
    #[serde(flatten)]
    pub place: Place,
    /// For inlined code, the line of the outermost function that leads there.
    pub inlined_at: Option<Place>,
}

/// From each address on, up to the next. An address is a section's index and an offset in it.
#[derive(Default)]
pub(super) struct LineTable(BTreeMap<(usize, u32), Option<Origin>>);

impl LineTable {
    /// Empty without line information. Of a damaged table, the part before the damage is kept.
    pub fn read(cubin: &Cubin<'_>) -> Self {
        let (mut table, data) = (Self::default(), relocated(cubin).unwrap_or_default());
        // A device link puts the tables of its parts one after another.
        let mut offset = 0;
        while let Ok(program) = program_at(&data, offset) {
            offset += program.header().unit_length() + 4;
            table.add(program);
        }
        table
    }

    pub fn origin(&self, section: usize, offset: u32) -> Option<&Origin> {
        self.0.range((section, 0)..=(section, offset)).next_back()?.1.as_ref()
    }

    fn add(&mut self, mut program: gimli::IncompleteLineProgram<Bytes<'_>>) -> Option<()> {
        let (mut instructions, mut row) = (program.header().instructions(), LineRow::new(program.header()));
        // The outermost place of each row of the sequence.
        let (mut outermost, mut caller): (Vec<Option<Place>>, usize) = (Vec::new(), 0);
        while let Some(instruction) = instructions.next_instruction(program.header()).ok()? {
            if let LineInstruction::UnknownExtended(INLINED_CALL, mut operands) = instruction {
                caller = gimli::leb128::read::unsigned(&mut operands).ok()? as usize;
            }
            if !row.execute(instruction, &mut program).ok()? {
                continue;
            }
            let place = place(program.header(), &row).filter(|_| !row.end_sequence());
            let inlined_at = caller.checked_sub(1).and_then(|at| outermost.get(at)?.clone());
            outermost.push(inlined_at.clone().or(place.clone()));
            let address = ((row.address() >> 32) as usize, row.address() as u32);
            self.0.insert(address, place.map(|place| Origin { place, inlined_at }));
            if row.end_sequence() {
                (outermost, caller) = (Vec::new(), 0);
            }
            row.reset(program.header());
        }
        Some(())
    }
}

fn path(header: &LineProgramHeader<Bytes<'_>>, file: &FileEntry<Bytes<'_>>) -> String {
    let text = |value| match value {
        gimli::AttributeValue::String(text) => Some(Bytes::slice(&text)),
        _ => None,
    };
    let parts: Vec<&[u8]> = file.directory(header).and_then(text).into_iter().chain(text(file.path_name())).collect();
    recorded_path::decode(&parts.join(&b'/'))
}

fn place(header: &LineProgramHeader<Bytes<'_>>, row: &LineRow) -> Option<Place> {
    Some(Place { file: path(header, row.file(header)?).into(), line: row.line()?.get() as u32 })
}

impl Cubin<'_> {
    /// The paths in its first line table.
    pub fn source_files(&self) -> Vec<String> {
        let Ok(program) = program_at(self.section_data(b".debug_line"), 0) else { return Vec::new() };
        program.header().file_names().iter().map(|file| path(program.header(), file)).collect()
    }
}

/// The line table at `offset` of a section.
pub fn program_at(section: &[u8], offset: usize) -> gimli::Result<gimli::IncompleteLineProgram<Bytes<'_>>> {
    DebugLine::new(section, LittleEndian).program(DebugLineOffset(offset), 8, None, None)
}

/// The table, with each function's address filled in: its section in the upper half, and its offset in the lower.
fn relocated(cubin: &Cubin<'_>) -> Option<Vec<u8>> {
    let (mut data, symbols) = (cubin.section_data(b".debug_line").to_vec(), cubin.elf.symbols().ok()?);
    for (name, size) in [(&b".rel.debug_line"[..], 16), (b".rela.debug_line", 24)] {
        for relocation in cubin.section_data(name).chunks_exact(size) {
            let symbol = symbols.get(u32_at(relocation, 12)? as usize)?;
            // A function that a device link dropped has no section.
            let section = symbol.section.unwrap_or(0) as u64;
            let field = data.get_mut(usize::try_from(u64_at(relocation, 0)?).ok()?..)?.get_mut(..8)?;
            let offset = symbol.value.wrapping_add(u64_at(relocation, 16).or(u64_at(field, 0))?) as u32;
            field.copy_from_slice(&(section << 32 | u64::from(offset)).to_le_bytes());
        }
    }
    Some(data)
}
