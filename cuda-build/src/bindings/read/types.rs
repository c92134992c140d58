//! Rust types for the types in DWARF, whichever compiler wrote it.

use std::collections::BTreeMap;

use super::dwarf::{Entries, Entry, Id};
use super::layout::{Aggregate, Layout, Shape};
use crate::bindings::interface::{Bytes, Constant, Definition, Field, Notes, Repr, Type, TypeKind};
use crate::bindings::names::{self, Scope};
use crate::cpp;

/// What is known of a type besides its entry.
#[derive(Clone, Default)]
pub(super) struct Facts {
    /// With its namespaces.
    pub(super) name: Option<String>,
    pub(super) align: Option<u64>,
    /// Of an enum.
    pub(super) is_signed: Option<bool>,
    pub(super) default: Option<Bytes>,
}

/// What the compiler and the sources say beside the debug information.
pub(super) struct Knowledge<'a> {
    pub(super) facts: BTreeMap<Id, Facts>,
    /// As an interface has them.
    pub(super) enumerators: BTreeMap<String, String>,
    /// The text of each of the user's files.
    pub(super) texts: &'a [String],
}

impl Knowledge<'_> {
    /// The notes of what `entry` declares under `name`.
    pub(super) fn notes(&self, entry: &Entry, name: &str) -> Notes {
        let name = name.split('<').next().and_then(|name| name.rsplit("::").next()).unwrap_or_default();
        let doc =
            self.texts.iter().filter(|_| !name.is_empty()).find_map(|text| cpp::doc_comment(text, entry.line, name));
        Notes { doc: doc.unwrap_or_default(), ..Notes::default() }
    }

    fn flattened(&self, name: &str) -> String {
        names::flattened(&names::with_enumerators(name, &self.enumerators))
    }
}

pub(super) struct Types<'a> {
    entries: &'a Entries,
    known: &'a Knowledge<'a>,
    is_device: bool,
    scope: Scope,
    names: BTreeMap<Id, String>,
    shapes: BTreeMap<Id, Shape>,
    /// Types that were met behind a pointer. They wait, since one may hold the type that points at it.
    waiting: Vec<Id>,
    definitions: Vec<Definition>,
}

const POINTER: u64 = 8;

impl<'a> Types<'a> {
    pub(super) fn new(entries: &'a Entries, known: &'a Knowledge<'a>, is_device: bool) -> Self {
        let (mut scope, mut names) = (Scope::of_types(), BTreeMap::new());
        // These come first, so that a type whose namespace is unknown takes none of their names.
        for (id, facts) in &known.facts {
            let name = facts.name.as_ref().filter(|name| !name.contains('{'));
            names.extend(name.map(|name| (*id, scope.claim(&known.flattened(name)))));
        }
        let (shapes, waiting, definitions) = Default::default();
        Self { entries, known, is_device, scope, names, shapes, waiting, definitions }
    }

    /// The definitions of all the types that were asked for, and of those that they lead to.
    /// Each comes with its entry, unless it stands for bytes.
    pub(super) fn finish(mut self) -> Vec<(Option<Id>, Definition)> {
        while let Some(id) = self.waiting.pop() {
            self.define(id);
        }
        let ids = BTreeMap::from_iter(self.shapes.keys().map(|id| (&self.names[id], *id)));
        let complete = |mut definition: Definition| {
            let id = ids.get(&definition.name).copied();
            if let Some((id, entry)) = id.map(|id| (id, &self.entries[id])) {
                definition.notes = self.known.notes(entry, entry.own_name().unwrap_or(&definition.name));
                if entry.is_aggregate() && !entry.is_cudas_number() {
                    definition.default = self.known.facts.get(&id).and_then(|facts| facts.default.clone());
                }
            }
            (id, definition)
        };
        self.definitions.into_iter().map(complete).collect()
    }

    /// `hint` names the type if the source did not.
    pub(super) fn of(&mut self, id: Option<Id>, hint: &str) -> (Type, Shape) {
        self.convert(id, hint, false)
    }

    /// Behind a pointer the shape is of no use, and is not worked out.
    fn convert(&mut self, id: Option<Id>, hint: &str, is_behind_pointer: bool) -> (Type, Shape) {
        let (entries, word) = (self.entries, Shape::plain(POINTER, POINTER));
        let Some(id) = id else { return (Type::Void, Shape::plain(0, 1)) };
        let entry = &entries[id];
        match entry.tag() {
            gimli::DW_TAG_typedef => {
                let name = entries.qualified_name(id).unwrap_or_default();
                // The questions have this name for any type.
                let (ty, shape) =
                    self.convert(entry.ty, if name == "cb_type" { hint } else { &name }, is_behind_pointer);
                match (entry.name.as_deref().unwrap_or_default(), &ty) {
                    ("size_t" | "uintptr_t", Type::Scalar("u64")) => (Type::Scalar("usize"), shape),
                    ("ptrdiff_t" | "intptr_t" | "ssize_t", Type::Scalar("i64")) => (Type::Scalar("isize"), shape),
                    _ => (ty, shape),
                }
            }
            gimli::DW_TAG_const_type | gimli::DW_TAG_volatile_type | gimli::DW_TAG_restrict_type => {
                self.convert(entry.ty, hint, is_behind_pointer)
            }
            gimli::DW_TAG_base_type => match scalar(entry) {
                Some(name) => (Type::Scalar(name), Shape::plain(entry.size, entry.size)),
                None if entry.encoding == Some(gimli::DW_ATE_complex_float) => self.opaque(entry.size, entry.size / 2),
                None => self.opaque(entry.size, entry.size),
            },
            gimli::DW_TAG_pointer_type | gimli::DW_TAG_reference_type | gimli::DW_TAG_rvalue_reference_type => {
                let pointer = |to: Type| Type::Pointer { is_const: entries.is_const(entry.ty), to: to.into() };
                match entries.peeled(entry.ty, &[]).filter(|&to| entries[to].tag() == gimli::DW_TAG_subroutine_type) {
                    Some(function) => (self.function(function, hint).unwrap_or(pointer(Type::Void)), word),
                    None => (pointer(self.convert(entry.ty, hint, true).0), word),
                }
            }
            gimli::DW_TAG_array_type => {
                let (mut ty, mut shape) = self.convert(entry.ty, hint, is_behind_pointer);
                for range in entries.children(id, gimli::DW_TAG_subrange_type).iter().rev() {
                    // A flexible array has no length, or the length -1.
                    let length = i64::try_from(range.value).unwrap_or(0).max(0) as u64;
                    (ty, shape.size) = (Type::Array(length, ty.into()), shape.size * length);
                }
                if entry.is_vector { self.opaque(shape.size, shape.size) } else { (ty, shape) }
            }
            gimli::DW_TAG_ptr_to_member_type => {
                let is_method = entry.ty.is_some_and(|to| entries[to].tag() == gimli::DW_TAG_subroutine_type);
                self.opaque(if is_method { 2 * POINTER } else { POINTER }, POINTER)
            }
            _ if entry.is_aggregate() || entry.tag() == gimli::DW_TAG_enumeration_type => {
                let name = self.name(id, hint);
                self.waiting.extend(is_behind_pointer.then_some(id));
                (Type::Named(name), if is_behind_pointer { word } else { self.define(id) })
            }
            _ if entry.name.as_deref() == Some("decltype(nullptr)") => {
                (Type::Pointer { is_const: false, to: Type::Void.into() }, word)
            }
            _ => (Type::Void, Shape::plain(0, 1)),
        }
    }

    /// Bytes that stand for a type that Rust cannot express.
    pub(super) fn opaque(&mut self, size: u64, align: u64) -> (Type, Shape) {
        let name = format!("Opaque{size}Align{align}");
        let aggregate = Aggregate {
            size,
            align: Some(align.max(1)),
            hidden: Some(1),
            has_unknown_bits: true,
            ..Aggregate::default()
        };
        let shape = self.add(&name, aggregate);
        (Type::Named(name), shape)
    }

    /// The type of a pointer to a host function, if it takes and gives only numbers, enums and pointers.
    fn function(&mut self, id: Id, hint: &str) -> Option<Type> {
        let entries = self.entries;
        let parameters = entries.children(id, gimli::DW_TAG_formal_parameter);
        if self.is_device || entries[id].has_own_convention || parameters.len() < entries[id].children.len() {
            return None;
        }
        let mut simple = |ty: Option<Id>| {
            let is_aggregate = entries.peeled(ty, &[]).is_some_and(|id| entries[id].is_aggregate());
            (!is_aggregate).then(|| self.of(ty, hint)).filter(|(_, shape)| !shape.has_bytes).map(|(ty, _)| ty)
        };
        let result = simple(entries[id].ty)?;
        Some(Type::Function(parameters.iter().map(|entry| simple(entry.ty)).collect::<Option<_>>()?, result.into()))
    }

    fn name(&mut self, id: Id, hint: &str) -> String {
        if !self.names.contains_key(&id) {
            let name = self.entries.qualified_name(id);
            self.names.insert(id, self.scope.claim(&self.known.flattened(name.as_deref().unwrap_or(hint))));
        }
        self.names[&id].clone()
    }

    fn define(&mut self, id: Id) -> Shape {
        if let Some(shape) = self.shapes.get(&id) {
            return *shape;
        }
        let (entry, name) = (&self.entries[id], self.names[&id].clone());
        let shape = if entry.size == 0 {
            self.definitions.push(self.definition(&name, TypeKind::Incomplete, Shape::plain(0, 1)));
            Shape::plain(0, 1)
        } else if entry.is_aggregate() {
            let align = self.known.facts.get(&id).and_then(|facts| facts.align).or(entry.align);
            let is_union = entry.tag() == gimli::DW_TAG_union_type;
            let mut aggregate =
                Aggregate { is_union, size: entry.size, align, has_unknown_bits: is_union, ..Aggregate::default() };
            self.gather(id, 0, &name, &mut aggregate);
            aggregate.members.sort_by_key(|(member, _)| member.offset);
            self.add(&name, aggregate)
        } else {
            self.enumeration(id, &name)
        };
        self.shapes.insert(id, shape);
        shape
    }

    fn definition(&self, name: &str, kind: TypeKind, shape: Shape) -> Definition {
        let (name, is_device, is_comparable) = (name.to_owned(), self.is_device, !shape.has_unknown_bits);
        let (size, align, repr, fields, constants) = (shape.size, shape.align, Repr::Natural, Vec::new(), Vec::new());
        let (default, fillers, notes) = (Some(Bytes::default()), BTreeMap::new(), Notes::default());
        Definition {
            name,
            kind,
            size,
            align,
            repr,
            is_device,
            is_comparable,
            fields,
            constants,
            default,
            fillers,
            notes,
        }
    }

    fn add(&mut self, name: &str, aggregate: Aggregate) -> Shape {
        let kind = if aggregate.is_union { TypeKind::Union } else { TypeKind::Struct };
        let Layout { repr, fields, fillers, shape } = aggregate.lay_out();
        if self.definitions.iter().all(|definition| definition.name != name) {
            self.definitions.push(Definition { repr, fields, fillers, ..self.definition(name, kind, shape) });
        }
        shape
    }

    /// Adds the members of `id`, which starts at `start`. Those of its bases count as its own.
    fn gather(&mut self, id: Id, start: u64, owner: &str, into: &mut Aggregate) {
        let entries = self.entries;
        for member in entries.members(id) {
            let inner = entries.peeled(member.ty, &[]);
            let is_struct = inner.is_some_and(|inner| entries[inner].tag() != gimli::DW_TAG_union_type);
            let name = member.name.as_deref().unwrap_or("anonymous");
            let is_vtable = ["__vptr", "_vptr.", "_vptr$", "__v_"].iter().any(|start| name.starts_with(start));
            let offset = start + member.offset.unwrap_or(0);
            if member.bits.is_some() {
                // One with no name is padding.
                let bits = member.bit_range().filter(|_| member.name.is_some());
                into.hidden_bits.extend(bits.map(|bits| 8 * start + bits.start..8 * start + bits.end));
                into.has_unknown_bits |= member.bit_range().is_none();
                into.hidden = into.hidden.max(Some(inner.map_or(1, |inner| entries[inner].size)));
            } else if is_vtable || member.is_virtual {
                // A virtual base has values of its own, at a place that is not given.
                into.has_unknown_bits |= !name.contains("vptr");
                into.hidden = into.hidden.max(Some(POINTER));
            } else if let Some(inner) = inner.filter(|_| member.is_transparent() && is_struct && !into.is_union) {
                self.gather(inner, offset, owner, into);
            } else {
                let (ty, shape) = self.of(member.ty, &format!("{owner}_{name}"));
                into.members.push((Field { name: names::identifier(name), ty, offset }, shape));
            }
        }
    }

    fn enumeration(&mut self, id: Id, name: &str) -> Shape {
        let (entries, size) = (self.entries, self.entries[id].size);
        let enumerators = entries.children(id, gimli::DW_TAG_enumerator);
        let of_host = entries.peeled(entries[id].ty, &[]).and_then(|base| entries[base].encoding).map(is_signed);
        let known = self.known.facts.get(&id).and_then(|facts| facts.is_signed).or(of_host);
        let signed = known.unwrap_or_else(|| enumerators.iter().any(|entry| entry.value < 0));
        let (mut scope, unused) = (Scope::default(), 128 - 8 * size.min(16));
        let constant = |entry: &&Entry| {
            let name = scope.claim(&names::identifier(&entry.enumerator_name()));
            let bits = entry.value << unused;
            Constant { name, value: if signed { bits >> unused } else { (bits as u128 >> unused) as i128 } }
        };
        let ty = Type::Scalar(integer(size, signed).unwrap_or("u8"));
        let (fields, shape) = (vec![Field { name: "0".into(), ty, offset: 0 }], Shape::plain(size, size));
        let constants = enumerators.iter().map(constant).collect();
        self.definitions.push(Definition { fields, constants, ..self.definition(name, TypeKind::Enum, shape) });
        shape
    }
}

fn is_signed(encoding: gimli::DwAte) -> bool {
    matches!(encoding, gimli::DW_ATE_signed | gimli::DW_ATE_signed_char)
}

fn integer(size: u64, is_signed: bool) -> Option<&'static str> {
    let names = if is_signed { ["i8", "i16", "i32", "i64", "i128"] } else { ["u8", "u16", "u32", "u64", "u128"] };
    names.get(size.trailing_zeros() as usize).copied().filter(|_| size.is_power_of_two())
}

fn scalar(entry: &Entry) -> Option<&'static str> {
    match (entry.encoding?, entry.size) {
        _ if entry.name.as_deref() == Some("char") => Some("c_char"),
        (gimli::DW_ATE_boolean, 1) => Some("bool"),
        (gimli::DW_ATE_float, 4) => Some("f32"),
        (gimli::DW_ATE_float, 8) => Some("f64"),
        (gimli::DW_ATE_unsigned | gimli::DW_ATE_unsigned_char | gimli::DW_ATE_UTF, size) => integer(size, false),
        (encoding, size) => integer(size, true).filter(|_| is_signed(encoding)),
    }
}
