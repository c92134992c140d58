//! Sorting that is compiled once.
//!
//! The standard sort is compiled anew for each type and comparison, before every user's first build. These functions
//! all go through one that sorts indices.

use std::cmp::Ordering;

/// A stable sort.
pub fn sort_by<T>(items: &mut [T], compare: &dyn Fn(&T, &T) -> Ordering) {
    for (one, other) in swaps(items.len(), &|one, other| compare(&items[one], &items[other])) {
        items.swap(one, other);
    }
}

/// `items` in order, each once.
pub fn distinct<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    sort_by(&mut items, &T::cmp);
    items.dedup();
    items
}

fn swaps(count: usize, compare: &dyn Fn(usize, usize) -> Ordering) -> Vec<(usize, usize)> {
    let mut sources: Vec<usize> = (0..count).collect();
    sources.sort_unstable_by(|&one, &other| compare(one, other).then(one.cmp(&other)));
    let mut swaps = Vec::new();
    for start in 0..count {
        let mut at = start;
        while sources[at] != start {
            swaps.push((at, sources[at]));
            at = std::mem::replace(&mut sources[at], at);
        }
        sources[at] = at;
    }
    swaps
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::base::seeded::config())]

        #[test]
        fn it_is_the_stable_sort(mut items in prop::collection::vec((0..5u8, any::<u8>()), 0..30)) {
            let mut expected = items.clone();
            expected.sort_by_key(|item| item.0);
            super::sort_by(&mut items, &|one, other| one.0.cmp(&other.0));
            prop_assert_eq!(items, expected);
        }
    }
}
