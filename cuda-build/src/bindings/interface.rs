//! What Rust can see of some CUDA sources, as plain data. The cache and a crate's copy hold it as JSON.

use std::fmt;
use std::str::FromStr;

use cuda_build_toolkit::{Error, Result};
use serde::{Deserialize, Serialize};

/// Rust's names for the types that need no definition.
pub(super) const SCALARS: [&str; 16] = [
    "bool", "c_char", "i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64", "i128", "u128", "isize", "usize", "f32",
    "f64",
];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Interface {
    pub(crate) items: Vec<Item>,
    pub(crate) types: Vec<Definition>,
    /// What has no binding, or only part of one.
    pub(crate) warnings: Vec<String>,
}

keywords! {
    pub(crate) enum ItemKind {
        Kernel = "kernel",
        Variable = "variable",
        Function = "function",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Item {
    pub(crate) kind: ItemKind,
    /// Its Rust path. It is empty until the sources are merged.
    pub(crate) path: String,
    /// As C++ writes it. It has the parameters' types if the symbol does, and no hash of a path.
    pub(crate) signature: String,
    pub(crate) symbol: String,
    /// The module's item for the PTX or fatbin that holds it.
    pub(crate) image: Option<String>,
    /// Whether the library exports the host function by which the runtime knows this kernel.
    pub(crate) has_stub: bool,
    pub(crate) parameters: Vec<Field>,
    pub(crate) is_variadic: bool,
    /// A variable's type, or a function's result.
    pub(crate) value: Type,
}

keywords! {
    pub(crate) enum TypeKind {
        Struct = "struct",
        Union = "union",
        // Its one field is the integer.
        Enum = "enum",
        // Declared, and never defined.
        Incomplete = "incomplete",
    }
}

keywords! {
    /// What a definition needs besides `repr(C)` to get its alignment.
    pub(crate) enum Repr {
        Natural = "natural",
        Aligned = "aligned",
        Packed = "packed",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Definition {
    pub(crate) name: String,
    pub(crate) kind: TypeKind,
    pub(crate) size: u64,
    pub(crate) align: u64,
    pub(crate) repr: Repr,
    /// Whether device code uses it, so that its pointers are the device's.
    pub(crate) is_device: bool,
    /// Whether it can derive `PartialEq`.
    pub(crate) is_comparable: bool,
    pub(crate) fields: Vec<Field>,
    pub(crate) constants: Vec<Constant>,
}

/// A member or a parameter, written as `name: type @ offset`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Field {
    pub(crate) name: String,
    pub(crate) ty: Type,
    /// 0 for a host function's parameter.
    pub(crate) offset: u64,
}

/// An enumerator, written as `name = value`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Constant {
    pub(crate) name: String,
    pub(crate) value: i128,
}

/// Written from left to right, as in `*const [4] f32` and `fn(i32, u8) void`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Type {
    Void,
    /// One of [`SCALARS`].
    Scalar(&'static str),
    /// A [`Definition`].
    Named(String),
    Pointer {
        is_const: bool,
        to: Box<Type>,
    },
    Array(u64, Box<Type>),
    /// A pointer to a host function.
    Function(Vec<Type>, Box<Type>),
}

impl Interface {
    pub(super) fn definition(&self, name: &str) -> Option<&Definition> {
        self.types.iter().find(|definition| definition.name == name)
    }
}

impl Item {
    pub(super) fn new(kind: ItemKind, symbol: &str, parameters: Vec<Field>, value: Type) -> Self {
        let (signature, symbol) = (cuda_build_formats::names::signature(symbol), symbol.to_owned());
        let path = String::new();
        Self { kind, path, signature, symbol, image: None, has_stub: false, parameters, is_variadic: false, value }
    }

    /// Whether the two take and give the same types, whatever they call their parameters.
    pub(super) fn has_types_of(&self, other: &Self) -> bool {
        let types = |item: &Self| Vec::from_iter(item.parameters.iter().map(|field| field.ty.clone()));
        self.value == other.value && types(self) == types(other)
    }
}

impl Type {
    /// Calls `visit` on the name of each definition in it.
    pub(super) fn each_name(&mut self, visit: &mut dyn FnMut(&mut String)) {
        match self {
            Self::Void | Self::Scalar(_) => {}
            Self::Named(name) => visit(name),
            Self::Pointer { to: inner, .. } | Self::Array(_, inner) => inner.each_name(visit),
            Self::Function(parameters, result) => {
                parameters.iter_mut().chain([&mut **result]).for_each(|part| part.each_name(visit))
            }
        }
    }

    /// Takes one type from the start of `text`.
    fn take(text: &mut &str) -> Option<Self> {
        let skip = |text: &mut &str, start: &str| text.strip_prefix(start).map(|rest| *text = rest).is_some();
        let is_const = skip(text, "*const ");
        if is_const || skip(text, "*mut ") {
            return Some(Self::Pointer { is_const, to: Self::take(text)?.into() });
        }
        if skip(text, "[") {
            let length;
            (length, *text) = text.split_once("] ")?;
            return Some(Self::Array(length.parse().ok()?, Self::take(text)?.into()));
        }
        if skip(text, "fn(") {
            let mut parameters = Vec::new();
            while !skip(text, ") ") {
                parameters.push(Self::take(text)?);
                skip(text, ", ");
            }
            return Some(Self::Function(parameters, Self::take(text)?.into()));
        }
        let name;
        (name, *text) = text.split_at(text.find([',', ')', ' ']).unwrap_or(text.len()));
        match SCALARS.iter().find(|scalar| **scalar == name) {
            Some(scalar) => Some(Self::Scalar(scalar)),
            None if name == "void" => Some(Self::Void),
            None => (!name.is_empty()).then(|| Self::Named(name.to_owned())),
        }
    }
}

fn listed(parts: &[impl fmt::Display]) -> String {
    Vec::from_iter(parts.iter().map(ToString::to_string)).join(", ")
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Void => f.write_str("void"),
            Self::Scalar(name) => f.write_str(name),
            Self::Named(name) => f.write_str(name),
            Self::Pointer { is_const, to } => write!(f, "*{} {to}", if *is_const { "const" } else { "mut" }),
            Self::Array(length, of) => write!(f, "[{length}] {of}"),
            Self::Function(parameters, result) => write!(f, "fn({}) {result}", listed(parameters)),
        }
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {} @ {}", self.name, self.ty, self.offset)
    }
}

impl fmt::Display for Constant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} = {}", self.name, self.value)
    }
}

/// For messages.
impl fmt::Display for Item {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parameters = Vec::from_iter(self.parameters.iter().map(|field| format!("{}: {}", field.name, field.ty)));
        match self.kind {
            ItemKind::Kernel => write!(f, "({})", parameters.join(", ")),
            ItemKind::Variable => write!(f, "{}", self.value),
            ItemKind::Function => write!(f, "({}) -> {}", parameters.join(", "), self.value),
        }
    }
}

/// For messages.
impl fmt::Display for Definition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = if self.kind == TypeKind::Enum { listed(&self.constants) } else { listed(&self.fields) };
        write!(f, "{} {{ {parts} }} of {} bytes, aligned to {}", self.kind, self.size, self.align)
    }
}

fn understood<T>(text: &str, value: Option<T>) -> Result<T> {
    value.ok_or_else(|| Error::setting(format!("`{text}` is not understood")))
}

impl FromStr for Type {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut rest = text;
        understood(text, Self::take(&mut rest).filter(|_| rest.is_empty()))
    }
}

impl FromStr for Field {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, rest) = understood(text, text.split_once(": "))?;
        let (ty, offset) = understood(text, rest.split_once(" @ "))?;
        Ok(Self { name: name.to_owned(), ty: ty.parse()?, offset: understood(text, offset.parse().ok())? })
    }
}

impl FromStr for Constant {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, value) = understood(text, text.split_once(" = "))?;
        Ok(Self { name: name.to_owned(), value: understood(text, value.parse().ok())? })
    }
}

stored_as_text!(Type);
stored_as_text!(Field);
stored_as_text!(Constant);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_is_read_as_it_is_written_and_a_cut_one_is_refused() {
        let text = "r#fn: *mut [2] fn(*const Node, fn() void, c_char) [3] f32 @ 16";
        assert_eq!(text.parse::<Field>().unwrap().to_string(), text);
        assert!((0..text.len() - 2).all(|end| text[..end].parse::<Field>().is_err()));
        assert!("fn(,".parse::<Type>().is_err());
    }
}
