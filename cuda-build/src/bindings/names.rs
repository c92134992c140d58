//! Rust names for C++ names.

use std::collections::BTreeSet;

use cuda_build_toolkit::digest::Digest;

use super::interface::SCALARS;

const KEYWORDS: &str = "abstract as async await become box break const continue do dyn else enum extern false final fn for \
                        gen if impl in let loop macro match mod move mut override priv pub ref return static struct trait \
                        true try type typeof unsafe unsized use virtual where while yield";

/// Keywords that `r#` does not help.
const PATH_KEYWORDS: [&str; 5] = ["self", "Self", "super", "crate", "_"];

/// The words of C++'s arithmetic types.
const ARITHMETIC: [&str; 9] = ["signed", "unsigned", "char", "short", "int", "long", "__int128", "float", "double"];

/// A longer name is cut, and ends in a hash.
const LONGEST: usize = 100;

pub(super) const ANONYMOUS: &str = "(anonymous namespace)::";

/// The names that one Rust scope has given out.
#[derive(Default)]
pub(super) struct Scope(BTreeSet<String>);

impl Scope {
    /// The scope of types, in which Rust's own names are taken.
    pub(super) fn of_types() -> Self {
        Self(SCALARS.iter().chain(&["void", "str"]).map(|name| name.to_string()).collect())
    }

    /// `name` if it is free, or else the first of `name_2`, `name_3` and so on that is.
    pub(super) fn claim(&mut self, name: &str) -> String {
        let (mut free, mut number) = (name.to_owned(), 1);
        while !self.0.insert(free.clone()) {
            number += 1;
            free = format!("{name}_{number}");
        }
        free
    }
}

/// `name` with only what an identifier may hold. It may still be a keyword that [`escaped`] can mend.
pub(super) fn identifier(name: &str) -> String {
    let name: String = name.chars().map(|c| if c.is_alphanumeric() { c } else { '_' }).collect();
    match name.chars().next() {
        _ if PATH_KEYWORDS.contains(&name.as_str()) => name + "_",
        Some(first) if !first.is_numeric() => name,
        _ => format!("_{name}_"),
    }
}

/// A path or an identifier as Rust source has it.
pub(super) fn escaped(path: &str) -> String {
    let raw = |name: &str| if KEYWORDS.split(' ').any(|word| word == name) { format!("r#{name}") } else { name.into() };
    Vec::from_iter(path.split("::").map(raw)).join("::")
}

/// Splits `a::b<c::d>::e` into `a`, `b<c::d>` and `e`.
pub(super) fn segments(name: &str) -> Vec<&str> {
    let (mut parts, mut depth, mut start) = (Vec::new(), 0, 0);
    for (at, c) in name.char_indices() {
        match c {
            '<' | '(' | '{' => depth += 1,
            '>' | ')' | '}' => depth -= 1,
            ':' if depth == 0 && at >= start && name[at..].starts_with("::") => {
                parts.push(&name[start..at]);
                start = at + 2;
            }
            _ => {}
        }
    }
    parts.push(&name[start..]);
    parts
}

/// Libraries hide their version, and the list of architectures, in inline namespaces.
pub(super) fn is_hidden_namespace(name: &str) -> bool {
    name.starts_with("__") || name.starts_with("_V") || name.contains("_SM_") || name.starts_with("(anonymous")
}

/// One identifier for any C++ name or list of types: `ns::Vec<unsigned long, 4>` gives `ns_Vec_u64_4`.
/// It is the same for a demangler's spelling and for a compiler's.
pub(super) fn flattened(name: &str) -> String {
    let text = name.replace(ANONYMOUS, "").replace('*', " ptr ").replace('&', " ref ").replace('-', " neg");
    let (mut words, mut arithmetic, mut rest) = (Vec::new(), Vec::new(), text.as_str());
    while !rest.is_empty() {
        let is_in_word = |c: char| c.is_alphanumeric() || c == '_' || c == '$';
        let (word, after) = rest.split_at(rest.find(|c| !is_in_word(c)).unwrap_or(rest.len()));
        let gap;
        (gap, rest) = after.split_at(after.find(is_in_word).unwrap_or(after.len()));
        let is_arithmetic = ARITHMETIC.contains(&word);
        arithmetic.extend(is_arithmetic.then_some(word));
        if !arithmetic.is_empty() && (!is_arithmetic || gap != " " || rest.is_empty()) {
            // The type of a literal, as in `(unsigned int)4`, adds nothing.
            let is_cast = is_arithmetic && gap == ")" && rest.starts_with(char::is_numeric);
            words.extend((!is_cast).then(|| arithmetic_name(&arithmetic)));
            arithmetic.clear();
        }
        if word.starts_with(char::is_numeric) {
            words.push(word.trim_end_matches(['u', 'l']).to_owned());
        } else if !(is_arithmetic || word.is_empty() || (gap == "::" && is_hidden_namespace(word))) {
            // CUDA's own names for `__half` and `__nv_bfloat16` have no underscores.
            let is_cudas = word.starts_with("__half") || word.starts_with("__nv_");
            words.push(word[if is_cudas { 2 } else { 0 }..].to_owned());
        }
    }
    let name = identifier(&words.join("_"));
    match name.char_indices().nth(LONGEST) {
        Some((end, _)) => format!("{}_{}", &name[..end], &Digest::of(name.as_bytes()).short()[..8]),
        None => name,
    }
}

fn arithmetic_name(words: &[&str]) -> String {
    let has = |word| words.contains(&word);
    let bits = [("char", 8), ("short", 16), ("long", 64), ("__int128", 128)].into_iter().find(|(word, _)| has(word));
    match words {
        ["char"] => "char".to_owned(),
        ["float"] => "f32".to_owned(),
        _ if has("double") => "f64".to_owned(),
        _ => format!("{}{}", if has("unsigned") { 'u' } else { 'i' }, bits.map_or(32, |(_, bits)| bits)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_does_not_depend_on_who_spelled_it() {
        for (spellings, name) in [
            (&["ns::Vec<unsigned long, 4>", "ns::Vec<long unsigned int, 4u>"][..], "ns_Vec_u64_4"),
            (&["k<(unsigned char)4, -1, true>", "k<4,-1,true>"], "k_4_neg1_true"),
            (&["thrust::THRUST_300200_SM_800_900_NS::complex<float>", "thrust::complex<float>"], "thrust_complex_f32"),
            (&["(anonymous namespace)::k<__half const*, int, int>"], "k_half_const_ptr_i32_i32"),
            (&["self"], "self_"),
        ] {
            spellings.iter().for_each(|spelling| assert_eq!(flattened(spelling), name));
        }
        let long = |end: &str| flattened(&format!("k<{}, {end}>", "é".repeat(200)));
        assert!(long("1") != long("2") && long("1").chars().count() == LONGEST + 9);
        assert_eq!(segments("a::b<c::d>::e(f::g)"), ["a", "b<c::d>", "e(f::g)"]);
    }
}
