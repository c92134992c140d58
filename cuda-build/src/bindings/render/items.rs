//! Kernels, variables, constants and host functions.

use super::{Writer, doc};
use crate::bindings::interface::{Field, Item, ItemKind, Type};
use crate::bindings::names::escaped;

impl Writer<'_> {
    pub(super) fn function(&mut self, item: &Item, name: &str) {
        let parameter = |field: &Field| format!("{}: {}", escaped(&field.name), self.ty(&field.ty, false));
        let parameters = item.parameters.iter().map(parameter).chain(item.is_variadic.then(|| "...".to_owned()));
        let (parameters, result) = (Vec::from_iter(parameters).join(", "), self.result(&item.value));
        self.lines(&format!(
            "\nunsafe extern \"C\" {{\n    {}#[link_name = {:?}]\n    pub fn {name}({parameters}){result};\n}}",
            if item.notes.doc.is_empty() { "/// A host function.\n".to_owned() } else { doc(&item.notes) }
                .replace('\n', "\n    "),
            item.symbol
        ));
    }

    pub(super) fn constant(&mut self, item: &Item, name: &str) {
        let (ty, value) = match (&item.value, std::str::from_utf8(&item.bytes.0)) {
            (Type::Array(length, of), Ok(text))
                if **of == Type::Scalar("c_char") && *length == text.len() as u64 + 1 && !text.contains('\0') =>
            {
                ("&::core::ffi::CStr".to_owned(), format!("c_text!({text:?})"))
            }
            _ => (self.ty(&item.value, true), self.value(&item.value, &item.bytes)),
        };
        self.lines(&format!("\n/// The value of `{}`.\npub const {name}: {ty} = {value};", item.symbol));
    }

    /// `number` is that of a kernel that can be launched.
    pub(super) fn module(&mut self, item: &Item, name: &str, number: Option<usize>, images: &[&str]) {
        let symbol = &item.symbol;
        self.open(&item.notes, &format!("The {} `{}`.", item.kind, item.signature), name);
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
        let of_handle = |handle| (handle, "safe static HANDLE: *const ::core::ffi::c_void", "HANDLE");
        let of_stub = item.has_stub.then_some((symbol, "fn stub()", "stub as *const ::core::ffi::c_void"));
        if let Some((symbol, declaration, address)) = item.handle.as_ref().map(of_handle).or(of_stub) {
            self.lines(&format!(
                "\n/// What `cudaLaunchKernel` takes for it.\npub fn function() -> *const ::core::ffi::c_void {{\n    \
                 unsafe extern \"C\" {{\n        #[link_name = {symbol:?}]\n        {declaration};\n    }}\n    {address}\n}}"
            ));
        }
        if item.kind == ItemKind::Kernel {
            self.kernel(item, number, images.iter().position(|image| Some(*image) == item.image.as_deref()));
        } else {
            self.lines(&format!("/// Its type.\npub type Type = {};", self.ty(&item.value, true)));
        }
        self.close();
    }

    fn kernel(&mut self, item: &Item, number: Option<usize>, image: Option<usize>) {
        let (archs, top) = (Vec::from_iter(item.notes.archs.iter().map(ToString::to_string)), self.top());
        self.lines(&format!(
            "/// The architectures that have it.\npub const ARCHS: &[&str] = &{archs:?};\n\
             /// The most threads in a block, if it has `__launch_bounds__`.\n\
             pub const MAX_THREADS: ::core::option::Option<u32> = ::core::option::Option::{:?};",
            item.notes.max_threads
        ));
        if let Some(number) = number {
            let code = image.map_or_else(|| "Library(function)".to_owned(), |image| format!("Image({image})"));
            self.lines(&format!(
                "/// It as a value.\npub const KERNEL: {top}KernelRef<Args> =\n    \
                 {top}KernelRef::new({:?}, C_SYMBOL, ARCHS, MAX_THREADS, {number}, {top}KernelCode::{code}, with_pointers!());",
                item.path
            ));
        }
        self.arguments(["", ""], &self.fields(&item.parameters, true), &item.parameters);
        self.assertions("Args", None, &item.parameters);
    }

    /// The array has the type parameters of a family, with their bounds and without.
    pub(super) fn arguments(&mut self, [bounded, plain]: [&str; 2], fields: &str, parameters: &[Field]) {
        let pointer =
            |field: &Field| format!("            (&raw const self.{}).cast_mut().cast(),\n", escaped(&field.name));
        self.lines(&format!(
            "\n/// Its parameters.\n#[repr(C)]\n#[derive(Clone, Copy, Debug)]\npub struct Args{bounded} {{\n{fields}}}\n\n\
             impl{bounded} Args{plain} {{\n    \
             /// The `kernelParams` of `cuLaunchKernel`. They point into `self`, which must outlive that call.\n    \
             pub fn pointers(&self) -> [*mut ::core::ffi::c_void; {}] {{\n        [\n{}        ]\n    }}\n}}",
            parameters.len(),
            parameters.iter().map(pointer).collect::<String>()
        ));
    }
}
