//! The `extern "C"` functions of an ELF object, from the host compiler's DWARF.

use std::collections::{BTreeMap, BTreeSet};

use cuda_build_formats::elf::{Elf, STB_GLOBAL, STT_FUNC};
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol, RelocationTarget};

use super::dwarf::{Entries, Id};
use super::layout::Shape;
use super::types::Types;
use crate::bindings::interface::{Field, Interface, Item, ItemKind};
use crate::bindings::names::{self, Scope};

/// On x86-64 and AArch64, a type larger than this never goes in registers.
const LARGEST_IN_REGISTERS: u64 = 64;

/// The symbols of the functions that an object defines for others, without inline ones.
/// `None` if it does not say, because it is not ELF or holds code for link-time optimisation.
pub(crate) fn exported_functions(object: &[u8]) -> Option<BTreeSet<String>> {
    let symbols = Elf::parse(object).ok()?.symbols().ok()?;
    let exported = symbols.iter().filter(|it| it.kind == STT_FUNC && it.binding == STB_GLOBAL && !it.is_undefined);
    let names = exported.map(|symbol| String::from_utf8_lossy(symbol.name).into_owned());
    symbols.iter().all(|symbol| symbol.name != b"__gnu_lto_slim").then(|| names.collect())
}

/// With their relocations applied, since in an object each offset of a string is one.
fn debug_sections(object: &[u8]) -> object::Result<Vec<(String, Vec<u8>)>> {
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

/// Declares those of the object's functions that `is_wanted` picks by their symbols.
/// The error says what was not understood.
pub(crate) fn host_interface(object: &[u8], is_wanted: &dyn Fn(&str) -> bool) -> Result<Interface, String> {
    let sections = debug_sections(object).map_err(|cause| cause.to_string())?;
    let entries = Entries::parse(&sections).map_err(|cause| cause.to_string())?;
    let mut wanted = exported_functions(object).unwrap_or_default();
    wanted.retain(|symbol| is_wanted(symbol));

    let (mut types, mut interface) = (Types::new(&entries, BTreeMap::new(), false), Interface::default());
    for (id, entry) in entries.0.iter().enumerate() {
        let declaration = &entries[entry.specification.unwrap_or(id)];
        let Some(symbol) = declaration.symbol.as_ref().or(declaration.name.as_ref()) else { continue };
        if entry.tag() == gimli::DW_TAG_subprogram && !entry.is_declaration && wanted.remove(symbol) {
            match function(&entries, id, symbol, entry.ty.or(declaration.ty), &mut types) {
                Ok(item) => interface.items.push(item),
                Err(part) => interface.warnings.push(format!(
                    "`{symbol}` has no binding, because Rust cannot pass {part} by value as C++ does; use a pointer"
                )),
            }
        }
    }
    let unknown = wanted.iter().map(|symbol| format!("`{symbol}` has no binding, because it has no debug information"));
    interface.warnings.extend(unknown);
    Ok(Interface { types: types.finish(), ..interface })
}

/// The error names the part that Rust would pass in another way.
fn function(
    entries: &Entries,
    id: Id,
    symbol: &str,
    result: Option<Id>,
    types: &mut Types<'_>,
) -> Result<Item, String> {
    let can_pass = |shape: Shape| !shape.is_non_trivial && (!shape.has_bytes || shape.size > LARGEST_IN_REGISTERS);
    let (mut scope, mut parameters) = (Scope::default(), Vec::new());
    for (index, entry) in entries.children(id, gimli::DW_TAG_formal_parameter).iter().enumerate() {
        let name = scope.claim(&entry.name.as_deref().map_or_else(|| format!("arg{index}"), names::identifier));
        match types.of(entry.ty, &format!("{symbol}_{name}")) {
            (ty, shape) if can_pass(shape) => parameters.push(Field { name, ty, offset: 0 }),
            _ => return Err(format!("`{name}`")),
        }
    }
    let is_variadic = !entries.children(id, gimli::DW_TAG_unspecified_parameters).is_empty();
    match types.of(result, &format!("{symbol}_result")) {
        (ty, shape) if can_pass(shape) => {
            Ok(Item { is_variadic, ..Item::new(ItemKind::Function, symbol, parameters, ty) })
        }
        _ => Err("its result".to_owned()),
    }
}
