//! A 64-bit little-endian ELF file, which host files and cubins both are.

use std::borrow::Cow;
use std::ops::Range;

use object::elf::{self, FileHeader64, SectionHeader64};
pub use object::elf::{STB_GLOBAL, STB_GNU_UNIQUE, STB_LOCAL, STB_WEAK, STT_FUNC, SymbolBind};
use object::read::elf::{FileHeader, SectionHeader, SectionTable, Sym, SymbolTable};
use object::{LittleEndian as LE, SectionIndex, bytes_of};

use crate::bytes::{Malformed, printable, slice, u16_at};

/// How such a file starts.
pub const SIGNATURE: &[u8] = b"\x7fELF\x02\x01\x01";
const MACHINE_CUDA: u16 = 190;
/// A section's alignment matters in memory. In the file, this much serves every linker.
const MAX_FILE_ALIGNMENT: u64 = 64;

/// A file whose tables are whole.
pub struct Elf<'a> {
    /// All of it.
    pub data: &'a [u8],
    /// Its start.
    pub header: &'a FileHeader64<LE>,
    table: SectionTable<'a, FileHeader64<LE>>,
    /// Every section, at its index.
    pub sections: Vec<Section<'a>>,
}

#[allow(missing_docs, reason = "the names are ELF's")]
pub struct Section<'a> {
    pub name: &'a [u8],
    pub header: &'a SectionHeader64<LE>,
    /// Empty for a section that takes no room in the file.
    pub data: &'a [u8],
}

#[allow(missing_docs, reason = "the names are ELF's")]
pub struct Symbol<'a> {
    pub name: &'a [u8],
    /// `None` if it is in no section of this file.
    pub section: Option<usize>,
    pub is_undefined: bool,
    pub value: u64,
    pub size: u64,
    pub binding: SymbolBind,
    pub kind: elf::SymbolType,
    pub other: u8,
}

/// The index of a section, and the changes that the linker makes to it.
pub type Relocations<'a> = (usize, &'a [elf::Rela64<LE>]);

/// The processor that the file which starts with `data` is for, such as `EM_AARCH64`.
pub fn machine(data: &[u8]) -> Option<u16> {
    u16_at(data, 18).filter(|_| data.starts_with(SIGNATURE))
}

/// Whether `data` starts as a cubin does.
pub fn is_cubin(data: &[u8]) -> bool {
    machine(data) == Some(MACHINE_CUDA)
}

/// The length of the file that `data` starts with, if it is all there. Its writer put the two header tables last.
pub fn length(data: &[u8]) -> Option<usize> {
    let header = FileHeader64::<LE>::parse(data).ok()?;
    let sections = header.e_shoff(LE) as usize + size_of_val(header.section_headers(LE, data).ok()?);
    Some(sections.max(header.e_phoff(LE) as usize + size_of_val(header.program_headers(LE, data).ok()?)))
}

/// Whether a cubin's section of this name gives a size but has no bytes. Not all of those are marked so.
fn is_nobits(name: &[u8]) -> bool {
    let name = name.strip_prefix(b".nv.merc").unwrap_or(name);
    name == b".nv.global"
        || [&b".nv.shared"[..], b".nv.local", b".nv_debug.shared"].iter().any(|kind| name.starts_with(kind))
}

impl<'a> Elf<'a> {
    /// Reads the header and the table of sections.
    pub fn parse(data: &'a [u8]) -> Result<Self, Malformed> {
        let cut = |_| Malformed::new("its ELF section table is cut off or corrupt");
        let header = FileHeader64::<LE>::parse(data).map_err(cut)?;
        let table = header.sections(LE, data).map_err(cut)?;
        header.program_headers(LE, data).map_err(cut)?;
        let read = |header: &'a SectionHeader64<LE>| {
            let name = table.section_name(LE, header)?;
            let has_bytes = header.sh_type(LE) != elf::SHT_NULL && !(is_cubin(data) && is_nobits(name));
            let (at, len) = header.file_range(LE).filter(|_| has_bytes).unwrap_or_default();
            let beyond = || Malformed::new(format!("section `{}` reaches beyond the end of the file", printable(name)));
            Ok(Section { name, header, data: slice(data, at, len).ok_or_else(beyond)? })
        };
        let sections = table.iter().map(read).collect::<Result<_, Malformed>>()?;
        Ok(Self { data, header, table, sections })
    }

    pub(crate) fn symbol_table(&self) -> Result<SymbolTable<'a, FileHeader64<LE>>, Malformed> {
        Ok(self.table.symbols(LE, self.data, elf::SHT_SYMTAB)?)
    }

    /// Every symbol, at its index. A file that is stripped has none.
    pub fn symbols(&self) -> Result<Vec<Symbol<'a>>, Malformed> {
        let (table, mut symbols) = (self.symbol_table()?, Vec::new());
        for (index, symbol) in table.enumerate() {
            let section = table.symbol_section(LE, symbol, index)?;
            section.map(|section| self.table.section(section)).transpose()?;
            symbols.push(Symbol {
                name: table.symbol_name(LE, symbol)?,
                section: section.map(|SectionIndex(index)| index),
                is_undefined: symbol.is_undefined(LE),
                value: symbol.st_value(LE),
                size: symbol.st_size(LE),
                binding: symbol.st_bind(),
                kind: symbol.st_type(),
                other: symbol.st_other().0,
            });
        }
        Ok(symbols)
    }

    /// Each list of relocations with addends.
    pub fn relocations(&self) -> Result<Vec<Relocations<'a>>, Malformed> {
        let mut lists = Vec::new();
        for section in &self.sections {
            lists.extend(section.header.rela(LE, self.data)?.map(|(entries, _)| (section.info(), entries)));
        }
        Ok(lists)
    }

    /// Each group of which the linker keeps one copy: the index of the symbol that names it, and those of its sections.
    pub fn groups(&self) -> Result<Vec<(usize, Vec<usize>)>, Malformed> {
        let mut groups = Vec::new();
        for section in &self.sections {
            if let Some((elf::GRP_COMDAT, members)) = section.header.group(LE, self.data)? {
                groups.push((section.info(), members.iter().map(|member| member.get(LE) as usize).collect()));
            }
        }
        Ok(groups)
    }

    /// The object with this content for each section, in their old order, and its section table last.
    pub fn with_contents(&self, contents: &[Cow<'_, [u8]>]) -> Vec<u8> {
        let mut headers: Vec<_> = self.sections.iter().map(|section| *section.header).collect();
        let mut order: Vec<usize> = (1..headers.len()).collect();
        order.sort_by_key(|&index| self.sections[index].offset());

        let mut file_header = *self.header;
        let mut out = vec![0; size_of_val(&file_header)];
        for index in order {
            let header = &mut headers[index];
            let alignment = header.sh_addralign(LE).clamp(1, MAX_FILE_ALIGNMENT) as usize;
            out.resize(out.len().next_multiple_of(alignment), 0);
            header.sh_offset.set(LE, out.len() as u64);
            if header.file_range(LE).is_some() {
                header.sh_size.set(LE, contents[index].len() as u64);
            }
            out.extend_from_slice(&contents[index]);
        }
        out.resize(out.len().next_multiple_of(8), 0);
        file_header.e_shoff.set(LE, out.len() as u64);
        // An object needs no program headers, and their old place is gone.
        file_header.e_phoff.set(LE, 0);
        file_header.e_phnum.set(LE, 0);
        out[..size_of_val(&file_header)].copy_from_slice(bytes_of(&file_header));
        out.extend(headers.iter().flat_map(bytes_of));
        out
    }

    /// Whether it still awaits a link.
    pub fn is_relocatable(&self) -> bool {
        self.header.e_type(LE) == elf::ET_REL
    }

    /// Refuses sections that share bytes. No host tool writes them, and they would multiply the work.
    pub fn check_disjoint(&self) -> Result<(), Malformed> {
        let total: u64 = self.sections.iter().map(|section| section.data.len() as u64).sum();
        if total > self.data.len() as u64 {
            return Err(Malformed::new("its ELF sections overlap"));
        }
        Ok(())
    }
}

impl Section<'_> {
    /// Where its data starts in the file.
    pub fn offset(&self) -> usize {
        self.header.sh_offset(LE) as usize
    }

    /// Also of one that takes no room in the file.
    pub fn size(&self) -> u64 {
        self.header.sh_size(LE)
    }

    /// Its `sh_info`, which is mostly the index of the section or symbol that it is about.
    pub fn info(&self) -> usize {
        self.header.sh_info(LE) as usize
    }

    /// Its place in the file, if it has bytes there.
    pub fn range(&self) -> Option<Range<usize>> {
        (!self.data.is_empty()).then(|| self.offset()..self.offset() + self.data.len())
    }

    /// Whether it is one function's.
    pub fn is_code(&self) -> bool {
        self.name.starts_with(b".text.")
    }

    /// Whether it is debug information, or the relocations of some.
    pub fn is_debug(&self) -> bool {
        let prefixes = [&b".nv.merc"[..], b".rela", b".rel"];
        let name = prefixes.iter().fold(self.name, |name, prefix| name.strip_prefix(*prefix).unwrap_or(name));
        [&b".debug_"[..], b".zdebug_", b".nv_debug_"].iter().any(|prefix| name.starts_with(prefix))
    }

    /// Whether a cubin has it only under `-lineinfo` or `-G`. Every cubin has `.debug_frame`.
    pub fn is_line_info(&self) -> bool {
        self.is_debug() && !self.name.ends_with(b".debug_frame")
    }
}
