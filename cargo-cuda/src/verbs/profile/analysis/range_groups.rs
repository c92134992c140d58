//! NVTX ranges whose names differ only in a counter, such as `matmul, op_id = 7`.

use std::collections::{HashMap, HashSet};

/// Fewer values may well be sizes or layers.
const LEAST_VALUES: usize = 5;

/// The names that have a counter, each with `*` in its place.
pub struct RangeGroups<'a>(HashMap<&'a str, String>);

/// Each word or run of separators, with the word before it if it is a number.
fn parts(name: &str) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
    let is_of_word = |byte: &u8| byte.is_ascii_alphanumeric() || !byte.is_ascii();
    let all = name.as_bytes().chunk_by(move |one, other| is_of_word(one) == is_of_word(other));
    all.scan(&[][..], move |label, part| {
        let is_number = part.iter().all(u8::is_ascii_digit);
        *label = if !is_number && is_of_word(&part[0]) { part } else { *label };
        Some((part, is_number.then_some(*label)))
    })
}

impl<'a> RangeGroups<'a> {
    /// `names` has the name of each range. A counter is a number after the same word, which makes every name a new one.
    pub fn of(names: impl Iterator<Item = &'a str>) -> Self {
        let mut is_repeated = HashMap::new();
        for name in names {
            is_repeated.entry(name).and_modify(|it| *it = true).or_insert(false);
        }
        let mut labels = HashMap::<&[u8], (HashSet<&[u8]>, usize)>::new();
        for (name, _) in is_repeated.iter().filter(|(_, is_repeated)| !**is_repeated) {
            for (number, label) in parts(name).filter_map(|(part, label)| Some((part, label?))) {
                let (values, uses) = labels.entry(label).or_default();
                values.insert(number);
                *uses += 1;
            }
        }
        labels.retain(|_, (values, uses)| values.len() >= LEAST_VALUES && values.len() * 4 >= *uses);
        let group = |name: &'a str| {
            let kept = parts(name)
                .flat_map(|(part, label)| if label.is_some_and(|it| labels.contains_key(it)) { b"*" } else { part });
            (name, String::from_utf8_lossy(&Vec::from_iter(kept.copied())).into_owned())
        };
        Self(is_repeated.iter().filter(|(_, is_repeated)| !**is_repeated).map(|(name, _)| group(name)).collect())
    }

    pub fn name_of<'n>(&'n self, range: &'n str) -> &'n str {
        self.0.get(range).map_or(range, String::as_str)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_counter_is_left_out_and_other_numbers_stay() {
        let counted =
            (0..60).map(|at| format!("{} é, size {}, op_id = {at}", ["mm", "conv3x3"][at % 2], 64 << (at % 6)));
        let layers = (0..16).map(|at| format!("layer {}", at % 8));
        let names = Vec::from_iter(counted.chain(layers).chain(["phase 1".into(), "phase 2".into()]));
        let groups = RangeGroups::of(names.iter().map(String::as_str));
        assert_eq!(
            [0, 7, 61, 77].map(|at| groups.name_of(&names[at])),
            ["mm é, size 64, op_id = *", "conv3x3 é, size 128, op_id = *", "layer 1", "phase 2"]
        );
    }
}
