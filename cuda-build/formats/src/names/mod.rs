//! Readable names for device symbols.

pub mod rust;
mod short;

use cpp_demangle::{DemangleOptions, Symbol};

use crate::glob::glob_matches;

pub use short::ShortNames;

/// In a library, this and a tag follow the name of each inline function and template instance that stands beside kernels.
pub const PRIVATE_MARK: &str = ".private_";

/// The name as it is written in source, with template arguments but no parameters: `ns::gemm<float, 16>`.
///
/// It holds none of the path hashes that nvcc puts in symbols. A symbol that is not mangled is its own name.
pub fn demangle(symbol: &str) -> String {
    render(symbol, &DemangleOptions::new().no_params().no_return_type())
}

/// Like [`demangle`], with the parameters that tell overloads apart.
pub fn signature(symbol: &str) -> String {
    render(symbol, &DemangleOptions::new().no_return_type())
}

/// Whether a user's name or glob picks this kernel: by symbol, by signature, by its path in the bindings, or by name with or
/// without its template arguments and namespaces. The ellipsis of a [short name](ShortNames) stands for any text.
pub fn kernel_matches(pattern: &str, symbol: &str) -> bool {
    let name = demangle(symbol);
    let template = name.split('<').next().unwrap_or(&name);
    let scope = template.rfind("::").map_or(0, |at| at + 2);
    let tight = |text: &str| text.replace(' ', "");
    let (pattern, bare) = (tight(pattern).replace('…', "*"), short::without_scopes(&name));
    let in_rust = rust::path(&name, rust::joined);
    let spellings = [symbol, &in_rust, &name, &name[scope..], &bare, template, &template[scope..], &signature(symbol)];
    spellings.iter().any(|spelling| glob_matches(&pattern, &tight(spelling)))
}

/// A function's own identifier, in the text of any demangler: `k` for `void ns::k<int>(T1 *)`.
pub(crate) fn identifier(text: &str) -> String {
    // Demanglers space and bracket operators differently, so all count as one function.
    if text.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word == "operator") {
        return "operator".to_owned();
    }
    let (mut depth, mut bare) = (0usize, String::new());
    for c in text.replace("(anonymous namespace)", "").chars() {
        match c {
            '<' => depth += 1,
            '>' => depth = depth.saturating_sub(1),
            '(' if depth == 0 => break,
            _ if depth == 0 => bare.push(c),
            _ => {}
        }
    }
    bare.trim_end().rsplit([' ', ':']).next().unwrap_or_default().to_owned()
}

fn render(symbol: &str, options: &DemangleOptions) -> String {
    let bare = without_module(symbol);
    // ptxas names its clones of a function `name$3`.
    let mangled = bare.split('$').next().filter(|name| name.starts_with("_Z"));
    let text = mangled.and_then(|name| Symbol::new(name).ok()?.demangle_with_options(options).ok());
    let mut text = text.unwrap_or_else(|| bare.to_owned());
    while let Some((start, length)) =
        text.find("_INTERNAL_").and_then(|start| Some((start, text[start..].find("::")? + 2)))
    {
        text.replace_range(start..start + length, "");
    }
    text
}

/// Under rdc, a symbol with internal linkage is `__nv_static_<N>_<N characters>_<symbol>`.
fn without_module(symbol: &str) -> &str {
    let strip = || {
        let (length, rest) = symbol.strip_prefix("__nv_static_")?.split_once('_')?;
        rest.get(length.parse().ok()?..)?.strip_prefix('_')
    };
    strip().unwrap_or(symbol)
}

#[cfg(test)]
mod tests {
    use super::*;

    const PRIVATE: &str =
        "__nv_static_25__38cebf3f_4_s_cu_cee8d472__ZN36_GLOBAL__N__38cebf3f_4_s_cu_cee8d4722k3IiEEvPT_";

    #[test]
    fn names_hold_no_path_hash() {
        assert_eq!(demangle(PRIVATE), "(anonymous namespace)::k3<int>");
        assert_eq!(signature(PRIVATE), "(anonymous namespace)::k3<int>(int*)");
        assert_eq!(demangle("_ZN34_INTERNAL_38cebf3f_4_s_cu_cee8d4724stepEPf"), "step");
        assert_eq!(demangle("_Z5heavyPf$3"), "heavy");
        assert_eq!(demangle("f"), "f");
        assert_eq!(demangle("__nv_static_99_é"), "__nv_static_99_é");
    }

    #[test]
    fn kernels_are_picked_by_any_spelling() {
        assert!(
            ["k3", "k3<int>", "*::k3<*>", "k?", "k3<…>", "k3_i32", PRIVATE]
                .iter()
                .all(|pattern| kernel_matches(pattern, PRIVATE))
        );
        assert!(!["k", "k3<float>", "int"].iter().any(|pattern| kernel_matches(pattern, PRIVATE)));
    }
}
