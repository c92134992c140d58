//! Rust names for C++ names.

use std::collections::{BTreeMap, BTreeSet};

pub(super) use cuda_build_formats::names::rust::{ANONYMOUS, is_hidden_namespace, path, segments};
use cuda_build_formats::names::rust::{ARITHMETIC, arithmetic_name, joined};
use cuda_build_toolkit::digest::Digest;

use super::interface::SCALARS;

const KEYWORDS: &str = "abstract as async await become box break const continue do dyn else enum extern false final fn for \
                        gen if impl in let loop macro match mod move mut override priv pub ref return static struct trait \
                        true try type typeof unsafe unsized use virtual where while yield";

/// Keywords that `r#` does not help.
const PATH_KEYWORDS: [&str; 5] = ["self", "Self", "super", "crate", "_"];

/// A longer name is cut, and ends in a hash.
const LONGEST: usize = 100;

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

/// One identifier for any C++ name or list of types.
pub(super) fn flattened(name: &str) -> String {
    let name = identifier(&joined(name));
    match name.char_indices().nth(LONGEST) {
        Some((end, _)) => format!("{}_{}", &name[..end], &Digest::of(name.as_bytes()).short()[..8]),
        None => name,
    }
}

/// The values that `name` spells as a cast of a number to a class or enum, as `(Act)1`: each text, its type and its number.
pub(super) fn casts(name: &str) -> Vec<(&str, &str, i128)> {
    let (mut open, mut found) = (Vec::new(), Vec::new());
    for (at, c) in name.char_indices() {
        open.extend((c == '(').then_some(at));
        let Some(start) = (c == ')').then(|| open.pop()).flatten() else { continue };
        let (ty, rest) = (&name[start + 1..at], &name[at + 1..]);
        let digits = &rest[..rest.find(|c: char| !c.is_ascii_digit() && c != '-').unwrap_or(rest.len())];
        if let (Ok(number), None) = (digits.parse(), scalar(ty)) {
            found.push((&name[start..=at + digits.len()], ty, number));
        }
    }
    found
}

/// `name` with each of its [`casts`] that `enumerators` has replaced.
pub(super) fn with_enumerators(name: &str, enumerators: &BTreeMap<String, String>) -> String {
    let (mut new, mut rest) = (String::new(), name);
    for (cast, ..) in casts(name) {
        let Some((before, after)) = rest.split_once(cast) else { continue };
        new.extend([before, enumerators.get(cast).map_or(cast, String::as_str)]);
        rest = after;
    }
    new + rest
}

/// Rust's name for an arithmetic type of C++.
pub(super) fn scalar(ty: &str) -> Option<&'static str> {
    let words = Vec::from_iter(ty.split(' '));
    let name = match ty {
        "bool" => ty.to_owned(),
        "char" => "c_char".to_owned(),
        "long double" => return None,
        _ => words.iter().all(|word| ARITHMETIC.contains(word)).then(|| arithmetic_name(&words))?,
    };
    SCALARS.into_iter().find(|scalar| *scalar == name)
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
        let enumerators = BTreeMap::from([("(E)1".to_owned(), "One".to_owned())]);
        assert_eq!(with_enumerators("k<(E)10, C<(E)1>, (int)1, (E)1>", &enumerators), "k<(E)10, C<One>, (int)1, One>");
        let long = |end: &str| flattened(&format!("k<{}, {end}>", "é".repeat(200)));
        assert!(long("1") != long("2") && long("1").chars().count() == LONGEST + 9);
        assert_eq!(segments("a::b<c::d>::e(f::g)"), ["a", "b<c::d>", "e(f::g)"]);
    }
}
