//! What Rust can see of some CUDA sources, as plain data. The cache and a crate's copy hold it as JSON.

use std::collections::BTreeMap;

use cuda_build_toolkit::arch::Arch;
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
    /// The enumerator for each value that a name spells as a cast, such as `(Act)1`. It is empty once sources are merged.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) enumerators: BTreeMap<String, String>,
}

/// What two declarations may differ in, and still be the same.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Notes {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) doc: String,
    /// Those that have this kernel.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) archs: Vec<Arch>,
    /// The lowest of their launch bounds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) max_threads: Option<u32>,
}

impl PartialEq for Notes {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Notes {
    /// Adds those of the same item in another compilation.
    pub(super) fn merge(&mut self, other: &Self) {
        self.archs.extend(&other.archs);
        self.archs.sort();
        self.archs.dedup();
        self.max_threads = self.max_threads.into_iter().chain(other.max_threads).min();
    }
}

/// The bytes of a value, without the zeros at its end. They are written in hexadecimal.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Bytes(pub(super) Vec<u8>);

impl Bytes {
    pub(super) fn new(bytes: &[u8]) -> Self {
        Self(bytes[..bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)].to_vec())
    }

    pub(super) fn is_zero(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn part(&self, offset: u64, size: u64) -> Self {
        Self::new(&Vec::from_iter(self.0.iter().copied().skip(offset as usize).take(size as usize)))
    }

    pub(super) fn padded(&self, size: u64) -> Vec<u8> {
        self.0.iter().copied().chain(std::iter::repeat(0)).take(size as usize).collect()
    }

    /// Those of a value-initialised type, in a copy of version 1.
    fn zeros() -> Option<Self> {
        Some(Self::default())
    }
}

/// An argument of a kernel's template.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Argument {
    pub(crate) ty: Type,
    /// `None` if the argument is that type itself.
    pub(crate) value: Option<Bytes>,
}

/// What a kernel has that `instantiate` names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Family {
    /// The Rust path of the template's module. It is empty until the sources are merged.
    pub(crate) path: String,
    pub(crate) arguments: Vec<Argument>,
}

keywords! {
    pub(crate) enum ItemKind {
        Kernel = "kernel",
        Variable = "variable",
        Function = "function",
        Constant = "constant",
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
    /// A variable's or constant's type, or a function's result.
    pub(crate) value: Type,
    /// A constant's.
    #[serde(default, skip_serializing_if = "Bytes::is_zero")]
    pub(crate) bytes: Bytes,
    /// The library's variable that holds what the runtime knows this kernel by.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) handle: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) family: Option<Family>,
    #[serde(default)]
    pub(crate) notes: Notes,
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
    /// Whether it is known which of its bits hold its value.
    pub(crate) is_comparable: bool,
    pub(crate) fields: Vec<Field>,
    pub(crate) constants: Vec<Constant>,
    /// The value of `T()`. `None` if that is no constant.
    #[serde(default = "Bytes::zeros")]
    pub(crate) default: Option<Bytes>,
    /// For each field of bytes that C++ does not have, which of its bits are not padding.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) fillers: BTreeMap<String, Bytes>,
    #[serde(default)]
    pub(crate) notes: Notes,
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
        let (path, image, has_stub, is_variadic, bytes, handle, family, notes) = Default::default();
        Self {
            kind,
            path,
            signature,
            symbol,
            image,
            has_stub,
            parameters,
            is_variadic,
            value,
            bytes,
            handle,
            family,
            notes,
        }
    }

    /// Whether the two take and give the same types, whatever they call their parameters.
    pub(super) fn has_types_of(&self, other: &Self) -> bool {
        let types = |item: &Self| Vec::from_iter(item.parameters.iter().map(|field| field.ty.clone()));
        self.value == other.value && self.bytes == other.bytes && types(self) == types(other)
    }

    /// Whether it is a kernel whose code Rust can find.
    pub(super) fn is_launchable(&self) -> bool {
        self.kind == ItemKind::Kernel && (self.image.is_some() || self.has_stub || self.handle.is_some())
    }

    pub(super) fn each_type(&mut self, visit: &mut dyn FnMut(&mut Type)) {
        let of_family =
            self.family.iter_mut().flat_map(|family| &mut family.arguments).map(|argument| &mut argument.ty);
        self.parameters.iter_mut().map(|field| &mut field.ty).chain([&mut self.value]).chain(of_family).for_each(visit);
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
}
