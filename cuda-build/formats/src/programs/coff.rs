//! The device code in the programs and objects of Windows. A program keeps only eight letters of a section's name.

use std::collections::HashSet;

use object::{File, Object, ObjectSection, ObjectSymbol, RelocationTarget};

use super::container::link_wrappers;
use super::embedded;
use super::module::{Linkage, Module};
use crate::bytes::{Malformed, printable, u32_at, u64_at};

/// `None` if `data` is no such file. An object has no signature, and starts with its processor's number.
pub(super) fn modules(data: &[u8]) -> Option<Result<Vec<Module<'_>>, Malformed>> {
    match File::parse(data) {
        Ok(file @ (File::Coff(_) | File::CoffBig(_) | File::Pe32(_) | File::Pe64(_))) => Some(in_sections(data, &file)),
        _ => data.starts_with(b"MZ").then(|| Err(Malformed::new("its headers are cut or corrupt"))),
    }
}

fn in_sections<'a>(data: &'a [u8], file: &File<'a>) -> Result<Vec<Module<'a>>, Malformed> {
    let (linked, mut modules) = (device_link_outputs(file), embedded::search(data)?);
    for section in file.sections() {
        let (name, (start, length)) =
            (section.name_bytes().unwrap_or_default(), section.file_range().unwrap_or_default());
        section.data().map_err(|_| Malformed::new(format!("it is cut in section `{}`", printable(name))))?;
        for module in modules.iter_mut().filter(|it| (start..start + length).contains(&(it.offset as u64))) {
            module.section = Some(printable(name));
            module.embedded = !name.starts_with(b".nv_fatb") && !name.starts_with(b"__nv_rel");
            if name.starts_with(b"__nv_rel") {
                module.linkage = Linkage::Relocatable;
            } else if linked.contains(&(module.offset as u64)) {
                module.linkage = Linkage::Linked;
            }
        }
    }
    Ok(modules)
}

/// The file offsets of the fatbins that came from a device link.
fn device_link_outputs(file: &File<'_>) -> HashSet<u64> {
    let mut outputs = HashSet::new();
    for wrappers in file.sections().filter(|it| it.name_bytes().is_ok_and(|name| name.starts_with(b".nvFatBi"))) {
        let data = wrappers.data().unwrap_or_default();
        let output = |pointer: usize| match wrappers.relocations().find(|(at, _)| *at == pointer as u64) {
            Some((_, relocation)) => {
                let RelocationTarget::Symbol(index) = relocation.target() else { return None };
                let symbol = file.symbol_by_index(index).ok()?;
                let (start, _) = file.section_by_index(symbol.section_index()?).ok()?.file_range()?;
                Some(start + symbol.address() + u64::from(u32_at(data, pointer)?))
            }
            None => file.sections().find_map(|section| {
                let inside = u64_at(data, pointer)?.checked_sub(section.address()).filter(|at| *at < section.size())?;
                Some(section.file_range()?.0 + inside)
            }),
        };
        outputs.extend(link_wrappers(data).filter_map(output));
    }
    outputs
}
