//! One message for all architectures. nvcc repeats each for the host and for every one of them.

use std::collections::{BTreeSet, HashMap};

use cuda_build::Arch;

use super::message::{Diagnostic, Level};

/// The architectures that a text names, and its other words.
fn words(text: &str) -> (Vec<Arch>, Vec<String>) {
    let (mut archs, mut others) = (Vec::new(), Vec::new());
    for word in text.split(|c: char| c.is_whitespace() || "'\",.".contains(c)) {
        match word.parse().ok().filter(|_| word.starts_with("sm_") || word.starts_with("compute_")) {
            Some(arch) => archs.push(arch),
            None => others.push(word.to_owned()),
        }
    }
    (archs, others)
}

/// Keeps the first of the messages that differ in no more than the architecture that they name.
pub fn fold(diagnostics: Vec<Diagnostic>) -> Vec<Diagnostic> {
    let (mut kept, mut indices) = (Vec::<(Diagnostic, BTreeSet<Arch>)>::new(), HashMap::new());
    for diagnostic in diagnostics {
        let (archs, others) = words(&diagnostic.message);
        let index = *indices.entry((diagnostic.level, diagnostic.location.clone(), others)).or_insert(kept.len());
        kept.extend((index == kept.len()).then(|| (diagnostic, BTreeSet::new())));
        kept[index].1.extend(archs);
    }
    let with_note = |(mut diagnostic, mut archs): (Diagnostic, BTreeSet<Arch>)| {
        words(&diagnostic.message).0.iter().for_each(|named| _ = archs.remove(named));
        let note = || format!("likewise for {}", crate::ui::columns::joined(&archs, " "));
        diagnostic.children.extend((!archs.is_empty()).then(|| Diagnostic::new(Level::Note, &note())));
        diagnostic
    };
    kept.into_iter().map(with_note).collect()
}
