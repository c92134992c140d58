//! The section table of a 64-bit little-endian ELF file, which host files and cubins both are.

use cuda_build_toolkit::cubin;
use object::LittleEndian as LE;
use object::elf::{FileHeader64, SHT_NULL, SHT_SYMTAB, SectionHeader64};
use object::read::elf::{FileHeader, SectionHeader, SectionTable, SymbolTable};

use super::bytes::{Malformed, slice};

/// How such a file starts.
pub(super) const SIGNATURE: &[u8] = b"\x7fELF\x02\x01\x01";

pub(super) struct Elf<'a> {
    pub data: &'a [u8],
    pub header: &'a FileHeader64<LE>,
    table: SectionTable<'a, FileHeader64<LE>>,
    /// Every section, at its index.
    pub sections: Vec<Section<'a>>,
}

pub(super) struct Section<'a> {
    pub name: &'a [u8],
    pub header: &'a SectionHeader64<LE>,
    /// Empty for a section that takes no room in the file.
    pub data: &'a [u8],
}

impl<'a> Elf<'a> {
    pub fn parse(data: &'a [u8]) -> Result<Self, Malformed> {
        let header = FileHeader64::<LE>::parse(data)?;
        let cut = |_| Malformed::new("its ELF section table is cut off or corrupt");
        let table = header.sections(LE, data).map_err(cut)?;
        header.program_headers(LE, data).map_err(cut)?;
        let is_cubin = cubin::starts(data);
        let read = |header: &'a SectionHeader64<LE>| {
            let name = table.section_name(LE, header)?;
            let contents = match header.file_range(LE) {
                Some(_) if header.sh_type(LE) == SHT_NULL => &[][..],
                Some(_) if is_cubin && cubin::is_nobits(name) => &[][..],
                Some((at, len)) => slice(data, at, len).ok_or_else(|| {
                    let name = super::bytes::printable(name);
                    Malformed::new(format!("section `{name}` reaches beyond the end of the file"))
                })?,
                None => &[][..],
            };
            Ok(Section { name, header, data: contents })
        };
        let sections = table.iter().map(read).collect::<Result<_, Malformed>>()?;
        Ok(Self { data, header, table, sections })
    }

    pub fn symbols(&self) -> Result<SymbolTable<'a, FileHeader64<LE>>, Malformed> {
        Ok(self.table.symbols(LE, self.data, SHT_SYMTAB)?)
    }

    pub fn is_relocatable(&self) -> bool {
        self.header.e_type(LE) == object::elf::ET_REL
    }

    /// Refuses sections that share bytes. No tool writes them, and they would multiply the work.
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

    pub fn size(&self) -> u64 {
        self.header.sh_size(LE)
    }

    /// Its place in the file, if it has bytes there.
    pub fn range(&self) -> Option<std::ops::Range<usize>> {
        (!self.data.is_empty()).then(|| self.offset()..self.offset() + self.data.len())
    }

    pub fn is_code(&self) -> bool {
        self.name.starts_with(b".text.")
    }

    /// Whether a cubin has it only under `-lineinfo` or `-G`. Every cubin has `.debug_frame`.
    pub fn is_line_info(&self) -> bool {
        let prefixes = [&b".nv.merc"[..], b".rela", b".rel"];
        let name = prefixes.iter().fold(self.name, |name, prefix| name.strip_prefix(*prefix).unwrap_or(name));
        (name.starts_with(b".debug_") && name != b".debug_frame") || name.starts_with(b".nv_debug_")
    }
}
