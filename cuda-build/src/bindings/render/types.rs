//! Structs, unions and enums.

use std::collections::BTreeSet;

use super::{Writer, doc};
use crate::bindings::interface::{Definition, Field, Repr, Type, TypeKind};
use crate::bindings::names::escaped;

const FORMAT: &str = "fn fmt(&self, f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result";

impl Writer<'_> {
    pub(super) fn definition(&mut self, definition: &Definition) {
        let Definition { kind, size, align, fields, .. } = definition;
        let (name, doc) = (&escaped(&definition.name), doc(&definition.notes));
        if let Some(rust) = self.mapped.get(definition.name.as_str()) {
            self.lines(&format!("\n{doc}pub type {name} = {};", from_bindings(rust)));
            return self.assertions(name, Some((*size, *align)).filter(|_| *kind != TypeKind::Incomplete), &[]);
        }
        let repr = match definition.repr {
            Repr::Natural => String::new(),
            Repr::Aligned => format!(", align({align})"),
            Repr::Packed => format!(", packed({align})"),
        };
        let (body, derives_eq) = (self.fields(fields, definition.is_device), definition.fillers.is_empty());
        match kind {
            TypeKind::Incomplete => {
                return self.lines(&format!("\n/// A type that is only pointed at.\n#[repr(C)]\npub struct {name} {{\n    _private: [u8; 0],\n}}"));
            }
            TypeKind::Struct => {
                let eq = if definition.is_comparable && derives_eq { ", PartialEq" } else { "" };
                self.lines(&format!(
                    "\n{doc}#[repr(C{repr})]\n#[derive(Clone, Copy, Debug{eq})]\npub struct {name} {{\n{body}}}"
                ));
                if definition.is_comparable && !derives_eq {
                    self.equality(definition, name);
                }
            }
            TypeKind::Union => {
                self.lines(&format!("\n{doc}#[repr(C{repr})]\n#[derive(Clone, Copy)]\npub union {name} {{\n{body}}}"));
                self.method(
                    "::core::fmt::Debug",
                    name,
                    FORMAT,
                    &format!("f.debug_struct({name:?}).finish_non_exhaustive()"),
                );
            }
            TypeKind::Enum => self.enumeration(definition, name),
        }
        let zeros = "// SAFETY: zero is a value of every field.\nunsafe { ::core::mem::zeroed() }";
        if *kind != TypeKind::Enum {
            self.method("", name, "/// All its bytes are zero.\npub const fn zeroed() -> Self", zeros);
        }
        if let Some(bytes) = &definition.default {
            let value = match bytes.is_zero() && *kind != TypeKind::Enum {
                true => "Self::zeroed()".to_owned(),
                false => self.value(&Type::Named(definition.name.clone()), bytes),
            };
            self.method("::core::default::Default", name, "fn default() -> Self", &value);
        }
        self.assertions(name, Some((*size, *align)), fields);
    }

    /// An `impl` with one function. `of` is its trait, or empty.
    fn method(&mut self, of: &str, name: &str, head: &str, body: &str) {
        let (head, body) = (head.replace('\n', "\n    "), body.replace('\n', "\n        "));
        let of = if of.is_empty() { String::new() } else { format!("{of} for ") };
        self.lines(&format!("\nimpl {of}{name} {{\n    {head} {{\n        {body}\n    }}\n}}"));
    }

    /// Padding is left out.
    fn equality(&mut self, definition: &Definition, name: &str) {
        let tests = |field: &Field| {
            let name = escaped(&field.name);
            // The braces copy a field, which in a packed struct cannot be borrowed.
            let Some(mask) = definition.fillers.get(&field.name) else {
                return vec![format!("({{ self.{name} }} == {{ other.{name} }})")];
            };
            let bytes = mask.0.iter().enumerate().filter(|(_, bits)| **bits != 0);
            bytes.map(|(at, bits)| format!("(self.{name}[{at}] ^ other.{name}[{at}]) & {bits:#04x} == 0")).collect()
        };
        let tests = Vec::from_iter(definition.fields.iter().flat_map(tests)).join("\n    && ");
        let (other, body) = if tests.is_empty() { ("_", "true") } else { ("other", tests.as_str()) };
        self.method("::core::cmp::PartialEq", name, &format!("fn eq(&self, {other}: &Self) -> bool"), body);
    }

    fn enumeration(&mut self, definition: &Definition, name: &str) {
        let integer: String = definition.fields.iter().map(|field| self.ty(&field.ty, false)).collect();
        let (mut constants, mut arms, mut seen) = (String::new(), String::new(), BTreeSet::new());
        for constant in &definition.constants {
            constants += &format!("    pub const {}: Self = Self({});\n", escaped(&constant.name), constant.value);
            arms.extend(
                seen.insert(constant.value).then(|| format!("    {} => f.pad({:?}),\n", constant.value, constant.name)),
            );
        }
        let is_status = name == "cudaError";
        self.lines(&format!(
            "\n{}/// An enum. As in C++, it may hold a value that has no name.\n{}#[repr(transparent)]\n\
             #[derive(Clone, Copy, PartialEq, Eq, Hash)]\npub struct {name}(pub {integer});\n\nimpl {name} {{\n{constants}}}",
            if definition.notes.doc.is_empty() { String::new() } else { doc(&definition.notes) + "///\n" },
            if is_status { "#[must_use = \"it may be an error\"]\n" } else { "" },
        ));
        let others =
            format!("    #[allow(unreachable_patterns)]\n    _ => f.debug_tuple({name:?}).field(&self.0).finish(),\n");
        self.method("::core::fmt::Debug", name, FORMAT, &format!("match self.0 {{\n{arms}{others}}}"));
        if is_status {
            self.lines(include_str!("../templates/status.rs"));
        }
    }
}

/// The script's path of a type, as the module of the bindings must write it. That has types with the names of crates.
fn from_bindings(rust: &str) -> String {
    match rust.split_once("::").map(|(first, _)| first) {
        Some("self" | "super") => format!("super::{}", rust.trim_start_matches("self::")),
        Some(first) if first != "crate" && !first.is_empty() && !first.contains(['<', '[', '*', '&']) => {
            format!("::{rust}")
        }
        _ => rust.to_owned(),
    }
}
