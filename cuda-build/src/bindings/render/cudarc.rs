//! The macro `use_cudarc!`. It is text that rustc only skims, until it is called.

use std::collections::BTreeMap;

use super::{HANDLES, images, launchable};
use crate::bindings::interface::{Interface, Item, ItemKind, TypeKind};
use crate::bindings::names::{Scope, escaped};

/// The methods that `Kernels` has of its own.
const METHODS: [&str; 9] = ["load", "has", "launch", "function", "handle", "set", "gpu", "look_up", "is_not_target_of"];

pub(super) fn macro_text(interface: &Interface, mapped: &BTreeMap<&str, &str>) -> String {
    let (mut methods, images) = (Scope::default(), images(interface));
    METHODS.iter().for_each(|name| _ = methods.claim(name));
    let mut method = |prefix: &str, item: &Item| {
        let name = methods.claim(&format!("{prefix}{}", item.path.replace("::", "_")));
        format!("{} = {}", escaped(&name), escaped(&item.path))
    };
    let of_kind = |kind: ItemKind| interface.items.iter().filter(move |item| item.kind == kind);
    let own_types = || interface.types.iter().filter(|definition| !mapped.contains_key(definition.name.as_str()));
    let list = |parts: Vec<String>| parts.join(", ");
    let launches = list(launchable(interface).into_iter().map(|item| method("", item)).collect());
    let setter = |item: &Item| {
        let image = images.iter().position(|image| Some(*image) == item.image.as_deref())?;
        Some(format!("{} in {image}", method("set_", item)))
    };
    let setters = list(of_kind(ItemKind::Variable).filter_map(setter).collect());
    let kernels = list(of_kind(ItemKind::Kernel).map(|item| escaped(&item.path)).collect());
    let types = list(own_types().filter(|it| it.kind != TypeKind::Incomplete).map(|it| escaped(&it.name)).collect());
    let handles =
        list(own_types().filter(|it| HANDLES.contains(&it.name.as_str())).map(|it| it.name.clone()).collect());
    let (mut templates, mut calls) = (include_str!("../templates/cudarc.rs").to_owned(), String::new());
    if !launches.is_empty() {
        templates += include_str!("../templates/kernels.rs");
        let (images, find) = (images.join(", "), if images.is_empty() { "runtime" } else { "driver" });
        calls = format!(
            "        cuda_kernels_for_cudarc! {{\n            through: {find};\n            images: {images};\n            \
             kernels: {launches};\n            variables: {setters};\n        }}\n"
        );
    }
    format!(
        "{templates}\n/// Lets cudarc take these kernels' arguments and types. Call it once, after the `include!`.\n\
         #[allow(unused_macros)]\nmacro_rules! use_cudarc {{\n    () => {{\n        cuda_bindings_for_cudarc! {{\n            \
         kernels: {kernels};\n            types: {types};\n            handles: {handles};\n        }}\n{calls}    }};\n}}\n"
    )
}
