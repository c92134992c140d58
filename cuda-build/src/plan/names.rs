//! Names for outputs: valid everywhere, and never the same for two sources.

use std::collections::BTreeSet;
use std::path::Path;

use cuda_build_toolkit::{Error, Result};

/// The one item of a generated module that is not a source's.
const RESERVED: &str = "IS_PLACEHOLDER";

pub(crate) fn check_name(name: &str) -> Result<()> {
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    if is_plain && name.starts_with(|c: char| c != '-') && name != "cuda-build" {
        return Ok(());
    }
    Err(Error::setting(format!("{name:?} cannot be the name of a build"))
        .help("use letters, digits, `_` and `-`, without `lib` or an extension, as in \"kernels\""))
}

pub(super) fn safe_stem(path: &Path) -> String {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    stem.chars().take(40).map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect()
}

/// A file stem and a Rust item for each source. Sources of one name get as many of their folders as tell them apart.
pub(super) fn module_names(sources: &[&Path]) -> Vec<(String, String)> {
    let name = |source: &Path, folders: usize| {
        let path = source.with_extension("");
        let parts: Vec<_> = path.iter().map(|part| part.to_string_lossy()).collect();
        let joined = parts[parts.len().saturating_sub(folders + 1)..].join("_");
        let stem: String = joined.chars().map(|c| if c.is_alphanumeric() || c == '-' { c } else { '_' }).collect();
        let item: String =
            stem.chars().map(|c| if c.is_ascii_alphanumeric() { c.to_ascii_uppercase() } else { '_' }).collect();
        (stem, if item.starts_with(|c: char| c.is_ascii_alphabetic()) { item } else { format!("K_{item}") })
    };
    let mut names: Vec<_> = sources.iter().map(|source| name(source, 0)).collect();
    let mut folders = 1;
    loop {
        let (mut by_item, mut clashing): (Vec<usize>, Vec<usize>) = ((0..names.len()).collect(), Vec::new());
        by_item.sort_by(|&one, &other| names[one].1.cmp(&names[other].1));
        for group in by_item.chunk_by(|&one, &other| names[one].1 == names[other].1) {
            if group.iter().any(|&at| sources[at].parent() != sources[group[0]].parent()) {
                clashing.extend_from_slice(group);
            }
        }
        if clashing.is_empty() || clashing.iter().all(|&at| sources[at].iter().count() <= folders) {
            break;
        }
        clashing.into_iter().for_each(|at| names[at] = name(sources[at], folders));
        folders += 1;
    }
    // What is left differs only in case or punctuation.
    let mut taken = BTreeSet::new();
    taken.insert(RESERVED.to_owned());
    for (stem, item) in &mut names {
        let suffixes = std::iter::once(String::new()).chain((2..).map(|number| format!("_{number}")));
        let suffix = suffixes.into_iter().find(|suffix| taken.insert(format!("{item}{suffix}"))).unwrap_or_default();
        stem.push_str(&suffix);
        item.push_str(&suffix);
    }
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_source_gets_its_own_item() {
        let sources =
            ["/p/a/x/k.cu", "/p/b/x/k.cu", "/p/a-b.cu", "/p/a_b.cu", "/p/2d.cu", "/p/é.cu", "/p/is_placeholder.cu"];
        let items: Vec<_> = module_names(&sources.map(Path::new)).into_iter().map(|(_, item)| item).collect();
        assert_eq!(items, ["A_X_K", "B_X_K", "A_B", "A_B_2", "K_2D", "K__", "IS_PLACEHOLDER_2"]);
    }
}
