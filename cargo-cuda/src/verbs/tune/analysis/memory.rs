//! A launch's memory as a whole, and where two states of it differ.

use std::io::{self, Read};
use std::ops::Range;

use super::compare::{Difference, Outcomes};
use crate::verbs::tune::recording::{Piece, Recording};

/// The driver maps memory in such pages.
pub const PAGE_BYTES: u64 = 2 << 20;
/// Lies around the allocations. A stray write is most often of 0, and a stray read of this gives NaN.
const PADDING: [u8; 2] = [0xa5, 0xff];

/// The content of each span, and of each variable that the module has.
#[derive(Clone, PartialEq, Eq)]
pub struct State {
    pub spans: Vec<Vec<u8>>,
    pub variables: Vec<Option<Vec<u8>>>,
}

pub struct Layout {
    pub recording: Recording,
    /// The pages that hold the allocations, so that a write just outside one is seen too.
    pub spans: Vec<Range<u64>>,
    pieces: Vec<Piece>,
}

/// The fewest ranges of whole units that cover `ranges`.
pub fn cover(ranges: impl Iterator<Item = Range<u64>>, unit: u64) -> Vec<Range<u64>> {
    let mut all = Vec::from_iter(ranges.map(|it| it.start / unit * unit..it.end.next_multiple_of(unit)));
    all.sort_by_key(|range| range.start);
    all.dedup_by(|next, last| (next.start <= last.end).then(|| last.end = last.end.max(next.end)).is_some());
    all
}

impl Layout {
    pub fn of(recording: Recording) -> Self {
        let spans = cover(recording.allocations().map(|(_, it)| it.address..it.address + it.bytes), PAGE_BYTES);
        Self { spans, pieces: recording.pieces(), recording }
    }

    /// `saved` gives the content of the region with that index.
    pub fn state<R: Read>(&self, saved: impl Fn(usize) -> io::Result<R>) -> io::Result<State> {
        let mut spans = Vec::from_iter(
            self.spans.iter().map(|span| PADDING.repeat((span.end - span.start) as usize / PADDING.len())),
        );
        for (at, region) in self.recording.allocations() {
            let (span, range) = self.locate(&(region.address..region.address + region.bytes));
            saved(at)?.read_exact(&mut spans[span][range])?;
        }
        let variable = |(at, _)| {
            let mut data = Vec::new();
            saved(at)?.read_to_end(&mut data).map(|_| Some(data))
        };
        let variables = self.recording.variables().map(variable).collect::<io::Result<_>>()?;
        Ok(State { spans, variables })
    }

    fn locate(&self, range: &Range<u64>) -> (usize, Range<usize>) {
        let span = self.spans.partition_point(|span| span.end <= range.start);
        let start = self.spans[span].start;
        (span, (range.start - start) as usize..(range.end - start) as usize)
    }

    pub fn invert(&self, state: &mut State, piece: usize) {
        let (span, range) = self.locate(&self.pieces[piece].range);
        let (words, rest) = state.spans[span][range].as_chunks_mut::<16>();
        words.iter_mut().for_each(|word| *word = (!u128::from_ne_bytes(*word)).to_ne_bytes());
        rest.iter_mut().for_each(|byte| *byte = !*byte);
    }

    /// Whether a launch from `before`, in which the piece is inverted, shows that the kernel only writes it.
    pub fn is_output(&self, piece: usize, before: &State, recorded: &State, now: &mut State) -> bool {
        let (span, range) = self.locate(&self.pieces[piece].range);
        let [before, wanted] = [before, recorded].map(|state| &state.spans[span][range.clone()]);
        let is_written = Outcomes { before, recorded: wanted, now: &now.spans[span][range.clone()] }.is_only_written();
        now.spans[span][range].copy_from_slice(wanted);
        is_written && now == recorded
    }

    /// `started_with` has the variables of the module that left `now`, as they were at its launch.
    pub fn difference(
        &self,
        [before, recorded, now]: [&State; 3],
        started_with: &[Option<&[u8]>],
        tolerance: Option<f64>,
    ) -> Option<Difference> {
        let compare = |span: usize, range: Range<usize>, place: &str, element| {
            let [before, recorded, now] = [before, recorded, now].map(|state| &state.spans[span][range.clone()]);
            Outcomes { before, recorded, now }.first_difference(place, element, tolerance)
        };
        let mut ends = vec![0; now.spans.len()];
        let in_piece = |(at, Piece { parameter, range }): (usize, &Piece)| {
            let (span, range) = self.locate(range);
            let element = parameter.and_then(|at| *self.recording.elements.get(at)?);
            let place =
                parameter.map_or("memory that no parameter points to".to_owned(), |at| format!("parameter {}", at + 1));
            let next = self.pieces.get(at + 1).map(|next| self.locate(&next.range)).filter(|next| next.0 == span);
            let next = next.map_or(now.spans[span].len(), |(_, range)| range.start);
            compare(
                span,
                std::mem::replace(&mut ends[span], next)..range.start,
                &format!("the memory before {place}"),
                None,
            )
            .or_else(|| compare(span, range.clone(), &place, element))
            .or_else(|| compare(span, range.end..next, &format!("the memory past the end of {place}"), None))
        };
        let in_variable = |(at, (_, name)): (usize, (usize, &str))| {
            let (recorded, own) = (recorded.variables[at].as_deref()?, now.variables[at].as_deref());
            let is_written = before.variables[at].as_deref() != Some(recorded) || started_with[at] != own;
            let mut now = own.unwrap_or_default().to_vec();
            now.extend(recorded.iter().skip(now.len()).map(|byte| !byte));
            let outcomes = Outcomes { before: recorded, recorded, now: &now[..recorded.len()] };
            is_written.then(|| outcomes.first_difference(&format!("the variable {name}"), None, None))?
        };
        self.pieces
            .iter()
            .enumerate()
            .find_map(in_piece)
            .or_else(|| self.recording.variables().enumerate().find_map(in_variable))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::recording;

    /// A matrix product, c = a × b, with the variables `scale` and `bias`.
    fn matmul() -> (Layout, [State; 2]) {
        let layout = Layout::of(serde_json::from_slice(&recording("tune/recording.json").unwrap()).unwrap());
        let states = ["before", "after"]
            .map(|when| layout.state(|at| recording(&format!("tune/{when}-{at}")).map(io::Cursor::new)).unwrap());
        (layout, states)
    }

    #[test]
    fn a_changed_byte_is_placed_wherever_it_is() {
        let (layout, [before, after]) = matmul();
        let started_with = Vec::from_iter(before.variables.iter().map(Option::as_deref));
        let found = |change: &dyn Fn(&mut State)| {
            let mut now = after.clone();
            change(&mut now);
            layout
                .difference([&before, &after, &now], &started_with, None)
                .map(|it| format!("{} {} {}", it.place, it.offset, it.recorded[0]))
        };
        assert_eq!(found(&|_| {}), None);
        assert_eq!(found(&|now| now.spans[1][1997] ^= 1).unwrap(), "parameter 3 1996 4928.0");
        assert_eq!(found(&|now| now.spans[0][1_000_448] ^= 1).unwrap(), "parameter 2 0 0.0");
        assert_eq!(
            found(&|now| now.spans[1][1_000_000] = 0).unwrap(),
            "the memory past the end of parameter 3 0 0xffa5ffa5"
        );
        assert_eq!(found(&|now| now.variables[0] = Some(vec![0; 4])).unwrap(), "the variable scale 0 0x40000000");
    }

    #[test]
    fn an_output_that_was_in_place_already_is_known_by_inverting_it() {
        let (layout, [mut before, after]) = matmul();
        assert!(before == after);
        layout.invert(&mut before, 2);
        assert!(
            layout.is_output(2, &before, &after, &mut after.clone())
                && !layout.is_output(2, &before, &after, &mut before.clone())
        );
    }
}
