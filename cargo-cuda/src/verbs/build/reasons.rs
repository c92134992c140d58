//! Grouping files by why something happened to them.

use std::cmp::Reverse;
use std::collections::BTreeMap;

/// The files that have each reason, the commonest reason first.
pub fn by_reason<'a, T: Copy>(
    files: impl IntoIterator<Item = T>,
    reason: impl Fn(T) -> Option<&'a str>,
) -> Vec<(&'a str, Vec<T>)> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (reason, file) in files.into_iter().filter_map(|file| Some((reason(file)?, file))) {
        groups.entry(reason).or_default().push(file);
    }
    let mut groups = Vec::from_iter(groups);
    groups.sort_by_key(|(_, files)| Reverse(files.len()));
    groups
}
