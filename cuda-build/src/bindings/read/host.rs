//! The `extern "C"` functions of an ELF object, from the host compiler's DWARF.

use std::collections::{BTreeMap, BTreeSet};

use super::calls::Calls;
use super::dwarf::{Entries, Id};
use super::object_file::{answers, debug_sections, exported_functions};
use super::questions::{Question, Questions, default_in, default_number};
use super::types::{Facts, Knowledge, Types};
use crate::bindings::interface::{Bytes, Definition, Field, Interface, Item, ItemKind, Type};
use crate::bindings::names::{self, Scope};

/// On x86-64 and AArch64, a type larger than this never goes in registers.
const LARGEST_IN_REGISTERS: u64 = 64;

/// One source, as the host compiler has compiled it.
pub(crate) struct HostSource<'a> {
    /// With debug information.
    pub(crate) object: &'a [u8],
    /// With the questions. It is empty until they are asked.
    pub(crate) answers: &'a [u8],
    pub(crate) is_c: bool,
    /// Picks the functions by their symbols.
    pub(crate) is_wanted: &'a dyn Fn(&str) -> bool,
    pub(crate) texts: &'a [String],
}

/// Adds to `questions` what the compiler has yet to be asked. The error says what was not understood.
pub(crate) fn host_interface(source: &HostSource<'_>, questions: &mut Questions) -> Result<Interface, String> {
    let sections = debug_sections(source.object).map_err(|cause| cause.to_string())?;
    let entries = Entries::parse(&sections).map_err(|cause| cause.to_string())?;
    let mut wanted = exported_functions(source.object).unwrap_or_default();
    wanted.retain(|symbol| (source.is_wanted)(symbol));
    let mut functions = BTreeMap::new();
    for (id, entry) in entries.0.iter().enumerate() {
        let declaration = &entries[entry.specification.unwrap_or(id)];
        let Some(symbol) = declaration.symbol.as_ref().or(declaration.name.as_ref()) else { continue };
        if entry.tag() == gimli::DW_TAG_subprogram && !entry.is_declaration && wanted.remove(symbol) {
            functions.insert(symbol.as_str(), id);
        }
    }
    let unknown = wanted.iter().map(|symbol| format!("`{symbol}` has no binding, because it has no debug information"));
    let mut warnings = Vec::from_iter(unknown);

    let mut known = Knowledge { facts: BTreeMap::new(), enumerators: enumerators(&entries), texts: source.texts };
    let code = answers(source.answers);
    let defaults =
        BTreeMap::from_iter(code.iter().filter_map(|(symbol, it)| Some((default_number(symbol)?, default_in(it)?))));
    let (signatures, types) = bind(&entries, &known, &functions);
    for id in types.iter().filter_map(|(id, _)| *id).filter(|&id| entries[id].is_aggregate()) {
        let mut asked = || defaults.get(&questions.ask(Question::Default(spelling(&entries, id)?))?).cloned();
        known.facts.insert(
            id,
            Facts { default: if source.is_c { Some(Bytes::default()) } else { asked() }, ..Facts::default() },
        );
    }
    let (mut calls, types) = (Calls { questions, code: &code }, Vec::from_iter(types.into_iter().map(|(_, it)| it)));
    let mut items = Vec::new();
    for signature in signatures {
        let symbol = signature.item.symbol.as_str();
        match signature.obstacle(&entries, functions[symbol], &types, &mut calls) {
            Some(obstacle) => warnings.push(format!("`{symbol}` has no binding, because {obstacle}")),
            None => items.push(signature.item),
        }
    }
    // Again, with their defaults.
    let types = bind(&entries, &known, &functions).1.into_iter().map(|(_, definition)| definition).collect();
    Ok(Interface { items, types, warnings, enumerators: BTreeMap::new() })
}

/// As an interface has them.
fn enumerators(entries: &Entries) -> BTreeMap<String, String> {
    let is_enum = |id: &Id| entries[*id].tag() == gimli::DW_TAG_enumeration_type;
    let enums = BTreeMap::from_iter(
        (0..entries.0.len()).filter(is_enum).filter_map(|id| Some((entries.qualified_name(id)?, id))),
    );
    let casts = BTreeSet::from_iter(entries.0.iter().filter_map(|entry| entry.own_name()).flat_map(names::casts));
    casts
        .into_iter()
        .filter_map(|(cast, ty, value)| Some((cast.to_owned(), entries.enumerator(*enums.get(ty)?, value)?)))
        .collect()
}

/// How the source can name a struct or union from outside.
fn spelling(entries: &Entries, id: Id) -> Option<String> {
    let keyword = if entries[id].tag() == gimli::DW_TAG_union_type { "union" } else { "struct" };
    let is_alias = |alias: &Id| entries[*alias].tag() == gimli::DW_TAG_typedef && entries[*alias].ty == Some(id);
    let as_member = || {
        let member = entries.0.iter().find(|it| it.tag() == gimli::DW_TAG_member && it.ty == Some(id))?;
        Some(format!("decltype((({}*)0)->{})", spelling(entries, member.parent?)?, member.name.as_ref()?))
    };
    let own = entries.qualified_name(id).map(|name| format!("{keyword} {name}"));
    own.or_else(|| entries.qualified_name((0..entries.0.len()).find(is_alias)?)).or_else(as_member)
}

struct Signature {
    item: Item,
    values: Vec<Value>,
}

/// A parameter or the result.
struct Value {
    /// For messages.
    name: String,
    entry: Option<Id>,
    ty: Type,
    /// Whether Rust might pass it in registers, with bytes where C++ has something else.
    is_disguised: bool,
}

type Defined = Vec<(Option<Id>, Definition)>;

fn bind(entries: &Entries, known: &Knowledge<'_>, functions: &BTreeMap<&str, Id>) -> (Vec<Signature>, Defined) {
    let mut types = Types::new(entries, known, false);
    let signature = |(symbol, &id): (&&str, &Id)| {
        let (mut scope, mut parameters, mut values) = (Scope::default(), Vec::new(), Vec::new());
        let mut value = |entry: Option<Id>, name: String, hint: &str| {
            let (ty, shape) = types.of(entry, &format!("{symbol}_{hint}"));
            values.push(Value {
                name,
                entry,
                ty: ty.clone(),
                is_disguised: shape.has_bytes && shape.size <= LARGEST_IN_REGISTERS,
            });
            ty
        };
        for (index, entry) in entries.children(id, gimli::DW_TAG_formal_parameter).iter().enumerate() {
            let name = scope.claim(&entry.name.as_deref().map_or_else(|| format!("arg{index}"), names::identifier));
            parameters.push(Field { ty: value(entry.ty, format!("`{name}`"), &name), name, offset: 0 });
        }
        let entry = &entries[id];
        let result =
            value(entry.ty.or(entries[entry.specification.unwrap_or(id)].ty), "its result".to_owned(), "result");
        let is_variadic = !entries.children(id, gimli::DW_TAG_unspecified_parameters).is_empty();
        let item = Item::new(ItemKind::Function, symbol, parameters, result);
        Signature { item: Item { is_variadic, notes: known.notes(entry, symbol), ..item }, values }
    };
    (functions.iter().map(signature).collect(), types.finish())
}

impl Signature {
    /// Why Rust cannot call it, as far as the compiler has answered.
    fn obstacle(&self, entries: &Entries, id: Id, types: &[Definition], calls: &mut Calls<'_>) -> Option<String> {
        let name = entries.qualified_name(entries[id].specification.unwrap_or(id));
        // clang does not give the namespace that it would have to be asked by.
        let is_plain = match entries[0].is_from_clang {
            true => !entries[id].has_own_convention,
            false => calls.has_c_convention(name.as_deref().unwrap_or(&self.item.symbol)),
        };
        let differs = |value: &&Value| {
            let aggregate = entries.peeled(value.entry, &[]).filter(|&id| entries[id].is_aggregate());
            value.is_disguised
                || aggregate
                    .is_some_and(|id| spelling(entries, id).is_none_or(|it| !calls.passes_alike(&it, &value.ty, types)))
        };
        // All are asked in one round.
        match Vec::from_iter(self.values.iter().filter(differs)).first() {
            Some(value) => Some(format!("Rust cannot pass {} by value as C++ does; use a pointer", value.name)),
            None => (!is_plain).then(|| "its calling convention is not C's".to_owned()),
        }
    }
}
