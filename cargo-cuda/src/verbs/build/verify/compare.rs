//! From fingerprints to the names of what differs.

use std::collections::{BTreeMap, BTreeSet};

use cuda_build_formats::names::demangle;
use cuda_build_formats::programs::{Fingerprint, Part, PartKind};

use super::shipped::OutputCopy;
use super::verdict::Difference;

pub fn changed(copies: &[OutputCopy], plain: &Fingerprint) -> BTreeSet<Part> {
    let mut changed = BTreeSet::new();
    for OutputCopy { fingerprint, has_renamed_symbols } in copies {
        let parts = fingerprint.keys().chain(plain.keys()).filter(|part| part.image.is_some() || !has_renamed_symbols);
        changed.extend(parts.filter(|part| fingerprint.get(part) != plain.get(part)).cloned());
    }
    changed
}

/// Kernels first. Opaque parts are left out, since their bytes may differ in line information alone.
pub fn differences(mut changed: BTreeSet<Part>) -> Vec<Difference> {
    changed.retain(|part| part.kind != PartKind::Opaque);
    // A changed function also changes the sections around it, which are not worth naming then.
    let has_names: BTreeSet<_> =
        changed.iter().filter(|part| part.kind != PartKind::Section).map(|part| part.image).collect();
    changed.retain(|part| part.kind != PartKind::Section || !has_names.contains(&part.image));

    let mut by_symbol = BTreeMap::new();
    for Part { kind, symbol, image } in changed {
        let new = || Difference { kind, name: demangle(&symbol), symbol: symbol.clone(), images: vec![], host: false };
        let difference = by_symbol.entry((kind, symbol.clone())).or_insert_with(new);
        difference.images.extend(image);
        difference.host |= image.is_none();
    }
    by_symbol.into_values().collect()
}
