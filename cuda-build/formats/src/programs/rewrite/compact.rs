//! Drops images or their line info from a run of fatbin containers, and tracks where each container moved.

use crate::bytes::Malformed;
use crate::fatbin;
use crate::programs::container;
use crate::programs::image::Image;

/// What to take out of a file.
#[derive(Clone, Copy)]
pub struct Edit<'c> {
    /// Marks which of one container's images stay.
    pub choose: &'c dyn Fn(&[Image<'_>]) -> Vec<bool>,
    pub strip_lines: bool,
    /// Whether to compress an image for size, with zstd.
    pub compress: &'c (dyn Fn(&Image<'_>) -> bool + Sync),
}

/// A run of containers after pruning.
pub(super) struct Compacted {
    pub data: Vec<u8>,
    /// In order of their offsets.
    moves: Vec<Move>,
}

/// Where one container was, and where it is now.
struct Move {
    old: std::ops::Range<u64>,
    new: std::ops::Range<u64>,
}

pub(super) fn compact(data: &[u8], edit: Edit<'_>) -> Result<Option<Compacted>, Malformed> {
    let containers = container::parse_all(data)?;
    let choices: Vec<_> = containers.iter().map(|(_, container)| (edit.choose)(&container.images())).collect();
    let is_compressed = containers.iter().flat_map(|(_, it)| it.images()).any(|image| (edit.compress)(&image));
    if !edit.strip_lines && !is_compressed && choices.iter().flatten().all(|&keep| keep) {
        return Ok(None);
    }
    let mut compacted = Compacted { data: Vec::new(), moves: Vec::new() };
    for ((at, container), keep) in containers.iter().zip(&choices) {
        let start = compacted.data.len().next_multiple_of(8);
        compacted.data.resize(start, 0);
        compacted.data.extend(container.rewrite(keep, edit.strip_lines, edit.compress)?);
        compacted.moves.push(Move {
            old: *at as u64..(at + container.bytes.len()) as u64,
            new: start as u64..compacted.data.len() as u64,
        });
    }
    Ok(Some(compacted).filter(|compacted| compacted.data != data))
}

impl Compacted {
    /// Follows a reference to a container's header. A PC-relative one points a few bytes before it.
    pub fn follow(&self, old: i64) -> Result<i64, Malformed> {
        const PC_BIAS: i64 = 8;
        let after = self.moves.partition_point(|moved| moved.old.start as i64 - PC_BIAS <= old);
        let moved = after.checked_sub(1).map(|index| &self.moves[index]);
        match moved.map(|moved| (moved, old - moved.old.start as i64)) {
            Some((moved, inside)) if inside < fatbin::HEADER_BYTES as i64 => Ok(moved.new.start as i64 + inside),
            Some((moved, _)) if old as u64 == moved.old.end => Ok(moved.new.end as i64),
            _ => Err(Malformed::new(format!(
                "code refers to offset {old:#x}, in the middle of a fatbin, so that fatbin cannot move"
            ))),
        }
    }

    /// The new size of a symbol: that of the containers which it covered.
    pub fn resize(&self, start: u64, size: u64) -> u64 {
        let first = self.moves.partition_point(|moved| moved.old.start < start);
        let end = self.moves.partition_point(|moved| moved.old.end <= start.saturating_add(size));
        if first < end { self.moves[end - 1].new.end - self.moves[first].new.start } else { size }
    }
}
