//! Shrinks the fatbin sections of an ELF object, and moves what points into them.

use std::borrow::Cow;
use std::collections::BTreeMap;

use object::LittleEndian as LE;
use object::elf::{SHT_REL, SHT_SYMTAB};
use object::read::elf::{SectionHeader, Sym};

use super::compact::{Compacted, Edit, compact};
use crate::bytes::{Malformed, printable, put};
use crate::elf::Elf;
use crate::programs::host::is_fatbin_section;

/// Symbols and relocations with addends both take this many bytes.
const RECORD_BYTES: usize = 24;

pub(super) fn rewrite(data: &[u8], edit: Edit<'_>) -> Result<Option<Vec<u8>>, Malformed> {
    let elf = Elf::parse(data)?;
    elf.check_disjoint()?;
    let mut shrunk = BTreeMap::new();
    for (index, section) in elf.sections.iter().enumerate().filter(|(_, section)| is_fatbin_section(section.name)) {
        let compacted = compact(section.data, edit)
            .map_err(|error| error.within(format_args!("section `{}`", printable(section.name))))?;
        shrunk.extend(compacted.map(|compacted| (index, compacted)));
    }
    if shrunk.is_empty() {
        return Ok(None);
    }
    let mut contents: Vec<_> = elf.sections.iter().map(|section| Cow::Borrowed(section.data)).collect();
    move_references(&elf, &shrunk, &mut contents)?;
    for (index, compacted) in shrunk {
        contents[index] = Cow::Owned(compacted.data);
    }
    Ok(Some(elf.with_contents(&contents)))
}

fn move_references(
    elf: &Elf<'_>,
    shrunk: &BTreeMap<usize, Compacted>,
    contents: &mut [Cow<'_, [u8]>],
) -> Result<(), Malformed> {
    let symbols = elf.symbol_table()?;
    // Each symbol in a shrunk section, with that section and its old and new value.
    let mut moved = BTreeMap::new();
    for (index, symbol) in symbols.enumerate() {
        let home = symbols.symbol_section(LE, symbol, index)?;
        let Some(section) = home.and_then(|home| shrunk.get(&home.0)) else { continue };
        let old = symbol.st_value(LE);
        let new = if old == 0 { 0 } else { section.follow(old as i64)? };
        moved.insert(index.0, (section, old as i64, new));
        let table = contents[symbols.section().0].to_mut();
        put(table, index.0 * RECORD_BYTES + 8, new.to_le_bytes());
        put(table, index.0 * RECORD_BYTES + 16, section.resize(old, symbol.st_size(LE)).to_le_bytes());
    }

    for (index, section) in elf.sections.iter().enumerate() {
        let kind = section.header.sh_type(LE);
        if kind == SHT_REL || (kind == SHT_SYMTAB && index != symbols.section().0) {
            return Err(Malformed::new(
                "it has relocations without addends, or two symbol tables, which cannot be pruned",
            ));
        }
        let Some((relocations, _)) = section.header.rela(LE, elf.data)? else { continue };
        if shrunk.contains_key(&(section.header.sh_info(LE) as usize)) && !relocations.is_empty() {
            return Err(Malformed::new("its fatbins are patched by the linker, so they cannot move"));
        }
        for (row, relocation) in relocations.iter().enumerate() {
            let symbol = relocation.r_sym(LE, false) as usize;
            if let Some(&(home, old, new)) = moved.get(&symbol) {
                let addend = home.follow(old.wrapping_add(relocation.r_addend.get(LE)))? - new;
                put(contents[index].to_mut(), row * RECORD_BYTES + 16, addend.to_le_bytes());
            }
        }
    }
    Ok(())
}
