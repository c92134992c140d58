//! The kernels and variables of one architecture, from the PTX of `nvcc -G`.

use std::collections::BTreeMap;

use cuda_build_formats::names::{demangle, signature};
use cuda_build_formats::ptx::{Ptx, Slot};

use super::dwarf::{Entries, Entry, Id};
use super::questions::Questions;
use super::survey::Survey;
use super::types::{Knowledge, Types};
use super::{Wanted, family};
use crate::bindings::interface::{Field, Interface, Item, ItemKind, Notes, Type};
use crate::bindings::names::{self, ANONYMOUS, Scope};
use crate::cpp;

/// The toolkit's libraries launch their own kernels, whose names change with every release.
const TOOLKITS_OWN: [&str; 8] =
    ["cub::", "thrust::", "cuda::std::", "cuda::ptx::", "cuda::__", "nv::target::", "std::", "cooperative_groups::"];

/// DWARF's numbers for `__constant__` and `__device__` memory.
const ADDRESS_CLASSES: [u64; 2] = [4, 5];

/// How many types of one source get a warning.
const NAMED: usize = 3;

struct Parameter<'a> {
    name: Option<&'a str>,
    ty: Option<Id>,
    slot: Slot,
}

/// Adds to `questions` what the compiler has yet to be asked. The error says what was not understood.
pub(crate) fn device_interface(ptx: &str, wanted: &Wanted, questions: &mut Questions) -> Result<Interface, String> {
    let ptx = Ptx::parse(ptx.as_bytes()).map_err(|cause| format!("its PTX is not understood: {cause}"))?;
    let (mut slots, strange) = (BTreeMap::new(), |line| format!("`{line}` in its PTX is not understood"));
    for kernel in ptx.kernels() {
        slots.insert(kernel.symbol.as_str(), (ptx.parameters(kernel).map_err(strange)?, ptx.max_threads(kernel)));
    }
    // Taking DWARF from here spares a run of ptxas. The only label that is read, the abbreviations', is indeed 0.
    let mut sections = Vec::new();
    for name in [".debug_abbrev", ".debug_info", ".debug_str"] {
        sections.push((name.to_owned(), ptx.assembled(name).map_err(strange)?));
    }
    let entries = Entries::parse(&sections).map_err(|cause| cause.to_string())?;
    let (mut kernels, mut variables) = (Vec::new(), Vec::new());
    for (id, entry) in entries.0.iter().enumerate() {
        let Some(symbol) = entry.symbol.as_deref() else { continue };
        // A function's static variable has a symbol of this form.
        let is_variable = ADDRESS_CLASSES.contains(&entry.address_class) && !symbol.contains("_ZZ");
        match (entry.tag(), slots.get(symbol)) {
            (gimli::DW_TAG_subprogram, Some(slots)) => kernels.push((id, symbol, demangle(symbol), slots)),
            (gimli::DW_TAG_variable, _) if is_variable => variables.push((entry, symbol, demangle(symbol))),
            _ => {}
        }
    }
    if let Some(symbol) = slots.keys().find(|symbol| kernels.iter().all(|kernel| kernel.1 != **symbol)) {
        return Err(format!("there is none for `{}`", demangle(symbol)));
    }
    let is_users = |name: &str| !TOOLKITS_OWN.iter().any(|start| name.starts_with(start));
    kernels.retain(|(_, _, name, _)| is_users(name));
    variables.retain(|(_, _, name)| is_users(name) && !name.starts_with("__") && !name.starts_with("cuda_build_"));

    let (mut survey, mut lists) = (Survey::new(&entries, &ptx, questions), Vec::new());
    for (id, symbol, name, (slots, _)) in &kernels {
        survey.visit_name(name);
        let is_overloaded = kernels.iter().any(|other| other.2 == *name && other.0 != *id);
        let parameters = parameters(&entries, *id, slots, &function_type(symbol, name, is_overloaded), &mut survey);
        lists.push((parameters, family::arguments(name, &wanted.templates, &mut survey)));
    }
    for (entry, _, name) in &variables {
        survey.visit_name(name);
        survey.visit(entry.ty, &format!("cuda_build_bare<decltype(::{})>", name.replace(ANONYMOUS, "")));
    }
    let constants = Vec::from_iter(wanted.constants.iter().filter_map(|name| Some((name, survey.constant(name)?))));
    let Survey { mut facts, seen, enumerators, enums, .. } = survey;
    for parameter in lists.iter().flat_map(|(parameters, _)| parameters) {
        if let Some(id) = entries.peeled(parameter.ty, &[]).filter(|&id| entries[id].size == parameter.slot.size) {
            facts.entry(id).or_default().align.get_or_insert(parameter.slot.align);
        }
    }

    let unknown = seen.iter().filter(|id| !facts.contains_key(id) && entries[**id].is_aggregate());
    let unknown = unknown.filter_map(|&id| entries[id].own_name().filter(|_| entries[id].size > 0));
    let warning =
        |name| format!("the compiler could not be asked about `{name}`, so its binding may lack an `alignas`");
    let warnings = unknown.take(NAMED).map(warning).collect();

    let known = Knowledge { facts, enumerators, texts: &wanted.texts };
    let (mut types, mut items) = (Types::new(&entries, &known, true), Vec::new());
    for ((id, symbol, name, (_, max_threads)), (list, arguments)) in kernels.iter().zip(lists) {
        let item = Item::new(ItemKind::Kernel, symbol, fields(name, &list, &mut types), Type::Void);
        let notes = Notes { max_threads: *max_threads, ..known.notes(&entries[*id], name) };
        items.push(Item { notes, family: arguments.map(|arguments| family::of(arguments, &mut types)), ..item });
    }
    for (entry, symbol, name) in variables {
        let item = Item::new(ItemKind::Variable, symbol, Vec::new(), types.of(entry.ty, &format!("{name}_type")).0);
        items.push(Item { notes: known.notes(entry, &name), ..item });
    }
    for (name, (ty, bytes)) in constants {
        let ty = match types.of(Some(ty), &format!("{name}_type")).0 {
            Type::Scalar("u64") if is_size(name, &wanted.texts) => Type::Scalar("usize"),
            ty => ty,
        };
        items.push(Item { bytes, ..Item::new(ItemKind::Constant, name, Vec::new(), ty) });
    }
    enums.into_iter().for_each(|id| _ = types.of(Some(id), "Enum"));
    let types = types.finish().into_iter().map(|(_, definition)| definition).collect();
    Ok(Interface { items, types, warnings, enumerators: known.enumerators })
}

/// Whether the sources call a constant's type `size_t`. `decltype` keeps only what that stands for.
fn is_size(constant: &str, texts: &[String]) -> bool {
    let name = constant.rsplit("::").next().unwrap_or(constant);
    let declares = |text: &String| cpp::places(text, name).any(|at| text[..at].trim_end().ends_with("size_t"));
    constant.starts_with("sizeof") || texts.iter().any(declares)
}

/// The kernel's type in C++. A template's parameters may be written in terms that mean nothing outside it.
fn function_type(symbol: &str, name: &str, is_overloaded: bool) -> String {
    let spelling = match signature(symbol).strip_prefix(name) {
        Some(list) if !list.is_empty() && (is_overloaded || !name.ends_with('>')) => format!("void{list}"),
        _ => format!("decltype(::{name})"),
    };
    spelling.replace(ANONYMOUS, "")
}

/// The PTX has every parameter. If DWARF lacks some, an entry counts only where it can belong to no other.
fn parameters<'a>(
    entries: &'a Entries,
    kernel: Id,
    slots: &[Slot],
    function: &str,
    survey: &mut Survey<'_>,
) -> Vec<Parameter<'a>> {
    let listed = entries.children(kernel, gimli::DW_TAG_formal_parameter);
    let fits = |entry: &Entry, slot: &Slot| {
        let size = entries.peeled(entry.ty, &[]).map_or(0, |id| entries[id].size);
        listed.len() == slots.len() || slot.size == if size == 0 { 8 } else { size }
    };
    let (mut from_left, mut from_right) = ((0..listed.len()).peekable(), (0..listed.len()).rev().peekable());
    let earliest = Vec::from_iter(slots.iter().map(|slot| from_left.next_if(|&at| fits(listed[at], slot))));
    let latest = Vec::from_iter(slots.iter().rev().map(|slot| from_right.next_if(|&at| fits(listed[at], slot))));

    let mut parameters = Vec::new();
    for (index, ((earliest, latest), &slot)) in earliest.iter().zip(latest.iter().rev()).zip(slots).enumerate() {
        let entry = earliest.filter(|_| earliest == latest).map(|at| listed[at]);
        let spelling = format!("cuda_build_parameter<{index}, {function}>");
        let ty = entry.map_or_else(|| survey.find(&spelling), |entry| entry.ty);
        survey.visit(ty, &spelling);
        parameters.push(Parameter { name: entry.and_then(|entry| entry.name.as_deref()), ty, slot });
    }
    parameters
}

/// The PTX has the last word on each size and alignment.
fn fields(kernel: &str, parameters: &[Parameter<'_>], types: &mut Types<'_>) -> Vec<Field> {
    let (mut scope, mut fields, mut end) = (Scope::default(), Vec::new(), 0u64);
    for (index, Parameter { name, ty, slot }) in parameters.iter().enumerate() {
        let name = scope.claim(&name.map_or_else(|| format!("arg{index}"), names::identifier));
        let ty = match types.of(*ty, &format!("{kernel}_{name}")) {
            (ty, shape) if (shape.size, shape.align) == (slot.size, slot.align) => ty,
            _ => types.opaque(slot.size, slot.align).0,
        };
        let offset = end.next_multiple_of(slot.align);
        end = offset + slot.size;
        fields.push(Field { name, ty, offset });
    }
    fields
}
