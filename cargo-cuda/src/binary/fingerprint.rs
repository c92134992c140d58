//! A hash of each function and variable in an object, fatbin or PTX file.
//!
//! Debug information is left out. It holds folders and the times of sources, which differ between equal compilations.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use cuda_build::manifest::PRIVATE_MARK;
use object::LittleEndian as LE;
use object::elf::{SHF_ALLOC, SHT_GROUP, SHT_RELA, SHT_STRTAB, SHT_SYMTAB, STB_LOCAL, STB_WEAK, STT_FUNC};
use object::read::elf::{FileHeader, SectionHeader, Sym};
use sha2::{Digest, Sha256};

use super::bytes::{Malformed, printable};
use super::cubin::{Cubin, Function};
use super::elf::{Elf, Section};
use super::format::{Format, modules};
use super::host::is_fatbin_section;
use super::image::{Kind, Target};
use super::ptx::Ptx;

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
    parts: BTreeMap<Part, Sha256>,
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
            hash.update((field.len() as u64).to_le_bytes());
            hash.update(field);
        }
    }

    /// A cubin's `functions` own the sections that are named after them. Other sections are divided by symbol.
    fn elf(&mut self, elf: &Elf<'_>, functions: &[Function<'_>]) -> Result<(), Malformed> {
        self.add(PartKind::Section, b"header", &[&elf.header.e_flags(LE).0.to_le_bytes()]);
        let table = elf.symbols()?;
        let (mut names, mut defined) = (Vec::new(), HashMap::<usize, Vec<_>>::new());
        for (index, symbol) in table.enumerate() {
            let home = table.symbol_section(LE, symbol, index)?.map(|home| home.0);
            let section = home.and_then(|home| elf.sections.get(home)).map_or(&[][..], |section| section.name);
            let name = Some(table.symbol_name(LE, symbol)?).filter(|name| !name.is_empty()).unwrap_or(section);
            // A library gives its instances names of its own, and keeps each plain name as a symbol of no size.
            let name = without_mark(name);
            names.push(name);
            if symbol.st_size(LE) == 0 && symbol.st_bind() == STB_WEAK && home.is_some() {
                continue;
            }
            let (start, size) = (symbol.st_value(LE), symbol.st_size(LE));
            let linkage = [symbol.st_bind().0, symbol.st_type().0, symbol.st_other().0];
            let kind = if symbol.st_type() == STT_FUNC { PartKind::Function } else { PartKind::Data };
            match home.filter(|_| size > 0) {
                Some(home) => {
                    defined.entry(home).or_default().push((kind, name, linkage, start..start.saturating_add(size)))
                }
                None if symbol.st_bind() == STB_LOCAL || is_debug(section) => {}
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
        let mut covered = 0;
        for function in &ptx.functions {
            self.declarations(&ptx.text[covered..function.span.start]);
            let kind = if function.is_kernel { PartKind::Kernel } else { PartKind::Function };
            code_lines(&ptx.text[function.span.clone()])
                .for_each(|line| self.add(kind, function.symbol.as_bytes(), &[line]));
            covered = function.span.end;
        }
        self.declarations(&ptx.text[covered..]);
    }

    /// The PTX between functions. nvcc writes each variable on one line, with its name last before any size or value.
    fn declarations(&mut self, text: &[u8]) {
        let mut in_debug_section = false;
        for line in code_lines(text) {
            let section = line.strip_prefix(b".section").map(<[u8]>::trim_ascii_start);
            if in_debug_section || section.is_some_and(is_debug) {
                in_debug_section = !line.ends_with(b"}");
                continue;
            }
            let head = line.split(|byte| b"[=;".contains(byte)).next().unwrap_or_default();
            let words: Vec<_> = head.trim_ascii().split(u8::is_ascii_whitespace).collect();
            match words.last().filter(|_| words.iter().any(|word| matches!(*word, b".global" | b".const"))) {
                Some(name) => self.add(PartKind::Data, name, &[line]),
                None => self.add(PartKind::Section, b"declarations", &[line]),
            }
        }
    }
}

fn without_mark(name: &[u8]) -> &[u8] {
    &name[..memchr::memmem::find(name, PRIVATE_MARK.as_bytes()).unwrap_or(name.len())]
}

/// By section, in order. Symbols go by name, since their numbers depend on the debug information.
fn relocations<'a>(elf: &Elf<'a>, names: &[&'a [u8]]) -> Result<HashMap<usize, Vec<Relocation<'a>>>, Malformed> {
    let mut all = HashMap::<usize, Vec<_>>::new();
    for section in &elf.sections {
        let Some((entries, _)) = section.header.rela(LE, elf.data)? else { continue };
        let own = all.entry(section.header.sh_info(LE) as usize).or_default();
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
    !is_table && !is_about_the_build && !is_fatbin_section(section.name) && (is_loaded || !is_debug(section.name))
}

fn is_debug(section: &[u8]) -> bool {
    let prefixes = [&b".nv.merc"[..], b".rela", b".rel"];
    let name = prefixes.iter().fold(section, |name, prefix| name.strip_prefix(*prefix).unwrap_or(name));
    [&b".debug_"[..], b".zdebug_", b".nv_debug_"].iter().any(|prefix| name.starts_with(prefix))
}

/// The lines of PTX that are neither comments nor line information.
fn code_lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii).filter(|line| {
        let first = line.split(u8::is_ascii_whitespace).next().unwrap_or_default();
        !line.starts_with(b"//") && !matches!(first, b"" | b".loc" | b".file")
    })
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
