//! What a program or shared library asks of the loader.

use object::LittleEndian as LE;
use object::elf::{DT_NEEDED, DT_RPATH, DT_RUNPATH, FileHeader64};
use object::read::elf::{Dyn, FileHeader};

#[derive(Debug, Default)]
pub struct Dynamic {
    /// The names of its shared libraries.
    pub needed: Vec<String>,
    /// The folders that it has the loader search.
    pub rpath: Vec<String>,
}

impl Dynamic {
    /// `None` for anything but a dynamically linked ELF file.
    pub fn of(data: &[u8]) -> Option<Self> {
        let sections = FileHeader64::<LE>::parse(data).ok()?.sections(LE, data).ok()?;
        let (entries, index) = sections.dynamic(LE, data).ok()??;
        let (strings, mut dynamic) = (sections.strings(LE, data, index).ok()?, Self::default());
        for entry in entries {
            let text = || entry.string(LE, strings).map(String::from_utf8_lossy).unwrap_or_default();
            match entry.d_tag(LE) {
                DT_NEEDED => dynamic.needed.push(text().into()),
                DT_RPATH | DT_RUNPATH => dynamic.rpath.extend(text().split(':').map(str::to_owned)),
                _ => {}
            }
        }
        Some(dynamic)
    }
}
