//! Numbers and names in sentences.

use std::fmt::Display;

use cuda_build_formats::names::ShortNames;

/// Kernels' names as they are shown together: shortened, or whole with `--verbose`.
pub fn short_names<S: AsRef<str>>(names: impl IntoIterator<Item = S>) -> ShortNames {
    if super::common().verbose > 0 { ShortNames::default() } else { ShortNames::new(names) }
}

/// A kernel's name as it is shown alone.
pub fn short_name(name: &str) -> String {
    short_names([name]).get(name).to_owned()
}

/// `1234567` is `1,234,567`.
pub fn grouped(number: impl Display) -> String {
    let mut digits = number.to_string();
    for at in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(at, ',');
    }
    digits
}

/// Such as "1 thread" or "2,047 copies".
pub fn count<N: Display + PartialEq + From<u8>>(number: N, noun: &str) -> String {
    match noun.strip_suffix('y').filter(|stem| !stem.ends_with(['a', 'e', 'o', 'u'])) {
        _ if number == N::from(1) => format!("1 {noun}"),
        Some(stem) => format!("{} {stem}ies", grouped(number)),
        None => format!("{} {noun}s", grouped(number)),
    }
}
