//! A cubin: the ELF file that holds machine code for one architecture.

use std::collections::HashMap;
use std::ops::Range;

use cuda_build::{Arch, Variant};
use object::LittleEndian as LE;
use object::elf::{STT_FUNC, STT_OBJECT, SymbolType};
use object::read::elf::{FileHeader, Sym};

use super::bytes::{Malformed, merged, printable, u16_at, u32_at, u64_at, until_nul};
use super::elf::{self, Elf, Section};
use super::image::{Contents, Image, Kind, Target, main_source};

/// In a symbol's `st_other`: the function is a kernel.
const ENTRY_POINT: u8 = 0x10;
/// The type that relocatable cubins give to variables.
const STT_CUDA_OBJECT: SymbolType = SymbolType(13);
/// In `e_flags` before ABI version 8: the code is architecture-specific.
const FLAG_SPECIFIC: u32 = 0x800;
/// In a function's attributes: the toolkit's version, as ten times the major plus the minor.
const TOOLKIT_VERSION: u8 = 0x37;

pub struct Cubin<'a> {
    pub(super) elf: Elf<'a>,
    by_name: HashMap<&'a [u8], usize>,
    pub functions: Vec<Function<'a>>,
    /// For each section of code, where it holds the compiler's own routines, such as long division.
    pub(super) builtins: HashMap<usize, Vec<Range<u64>>>,
    has_variables: bool,
}

/// A kernel, or a device function with a section of its own.
#[derive(Debug, Clone, Copy)]
pub struct Function<'a> {
    pub(super) name: &'a [u8],
    /// Its index in the symbol table, by which nvdisasm selects it.
    pub index: u32,
    pub is_kernel: bool,
    pub(super) section: usize,
}

impl Function<'_> {
    pub fn symbol(&self) -> String {
        printable(self.name)
    }
}

/// Whether `data` starts as a cubin does.
pub(super) fn starts(data: &[u8]) -> bool {
    data.starts_with(elf::SIGNATURE) && u16_at(data, 18) == Some(elf::MACHINE_CUDA)
}

/// The length of the cubin that `data` starts with, which ends with one of its two header tables.
pub(super) fn length(data: &[u8]) -> Option<usize> {
    let table_end = |offset, entry_size, count| {
        let size = u64::from(u16_at(data, entry_size)?) * u64::from(u16_at(data, count)?);
        u64_at(data, offset)?.checked_add(size)
    };
    let end = table_end(0x20, 0x36, 0x38)?.max(table_end(0x28, 0x3a, 0x3c)?);
    usize::try_from(end).ok().filter(|&end| end <= data.len())
}

/// The records of an `.nv.info` section: each attribute's number and value.
pub(super) fn attributes(mut data: &[u8]) -> impl Iterator<Item = (u8, &[u8])> {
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
    pub fn parse(data: &'a [u8]) -> Result<Self, Malformed> {
        if !starts(data) {
            return Err(Malformed::new("it is not a cubin"));
        }
        let elf = Elf::parse(data)?;
        let symbols = elf.symbols()?;
        let (mut functions, mut has_variables) = (Vec::new(), false);
        let mut builtins = HashMap::<_, Vec<_>>::new();
        for (index, symbol) in symbols.enumerate() {
            let Some(section) = symbols.symbol_section(LE, symbol, index)? else { continue };
            let home = elf
                .sections
                .get(section.0)
                .ok_or_else(|| Malformed::new(format!("symbol {} is in a section that does not exist", index.0)))?;
            match symbol.st_type() {
                STT_FUNC => {
                    let name = symbols.symbol_name(LE, symbol)?;
                    let is_kernel = symbol.st_other().0 & ENTRY_POINT != 0;
                    // The others are private copies inside the section of the kernel that calls them.
                    if is_kernel || home.name.strip_prefix(b".text.") == Some(name) {
                        functions.push(Function { name, index: index.0 as u32, is_kernel, section: section.0 });
                    } else if memchr::memmem::find(name, b"$__cuda_").is_some() {
                        let start = symbol.st_value(LE);
                        builtins.entry(section.0).or_default().push(start..start.saturating_add(symbol.st_size(LE)));
                    }
                }
                STT_OBJECT | STT_CUDA_OBJECT => {
                    has_variables |= home.name.starts_with(b".nv.global") || home.name == b".nv.constant3";
                }
                _ => {}
            }
        }
        let by_name = elf.sections.iter().enumerate().map(|(index, section)| (section.name, index)).collect();
        Ok(Self { elf, by_name, functions, builtins, has_variables })
    }

    pub(super) fn section(&self, name: &[u8]) -> Option<&Section<'a>> {
        self.by_name.get(name).map(|&index| &self.elf.sections[index])
    }

    pub(super) fn section_data(&self, name: &[u8]) -> &'a [u8] {
        self.section(name).map_or(&[], |section| section.data)
    }

    /// The attributes of one function.
    pub(super) fn info(&self, function: &Function<'_>) -> impl Iterator<Item = (u8, &'a [u8])> + use<'a> {
        attributes(self.section_data(&[b".nv.info.", function.name].concat()))
    }

    /// Whether it still awaits a device link.
    pub fn is_relocatable(&self) -> bool {
        self.elf.is_relocatable()
    }

    pub fn arch(&self) -> Arch {
        let flags = self.elf.header.e_flags(LE).0;
        if self.elf.header.e_ident().abi_version < 8 {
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

    pub fn toolkit(&self) -> Option<(u32, u32)> {
        let mut attributes = self.functions.iter().flat_map(|function| self.info(function));
        let (_, value) = attributes.find(|&(attribute, _)| attribute == TOOLKIT_VERSION)?;
        u32_at(value, 0).map(|version| (version / 10, version % 10))
    }

    pub(super) fn image(&self) -> Image<'a> {
        Image::bare(Target { kind: Kind::Sass, arch: self.arch() }, (0, 0), self.elf.data)
    }

    /// Where the line info lies, in order. Some sections share their bytes.
    pub(super) fn line_info(&self) -> Vec<Range<usize>> {
        merged(self.elf.sections.iter().filter(|section| section.is_line_info()).filter_map(Section::range).collect())
    }

    /// The name and size of the section that holds a function's code.
    pub fn code_section(&self, function: &Function<'_>) -> (String, usize) {
        let section = &self.elf.sections[function.section];
        (printable(section.name), section.data.len())
    }

    pub fn contents(&self) -> Contents {
        let symbols = |kernels| {
            let wanted = self.functions.iter().filter(|function| function.is_kernel == kernels);
            wanted.map(Function::symbol).collect()
        };
        let lines = self.section_data(b".debug_line");
        Contents {
            kernels: symbols(true),
            functions: symbols(false),
            has_variables: self.has_variables,
            line_info: !lines.is_empty(),
            source: line_table_files(lines).and_then(main_source),
            toolkit: self.toolkit(),
        }
    }
}

/// The paths in the header of a DWARF 2 or 3 line table, which is what ptxas writes.
fn line_table_files(table: &[u8]) -> Option<Vec<String>> {
    u16_at(table, 4).filter(|version| matches!(version, 2 | 3))?;
    let opcode_base = usize::from(*table.get(14)?);
    let mut rest = table.get(14 + opcode_base..)?;
    let folders: Vec<_> = std::iter::from_fn(|| take_string(&mut rest)).collect();
    let mut files = Vec::new();
    while let Some(name) = take_string(&mut rest) {
        let folder = usize::from(*rest.first()?).checked_sub(1).and_then(|index| folders.get(index));
        let path = folder.map_or(name.to_vec(), |folder| [*folder, name].join(&b'/'));
        files.push(super::recorded_path::decode(&path));
        // The folder, time and size, as LEB128.
        for _ in 0..3 {
            rest = &rest[rest.iter().position(|byte| byte & 0x80 == 0)? + 1..];
        }
    }
    Some(files)
}

/// The next string of a list that ends with an empty one.
fn take_string<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let text = until_nul(rest);
    *rest = rest.get(text.len() + 1..)?;
    Some(text).filter(|text| !text.is_empty())
}
