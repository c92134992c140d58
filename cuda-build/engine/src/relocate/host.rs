//! The paths and the fatbin in a host object.

use std::borrow::Cow;
use std::collections::HashMap;

use cuda_build_formats::bytes::find;
use cuda_build_formats::elf::Elf;
use object::LittleEndian as LE;
use object::elf::SHF_COMPRESSED;
use object::read::elf::SectionHeader;

/// From DWARF 5 on, all the paths of debug information are here.
const PATHS: &[u8] = b".debug_line_str";
const RELOCATION_BYTES: usize = 24;

/// `object` with its paths renamed, and with `fatbin` if that is given. `None` where a path may be hidden.
///
/// gcc orders paths by their hashes. Here they are put in the order of their use, which holds for any path.
pub(super) fn rewrite(object: &[u8], rename: &dyn Fn(&[u8]) -> Vec<u8>, fatbin: Option<&[u8]>) -> Option<Vec<u8>> {
    let elf = Elf::parse(object).ok()?;
    let mut contents = Vec::new();
    for section in &elf.sections {
        let is_packed =
            [&b".gnu.lto"[..], b".llvm.lto", b".zdebug"].iter().any(|start| section.name.starts_with(start));
        (!is_packed && section.header.sh_flags(LE).0 & SHF_COMPRESSED.0 == 0).then_some(())?;
        contents.push(Cow::Borrowed(section.data));
    }
    let named = |names: &[&[u8]]| elf.sections.iter().position(|section| names.contains(&section.name));
    if let Some(fatbin) = fatbin {
        contents[named(&[b".nv_fatbin", b"__nv_relfatbin"])?] = Cow::Borrowed(fatbin);
    }
    let Some(paths) = named(&[PATHS]) else { return Some(elf.with_contents(&contents)) };
    let (symbols, mut strings, mut offsets) = (elf.symbols().ok()?, Vec::new(), HashMap::new());
    for (index, section) in elf.sections.iter().enumerate().filter(|(_, section)| section.is_debug()) {
        let Some((relocations, _)) = section.header.rela(LE, object).ok()? else { continue };
        for (row, relocation) in relocations.iter().enumerate() {
            let symbol = symbols.get(relocation.r_sym(LE, false) as usize)?;
            if symbol.section != Some(paths) {
                continue;
            }
            let old = elf.sections[paths].data.get(usize::try_from(relocation.r_addend.get(LE)).ok()?..);
            let old = old.filter(|_| symbol.value == 0).and_then(|text| Some(&text[..find(text, b"\0")?]))?;
            let new = *offsets.entry(old).or_insert_with(|| {
                let start = strings.len() as u64;
                strings.extend(rename(old).into_iter().chain([0]));
                start
            });
            contents[index].to_mut()[row * RELOCATION_BYTES + 16..][..8].copy_from_slice(&new.to_le_bytes());
        }
    }
    contents[paths] = Cow::Owned(strings);
    Some(elf.with_contents(&contents)).filter(|_| !offsets.is_empty())
}
