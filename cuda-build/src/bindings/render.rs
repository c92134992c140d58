//! An interface as Rust source.

use std::fmt::Write;

use super::interface::{Definition, Field, Interface, Item, ItemKind, Repr, Type, TypeKind};
use super::names::escaped;

const START: &str = "
#[allow(unused_imports)]
pub use self::cuda_bindings::*;

#[allow(dead_code, improper_ctypes, missing_docs, nonstandard_style, unsafe_code, unused_imports, unused_macros)]
#[allow(unknown_lints, clashing_extern_declarations, unpredictable_function_pointer_comparisons)]
#[allow(clippy::all, clippy::pedantic, clippy::nursery, clippy::restriction)]
mod cuda_bindings {
";

/// The text that follows the images in `$OUT_DIR/<name>.rs`.
pub(crate) fn render(interface: &Interface) -> String {
    let mut out = Writer { text: START.to_owned(), depth: 0 };
    out.lines(include_str!("templates/pointers.rs"));
    interface.types.iter().for_each(|definition| out.definition(definition));
    let mut open = Vec::new();
    for item in &interface.items {
        let path = escaped(&item.path);
        let mut namespaces = Vec::from_iter(path.split("::").map(str::to_owned));
        let name = namespaces.pop().unwrap_or_default();
        out.move_to(&mut open, namespaces);
        match item.kind {
            ItemKind::Function => out.function(item, &name),
            _ => out.module(item, &name),
        }
    }
    out.move_to(&mut open, Vec::new());

    let kernels = interface.items.iter().filter(|item| item.kind == ItemKind::Kernel).map(|item| escaped(&item.path));
    let types = interface.types.iter().filter(|definition| definition.kind != TypeKind::Incomplete);
    let types = Vec::from_iter(types.map(|definition| escaped(&definition.name)));
    format!(
        "{}}}\n\n{}\n/// Lets cudarc take these kernels' arguments and types. Call it once, after the `include!`.\n\
         #[allow(unused_macros)]\nmacro_rules! use_cudarc {{\n    () => {{\n        cuda_bindings_for_cudarc! {{\n            \
         kernels: {};\n            types: {};\n        }}\n    }};\n}}\n",
        out.text,
        include_str!("templates/cudarc.rs"),
        Vec::from_iter(kernels).join(", "),
        types.join(", ")
    )
}

struct Writer {
    text: String,
    /// How many modules are open inside that of the bindings.
    depth: usize,
}

impl Writer {
    fn lines(&mut self, text: &str) {
        for line in text.lines() {
            let _ = writeln!(self.text, "{:1$}{line}", "", if line.is_empty() { 0 } else { 4 * (self.depth + 1) });
        }
    }

    fn open(&mut self, about: &str, name: &str) {
        self.lines(&format!("\n/// {about}\npub mod {name} {{"));
        self.depth += 1;
    }

    fn close(&mut self) {
        self.depth -= 1;
        self.lines("}");
    }

    fn move_to(&mut self, open: &mut Vec<String>, wanted: Vec<String>) {
        let shared = open.iter().zip(&wanted).take_while(|(one, other)| one == other).count();
        open[shared..].iter().for_each(|_| self.close());
        wanted[shared..].iter().for_each(|name| self.open("A namespace, or one of several sources.", name));
        *open = wanted;
    }

    /// `is_device` says whose memory its pointers lead to.
    fn ty(&self, ty: &Type, is_device: bool) -> String {
        let (top, inner) = ("super::".repeat(self.depth), |ty: &Type| self.ty(ty, is_device));
        match ty {
            Type::Void => "::core::ffi::c_void".to_owned(),
            Type::Scalar("c_char") => "::core::ffi::c_char".to_owned(),
            Type::Scalar(name) => (*name).to_owned(),
            Type::Named(name) => format!("{top}{}", escaped(name)),
            Type::Pointer { is_const: true, to } if is_device => format!("{top}DevicePtr<{}>", inner(to)),
            Type::Pointer { to, .. } if is_device => format!("{top}DeviceMutPtr<{}>", inner(to)),
            Type::Pointer { is_const, to } => format!("*{} {}", if *is_const { "const" } else { "mut" }, inner(to)),
            Type::Array(length, of) => format!("[{}; {length}]", inner(of)),
            Type::Function(parameters, result) => {
                let parameters = Vec::from_iter(parameters.iter().map(inner)).join(", ");
                format!("::core::option::Option<unsafe extern \"C\" fn({parameters}){}>", self.result(result))
            }
        }
    }

    fn result(&self, ty: &Type) -> String {
        if *ty == Type::Void { String::new() } else { format!(" -> {}", self.ty(ty, false)) }
    }

    fn fields(&self, fields: &[Field], is_device: bool) -> String {
        let line = |field: &Field| format!("    pub {}: {},\n", escaped(&field.name), self.ty(&field.ty, is_device));
        fields.iter().map(line).collect()
    }

    fn assertions(&mut self, name: &str, size_and_align: Option<(u64, u64)>, fields: &[Field]) {
        let mut facts = Vec::new();
        if let Some((size, align)) = size_and_align {
            facts.extend([format!("size_of::<{name}>() == {size}"), format!("align_of::<{name}>() == {align}")]);
        }
        facts.extend(
            fields.iter().map(|field| format!("offset_of!({name}, {}) == {}", escaped(&field.name), field.offset)),
        );
        let lines: String = facts.iter().map(|fact| format!("    ::core::assert!(::core::mem::{fact});\n")).collect();
        self.lines(&format!("\nconst _: () = {{\n{lines}}};"));
    }

    fn definition(&mut self, definition: &Definition) {
        let Definition { kind, size, align, fields, .. } = definition;
        let name = &escaped(&definition.name);
        let repr = match definition.repr {
            Repr::Natural => String::new(),
            Repr::Aligned => format!(", align({align})"),
            Repr::Packed => format!(", packed({align})"),
        };
        let body = self.fields(fields, definition.is_device);
        match kind {
            TypeKind::Incomplete => {
                return self.lines(&format!("\n/// A type that is only pointed at.\n#[repr(C)]\npub struct {name} {{\n    _private: [u8; 0],\n}}"));
            }
            TypeKind::Struct => self.lines(&format!(
                "\n#[repr(C{repr})]\n#[derive(Clone, Copy, Debug{})]\npub struct {name} {{\n{body}}}",
                if definition.is_comparable { ", PartialEq" } else { "" }
            )),
            TypeKind::Union => self.lines(&format!(
                "\n#[repr(C{repr})]\n#[derive(Clone, Copy)]\npub union {name} {{\n{body}}}\n\n\
                 impl ::core::fmt::Debug for {name} {{\n    \
                 fn fmt(&self, f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {{\n        \
                 f.debug_struct({name:?}).finish_non_exhaustive()\n    }}\n}}"
            )),
            TypeKind::Enum => {
                let integer: String = fields.iter().map(|field| self.ty(&field.ty, false)).collect();
                let constants = definition.constants.iter();
                let constants: String = constants
                    .map(|constant| {
                        format!("    pub const {}: Self = Self({});\n", escaped(&constant.name), constant.value)
                    })
                    .collect();
                self.lines(&format!(
                    "\n/// An enum. As in C++, it may hold a value that has no name.\n#[repr(transparent)]\n\
                     #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]\npub struct {name}(pub {integer});\n\n\
                     impl {name} {{\n{constants}}}"
                ));
            }
        }
        self.lines(&format!(
            "\nimpl ::core::default::Default for {name} {{\n    fn default() -> Self {{\n        \
             // SAFETY: zero is a value of every field.\n        unsafe {{ ::core::mem::zeroed() }}\n    }}\n}}"
        ));
        self.assertions(name, Some((*size, *align)), fields);
    }

    fn function(&mut self, item: &Item, name: &str) {
        let parameter = |field: &Field| format!("{}: {}", escaped(&field.name), self.ty(&field.ty, false));
        let parameters = item.parameters.iter().map(parameter).chain(item.is_variadic.then(|| "...".to_owned()));
        let (parameters, result) = (Vec::from_iter(parameters).join(", "), self.result(&item.value));
        self.lines(&format!(
            "\nunsafe extern \"C\" {{\n    /// A host function.\n    #[link_name = {:?}]\n    pub fn {name}({parameters}){result};\n}}",
            item.symbol
        ));
    }

    fn module(&mut self, item: &Item, name: &str) {
        let symbol = &item.symbol;
        self.open(&format!("The {} `{}`.", item.kind, item.signature), name);
        self.lines(&format!(
            "/// Its name for the driver.\npub const SYMBOL: &str = {symbol:?};\n\
             /// [`SYMBOL`], for a call of C.\npub const C_SYMBOL: &::core::ffi::CStr = c_text!({symbol:?});"
        ));
        if let Some(image) = &item.image {
            self.lines(&format!(
                "/// The code that holds it.\npub use {}{image} as IMAGE;",
                "super::".repeat(self.depth + 1)
            ));
        }
        if item.has_stub {
            self.lines(&format!(
                "\n/// What `cudaLaunchKernel` takes for it.\npub fn function() -> *const ::core::ffi::c_void {{\n    \
                 unsafe extern \"C\" {{\n        #[link_name = {symbol:?}]\n        fn stub();\n    }}\n    \
                 stub as *const ::core::ffi::c_void\n}}"
            ));
        }
        match item.kind {
            ItemKind::Kernel => self.arguments(&item.parameters),
            _ => self.lines(&format!("/// Its type.\npub type Type = {};", self.ty(&item.value, true))),
        }
        self.close();
    }

    fn arguments(&mut self, parameters: &[Field]) {
        let pointer =
            |field: &Field| format!("            (&raw const self.{}).cast_mut().cast(),\n", escaped(&field.name));
        self.lines(&format!(
            "\n/// Its parameters.\n#[repr(C)]\n#[derive(Clone, Copy, Debug)]\npub struct Args {{\n{}}}\n\nimpl Args {{\n    \
             /// The `kernelParams` of `cuLaunchKernel`. They point into `self`, which must outlive that call.\n    \
             pub fn pointers(&self) -> [*mut ::core::ffi::c_void; {}] {{\n        [\n{}        ]\n    }}\n}}",
            self.fields(parameters, true),
            parameters.len(),
            parameters.iter().map(pointer).collect::<String>()
        ));
        self.assertions("Args", None, parameters);
    }
}
