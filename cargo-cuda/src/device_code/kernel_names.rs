//! The names by which a user picks kernels.

use std::sync::Mutex;

use cuda_build::manifest::BuildRecord;
use cuda_build_formats::names::kernel_matches;
use cuda_build_formats::names::rust::list;
use cuda_build_toolkit::sync::lock;

/// The path and the symbol of each kernel in the bindings that this run has built. Only those tell `act_Gelu`'s number.
static BOUND: Mutex<Vec<(String, String)>> = Mutex::new(Vec::new());

pub fn learn(build: &BuildRecord) {
    lock(&BOUND).extend(build.bound_kernels.clone());
}

/// The pattern, and the symbols of the kernels that have it as their path.
pub fn spellings(pattern: &str) -> Vec<String> {
    let bound =
        Vec::from_iter(lock(&BOUND).iter().filter(|(path, _)| path == pattern).map(|(_, symbol)| symbol.clone()));
    bound.into_iter().chain([pattern.to_owned()]).collect()
}

pub fn matches(pattern: &str, symbol: &str) -> bool {
    spellings(pattern).iter().any(|pattern| kernel_matches(pattern, symbol))
}

/// Makes two of `a,b`, and leaves `k<int, 4>`.
pub fn split(patterns: &mut Vec<String>) {
    let parts = |pattern: String| match list(&format!("{pattern};"), ';') {
        Some((parts, "")) if !parts.is_empty() => parts.into_iter().map(str::to_owned).collect(),
        _ => vec![pattern],
    };
    *patterns = patterns.drain(..).flat_map(parts).collect();
}
