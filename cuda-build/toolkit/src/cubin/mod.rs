//! A cubin: the ELF file that holds machine code for one architecture.

mod resources;

use std::collections::HashMap;
use std::ops::Range;

pub use resources::{Resources, Spills};

use crate::arch::{Arch, Variant};

const SIGNATURE: &[u8] = b"\x7fELF\x02\x01\x01";
const MACHINE_CUDA: u64 = 190;
const RELOCATABLE: u64 = 1;
const SECTION_HEADER_BYTES: usize = 64;
const SYMBOL_BYTES: usize = 24;
const SHT_NULL: u64 = 0;
const SHT_SYMTAB: u64 = 2;
const SHT_NOBITS: u64 = 8;
const SHT_SYMTAB_SHNDX: u64 = 18;
/// Section numbers from here on are not sections. The last one means that the number is in a table of its own.
const RESERVED_SECTIONS: u64 = 0xff00;
const EXTENDED_SECTION: u64 = 0xffff;
const STT_OBJECT: u8 = 1;
const STT_FUNC: u8 = 2;
/// The type that relocatable cubins give to variables.
const STT_CUDA_OBJECT: u8 = 13;
/// In a symbol's `st_other`: the function is a kernel.
const ENTRY_POINT: u8 = 0x10;
/// In `e_flags` before ABI version 8: the code is architecture-specific.
const FLAG_SPECIFIC: u32 = 0x800;
/// In a function's attributes: the toolkit's version, as ten times the major plus the minor.
const TOOLKIT_VERSION: u8 = 0x37;

/// A cubin's functions, and the attributes that the driver reads.
pub struct Cubin<'a> {
    data: &'a [u8],
    sections: Vec<Section<'a>>,
    by_name: HashMap<&'a [u8], usize>,
    /// In the order of the symbol table.
    pub functions: Vec<Function<'a>>,
    /// For each section, where it holds the compiler's own routines, such as long division.
    builtins: Vec<Vec<Range<u64>>>,
    /// Whether it defines `__device__` or `__constant__` variables.
    pub has_variables: bool,
}

struct Section<'a> {
    name: &'a [u8],
    header: &'a [u8],
    /// Empty for a section that takes no room in the file.
    data: &'a [u8],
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

/// A name from a file, made safe to print: control characters cannot reach the terminal.
pub fn printable(name: &[u8]) -> String {
    String::from_utf8_lossy(name).replace(char::is_control, "\u{fffd}")
}

/// Whether `data` starts as a cubin does.
pub fn starts(data: &[u8]) -> bool {
    data.starts_with(SIGNATURE) && number(data, 18, 2) == Some(MACHINE_CUDA)
}

/// Whether a section of this name gives a size but has no bytes. In relocatable cubins those are not marked so.
pub fn is_nobits(name: &[u8]) -> bool {
    let name = name.strip_prefix(b".nv.merc").unwrap_or(name);
    name == b".nv.global"
        || [&b".nv.shared"[..], b".nv.local", b".nv_debug.shared"].iter().any(|kind| name.starts_with(kind))
}

/// The little-endian number of `width` bytes at `at`.
fn number(data: &[u8], at: usize, width: usize) -> Option<u64> {
    let mut bytes = [0; 8];
    bytes[..width].copy_from_slice(data.get(at..)?.get(..width)?);
    Some(u64::from_le_bytes(bytes))
}

fn u32_at(data: &[u8], at: usize) -> Option<u32> {
    number(data, at, 4).map(|number| number as u32)
}

fn slice(data: &[u8], at: u64, len: u64) -> Option<&[u8]> {
    data.get(usize::try_from(at).ok()?..)?.get(..usize::try_from(len).ok()?)
}

fn string(table: &[u8], at: u64) -> Option<&[u8]> {
    Some(std::ffi::CStr::from_bytes_until_nul(table.get(at as usize..)?).ok()?.to_bytes())
}

/// The records of an `.nv.info` section: each attribute's number and value.
fn attributes(mut data: &[u8]) -> impl Iterator<Item = (u8, &[u8])> {
    const SIZED: u8 = 4;
    std::iter::from_fn(move || {
        let (head, rest) = data.split_at_checked(4)?;
        let value;
        (value, data) = match head[0] {
            SIZED => rest.split_at_checked(number(head, 2, 2)? as usize)?,
            _ => (&head[2..], rest),
        };
        Some((head[1], value))
    })
}

impl Section<'_> {
    fn field(&self, at: usize, width: usize) -> u64 {
        number(self.header, at, width).unwrap_or(0)
    }

    fn kind(&self) -> u64 {
        self.field(4, 4)
    }

    fn flags(&self) -> u64 {
        self.field(8, 8)
    }

    fn size(&self) -> u64 {
        self.field(0x20, 8)
    }

    fn link(&self) -> usize {
        self.field(0x28, 4) as usize
    }

    fn info(&self) -> u32 {
        self.field(0x2c, 4) as u32
    }
}

/// The section headers, and the names that they point into. `None` if a header table is not whole.
fn tables(data: &[u8]) -> Option<(&[u8], &[u8])> {
    slice(data, number(data, 0x20, 8)?, number(data, 0x36, 2)? * number(data, 0x38, 2)?)?;
    let start = number(data, 0x28, 8).filter(|&start| start > 0)?;
    // The first header holds the counts that do not fit the file's own.
    let first = slice(data, start, SECTION_HEADER_BYTES as u64)?;
    let count = number(data, 0x3c, 2).filter(|&count| count > 0).or(number(first, 0x20, 8))?;
    let names = number(data, 0x3e, 2).filter(|&index| index != EXTENDED_SECTION).or(number(first, 0x28, 4))?;
    let headers = slice(data, start, count.checked_mul(SECTION_HEADER_BYTES as u64)?)?;
    let names = headers.chunks_exact(SECTION_HEADER_BYTES).nth(names as usize)?;
    Some((headers, slice(data, number(names, 0x18, 8)?, number(names, 0x20, 8)?)?))
}

impl<'a> Cubin<'a> {
    /// The error says what is wrong with the file, as in "it is not a cubin".
    pub fn parse(data: &'a [u8]) -> Result<Self, String> {
        if !starts(data) {
            return Err("it is not a cubin".to_owned());
        }
        let (headers, names) = tables(data).ok_or("its ELF section table is cut off or corrupt")?;
        let (sections, by_name, functions, builtins) = Default::default();
        let mut cubin = Self { data, sections, by_name, functions, builtins, has_variables: false };
        for header in headers.chunks_exact(SECTION_HEADER_BYTES) {
            let mut section = Section { name: &[], header, data: &[] };
            section.name = string(names, section.field(0, 4)).ok_or("the name of a section is corrupt")?;
            if !matches!(section.kind(), SHT_NULL | SHT_NOBITS) && !is_nobits(section.name) {
                section.data = slice(data, section.field(0x18, 8), section.size()).ok_or_else(|| {
                    format!("section `{}` reaches beyond the end of the file", printable(section.name))
                })?;
            }
            cubin.by_name.insert(section.name, cubin.sections.len());
            cubin.sections.push(section);
        }
        cubin.builtins.resize(cubin.sections.len(), Vec::new());
        cubin.read_symbols().ok_or("its symbol table is corrupt")?;
        Ok(cubin)
    }

    fn read_symbols(&mut self) -> Option<()> {
        let of_kind = |kind| self.sections.iter().find(|section| section.kind() == kind);
        let Some(table) = of_kind(SHT_SYMTAB) else { return Some(()) };
        let (names, extended) = (self.sections.get(table.link())?.data, of_kind(SHT_SYMTAB_SHNDX));
        for (index, symbol) in table.data.chunks_exact(SYMBOL_BYTES).enumerate() {
            let section = match number(symbol, 6, 2)? {
                EXTENDED_SECTION => number(extended?.data, index * 4, 4)?,
                0 | RESERVED_SECTIONS.. => continue,
                section => section,
            } as usize;
            let home = self.sections.get(section)?.name;
            match symbol[4] & 0xf {
                STT_FUNC => {
                    let (name, is_kernel) = (string(names, number(symbol, 0, 4)?)?, symbol[5] & ENTRY_POINT != 0);
                    // The others are private copies inside the section of the kernel that calls them.
                    if is_kernel || home.strip_prefix(b".text.") == Some(name) {
                        self.functions.push(Function { name, index: index as u32, is_kernel, section });
                    } else if crate::files::find(name, b"$__cuda_").is_some() {
                        let start = number(symbol, 8, 8)?;
                        self.builtins[section].push(start..start.saturating_add(number(symbol, 16, 8)?));
                    }
                }
                STT_OBJECT | STT_CUDA_OBJECT => {
                    self.has_variables |= home.starts_with(b".nv.global") || home == b".nv.constant3";
                }
                _ => {}
            }
        }
        Some(())
    }

    fn section(&self, name: &[u8]) -> Option<&Section<'a>> {
        self.by_name.get(name).map(|&index| &self.sections[index])
    }

    /// Empty if there is no such section.
    pub fn section_data(&self, name: &[u8]) -> &'a [u8] {
        self.section(name).map_or(&[], |section| section.data)
    }

    /// The attributes of one function.
    fn info(&self, function: &Function<'_>) -> impl Iterator<Item = (u8, &'a [u8])> + use<'a> {
        attributes(self.section_data(&[b".nv.info.", function.name].concat()))
    }

    /// Whether it still awaits a device link.
    pub fn is_relocatable(&self) -> bool {
        number(self.data, 16, 2) == Some(RELOCATABLE)
    }

    /// The architecture of its code.
    pub fn arch(&self) -> Arch {
        let (flags, abi_version) = (u32_at(self.data, 0x30).unwrap_or(0), self.data[8]);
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
