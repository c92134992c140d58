//! What bindings need of the host compiler's ELF objects.

use std::collections::{BTreeMap, BTreeSet};

use cuda_build_formats::elf::{Elf, STB_GLOBAL, STT_FUNC};
use cuda_build_formats::names::signature;
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol, RelocationTarget, SymbolKind};

use crate::plan::HANDLE;

/// The symbols of the functions that an object defines for others, without inline ones.
/// `None` if it does not say, because it is not ELF or holds code for link-time optimisation.
pub(crate) fn exported_functions(object: &[u8]) -> Option<BTreeSet<String>> {
    let symbols = Elf::parse(object).ok()?.symbols().ok()?;
    let exported = symbols.iter().filter(|it| it.kind == STT_FUNC && it.binding == STB_GLOBAL && !it.is_undefined);
    let names = exported.map(|symbol| String::from_utf8_lossy(symbol.name).into_owned());
    symbols.iter().all(|symbol| symbol.name != b"__gnu_lto_slim").then(|| names.collect())
}

/// With their relocations applied, since in an object each offset of a string is one.
pub(super) fn debug_sections(object: &[u8]) -> object::Result<Vec<(String, Vec<u8>)>> {
    let (file, mut sections) = (ElfFile64::<LittleEndian>::parse(object)?, Vec::new());
    for section in file.sections().filter(|section| section.name().is_ok_and(|name| name.starts_with(".debug_"))) {
        let mut content = section.data()?.to_vec();
        for (at, relocation) in section.relocations() {
            let RelocationTarget::Symbol(symbol) = relocation.target() else { continue };
            let value = file.symbol_by_index(symbol)?.address().wrapping_add_signed(relocation.addend());
            let width = usize::from(relocation.size() / 8).min(8);
            if let Some(place) = content.get_mut(at as usize..at as usize + width) {
                place.copy_from_slice(&value.to_le_bytes()[..width]);
            }
        }
        sections.push((section.name()?.to_owned(), content));
    }
    Ok(sections)
}

/// By symbol, the bytes of each function and variable that answers a question. One that holds an address is left out.
pub(super) fn answers(object: &[u8]) -> BTreeMap<String, Vec<u8>> {
    let Ok(file) = ElfFile64::<LittleEndian>::parse(object) else { return BTreeMap::new() };
    let answer = |symbol: <ElfFile64<'_, LittleEndian> as Object<'_>>::Symbol<'_>| {
        let name = symbol.name().ok().filter(|name| name.contains("cuda_build_"))?;
        let (section, start) = (file.section_by_index(symbol.section_index()?).ok()?, symbol.address());
        let has_address = section.relocations().any(|(at, _)| (start..start + symbol.size()).contains(&at));
        let bytes = section.data().ok()?.get(start as usize..(start + symbol.size()) as usize)?;
        (symbol.kind() == SymbolKind::Text || !has_address).then(|| (name.to_owned(), bytes.to_vec()))
    };
    file.symbols().filter_map(answer).collect()
}

/// By a kernel's signature, the variable that holds the address of its host function.
pub(crate) fn handles(object: &[u8]) -> BTreeMap<String, String> {
    let Ok(file) = ElfFile64::<LittleEndian>::parse(object) else { return BTreeMap::new() };
    let functions = file.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text);
    let functions =
        BTreeMap::from_iter(functions.filter_map(|it| Some(((it.section_index()?.0, it.address()), it.name().ok()?))));
    let handle = |symbol: <ElfFile64<'_, LittleEndian> as Object<'_>>::Symbol<'_>| {
        let name = symbol.name().ok().filter(|name| name.starts_with(HANDLE))?;
        let section = file.section_by_index(symbol.section_index()?).ok()?;
        let (_, relocation) = section.relocations().find(|(at, _)| *at == symbol.address())?;
        let RelocationTarget::Symbol(target) = relocation.target() else { return None };
        let target = file.symbol_by_index(target).ok()?;
        let place = (target.section_index()?.0, target.address().wrapping_add_signed(relocation.addend()));
        Some((signature(functions.get(&place)?), name.to_owned()))
    };
    file.symbols().filter_map(handle).collect()
}
