//! What a program or shared library asks of the loader, and offers to it.

use std::ops::Range;

use object::LittleEndian as LE;
use object::elf::{DT_NEEDED, DT_RPATH, DT_RUNPATH, DT_SONAME, FileHeader64, SHT_DYNSYM, STT_OBJECT, STT_TLS};
use object::read::elf::{Dyn, FileHeader, SectionHeader, Sym};

/// The dynamic section of an ELF file.
#[derive(Debug, Default)]
pub struct Dynamic {
    /// The name that programs know a library by.
    pub soname: Option<String>,
    /// The names of its shared libraries.
    pub needed: Vec<String>,
    /// The folders that it has the loader search.
    pub rpath: Vec<String>,
    /// Where the file has the text of those.
    pub rpath_text: Vec<Range<usize>>,
    /// The versions of symbols that it needs, such as `GLIBC_2.34`.
    pub versions: Vec<String>,
}

impl Dynamic {
    /// `None` for anything but a dynamically linked ELF file.
    pub fn of(data: &[u8]) -> Option<Self> {
        let sections = FileHeader64::<LE>::parse(data).ok()?.sections(LE, data).ok()?;
        let (entries, index) = sections.dynamic(LE, data).ok()??;
        let (strings, mut dynamic) = (sections.strings(LE, data, index).ok()?, Self::default());
        for entry in entries {
            let bytes = || entry.string(LE, strings).unwrap_or_default();
            let text = || String::from_utf8_lossy(bytes()).into_owned();
            match entry.d_tag(LE) {
                DT_SONAME => dynamic.soname = Some(text()),
                DT_NEEDED => dynamic.needed.push(text()),
                DT_RPATH | DT_RUNPATH if !bytes().is_empty() => {
                    dynamic.rpath.extend(text().split(':').map(str::to_owned));
                    let start = bytes().as_ptr().addr() - data.as_ptr().addr();
                    dynamic.rpath_text.push(start..start + bytes().len());
                }
                _ => {}
            }
        }
        if let Ok(Some((mut libraries, _))) = sections.gnu_verneed(LE, data) {
            while let Ok(Some((_, mut versions))) = libraries.next() {
                while let Ok(Some(version)) = versions.next() {
                    dynamic
                        .versions
                        .extend(version.name(LE, strings).map(|name| String::from_utf8_lossy(name).into_owned()));
                }
            }
        }
        Some(dynamic)
    }
}

/// What a shared library defines for others.
#[derive(Debug, Default)]
pub struct Exports {
    /// Their symbols.
    pub functions: Vec<String>,
    /// Theirs.
    pub variables: Vec<String>,
}

impl Exports {
    /// `None` for anything but an ELF file.
    pub fn of(data: &[u8]) -> Option<Self> {
        let sections = FileHeader64::<LE>::parse(data).ok()?.sections(LE, data).ok()?;
        let (symbols, mut exports) = (sections.symbols(LE, data, SHT_DYNSYM).ok()?, Self::default());
        for symbol in symbols.iter().filter(|it| !it.is_undefined(LE) && !it.is_absolute(LE) && !it.is_local()) {
            let is_data = [STT_OBJECT, STT_TLS].contains(&symbol.st_type());
            let name = String::from_utf8_lossy(symbols.symbol_name(LE, symbol).ok()?).into_owned();
            if is_data { &mut exports.variables } else { &mut exports.functions }.push(name);
        }
        Some(exports)
    }
}

/// The section in which a linked file has its strings.
pub fn constants(data: &[u8]) -> &[u8] {
    let section = || {
        let sections = FileHeader64::<LE>::parse(data).ok()?.sections(LE, data).ok()?;
        sections.section_by_name(LE, b".rodata")?.1.data(LE, data).ok()
    };
    section().unwrap_or_default()
}
