//! The source line of each instruction of a cubin, from its DWARF line table.

use std::collections::BTreeMap;
use std::path::PathBuf;

use gimli::{DebugLine, DebugLineOffset, DwLne, EndianSlice, LineInstruction, LineRow, LittleEndian};
use object::LittleEndian as LE;
use object::read::elf::Sym;
use serde::Serialize;

use super::bytes::{u32_at, u64_at};
use super::cubin::Cubin;
use super::recorded_path;

/// NVIDIA's own instruction: the rows that follow are inlined at the row of this number, or at none for 0.
const INLINED_CALL: DwLne = DwLne(0x90);

type Bytes<'a> = EndianSlice<'a, LittleEndian>;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Place {
    pub file: PathBuf,
    pub line: u32,
}

/// Where an instruction was written, and for inlined code the line of the outermost function that leads there.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Origin {
    #[serde(flatten)]
    pub place: Place,
    pub inlined_at: Option<Place>,
}

/// From each address on, up to the next. An address is a section's index and an offset in it.
#[derive(Default)]
pub(super) struct LineTable(BTreeMap<(usize, u32), Option<Origin>>);

impl LineTable {
    /// Empty without line information. Of a damaged table, the part before the damage is kept.
    pub fn read(cubin: &Cubin<'_>) -> Self {
        let (mut table, data) = (Self::default(), relocated(cubin).unwrap_or_default());
        let section = DebugLine::new(&data, LittleEndian);
        // A device link puts the tables of its parts one after another.
        let mut offset = 0;
        while let Ok(program) = section.program(DebugLineOffset(offset), 8, None, None) {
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

fn place(header: &gimli::LineProgramHeader<Bytes<'_>>, row: &LineRow) -> Option<Place> {
    let text = |value| match value {
        gimli::AttributeValue::String(text) => Some(Bytes::slice(&text)),
        _ => None,
    };
    let file = row.file(header)?;
    let parts: Vec<&[u8]> = file.directory(header).and_then(text).into_iter().chain(text(file.path_name())).collect();
    Some(Place { file: recorded_path::decode(&parts.join(&b'/')).into(), line: row.line()?.get() as u32 })
}

/// The table, with each function's address filled in: its section in the upper half, and its offset in the lower.
fn relocated(cubin: &Cubin<'_>) -> Option<Vec<u8>> {
    let (mut data, symbols) = (cubin.section_data(b".debug_line").to_vec(), cubin.elf.symbols().ok()?);
    for (name, size) in [(&b".rel.debug_line"[..], 16), (b".rela.debug_line", 24)] {
        for relocation in cubin.section_data(name).chunks_exact(size) {
            let index = object::SymbolIndex(u32_at(relocation, 12)? as usize);
            let symbol = symbols.symbol(index).ok()?;
            // A function that a device link dropped has no section.
            let section = symbols.symbol_section(LE, symbol, index).ok()?.map_or(0, |section| section.0 as u64);
            let field = data.get_mut(usize::try_from(u64_at(relocation, 0)?).ok()?..)?.get_mut(..8)?;
            let offset = symbol.st_value(LE).wrapping_add(u64_at(relocation, 16).or(u64_at(field, 0))?) as u32;
            field.copy_from_slice(&(section << 32 | u64::from(offset)).to_le_bytes());
        }
    }
    Some(data)
}
