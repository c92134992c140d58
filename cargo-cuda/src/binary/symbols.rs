//! The names that a host file gives to the linker.

use object::elf::{STB_GLOBAL, STB_WEAK};
use object::read::elf::Sym;

use super::elf::Elf;
use object::LittleEndian as LE;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binding {
    /// A second definition is an error, but only if the linker comes to read it.
    Global,
    /// The linker keeps one definition, and drops the others without a word.
    Weak,
    Local,
}

/// What an object or a program defines. `None` for any other file, and for one that is stripped.
pub fn defined_symbols(data: &[u8]) -> Option<Vec<(&str, Binding)>> {
    let table = Elf::parse(data).ok()?.symbols().ok().filter(|table| !table.is_empty())?;
    let defined = table.iter().filter(|symbol| !symbol.is_undefined(LE)).filter_map(|symbol| {
        let binding = match symbol.st_bind() {
            STB_GLOBAL => Binding::Global,
            STB_WEAK => Binding::Weak,
            _ => Binding::Local,
        };
        Some((str::from_utf8(table.symbol_name(LE, symbol).ok()?).ok()?, binding))
    });
    Some(defined.collect())
}
