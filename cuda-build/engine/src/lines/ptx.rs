//! The code and the positions in PTX.

use std::collections::{HashMap, HashSet};

use cuda_build_formats::bytes::find;
use cuda_build_formats::ptx::lines::{Loc, files, take_lines};
use cuda_build_toolkit::digest::Key;

use super::{CodeAndLines, Moved, Moves};

const FUNCTION: &str = ".func";

/// The positions are the text of every `.loc` and `.file`, after one `.func` if the module has any.
pub(super) fn part(ptx: &[u8]) -> CodeAndLines {
    let ((code, lines), start) = (take_lines(ptx), find(ptx, FUNCTION.as_bytes()).map_or("", |_| FUNCTION));
    CodeAndLines { code: Key::new("code").bytes(&code).finish(), positions: [start.as_bytes(), &lines].concat() }
}

/// Where the lines of each file went, if ptxas would give both the same rows.
///
/// ptxas compares lines without their files. It leaves out a row whose line is that of the row before, in one function
/// or at one address, and a sequence starts at line 1. Such a coincidence must be in both, or in neither.
pub(super) fn moves(old: &str, new: &str) -> Option<Moved> {
    let mut moves = vec![Moves::default(); files(old)?.len() + 1];
    // By the function that a place is inlined from: the new line for each old one, and the old for each new.
    let mut functions = HashMap::<&str, [HashMap<usize, usize>; 2]>::new();
    let (mut seen, mut lines) = (HashSet::new(), HashMap::new());
    for (old, new) in Loc::texts(old).zip(Loc::texts(new)).filter(|pair| seen.insert(*pair)) {
        let (old, new) = (Loc::parse(old)?, Loc::parse(new)?);
        let (from, to, is_inlined) = (old.place, new.place, old.inlined_at.is_some());
        let (old_caller, caller) = (old.inlined_at.unwrap_or(from), new.inlined_at.unwrap_or(to));
        let function = from.rest.split_once(',').map_or("", |(_, function)| function);
        let [forth, back] = functions.entry(function).or_default();
        if (from.file, from.rest, is_inlined) != (to.file, to.rest, new.inlined_at.is_some())
            || (old_caller.file, old_caller.rest) != (caller.file, caller.rest)
            || (from.line == old_caller.line) != (to.line == caller.line)
            || (from.line == 1) != (to.line == 1)
            || *forth.entry(from.line).or_insert(to.line) != to.line
            || *back.entry(to.line).or_insert(from.line) != from.line
        {
            return None;
        }
        moves.get_mut(from.file)?.add(from.line, to.line)?;
        moves.get_mut(caller.file)?.add(old_caller.line, caller.line)?;
        let known = lines.entry((from.line, is_inlined.then_some(old_caller.line))).or_insert(Some(to.line));
        *known = known.filter(|&known| known == to.line);
    }
    moves.iter().all(Moves::keeps_order).then_some(Moved { lines, has_calls: old.starts_with(FUNCTION) })
}
