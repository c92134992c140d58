//! Arithmetic on sets of time.

use crate::verbs::profile::tools::nsys::Span;

/// Disjoint spans, in order.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Spans(Vec<Span>);

/// The spans must come in order of start, and may overlap.
impl FromIterator<Span> for Spans {
    fn from_iter<I: IntoIterator<Item = Span>>(spans: I) -> Self {
        let mut merged: Vec<Span> = Vec::new();
        for span in spans {
            match merged.last_mut() {
                Some(last) if span.start <= last.end => last.end = last.end.max(span.end),
                _ => merged.push(span),
            }
        }
        Self(merged)
    }
}

impl Spans {
    pub fn iter(&self) -> impl Iterator<Item = Span> {
        self.0.iter().copied()
    }

    pub fn ns(&self) -> u64 {
        self.iter().map(Span::ns).sum()
    }

    /// From the first start to the last end.
    pub fn extent(&self) -> Option<Span> {
        Some(Span { start: self.0.first()?.start, end: self.0.last()?.end })
    }

    /// The index of the span that holds this moment.
    pub fn index_at(&self, moment: u64) -> Option<usize> {
        let at = self.0.partition_point(|span| span.end < moment);
        self.0.get(at).filter(|span| span.start <= moment).map(|_| at)
    }

    /// How much of `span` is covered.
    pub fn overlap(&self, span: Span) -> u64 {
        let from = self.0.partition_point(|own| own.end <= span.start);
        let touching = self.0[from..].iter().take_while(|own| own.start < span.end);
        touching.map(|own| own.overlap(span)).sum()
    }

    /// The time that is in either.
    pub fn union(&self, other: &Self) -> Self {
        let mut both = [&self.0[..], &other.0].concat();
        both.sort_unstable();
        both.into_iter().collect()
    }

    /// The time that is not in `other`.
    pub fn difference(&self, other: &Self) -> Self {
        let mut left = Vec::new();
        for Span { mut start, end } in self.iter() {
            let from = other.0.partition_point(|hole| hole.end <= start);
            for hole in other.0[from..].iter().take_while(|hole| hole.start < end) {
                left.push(Span { start, end: hole.start });
                start = hole.end;
            }
            left.push(Span { start, end });
        }
        left.into_iter().filter(|span| span.ns() > 0).collect()
    }

    /// The stretches between one span and the next.
    pub fn gaps(&self) -> impl Iterator<Item = Span> {
        self.0.windows(2).map(|pair| Span { start: pair[0].end, end: pair[1].start })
    }

    /// The gap that ends at this moment, if one does.
    pub fn gap_before(&self, moment: u64) -> Option<Span> {
        let at = self.0.binary_search_by_key(&moment, |span| span.start).ok()?;
        Some(Span { start: self.0[at.checked_sub(1)?].end, end: moment })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn agrees_with_counting_each_nanosecond(
            mut pairs in prop::collection::vec((0..100u64, 1..20u64), 1..12),
            start in 0..120u64,
            length in 0..60u64,
        ) {
            pairs.sort();
            let spans: Spans = pairs.iter().map(|&(start, ns)| Span { start, end: start + ns }).collect();
            let covered = |t: &u64| pairs.iter().any(|&(start, ns)| (start..start + ns).contains(t));
            prop_assert_eq!(spans.ns(), (0..120).filter(covered).count() as u64);
            let probe = Span { start, end: start + length };
            prop_assert_eq!(spans.overlap(probe), (start..probe.end).filter(covered).count() as u64);
            let probes = Spans(vec![probe]);
            prop_assert_eq!(probes.difference(&spans).ns(), probe.ns() - spans.overlap(probe));
            prop_assert_eq!(probes.union(&spans).ns(), probe.ns() + spans.difference(&probes).ns());
            let idle: u64 = spans.gaps().map(Span::ns).sum();
            prop_assert_eq!(idle + spans.ns(), spans.extent().unwrap().ns());
        }
    }
}
