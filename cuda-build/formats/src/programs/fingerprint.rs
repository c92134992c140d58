//! A hash of each function and variable in an object, fatbin or PTX file.
//!
//! Debug information is left out. It holds folders and the times of sources, which differ between equal compilations.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use object::LittleEndian as LE;
use object::elf::{SHF_ALLOC, SHT_GROUP, SHT_RELA, SHT_STRTAB, SHT_SYMTAB, STB_LOCAL, STB_WEAK, STT_FUNC};
use object::read::elf::{FileHeader, SectionHeader};

use super::format::{Format, modules};
use super::host::is_fatbin_section;
use super::image::{Kind, Target};
use crate::bytes::{Malformed, printable};
use crate::cubin::{Cubin, Function};
use crate::elf::{Elf, Section};
use crate::names::PRIVATE_MARK;
use crate::ptx::{self, Ptx};

/// Two files hold the same code and data if their fingerprints are equal.
pub type Fingerprint = BTreeMap<Part, [u8; 32]>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Part {
    pub kind: PartKind,
    /// A symbol, or the name of a section.
    pub symbol: String,
    /// `None` for host code.
    pub image: Option<Target>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum PartKind {
    Kernel,
    Function,
    Data,
    /// What belongs to no symbol, such as string literals.
    Section,
    /// Code that only its compiler can read, such as LTO IR. Its hash takes in its debug information.
    Opaque,
}

pub fn fingerprint(data: &[u8]) -> Result<Fingerprint, Malformed> {
    let mut hashes = Hashes::default();
    match Format::of(data) {
        Format::Object => hashes.elf(&Elf::parse(data)?, &[])?,
        Format::Fatbin | Format::Cubin | Format::Ptx => {}
        Format::Linked | Format::Archive | Format::Other => hashes.add(PartKind::Opaque, b"object", &[data]),
    }
    for image in modules(data)?.iter().flat_map(|module| &module.images) {
        hashes.image = Some(image.target);
        let data = image.data()?;
        match image.target.kind {
            Kind::Sass => Cubin::parse(&data).and_then(|cubin| hashes.elf(&cubin.elf, &cubin.functions))?,
            Kind::Ptx => {
                hashes.add(PartKind::Section, b"options", &[image.options.as_deref().unwrap_or_default().as_bytes()]);
                hashes.ptx(&Ptx::parse(&data)?);
            }
            Kind::Lto | Kind::Other => hashes.add(PartKind::Opaque, b"IR", &[&data]),
        }
    }
    Ok(hashes.parts.into_iter().map(|(part, hash)| (part, hash.finalize().into())).collect())
}

#[derive(Default)]
struct Hashes {
    parts: BTreeMap<Part, blake3::Hasher>,
    /// The image that is being read.
    image: Option<Target>,
}

/// A place in a section that the linker fills in, and with what.
struct Relocation<'a> {
    offset: u64,
    kind: u32,
    symbol: &'a [u8],
    addend: i64,
}

impl Hashes {
    fn add(&mut self, kind: PartKind, symbol: &[u8], fields: &[&[u8]]) {
        let hash = self.parts.entry(Part { kind, symbol: printable(symbol), image: self.image }).or_default();
        for field in fields {
            hash.update(&(field.len() as u64).to_le_bytes()).update(field);
        }
    }

    /// A cubin's `functions` own the sections that are named after them. Other sections are divided by symbol.
    fn elf(&mut self, elf: &Elf<'_>, functions: &[Function<'_>]) -> Result<(), Malformed> {
        self.add(PartKind::Section, b"header", &[&elf.header.e_flags(LE).0.to_le_bytes()]);
        let (mut names, mut defined) = (Vec::new(), HashMap::<usize, Vec<_>>::new());
        for symbol in elf.symbols()? {
            let (home, start, size) = (symbol.section, symbol.value, symbol.size);
            let section = home.map_or(&[][..], |home| elf.sections[home].name);
            let name = if symbol.name.is_empty() { section } else { symbol.name };
            // A library gives its instances names of its own, and keeps each plain name as a symbol of no size.
            let name = without_mark(name);
            names.push(name);
            if size == 0 && symbol.binding == STB_WEAK && home.is_some() {
                continue;
            }
            let linkage = [symbol.binding.0, symbol.kind.0, symbol.other];
            let kind = if symbol.kind == STT_FUNC { PartKind::Function } else { PartKind::Data };
            match home.filter(|_| size > 0) {
                Some(home) => {
                    defined.entry(home).or_default().push((kind, name, linkage, start..start.saturating_add(size)))
                }
                None if symbol.binding == STB_LOCAL || home.is_some_and(|home| elf.sections[home].is_debug()) => {}
                None => {
                    let fields = [name, section, &linkage, &start.to_le_bytes(), &size.to_le_bytes()];
                    self.add(PartKind::Section, b"symbols", &fields);
                }
            }
        }

        let mut relocations = relocations(elf, &names)?;
        let owners: HashMap<_, _> = functions.iter().map(|function| (function.name, function.is_kernel)).collect();
        for (index, section) in elf.sections.iter().enumerate().filter(|(_, section)| is_content(section)) {
            let relocations = relocations.remove(&index).unwrap_or_default();
            let mut symbols = defined.remove(&index).unwrap_or_default();
            let mut suffixes = memchr::memchr_iter(b'.', section.name).skip(1).map(|dot| &section.name[dot + 1..]);
            let (kind, owner) = match suffixes.find_map(|suffix| owners.get_key_value(suffix)) {
                Some((&name, true)) => (PartKind::Kernel, name),
                Some((&name, false)) => (PartKind::Function, name),
                None if section.name.starts_with(b".gnu.lto_") => (PartKind::Opaque, &b"IR"[..]),
                None => (PartKind::Section, section.name),
            };
            let (flags, alignment) = (section.header.sh_flags(LE).0, section.header.sh_addralign(LE));
            self.add(kind, owner, &[&flags.to_le_bytes(), &alignment.to_le_bytes()]);
            symbols.sort_by_key(|(.., range)| range.start);
            let mut covered = 0;
            for (own_kind, name, linkage, range) in symbols {
                let part = if kind == PartKind::Section { (own_kind, name) } else { (kind, owner) };
                self.add(part.0, part.1, &[&linkage]);
                self.range(part, section, range.clone(), &relocations);
                self.range((kind, owner), section, covered..range.start.max(covered), &relocations);
                // Code may reach a symbol by its offset alone.
                self.add(kind, owner, &[name, &range.start.to_le_bytes()]);
                covered = covered.max(range.end);
            }
            self.range((kind, owner), section, covered..section.size().max(covered), &relocations);
        }
        Ok(())
    }

    fn range(&mut self, part: (PartKind, &[u8]), section: &Section<'_>, range: Range<u64>, all: &[Relocation<'_>]) {
        let inside = |at: u64| at.min(section.data.len() as u64) as usize;
        let bytes = &section.data[inside(range.start)..inside(range.end)];
        self.add(part.0, part.1, &[&(range.end - range.start).to_le_bytes(), bytes]);
        let from = all.partition_point(|relocation| relocation.offset < range.start);
        for Relocation { offset, kind, symbol, addend } in all[from..].iter().take_while(|it| it.offset < range.end) {
            let offset = (offset - range.start).to_le_bytes();
            self.add(part.0, part.1, &[&offset, &kind.to_le_bytes(), symbol, &addend.to_le_bytes()]);
        }
    }

    fn ptx(&mut self, ptx: &Ptx<'_>) {
        let header = &ptx.text[..ptx.statements.first().map_or(ptx.text.len(), |first| first.span.start)];
        let statements = ptx.statements.iter().filter(|it| !it.is_debug()).map(|it| match it.kind {
            ptx::Kind::Kernel if it.is_code() => (PartKind::Kernel, &*it.symbol, &ptx.text[it.span.clone()]),
            ptx::Kind::Function if it.is_code() => (PartKind::Function, &*it.symbol, &ptx.text[it.span.clone()]),
            _ if it.is_variable() => (PartKind::Data, &*it.symbol, &ptx.text[it.span.clone()]),
            _ => (PartKind::Section, "declarations", &ptx.text[it.span.clone()]),
        });
        for (kind, symbol, text) in [(PartKind::Section, "declarations", header)].into_iter().chain(statements) {
            let lines = ptx::code_lines(text).filter(|line| !ptx::is_line_info(line));
            lines.for_each(|line| self.add(kind, symbol.as_bytes(), &[line]));
        }
    }
}

fn without_mark(name: &[u8]) -> &[u8] {
    &name[..memchr::memmem::find(name, PRIVATE_MARK.as_bytes()).unwrap_or(name.len())]
}

/// By section, in order. Symbols go by name, since their numbers depend on the debug information.
fn relocations<'a>(elf: &Elf<'a>, names: &[&'a [u8]]) -> Result<HashMap<usize, Vec<Relocation<'a>>>, Malformed> {
    let mut all = HashMap::<usize, Vec<_>>::new();
    for (section, entries) in elf.relocations()? {
        let own = all.entry(section).or_default();
        own.extend(entries.iter().map(|entry| Relocation {
            offset: entry.r_offset.get(LE),
            kind: entry.r_type(LE, false).0,
            symbol: names.get(entry.r_sym(LE, false) as usize).copied().unwrap_or_default(),
            addend: entry.r_addend.get(LE),
        }));
        own.sort_by_key(|relocation| relocation.offset);
    }
    Ok(all)
}

/// Whether a section is compared as it stands. Tables are compared through what they describe, and fatbins by image.
fn is_content(section: &Section<'_>) -> bool {
    let is_table = [SHT_SYMTAB, SHT_STRTAB, SHT_RELA, SHT_GROUP].contains(&section.header.sh_type(LE));
    let is_loaded = section.header.sh_flags(LE) & SHF_ALLOC == SHF_ALLOC;
    let is_about_the_build = matches!(section.name, b".note.nv.tkinfo" | b".nv.merc.symtab" | b".llvm_addrsig");
    !is_table && !is_about_the_build && !is_fatbin_section(section.name) && (is_loaded || !section.is_debug())
}

#[cfg(test)]
mod tests {
    use super::*;

    const PTX: &str = ".version 8.0\n.target sm_80\n.global .u32 table[1] = {5};\n.entry debug_k()\n{\n.loc 1 4 0\n\
                       .local .b8 depot[8];\nret;\n}\n.file 1 \"/a/k.cu\"\n.section .debug_str\n{\n.b8 47\n}\n";

    fn changed_by(from: &str, to: &str) -> Vec<String> {
        let [before, after] = [PTX, &PTX.replace(from, to)].map(|text| fingerprint(text.as_bytes()).unwrap());
        before
            .iter()
            .filter(|(part, hash)| after.get(part) != Some(hash))
            .map(|(part, _)| part.symbol.clone())
            .collect()
    }

    #[test]
    fn ptx_is_compared_without_its_line_information() {
        for (from, to) in [("/a/", "/b/"), ("1 4 0", "1 5 0"), (".b8 47", ".b8 48")] {
            assert_eq!(changed_by(from, to), [""; 0]);
        }
        assert_eq!(changed_by("depot[8]", "depot[9]"), ["debug_k"]);
        assert_eq!(changed_by("{5}", "{6}"), ["table"]);
    }
}
