//! Keeping a library's template kernels, and the inline functions that launch them, apart from other libraries'.
//!
//! The linker keeps one copy of an instance, whichever library it is from, and a launch finds its kernel by the address
//! of that copy. So each gets a name of the library's own. The old name stays beside it, for callers from outside.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::process::Command;

use cuda_build_formats::Malformed;
use cuda_build_formats::elf::{Elf, STB_GNU_UNIQUE, STB_WEAK, STT_FUNC, Section};
use cuda_build_formats::names::PRIVATE_MARK;
use cuda_build_toolkit::{Family, Host, Result, files, process};
use object::LittleEndian as LE;

use crate::plan::HANDLE;

/// How the C++ library's names start. Its instances mean the same everywhere.
const STANDARD: [&str; 5] = ["S", "NS", "NKS", "N9__gnu_cxx", "NK9__gnu_cxx"];
/// An object that has or launches a kernel calls one of these.
const KERNEL_CALLS: [&str; 2] = ["__cudaRegisterFunction", "__cudaPushCallConfiguration"];

/// The instances in a library's objects.
#[derive(Default)]
pub(crate) struct Instances {
    suffix: String,
    /// The symbols to rename.
    all: BTreeSet<String>,
    objects: Vec<Object>,
}

struct Object {
    path: PathBuf,
    /// Of each group the linker keeps one copy.
    groups: Vec<Group>,
    undefined: Vec<String>,
    /// The variables that hold the addresses of `instantiate`'s kernels.
    handles: Vec<String>,
}

struct Group {
    signature: String,
    /// Whether its first section holds code.
    is_function: bool,
    /// Whether that code launches a kernel.
    launches: bool,
    symbols: Vec<Symbol>,
}

struct Symbol {
    name: String,
    /// As objcopy's `--add-symbol` takes it.
    place: String,
}

impl Instances {
    /// `tag` is unique to the library.
    pub(crate) fn find(host: &Host, paths: &[PathBuf], tag: &str) -> Result<Self> {
        let mut instances = Self { suffix: format!("{PRIVATE_MARK}{tag}"), ..Self::default() };
        if host.family == Family::Msvc {
            return Ok(instances);
        }
        for path in paths {
            // Such as an object of LLVM's IR, which has no groups yet.
            let Ok(object) = Object::parse(path, &files::read(path)?) else { continue };
            let has_kernels = object.undefined.iter().any(|symbol| KERNEL_CALLS.contains(&symbol.as_str()));
            for group in object.groups.iter().filter(|_| has_kernels) {
                // A launcher's static variables are about its kernel. Any other function's may be meant to be shared.
                let is_own = group.enclosing_function(&object).map_or(group.is_code(), |function| function.launches);
                let names = group.symbols.iter().map(|symbol| &symbol.name).chain([&group.signature]);
                instances.all.extend(names.filter(|_| is_own).cloned());
            }
            instances.all.extend(object.handles.iter().cloned());
            instances.objects.push(object);
        }
        Ok(instances)
    }

    /// Rust source that links to the instances by their new names.
    pub(crate) fn in_bindings(&self, source: &str) -> String {
        let line = |line: &str| match line.trim().strip_prefix("#[link_name = \"").and_then(|it| it.strip_suffix("\"]"))
        {
            Some(symbol) if self.all.contains(symbol) => line.replace(symbol, &format!("{symbol}{}", self.suffix)),
            _ => line.to_owned(),
        };
        source.split_inclusive('\n').map(line).collect()
    }

    /// What to archive in place of `path`: itself, or a copy of the same name in `folder`.
    pub(crate) fn member(&self, host: &Host, path: &Path, folder: &Path) -> Result<PathBuf> {
        let mut options = String::new();
        for object in self.objects.iter().filter(|object| object.path == path) {
            let defined = || object.groups.iter().flat_map(|group| &group.symbols);
            let signatures = object.groups.iter().map(|group| &group.signature);
            let names: BTreeSet<_> = defined()
                .map(|symbol| &symbol.name)
                .chain(signatures)
                .chain(&object.undefined)
                .chain(&object.handles)
                .collect();
            for name in names.into_iter().filter(|name| self.all.contains(*name)) {
                options.push_str(&format!("--redefine-sym {name}={name}{}\n", self.suffix));
            }
            for Symbol { name, place } in
                defined().filter(|symbol| self.all.contains(&symbol.name) && !is_static(&symbol.name))
            {
                options.push_str(&format!("--add-symbol {name}={place}\n"));
            }
        }
        if options.is_empty() {
            return Ok(path.to_owned());
        }
        let copy = folder.join(path.file_name().unwrap_or_default());
        files::write(&folder.join("instances.txt"), options.as_bytes())?;
        let mut objcopy = Command::new(host.binutil("objcopy"));
        process::checked(objcopy.current_dir(folder).arg("@instances.txt").arg(path).arg(&copy))
            .map_err(|error| error.help("a library needs binutils (ar, objcopy)"))?;
        Ok(copy)
    }
}

/// Whether `symbol` is a function's static variable, or the guard of one.
fn is_static(symbol: &str) -> bool {
    symbol.starts_with("_ZZ") || symbol.starts_with("_ZGVZ")
}

impl Object {
    fn parse(path: &Path, data: &[u8]) -> std::result::Result<Self, Malformed> {
        let (elf, text) = (Elf::parse(data)?, |name: &[u8]| String::from_utf8_lossy(name).into_owned());
        let (symbols, relocations) = (elf.symbols()?, HashMap::<_, _>::from_iter(elf.relocations()?));
        let name = |index: usize| symbols.get(index).map_or(&[][..], |symbol| symbol.name);
        let is_launch = |name: &[u8]| name == KERNEL_CALLS[1].as_bytes() || name.starts_with(b"cudaLaunch");
        let (mut groups, mut group_of_section) = (Vec::new(), HashMap::new());
        for (signature, sections) in elf.groups()? {
            let first = sections.first().copied().unwrap_or_default();
            let mut calls = relocations.get(&first).copied().unwrap_or_default().iter();
            group_of_section.extend(sections.iter().map(|&section| (section, groups.len())));
            groups.push(Group {
                signature: text(name(signature)),
                is_function: elf.sections.get(first).is_some_and(Section::is_code),
                launches: calls.any(|call| is_launch(name(call.r_sym(LE, false) as usize))),
                symbols: Vec::new(),
            });
        }
        for symbol in symbols.iter().filter(|symbol| [STB_WEAK, STB_GNU_UNIQUE].contains(&symbol.binding)) {
            let Some((&section, &group)) = symbol.section.and_then(|it| group_of_section.get_key_value(&it)) else {
                continue;
            };
            let kind = if symbol.kind == STT_FUNC { "function" } else { "object" };
            let place = format!("{}:{:#x},weak,{kind}", text(elf.sections[section].name), symbol.value);
            groups[group].symbols.push(Symbol { name: text(symbol.name), place });
        }
        let undefined = symbols.iter().filter(|symbol| symbol.is_undefined).map(|symbol| text(symbol.name)).collect();
        let handles = symbols.iter().map(|symbol| text(symbol.name)).filter(|name| name.starts_with(HANDLE)).collect();
        Ok(Self { path: path.to_owned(), groups, undefined, handles })
    }
}

impl Group {
    /// Whether it is a function, or a table of virtual functions, that is not the C++ library's.
    fn is_code(&self) -> bool {
        let is_function = self.is_function && self.signature.starts_with("_Z");
        let table_of = ["_ZTV", "_ZTT", "_ZTC"].iter().find_map(|start| self.signature.strip_prefix(start));
        let name = table_of.or(self.signature.get(2..).filter(|_| is_function));
        name.is_some_and(|name| !STANDARD.iter().any(|start| name.starts_with(start)))
    }

    /// For a static variable, the function that it is in.
    fn enclosing_function<'a>(&self, object: &'a Object) -> Option<&'a Group> {
        let inner = self.signature.strip_prefix("_ZZ").or(self.signature.strip_prefix("_ZGVZ"))?;
        let encloses = |group: &&Group| {
            group.is_code() && inner.strip_prefix(&group.signature[2..]).is_some_and(|rest| rest.starts_with('E'))
        };
        object.groups.iter().find(encloses).filter(|_| !self.is_code())
    }
}
