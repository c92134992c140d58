//! Names that the CUDA libraries of two crates define, each in its own way.
//!
//! The linker takes the first definition, and does not read a second library for a name that it has already.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use cargo_metadata::{BuildScript, PackageId};
use cuda_build_formats::elf::{STB_GLOBAL, STB_WEAK, SymbolBind};
use cuda_build_formats::names::{PRIVATE_MARK, demangle};
use cuda_build_formats::programs::{Fingerprint, Part, PartKind, defined_symbols, fingerprint, members};

use super::conflict::Conflict;
use crate::cargo::script::Script;
use crate::failure::{Exit, Failure};
use crate::files::binary::Binary;
use crate::launcher::outputs::linked_archives;
use crate::project::package_name;
use crate::ui::columns::joined;

/// nvcc's own symbols, and the instances of NVIDIA's templates, which mean the same in every crate.
const NVIDIAS: [&str; 8] =
    ["__cuda", "__device_stub__", "__fatbin", "__nv", "_ZN3cub", "_ZN6thrust", "_ZN4cuda3std", "_ZN7cutlass"];
const MOST_NAMED: usize = 3;

/// A member of a library.
struct Object<'a> {
    package: &'a PackageId,
    data: &'a [u8],
    symbols: Vec<(&'a str, SymbolBind)>,
    /// The instances that its own library calls by other names.
    private: HashSet<&'a str>,
    fingerprint: OnceCell<Fingerprint>,
}

impl<'a> Object<'a> {
    fn new(package: &'a PackageId, data: &'a [u8]) -> Self {
        let symbols = defined_symbols(data).unwrap_or_default();
        let private = symbols.iter().filter_map(|(name, _)| Some(name.split_once(PRIVATE_MARK)?.0)).collect();
        Self { package, data, symbols, private, fingerprint: OnceCell::new() }
    }

    fn fingerprint(&self) -> &Fingerprint {
        self.fingerprint.get_or_init(|| fingerprint(self.data).unwrap_or_default())
    }

    /// Whether it matters which of the two the linker takes for `symbol`. Of the weak symbols only a kernel's is known
    /// to, and for any other all of the object counts, since that comes with it.
    fn differs(&self, other: &Self, symbol: &str, binding: SymbolBind) -> bool {
        if self.data == other.data || (self.private.contains(symbol) && other.private.contains(symbol)) {
            return false;
        }
        if binding != STB_WEAK {
            return self.fingerprint() != other.fingerprint();
        }
        // An object also has a kernel's name as a string, to register it by.
        if memchr::memmem::find_iter(self.data, format!("{symbol}\0").as_bytes()).nth(1).is_none() {
            return false;
        }
        let first = Part { kind: PartKind::Kernel, symbol: symbol.to_owned(), image: None };
        let is_its = |(part, _): &(&Part, _)| part.kind == first.kind && part.symbol == symbol;
        !self
            .fingerprint()
            .range(&first..)
            .take_while(is_its)
            .eq(other.fingerprint().range(&first..).take_while(is_its))
    }
}

fn is_nvidias(symbol: &str) -> bool {
    let plain = symbol.trim_start_matches("_Z").trim_start_matches(char::is_numeric);
    NVIDIAS.iter().any(|start| symbol.starts_with(start) || plain.starts_with(start))
}

pub(super) fn find(runs: &[BuildScript], scripts: &[Script]) -> Vec<Conflict> {
    let with_cuda = runs.iter().filter(|run| scripts.iter().any(|script| script.out_dir == run.out_dir));
    let paths =
        Vec::from_iter(with_cuda.flat_map(|run| linked_archives(run).into_iter().map(|it| (&run.package_id, it))));
    if paths.iter().all(|(package, _)| *package == paths[0].0) {
        return Vec::new();
    }
    let archives =
        Vec::from_iter(paths.iter().filter_map(|(package, path)| Some((*package, Binary::open(path).ok()?))));
    let objects = Vec::from_iter(archives.iter().flat_map(|(package, archive)| {
        members(archive.data()).unwrap_or_default().into_iter().map(|member| Object::new(package, member.data))
    }));
    let (mut definers, mut found) = (HashMap::<&str, Vec<&Object<'_>>>::new(), BTreeMap::<_, BTreeSet<_>>::new());
    for object in &objects {
        for &(symbol, binding) in &object.symbols {
            if ![STB_GLOBAL, STB_WEAK].contains(&binding) || is_nvidias(symbol) {
                continue;
            }
            let earlier = definers.entry(symbol).or_default();
            if earlier.iter().all(|other| other.package != object.package) {
                for other in earlier.iter().filter(|other| object.differs(other, symbol, binding)) {
                    found.entry([other.package, object.package]).or_default().insert(symbol.to_owned());
                }
                earlier.push(object);
            }
        }
    }
    found.into_iter().map(|(packages, symbols)| conflict(packages, symbols)).collect()
}

fn conflict(packages: [&PackageId; 2], symbols: BTreeSet<String>) -> Conflict {
    let mut crates = packages.map(package_name);
    crates.sort();
    let names = BTreeSet::from_iter(symbols.iter().map(|symbol| format!("`{}`", demangle(symbol))));
    let more = names.len().checked_sub(MOST_NAMED).filter(|&more| more > 0).map(|more| format!(" and {more} more"));
    let names = joined(names.iter().take(MOST_NAMED), ", ") + &more.unwrap_or_default();
    let message = format!("{} both define {names}, with different code", crates.join(" and "));
    let failure = Failure::new(Exit::Findings, message)
        .note("the linker keeps one definition, and both crates would use that")
        .help("rename it in one crate, put it in a namespace, or make it `static`");
    let may_affect = Box::new(move |program: &[u8]| {
        defined_symbols(program).is_none_or(|defined| defined.iter().any(|(name, _)| symbols.contains(*name)))
    });
    Conflict { packages: packages.map(Clone::clone), failure, may_affect }
}
