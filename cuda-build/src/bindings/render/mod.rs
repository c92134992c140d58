//! An interface as Rust source.

mod cudarc;
mod family;
mod items;
mod types;
mod values;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use super::interface::{Field, Interface, Item, ItemKind, Notes, Type};
use super::names::{escaped, flattened};

const START: &str = "
#[allow(unused_imports)]
pub use self::cuda_bindings::*;

#[allow(dead_code, improper_ctypes, missing_docs, nonstandard_style, unsafe_code, unused_imports, unused_macros)]
#[allow(unknown_lints, clashing_extern_declarations, unpredictable_function_pointer_comparisons)]
#[allow(clippy::all, clippy::pedantic, clippy::nursery, clippy::restriction, rustdoc::all)]
mod cuda_bindings {
";

/// The handles that `use_cudarc!()` replaces with cudarc's own, in the module around the bindings.
const HANDLES: [&str; 2] = ["CUstream_st", "CUevent_st"];

/// The text that follows the images in `$OUT_DIR/<name>.rs`, and warnings. `mapped` has the script's `map_type`s.
pub(crate) fn render(interface: &Interface, mapped: &[(String, String)]) -> (String, Vec<String>) {
    let mut out = Writer { interface, mapped: BTreeMap::new(), text: START.to_owned(), depth: 0, warnings: Vec::new() };
    for (cpp, rust) in mapped {
        match interface.definition(&flattened(cpp)) {
            Some(definition) => _ = out.mapped.insert(&definition.name, rust),
            None => out.warnings.push(format!("map_type({cpp:?}, …) matches no type of the bindings")),
        }
    }
    out.lines(include_str!("../templates/pointers.rs"));
    if !launchable(interface).is_empty() {
        out.lines(include_str!("../templates/kernel.rs"));
    }
    interface.types.iter().for_each(|definition| out.definition(definition));

    let (kernels, families) = (launchable(interface), family::all(interface));
    let numbers = BTreeMap::from_iter(kernels.iter().enumerate().map(|(number, item)| (&item.path, number)));
    let (mut open, images) = (Vec::new(), images(interface));
    let items = interface.items.iter().map(|item| (item.path.as_str(), Ok(item)));
    let mut all = Vec::from_iter(items.chain(families.iter().map(|(path, instances)| (*path, Err(instances)))));
    all.sort_by(|(one, _), (other, _)| one.split("::").cmp(other.split("::")));
    for (path, content) in all {
        let mut namespaces = Vec::from_iter(escaped(path).split("::").map(str::to_owned));
        let name = namespaces.pop().unwrap_or_default();
        out.move_to(&mut open, namespaces);
        match content {
            Ok(item) if item.kind == ItemKind::Function => out.function(item, &name),
            Ok(item) if item.kind == ItemKind::Constant => out.constant(item, &name),
            Ok(item) => out.module(item, &name, numbers.get(&item.path).copied(), &images),
            Err(instances) => out.family(instances, &name),
        }
    }
    out.move_to(&mut open, Vec::new());
    let for_cudarc = cudarc::macro_text(interface, &out.mapped);
    (format!("{}}}\n\n{for_cudarc}", out.text), out.warnings)
}

/// A line for each kernel, with its path, a space and its symbol, and one with the path of each family.
pub(crate) fn kernel_paths(interface: &Interface) -> Vec<String> {
    let kernels = interface.items.iter().filter(|item| item.kind == ItemKind::Kernel);
    let families = family::all(interface).into_keys().map(str::to_owned);
    kernels.map(|item| format!("{} {}", item.path, item.symbol)).chain(families).collect()
}

/// The kernels that Rust can find the code of. Their places in this list number them.
fn launchable(interface: &Interface) -> Vec<&Item> {
    interface.items.iter().filter(|item| item.is_launchable()).collect()
}

/// The module's items that hold kernels or variables, in order.
fn images(interface: &Interface) -> Vec<&str> {
    Vec::from_iter(BTreeSet::from_iter(interface.items.iter().filter_map(|item| item.image.as_deref())))
}

/// The lines of a doc comment. Nothing in it is a test for rustdoc.
fn doc(notes: &Notes) -> String {
    let mut is_in_code = false;
    let line = |line: &str| {
        let is_fence = line.starts_with("```") || line.starts_with("~~~");
        is_in_code ^= is_fence;
        // rustc refuses the characters that turn the direction of text.
        let words = line.split(|c: char| c.is_whitespace() || c.is_control() || ('\u{202a}'..='\u{2069}').contains(&c));
        let text =
            Vec::from_iter(words.filter(|word| !word.is_empty())).join(" ").replace("```", "`").replace("~~~", "~");
        format!(
            "/// {}",
            if !is_fence {
                &text
            } else if is_in_code {
                "```text"
            } else {
                "```"
            }
        )
        .trim_end()
        .to_owned()
            + "\n"
    };
    notes.doc.lines().map(line).collect()
}

struct Writer<'a> {
    interface: &'a Interface,
    /// By a definition's name, the Rust type that takes its place.
    mapped: BTreeMap<&'a str, &'a str>,
    text: String,
    /// How many modules are open inside that of the bindings.
    depth: usize,
    warnings: Vec<String>,
}

impl Writer<'_> {
    fn lines(&mut self, text: &str) {
        for line in text.lines() {
            let _ = writeln!(self.text, "{:1$}{line}", "", if line.is_empty() { 0 } else { 4 * (self.depth + 1) });
        }
    }

    fn open(&mut self, notes: &Notes, about: &str, name: &str) {
        let own = if notes.doc.is_empty() { String::new() } else { doc(notes) + "///\n" };
        self.lines(&format!("\n{own}/// {about}\npub mod {name} {{"));
        self.depth += 1;
    }

    fn close(&mut self) {
        self.depth -= 1;
        self.lines("}");
    }

    fn move_to(&mut self, open: &mut Vec<String>, wanted: Vec<String>) {
        let shared = open.iter().zip(&wanted).take_while(|(one, other)| one == other).count();
        open[shared..].iter().for_each(|_| self.close());
        wanted[shared..]
            .iter()
            .for_each(|name| self.open(&Notes::default(), "A namespace, or one of several sources.", name));
        *open = wanted;
    }

    /// The way from the open module to that of the bindings.
    fn top(&self) -> String {
        "super::".repeat(self.depth)
    }

    /// `is_device` says whose memory its pointers lead to.
    fn ty(&self, ty: &Type, is_device: bool) -> String {
        let (top, inner) = (self.top(), |ty: &Type| self.ty(ty, is_device));
        match ty {
            Type::Void => "::core::ffi::c_void".to_owned(),
            Type::Scalar("c_char") => "::core::ffi::c_char".to_owned(),
            Type::Scalar(name) => (*name).to_owned(),
            Type::Named(name) if HANDLES.contains(&name.as_str()) => format!("{top}super::{name}"),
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
}
