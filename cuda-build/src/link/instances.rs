//! Keeping a library's template kernels, and the inline functions that launch them, apart from other libraries'.
//!
//! The linker keeps one copy of an instance, whichever library it is from, and a launch finds its kernel by the address
//! of that copy. So each gets a name of the library's own. The old name stays beside it, for callers from outside.

use std::cell::LazyCell;
use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::process::Command;

use cuda_build_toolkit::{Error, Family, Host, Result, files, process};

use crate::manifest::PRIVATE_MARK;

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

/// What `readelf` says of one object.
#[derive(Default)]
struct Object {
    path: PathBuf,
    /// Of each group the linker keeps one copy.
    groups: Vec<Group>,
    undefined: Vec<String>,
}

struct Group {
    signature: String,
    first_section: String,
    symbols: Vec<Symbol>,
}

struct Symbol {
    name: String,
    /// As objcopy's `--add-symbol` takes it.
    place: String,
}

fn run(command: &mut Command) -> Result<String> {
    let with_help = |error: Error| error.help("a library needs binutils (ar, objcopy, readelf)");
    Ok(process::checked(command).map_err(with_help)?.stdout)
}

impl Instances {
    /// `tag` is unique to the library.
    pub(crate) fn find(host: &Host, paths: &[PathBuf], tag: &str) -> Result<Self> {
        let mut instances = Self { suffix: format!("{PRIVATE_MARK}{tag}"), ..Self::default() };
        if host.family == Family::Msvc {
            return Ok(instances);
        }
        let readelf = host.binutil("readelf");
        for path in paths {
            let read = |what: &str| run(Command::new(&readelf).arg(what).arg(path));
            let object = Object::parse(path, &read("-gsW")?);
            let has_kernels = object.undefined.iter().any(|symbol| KERNEL_CALLS.contains(&symbol.as_str()));
            let relocations = LazyCell::new(|| read("-rW"));
            for group in object.groups.iter().filter(|_| has_kernels) {
                // A launcher's static variables are about its kernel. Any other function's may be meant to be shared.
                let is_own = match group.enclosing_function(&object) {
                    Some(function) => launches((*relocations).as_ref().map_err(Error::clone)?, function),
                    None => group.is_code(),
                };
                let names = group.symbols.iter().map(|symbol| &symbol.name).chain([&group.signature]);
                instances.all.extend(names.filter(|_| is_own).cloned());
            }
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
            let names: BTreeSet<_> =
                defined().map(|symbol| &symbol.name).chain(signatures).chain(&object.undefined).collect();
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
        run(Command::new(host.binutil("objcopy")).current_dir(folder).arg("@instances.txt").arg(path).arg(&copy))?;
        Ok(copy)
    }
}

/// Whether `symbol` is a function's static variable, or the guard of one.
fn is_static(symbol: &str) -> bool {
    symbol.starts_with("_ZZ") || symbol.starts_with("_ZGVZ")
}

/// From `readelf -r`: whether `function` has a launch in it.
fn launches(relocations: &str, function: &str) -> bool {
    let rest = relocations.split_once(&format!("'.rela.text.{function}'")).map_or("", |(_, rest)| rest);
    rest.split("\n\n").next().is_some_and(|own| own.contains(KERNEL_CALLS[1]) || own.contains(" cudaLaunch"))
}

impl Object {
    /// `listing` is that of `readelf -gsW`.
    fn parse(path: &Path, listing: &str) -> Self {
        let mut object = Self { path: path.to_owned(), ..Self::default() };
        let mut group_of_section = HashMap::new();
        for line in listing.lines() {
            let words = Vec::from_iter(line.split([' ', '[', ']']).filter(|word| !word.is_empty()));
            match (&words[..], object.groups.len().checked_sub(1)) {
                (["COMDAT", .., signature, "contains", _, _], _) => object.groups.push(Group {
                    signature: (*signature).to_owned(),
                    first_section: String::new(),
                    symbols: Vec::new(),
                }),
                ([index, name], Some(last)) if name.starts_with('.') => {
                    if object.groups[last].first_section.is_empty() {
                        (*name).clone_into(&mut object.groups[last].first_section);
                    }
                    group_of_section.insert(*index, (last, *name));
                }
                ([_, _, _, _, "GLOBAL" | "WEAK", _, "UND", name], _) => object.undefined.push((*name).to_owned()),
                ([_, value, _, kind, "WEAK" | "UNIQUE", _, index, name], _) => {
                    if let Some(&(group, section)) = group_of_section.get(index) {
                        let kind = if *kind == "FUNC" { "function" } else { "object" };
                        let place = format!("{section}:0x{value},weak,{kind}");
                        object.groups[group].symbols.push(Symbol { name: (*name).to_owned(), place });
                    }
                }
                _ => {}
            }
        }
        object
    }
}

impl Group {
    /// Whether it is a function, or a table of virtual functions, that is not the C++ library's.
    fn is_code(&self) -> bool {
        let is_function = self.first_section.starts_with(".text.") && self.signature.starts_with("_Z");
        let table_of = ["_ZTV", "_ZTT", "_ZTC"].iter().find_map(|start| self.signature.strip_prefix(start));
        let name = table_of.or(self.signature.get(2..).filter(|_| is_function));
        name.is_some_and(|name| !STANDARD.iter().any(|start| name.starts_with(start)))
    }

    /// For a static variable, the function that it is in.
    fn enclosing_function<'a>(&self, object: &'a Object) -> Option<&'a str> {
        let inner = self.signature.strip_prefix("_ZZ").or(self.signature.strip_prefix("_ZGVZ"))?;
        let encloses = |group: &&Group| {
            group.is_code() && inner.strip_prefix(&group.signature[2..]).is_some_and(|rest| rest.starts_with('E'))
        };
        object.groups.iter().find(encloses).map(|group| group.signature.as_str()).filter(|_| !self.is_code())
    }
}
