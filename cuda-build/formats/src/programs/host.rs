//! The device code in a host file: an ELF executable, library or object, or an archive of objects.

use std::collections::HashSet;

use object::LittleEndian as LE;
use object::elf::{SHF_ALLOC, SHF_EXECINSTR, SHT_PROGBITS, SymbolBind};
use object::read::archive::{ArchiveFile, ArchiveMember};
use object::read::elf::SectionHeader;

use super::container::link_wrappers;
use super::module::{Linkage, Module};
use super::{coff, embedded};
use crate::bytes::{Malformed, printable, u64_at};
use crate::elf::{self, Elf, Section, Symbol};

const RELOCATABLE_SECTION: &[u8] = b"__nv_relfatbin";
/// The archive member in which an rlib keeps its constants, among them those of `include_str!`.
const RUST_METADATA: &str = "lib.rmeta";

/// Whether a section holds only fatbins, each of which gives its own length.
pub(super) fn is_fatbin_section(name: &[u8]) -> bool {
    name == b".nv_fatbin" || name == RELOCATABLE_SECTION
}

pub(super) fn elf_modules(data: &[u8]) -> Result<Vec<Module<'_>>, Malformed> {
    let elf = Elf::parse(data)?;
    if elf.sections.is_empty() {
        return embedded::search(data);
    }
    elf.check_disjoint()?;
    let linked = device_link_outputs(&elf)?;
    let mut modules = Vec::new();
    for section in &elf.sections {
        let found = section_modules(section)
            .map_err(|error| error.within(format_args!("section `{}`", printable(section.name))))?;
        modules.extend(found.into_iter().map(|mut module| {
            module.offset += section.offset();
            module.section = Some(printable(section.name));
            if section.name == RELOCATABLE_SECTION {
                module.linkage = Linkage::Relocatable;
            } else if linked.contains(&module.offset) {
                module.linkage = Linkage::Linked;
            }
            module
        }));
    }
    Ok(modules)
}

fn section_modules<'a>(section: &Section<'a>) -> Result<Vec<Module<'a>>, Malformed> {
    if is_fatbin_section(section.name) {
        return Module::of_containers(section.data);
    }
    let is_data = section.header.sh_type(LE) == SHT_PROGBITS
        && section.header.sh_flags(LE) & (SHF_ALLOC | SHF_EXECINSTR) == SHF_ALLOC;
    if is_data || section.name == b".rmeta" { embedded::search(section.data) } else { Ok(Vec::new()) }
}

/// The file offsets of the fatbins that came from a device link.
fn device_link_outputs(elf: &Elf<'_>) -> Result<HashSet<usize>, Malformed> {
    let mut outputs = HashSet::new();
    let Some(index) = elf.sections.iter().position(|section| section.name == b".nvFatBinSegment") else {
        return Ok(outputs);
    };
    let wrappers = &elf.sections[index];
    let base = wrappers.header.sh_addr(LE);
    let mut pointers = HashSet::new();
    let mut addresses = Vec::new();
    for at in link_wrappers(wrappers.data) {
        pointers.insert(base.wrapping_add(at as u64));
        addresses.extend(u64_at(wrappers.data, at));
    }
    if pointers.is_empty() {
        return Ok(outputs);
    }

    // Except in a fixed-address executable, the pointer's value is in a relocation.
    let symbols = if elf.is_relocatable() { elf.symbols()? } else { Vec::new() };
    for (_, relocations) in elf.relocations()?.into_iter().filter(|(to, _)| !elf.is_relocatable() || *to == index) {
        for relocation in relocations.iter().filter(|relocation| pointers.contains(&relocation.r_offset.get(LE))) {
            let addend = relocation.r_addend.get(LE) as u64;
            if !elf.is_relocatable() {
                addresses.push(addend);
                continue;
            }
            if let Some(&Symbol { section: Some(home), value, .. }) = symbols.get(relocation.r_sym(LE, false) as usize)
            {
                outputs.insert(elf.sections[home].offset().wrapping_add(value.wrapping_add(addend) as usize));
            }
        }
    }
    if !elf.is_relocatable() {
        for section in elf.sections.iter().filter(|section| is_fatbin_section(section.name)) {
            let inside = addresses.iter().filter_map(|address| address.checked_sub(section.header.sh_addr(LE)));
            outputs
                .extend(inside.filter(|&at| at < section.data.len() as u64).map(|at| section.offset() + at as usize));
        }
    }
    Ok(outputs)
}

/// A file in an archive.
pub struct Member<'a> {
    pub name: String,
    /// Where its data starts in the archive.
    pub offset: usize,
    pub data: &'a [u8],
}

impl Member<'_> {
    pub fn is_host_object(&self) -> bool {
        self.data.starts_with(elf::SIGNATURE) && !elf::is_cubin(self.data)
    }

    pub fn add_context(&self, error: Malformed) -> Malformed {
        error.within(format_args!("member `{}`", self.name))
    }
}

pub fn members<'a>(data: &'a [u8]) -> Result<Vec<Member<'a>>, Malformed> {
    let cut = |_| Malformed::new("the archive is cut, or a member's header is corrupt");
    let archive = ArchiveFile::parse(data).map_err(cut)?;
    // An archive cut between two members parses, so the cut shows only in its index, which points past the end.
    for symbol in archive.symbols().map_err(cut)?.into_iter().flatten() {
        if symbol.map_err(cut)?.offset().0 >= data.len() as u64 {
            return Err(Malformed::new("the archive is cut: its index names members beyond its end"));
        }
    }
    let read = |member: object::Result<ArchiveMember<'a>>| {
        let member = member.map_err(cut)?;
        Ok(Member {
            name: printable(member.name()),
            offset: member.file_range().0 as usize,
            data: member.data(data).map_err(cut)?,
        })
    };
    archive.members().map(read).collect()
}

pub(super) fn archive_modules(data: &[u8]) -> Result<Vec<Module<'_>>, Malformed> {
    let mut modules = Vec::new();
    for member in members(data)? {
        let found = match member.is_host_object() {
            true => elf_modules(member.data),
            false => coff::modules(member.data).unwrap_or_else(|| embedded::search(member.data)),
        };
        modules.extend(found.map_err(|error| member.add_context(error))?.into_iter().map(|mut module| {
            module.offset += member.offset;
            module.member = Some(member.name.clone());
            module
        }));
    }
    // The metadata also repeats the statics of the objects, as they were before any pruning.
    let (mut constants, mut modules): (Vec<_>, Vec<_>) =
        modules.into_iter().partition(|module| module.member.as_deref() == Some(RUST_METADATA));
    constants.retain(|constant| !modules.iter().any(|module| !module.images.is_empty() && module.is_within(constant)));
    modules.append(&mut constants);
    Ok(modules)
}

/// What an object or a program defines. `None` for any other file, and for one that is stripped.
pub fn defined_symbols(data: &[u8]) -> Option<Vec<(&str, SymbolBind)>> {
    let symbols = Elf::parse(data).ok()?.symbols().ok().filter(|symbols| !symbols.is_empty())?;
    let defined = symbols.iter().filter(|symbol| !symbol.is_undefined);
    Some(defined.filter_map(|symbol| Some((std::str::from_utf8(symbol.name).ok()?, symbol.binding))).collect())
}
