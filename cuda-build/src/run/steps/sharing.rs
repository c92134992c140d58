//! When one run of cicc serves several architectures.
//!
//! Within a group below, cicc turns the same text into PTX that differs only in its `.target` line. The
//! differential tests hold that on every release that has groups; nothing else is shared.

use std::ops::RangeInclusive;

use super::recipe::Step;
use cuda_build_toolkit::arch::{Arch, Variant};
use cuda_build_toolkit::files::find;

/// Empty for a release that the differential tests do not cover.
///
/// Blackwell's architectures get the same PTX for small kernels. They part when registers run short, and which
/// of them stay together depends on the release.
fn groups(toolkit: &semver::Version) -> &'static [&'static [u32]] {
    match (toolkit.major, toolkit.minor) {
        (12, 9) | (13, 0) => &[&[80, 86, 89], &[100, 120], &[103, 121]],
        (13, 2 | 5) => &[&[80, 86, 89], &[100, 103], &[120, 121]],
        _ => &[],
    }
}

/// Whether the differential tests cover this release.
pub(super) fn is_tested(toolkit: &semver::Version) -> bool {
    !groups(toolkit).is_empty()
}

/// The architecture that stands for `arch` in the key of `cicc`, whose input is `text`.
pub(super) fn representative(arch: Arch, cicc: &Step, text: &[u8], toolkit: &semver::Version) -> Arch {
    // These let code learn its architecture after preprocessing.
    let asks = || [&b"__CUDA_ARCH"[..], b"__nvvm_reflect"].iter().any(|word| find(text, word).is_some());
    let is_plain = arch.variant() == Variant::Plain && !cicc.has("-olto") && !cicc.has("-g");
    let group = groups(toolkit).iter().find(|group| group.contains(&arch.number()));
    match group {
        Some(group) if is_plain && !asks() => Arch::new(group[0]),
        _ => arch,
    }
}

/// `ptx`, as cicc would have written it for `arch`.
pub(super) fn retarget(mut ptx: Vec<u8>, arch: Arch) -> Vec<u8> {
    if let Some(name) = target_name(&ptx) {
        let tail = ptx.split_off(*name.end() + 1);
        ptx.truncate(*name.start());
        ptx.extend_from_slice(arch.to_string().as_bytes());
        ptx.extend_from_slice(&tail);
    }
    ptx
}

fn target_name(ptx: &[u8]) -> Option<RangeInclusive<usize>> {
    let start = find(ptx, b"\n.target sm_")? + b"\n.target ".len();
    let length = ptx[start..].iter().position(|byte| !byte.is_ascii_alphanumeric() && *byte != b'_')?;
    Some(start..=start + length - 1)
}

/// `text` with each `old` replaced by `new`.
pub(super) fn replace(mut text: &[u8], old: &str, new: &str) -> Vec<u8> {
    let mut result = Vec::with_capacity(text.len());
    while let Some(at) = find(text, old.as_bytes()) {
        result.extend_from_slice(&text[..at]);
        result.extend_from_slice(new.as_bytes());
        text = &text[at + old.len()..];
    }
    result.extend_from_slice(text);
    result
}
