//! One interface from those of several architectures, the host, and several sources. Pure analysis.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::path::Path;

use cuda_build_formats::names::demangle;
use cuda_build_toolkit::arch::Arch;
use cuda_build_toolkit::{Error, ErrorKind, Result};

use super::interface::{Definition, Field, Interface, Item, ItemKind, Type, TypeKind};
use super::names::{self, Scope};

/// What the module itself defines, beside the bindings.
const RESERVED: &str = "DevicePtr DeviceMutPtr KernelArgs KernelCode WithPointers KernelError KernelRef Kernels Slices Fatbin FatbinStorage cuda_bindings";

fn differs(name: &str, source: &Path, sides: [(&dyn Display, &dyn Display); 2]) -> Error {
    let [(one, of_one), (other, of_other)] = sides;
    Error::new(ErrorKind::Compile, format!("`{name}` in {} differs between {one} and {other}", source.display()))
        .note(format!("{one}: {of_one}\n{other}: {of_other}"))
        .help("Rust gets one declaration for all: keep `__CUDA_ARCH__` out of this one, or give each form its own name")
}

/// Everything that any architecture has. `host` is the source's host code.
pub(crate) fn passes(source: &Path, device: Vec<(Arch, Interface)>, host: Interface) -> Result<Interface> {
    for (at, (arch, own)) in device.iter().enumerate() {
        for (other_arch, other) in &device[..at] {
            if let Some((name, of_other, of_own)) = first_difference(other, own) {
                return Err(differs(&name, source, [(other_arch, of_other), (arch, of_own)]));
            }
        }
        for of_host in &host.types {
            if let Some(of_device) = own.definition(&of_host.name).filter(|own| !has_same_layout(own, of_host)) {
                return Err(differs(&of_host.name, source, [(&"the host", of_host), (arch, of_device)]));
            }
        }
    }
    let (mut all, mut seen) = (Interface::default(), BTreeMap::new());
    for part in device.into_iter().map(|(_, interface)| interface).chain([host]) {
        for item in part.items {
            let at = *seen.entry((item.kind, item.signature.clone())).or_insert(all.items.len());
            match all.items.get_mut(at) {
                Some(old) => old.notes.merge(&item.notes),
                None => all.items.push(item),
            }
        }
        all.enumerators.extend(part.enumerators);
        for definition in part.types {
            match all.types.iter_mut().find(|old| old.name == definition.name) {
                Some(old) if old.kind == TypeKind::Incomplete => *old = definition,
                Some(_) => {}
                None => all.types.push(definition),
            }
        }
        all.warnings.extend(part.warnings);
    }
    Ok(all)
}

fn first_difference<'a>(
    one: &'a Interface,
    other: &'a Interface,
) -> Option<(String, &'a dyn Display, &'a dyn Display)> {
    let by_signature = |interface: &'a Interface| {
        BTreeMap::from_iter(interface.items.iter().map(|item| (item.signature.as_str(), item)))
    };
    let (ours, theirs) = (by_signature(one), by_signature(other));
    // A C++ kernel with other parameters has another symbol, and would pass for an overload.
    let only_theirs = other.items.iter().filter(|item| !ours.contains_key(item.signature.as_str()));
    let only_theirs = BTreeMap::from_iter(only_theirs.map(|item| (demangle(&item.symbol), item)));
    for item in &one.items {
        let twin = match theirs.get(item.signature.as_str()) {
            Some(twin) => Some(twin).filter(|twin| !twin.has_types_of(item)),
            None => only_theirs.get(&demangle(&item.symbol)),
        };
        if let Some(&twin) = twin {
            return Some((demangle(&item.symbol), item, twin));
        }
    }
    one.types.iter().find_map(|own| {
        let twin = other.definition(&own.name).filter(|twin| *twin != own && is_complete(own) && is_complete(twin))?;
        Some((own.name.clone(), own as &dyn Display, twin as &dyn Display))
    })
}

fn is_complete(definition: &Definition) -> bool {
    definition.kind != TypeKind::Incomplete
}

/// Two compilers spell some types differently, so only sizes and offsets are compared.
fn has_same_layout(one: &Definition, other: &Definition) -> bool {
    let has_moved =
        |field: &Field| other.fields.iter().any(|twin| twin.name == field.name && twin.offset != field.offset);
    !is_complete(one) || !is_complete(other) || (one.size == other.size && !one.fields.iter().any(has_moved))
}

/// One source's interface, and what tells it from the others.
pub(crate) struct Source {
    pub(crate) interface: Interface,
    pub(crate) name: String,
}

/// Whether `name` means the same type in two sources, and so does every name that it leads to.
fn is_same_type(name: &str, sources: [&Interface; 2], seen: &mut BTreeSet<String>) -> bool {
    let [Some(one), Some(other)] = sources.map(|source| source.definition(name)) else { return true };
    if one.is_device != other.is_device || !is_complete(one) || !is_complete(other) {
        return has_same_layout(one, other);
    }
    let mut is_same = one == other;
    if seen.insert(name.to_owned()) {
        for field in &one.fields {
            field.ty.clone().each_name(&mut |inner| is_same = is_same && is_same_type(inner, sources, seen));
        }
    }
    is_same
}

/// The interface of a whole build, in which everything has its Rust name. `values` are the module's other items.
pub(crate) fn sources(sources: &[Source], values: &[&str]) -> Interface {
    let mut scope = Scope::of_types();
    RESERVED.split(' ').for_each(|name| _ = scope.claim(name));
    let mut items = Vec::new();
    for (at, source) in sources.iter().enumerate() {
        items.extend(source.interface.items.iter().map(|item| (at, item.clone())));
    }
    items.sort_by(|(_, one), (_, other)| (one.kind, &one.signature).cmp(&(other.kind, &other.signature)));
    // A library has one copy of a template's instance, however many sources made it.
    items.dedup_by(|(_, one), (_, kept)| {
        let plain = |item: &Item| Item { handle: None, family: None, ..item.clone() };
        let is_same = one.image.is_none() && plain(one) == plain(kept);
        if is_same {
            kept.notes.merge(&one.notes);
            (kept.handle, kept.family) =
                (kept.handle.take().or(one.handle.take()), kept.family.take().or(one.family.take()));
        }
        is_same
    });
    name_modules(&mut items, sources, &mut scope);

    let mut values = values.iter().chain(&["launch", "IS_PLACEHOLDER"]).fold(Scope::default(), |mut scope, name| {
        scope.claim(name);
        scope
    });
    for (_, item) in &mut items {
        match item.kind {
            ItemKind::Function => item.path = values.claim(&names::identifier(&item.symbol)),
            ItemKind::Constant => item.path = values.claim(&item.path),
            ItemKind::Kernel | ItemKind::Variable => {}
        }
    }

    let (mut types, new_names) = name_types(sources, &mut scope, &mut values);
    let rename = |at: usize, ty: &mut Type| {
        ty.each_name(&mut |name| *name = new_names[at].get(name.as_str()).unwrap_or(name).clone())
    };
    for (at, item) in &mut items {
        item.each_type(&mut |ty| rename(*at, ty));
    }
    for (at, definition) in &mut types {
        definition.fields.iter_mut().for_each(|field| rename(*at, &mut field.ty));
    }
    items.sort_by(|(_, one), (_, other)| one.path.split("::").cmp(other.path.split("::")));
    types.sort_by(|(_, one), (_, other)| one.name.cmp(&other.name));
    Interface {
        items: items.into_iter().map(|(_, item)| item).collect(),
        types: types.into_iter().map(|(_, definition)| definition).collect(),
        warnings: Vec::from_iter(BTreeSet::from_iter(
            sources.iter().flat_map(|source| source.interface.warnings.clone()),
        )),
        enumerators: BTreeMap::new(),
    }
}

/// Gives each kernel and variable its path. When two would share one, both change, so that neither takes the other's.
fn name_modules(items: &mut [(usize, Item)], sources: &[Source], scope: &mut Scope) {
    let mut modules = Vec::from_iter(items.iter_mut().filter(|(_, item)| item.kind != ItemKind::Function));
    let mut signatures = BTreeMap::<String, Vec<String>>::new();
    let spelled = |at: usize, name: &str| names::with_enumerators(name, &sources[at].interface.enumerators);
    for (at, item) in &mut modules {
        let name = spelled(*at, &demangle(&item.symbol));
        item.path = names::path(&name, names::flattened);
        if let Some(family) = &mut item.family {
            let last = names::segments(&name).pop().unwrap_or_default();
            family.path = names::flattened(last.split('<').next().unwrap_or_default());
        }
        signatures.entry(item.path.clone()).or_default().push(item.signature.clone());
    }
    for (at, item) in &mut modules {
        let sharing = &signatures[&item.path];
        let copies = sharing.iter().filter(|signature| **signature == item.signature).count();
        let list = item.signature.strip_prefix(&demangle(&item.symbol)).filter(|list| !list.is_empty());
        if let Some(list) = list.filter(|_| copies < sharing.len()) {
            item.path = format!(
                "{}_{}",
                item.path,
                if list == "()" { "void".into() } else { names::flattened(&spelled(*at, list)) }
            );
        }
        if copies > 1 {
            item.path = format!("{}::{}", names::identifier(&sources[*at].name), item.path);
        }
    }
    let mut namespaces = BTreeMap::<String, String>::new();
    for (_, item) in &mut modules {
        let (mut path, mut wanted) = (String::new(), String::new());
        let (outer, last) = item.path.rsplit_once("::").unwrap_or(("", &item.path));
        for namespace in outer.split("::").filter(|name| !name.is_empty()) {
            wanted += &format!("{namespace}::");
            let claim = || scope.claim(&format!("{path}{namespace}")) + "::";
            path = namespaces.entry(wanted.clone()).or_insert_with(claim).clone();
        }
        item.path = scope.claim(&format!("{path}{last}"));
        item.family.iter_mut().for_each(|family| family.path.insert_str(0, &path));
    }
    // Last, so that a family takes no name from a kernel.
    let mut families = BTreeMap::new();
    for family in modules.iter_mut().filter_map(|(_, item)| item.family.as_mut()) {
        family.path = families.entry(family.path.clone()).or_insert_with(|| scope.claim(&family.path)).clone();
    }
}

/// By the name that a type has in its source.
type NewNames = BTreeMap<String, String>;

/// Each distinct type with the source that it is taken from, and for each source the types' new names.
fn name_types(sources: &[Source], scope: &mut Scope, values: &mut Scope) -> (Vec<(usize, Definition)>, Vec<NewNames>) {
    let mut all = Vec::new();
    for (at, source) in sources.iter().enumerate() {
        all.extend(source.interface.types.iter().map(|definition| (at, definition)));
    }
    // The best of each type's definitions comes first.
    let rank = |definition: &Definition| (definition.name.clone(), !is_complete(definition), !definition.is_device);
    all.sort_by_key(|(_, it)| rank(it));

    let (mut types, mut new_names) = (Vec::new(), vec![BTreeMap::new(); sources.len()]);
    for named in all.chunk_by(|(_, one), (_, other)| one.name == other.name) {
        let (name, mut variants) = (&named[0].1.name, Vec::<Vec<(usize, &Definition)>>::new());
        for &(at, definition) in named {
            let is_same = |first: usize| {
                is_same_type(name, [&sources[first].interface, &sources[at].interface], &mut BTreeSet::new())
            };
            match variants.iter_mut().find(|variant| is_same(variant[0].0)) {
                Some(variant) => variant.push((at, definition)),
                None => variants.push(vec![(at, definition)]),
            }
        }
        for variant in &variants {
            let (first, definition) = variant[0];
            let wanted = if variants.len() > 1 { format!("{name}_{}", sources[first].name) } else { name.clone() };
            let mut new = scope.claim(&names::identifier(&wanted));
            // An enum's name is also that of its constructor.
            while definition.kind == TypeKind::Enum && values.claim(&new) != new {
                new = scope.claim(&new);
            }
            variant.iter().for_each(|&(at, _)| _ = new_names[at].insert(name.clone(), new.clone()));
            types.push((first, Definition { name: new, ..definition.clone() }));
        }
    }
    (types, new_names)
}
