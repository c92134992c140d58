//! A cubin: the ELF file that holds machine code for one architecture.

mod line_table;
mod resources;
mod spill_lines;

use std::collections::HashMap;
use std::ops::Range;

use object::LittleEndian as LE;
use object::elf::{STT_FUNC, STT_OBJECT, SymbolType};

pub use self::line_table::{INLINED_CALL, Origin, Place, program_at};
pub use self::resources::{Resources, Spills};
pub use self::spill_lines::SpillLine;
use crate::arch::{Arch, Variant};
use crate::bytes::{Malformed, find, printable, u16_at, u32_at};
use crate::elf::{self, Elf, Section};

/// The type that relocatable cubins give to variables.
const STT_CUDA_OBJECT: SymbolType = SymbolType(13);
/// In a symbol's `st_other`: the function is a kernel.
const ENTRY_POINT: u8 = 0x10;
/// In `e_flags` before ABI version 8: the code is architecture-specific.
const FLAG_SPECIFIC: u32 = 0x800;
/// In a function's attributes: the toolkit's version, as ten times the major plus the minor.
const TOOLKIT_VERSION: u8 = 0x37;

/// A cubin's functions, and the attributes that the driver reads.
pub struct Cubin<'a> {
    /// The file.
    pub elf: Elf<'a>,
    by_name: HashMap<&'a [u8], usize>,
    /// In the order of the symbol table.
    pub functions: Vec<Function<'a>>,
    /// For each section, where it holds the compiler's own routines, such as long division.
    builtins: Vec<Vec<Range<u64>>>,
    /// Whether it defines `__device__` or `__constant__` variables.
    pub has_variables: bool,
}

/// A kernel, or a device function with a section of its own.
#[derive(Debug, Clone, Copy)]
pub struct Function<'a> {
    /// Its symbol, as the file has it.
    pub name: &'a [u8],
    /// Its index in the symbol table.
    pub index: u32,
    /// Whether the host can launch it.
    pub is_kernel: bool,
    /// The index of the section that holds its code.
    pub section: usize,
}

impl Function<'_> {
    /// Its symbol, safe to print.
    pub fn symbol(&self) -> String {
        printable(self.name)
    }
}

/// The records of an `.nv.info` section: each attribute's number and value.
fn attributes(mut data: &[u8]) -> impl Iterator<Item = (u8, &[u8])> {
    const SIZED: u8 = 4;
    std::iter::from_fn(move || {
        let (head, rest) = data.split_at_checked(4)?;
        let value;
        (value, data) = match head[0] {
            SIZED => rest.split_at_checked(u16_at(head, 2)?.into())?,
            _ => (&head[2..], rest),
        };
        Some((head[1], value))
    })
}

impl<'a> Cubin<'a> {
    /// Reads its sections and symbols.
    pub fn parse(data: &'a [u8]) -> Result<Self, Malformed> {
        if !elf::is_cubin(data) {
            return Err(Malformed::new("it is not a cubin"));
        }
        let elf = Elf::parse(data)?;
        if elf.sections.is_empty() {
            return Err(Malformed::new("its ELF section table is cut off or corrupt"));
        }
        let (mut functions, mut builtins, mut has_variables) =
            (Vec::new(), vec![Vec::new(); elf.sections.len()], false);
        let symbols = elf.symbols().map_err(|_| Malformed::new("its symbol table is corrupt"))?;
        for (symbol, index) in symbols.iter().zip(0..) {
            let Some(section) = symbol.section else { continue };
            let (name, home, is_kernel) = (symbol.name, elf.sections[section].name, symbol.other & ENTRY_POINT != 0);
            match symbol.kind {
                // The others are private copies inside the section of the kernel that calls them.
                STT_FUNC if is_kernel || home.strip_prefix(b".text.") == Some(name) => {
                    functions.push(Function { name, index, is_kernel, section })
                }
                STT_FUNC if find(name, b"$__cuda_").is_some() => {
                    builtins[section].push(symbol.value..symbol.value.saturating_add(symbol.size))
                }
                STT_OBJECT | STT_CUDA_OBJECT => {
                    has_variables |= home.starts_with(b".nv.global") || home == b".nv.constant3"
                }
                _ => {}
            }
        }
        let by_name = elf.sections.iter().map(|section| section.name).zip(0..).collect();
        Ok(Self { elf, by_name, functions, builtins, has_variables })
    }

    fn section(&self, name: &[u8]) -> Option<&Section<'a>> {
        self.by_name.get(name).map(|&index| &self.elf.sections[index])
    }

    /// Empty if there is no such section.
    pub fn section_data(&self, name: &[u8]) -> &'a [u8] {
        self.section(name).map_or(&[], |section| section.data)
    }

    /// The attributes of one function.
    fn info(&self, function: &Function<'_>) -> impl Iterator<Item = (u8, &'a [u8])> + use<'a> {
        attributes(self.section_data(&[b".nv.info.", function.name].concat()))
    }

    /// The architecture of its code.
    pub fn arch(&self) -> Arch {
        let (flags, abi_version) = (self.elf.header.e_flags.get(LE).0, self.elf.header.e_ident.abi_version);
        if abi_version < 8 {
            let variant = if flags & FLAG_SPECIFIC != 0 { Variant::Specific } else { Variant::Plain };
            return Arch::new(flags & 0xff).with_variant(variant);
        }
        // Only the recorded command line tells a family's code from plain code.
        let number = flags >> 8 & 0xff;
        let mut words = self.section_data(b".note.nv.tkinfo").split(|byte| matches!(byte, 0 | b' '));
        let recorded = words.find(|&word| word == b"-arch").and_then(|_| words.next());
        recorded
            .and_then(|word| std::str::from_utf8(word).ok()?.parse::<Arch>().ok())
            .filter(|arch| arch.number() == number)
            .unwrap_or(Arch::new(number))
    }

    /// The major and minor version of the toolkit that made it.
    pub fn toolkit(&self) -> Option<(u32, u32)> {
        let mut attributes = self.functions.iter().flat_map(|function| self.info(function));
        let (_, value) = attributes.find(|&(attribute, _)| attribute == TOOLKIT_VERSION)?;
        u32_at(value, 0).map(|version| (version / 10, version % 10))
    }
}
