//! The `.loc` and `.file` lines of PTX, as cicc writes them.

use std::collections::{HashMap, HashSet};

use cuda_build_formats::bytes::find;
use cuda_build_toolkit::digest::Key;

use super::{CodeAndLines, Moved, Moves};

const LOC: &str = "\n\t.loc\t";
const FILE: &str = "\n\t.file\t";
const FUNCTION: &str = ".func";

/// The positions are the text of every `.loc` and `.file`, after one `.func` if the module has any.
pub(crate) fn part(ptx: &[u8]) -> CodeAndLines {
    let mut positions = Vec::from(find(ptx, FUNCTION.as_bytes()).map_or("", |_| FUNCTION));
    let mut take = |line: &[u8], directive: &str| {
        positions.extend_from_slice(directive.as_bytes());
        positions.extend_from_slice(line);
    };
    let code = rewrite(ptx, LOC, &mut |line, _| take(line, LOC));
    let code = rewrite(&code, FILE, &mut |line, _| take(line, FILE));
    CodeAndLines { code: Key::new("code").bytes(&code).finish(), positions }
}

/// `write` gets the rest of each line that starts with `directive`, and writes what is to stand there.
fn rewrite(mut ptx: &[u8], directive: &str, write: &mut dyn FnMut(&[u8], &mut Vec<u8>)) -> Vec<u8> {
    let mut result = Vec::with_capacity(ptx.len());
    while let Some(at) = find(ptx, directive.as_bytes()) {
        let (before, rest) = ptx.split_at(at + directive.len());
        let line;
        (line, ptx) = rest.split_at(find(rest, b"\n").unwrap_or(rest.len()));
        result.extend_from_slice(before);
        write(line, &mut result);
    }
    result.extend_from_slice(ptx);
    result
}

/// The names of the files, which are numbered from 1.
pub(super) fn files(ptx: &str) -> Option<Vec<&str>> {
    let mut names = Vec::new();
    for entry in ptx.split(FILE).skip(1) {
        let line = entry.split('\n').next()?;
        names.push(line.strip_prefix(&format!("{} \"", names.len() + 1))?.strip_suffix('"')?);
    }
    Some(names)
}

/// `ptx` with a new name for each file that `rename` has one for.
pub(crate) fn with_files(ptx: &[u8], rename: &dyn Fn(&str) -> Option<String>) -> Vec<u8> {
    rewrite(ptx, FILE, &mut |line, result| {
        let renamed = || {
            let (number, rest) = std::str::from_utf8(line).ok()?.split_once('"')?;
            let (name, end) = rest.rsplit_once('"')?;
            Some(format!("{number}\"{}\"{end}", rename(name)?))
        };
        result.extend_from_slice(renamed().as_ref().map_or(line, String::as_bytes));
    })
}

/// `1 7 3`, or `1 7 3, function_name f, inlined_at 2 9 5`.
struct Loc<'a> {
    /// A file, a line, and the text that follows them.
    place: (usize, usize, &'a str),
    inlined_at: Option<(usize, usize, &'a str)>,
}

const INLINED_AT: &str = ", inlined_at ";

impl<'a> Loc<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let place = |text: &'a str| {
            let ((file, rest), line);
            (file, rest) = text.split_once(' ')?;
            line = rest.split_once(' ')?;
            Some((file.parse().ok()?, line.0.parse().ok()?, line.1))
        };
        Some(match find(text.as_bytes(), INLINED_AT.as_bytes()) {
            Some(at) => Self { place: place(&text[..at])?, inlined_at: Some(place(&text[at + INLINED_AT.len()..])?) },
            None => Self { place: place(text)?, inlined_at: None },
        })
    }
}

/// `ptx` with the line that `new_line` gives for each file and line.
pub(super) fn with_lines(ptx: &str, new_line: &dyn Fn(usize, usize) -> Option<usize>) -> Option<String> {
    let mut is_whole = true;
    let moved = rewrite(ptx.as_bytes(), LOC, &mut |text, result| {
        let mut write = || {
            let loc = Loc::parse(std::str::from_utf8(text).ok()?)?;
            for (start, place) in [("", Some(loc.place)), (INLINED_AT, loc.inlined_at)] {
                if let Some((file, line, rest)) = place {
                    result.extend_from_slice(format!("{start}{file} {} {rest}", new_line(file, line)?).as_bytes());
                }
            }
            Some(())
        };
        is_whole &= write().is_some();
    });
    String::from_utf8(moved).ok().filter(|_| is_whole)
}

/// Where the lines of each file went, if ptxas would give both the same rows.
///
/// ptxas compares lines without their files. It leaves out a row whose line is that of the row before, in one function
/// or at one address, and a sequence starts at line 1. Such a coincidence must be in both, or in neither.
pub(super) fn moves(old: &str, new: &str) -> Option<Moved> {
    let mut moves = vec![Moves::default(); files(old)?.len() + 1];
    // The file and both lines of each place, by the function that it is inlined from.
    let mut functions: Vec<(&str, Vec<[usize; 3]>)> = Vec::new();
    let (mut seen, mut lines) = (HashSet::new(), HashMap::new());
    for (old, new) in old.split(LOC).zip(new.split(LOC)).skip(1) {
        if !seen.insert([old, new].concat()) {
            continue;
        }
        let (old, new) = (Loc::parse(old.split('\n').next()?)?, Loc::parse(new.split('\n').next()?)?);
        let (file, old_line, rest) = old.place;
        let (line, is_inlined) = (new.place.1, old.inlined_at.is_some());
        let (old_caller, caller) = (old.inlined_at.unwrap_or(old.place), new.inlined_at.unwrap_or(new.place));
        if (file, rest, is_inlined) != (new.place.0, new.place.2, new.inlined_at.is_some())
            || (old_caller.0, old_caller.2) != (caller.0, caller.2)
            || (old_line == old_caller.1) != (line == caller.1)
            || (old_line == 1) != (line == 1)
        {
            return None;
        }
        moves.get_mut(file)?.add(old_line, line)?;
        moves.get_mut(caller.0)?.add(old_caller.1, caller.1)?;
        let known = lines.entry((old_line, is_inlined.then_some(old_caller.1))).or_insert(Some(line));
        *known = known.filter(|&known| known == line);

        let function = rest.split_once(',').map_or("", |(_, function)| function);
        let at = functions.iter().position(|(name, _)| *name == function).unwrap_or(functions.len());
        functions.extend((at == functions.len()).then(|| (function, Vec::new())));
        let places = &mut functions[at].1;
        if !places.contains(&[file, old_line, line]) {
            if places.iter().any(|other| (other[1] == old_line) != (other[2] == line)) {
                return None;
            }
            places.push([file, old_line, line]);
        }
    }
    moves.iter().all(Moves::keeps_order).then_some(Moved { lines, has_calls: old.starts_with(FUNCTION) })
}
