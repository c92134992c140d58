//! The `.loc` and `.file` lines of PTX. Those that rewrite them know only cicc's layout, which is quick to search for.

use std::fmt;

use crate::bytes::find;

const LOC: &str = "\n\t.loc\t";
const FILE: &str = "\n\t.file\t";
const INLINED_AT: &str = ", inlined_at ";

/// A line of a source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Place<'a> {
    /// The number of its `.file`.
    pub file: usize,
    /// From 1. It is 0 for code that is on no line.
    pub line: usize,
    /// The column, and for inlined code `, function_name f`.
    pub rest: &'a str,
}

/// `.loc 1 7 3`, or `.loc 1 7 3, function_name f, inlined_at 2 9 5`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Loc<'a> {
    /// Where the code was written.
    pub place: Place<'a>,
    /// The call that it is inlined at.
    pub inlined_at: Option<Place<'a>>,
}

impl<'a> Loc<'a> {
    /// Reads what follows the directive.
    pub fn parse(text: &'a str) -> Option<Self> {
        let place = |text: &'a str| {
            let (file, rest) = text.split_once([' ', '\t'])?;
            let (line, rest) = rest.split_once([' ', '\t'])?;
            Some(Place { file: file.parse().ok()?, line: line.parse().ok()?, rest })
        };
        Some(match find(text.as_bytes(), INLINED_AT.as_bytes()) {
            Some(at) => Self { place: place(&text[..at])?, inlined_at: Some(place(&text[at + INLINED_AT.len()..])?) },
            None => Self { place: place(text)?, inlined_at: None },
        })
    }

    /// What follows each of `ptx`'s.
    pub fn texts(mut ptx: &str) -> impl Iterator<Item = &str> {
        std::iter::from_fn(move || {
            ptx = &ptx[find(ptx.as_bytes(), LOC.as_bytes())? + LOC.len()..];
            Some(&ptx[..find(ptx.as_bytes(), b"\n").unwrap_or(ptx.len())])
        })
    }
}

impl fmt::Display for Place<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {}", self.file, self.line, self.rest)
    }
}

/// `write` gets the rest of each line after `start`, and writes what is to stand there.
fn rewrite(mut ptx: &[u8], start: &str, write: &mut dyn FnMut(&[u8], &mut Vec<u8>)) -> Vec<u8> {
    let mut result = Vec::with_capacity(ptx.len());
    while let Some(at) = find(ptx, start.as_bytes()) {
        let (before, rest) = ptx.split_at(at + start.len());
        let line;
        (line, ptx) = rest.split_at(find(rest, b"\n").unwrap_or(rest.len()));
        result.extend_from_slice(before);
        write(line, &mut result);
    }
    result.extend_from_slice(ptx);
    result
}

/// `ptx` with each `.loc` and `.file` left empty, and those lines alone.
pub fn take_lines(ptx: &[u8]) -> (Vec<u8>, Vec<u8>) {
    let mut lines = Vec::new();
    let mut take = |text: &[u8], start: &str| {
        rewrite(text, start, &mut |line, _| [start.as_bytes(), line].iter().for_each(|it| lines.extend_from_slice(it)))
    };
    let without_locs = take(ptx, LOC);
    (take(&without_locs, FILE), lines)
}

/// The names of the files as they are recorded, if they are numbered from 1.
pub fn files(ptx: &str) -> Option<Vec<&str>> {
    let mut names = Vec::new();
    let mut rest = ptx;
    while let Some(at) = find(rest.as_bytes(), FILE.as_bytes()) {
        rest = &rest[at + FILE.len()..];
        names.push(rest.split('\n').next()?.strip_prefix(&format!("{} \"", names.len() + 1))?.strip_suffix('"')?);
    }
    Some(names)
}

/// The `.file` lines for these names.
pub fn file_lines(names: &[&str]) -> String {
    names.iter().zip(1..).map(|(name, number)| format!("{}{number} \"{name}\"\n", &FILE[1..])).collect()
}

/// `ptx` with a new name for each file that `rename` has one for.
pub fn with_files(ptx: &[u8], rename: &dyn Fn(&str) -> Option<String>) -> Vec<u8> {
    rewrite(ptx, FILE, &mut |line, result| {
        let renamed = || {
            let (number, rest) = std::str::from_utf8(line).ok()?.split_once('"')?;
            let (name, end) = rest.rsplit_once('"')?;
            Some(format!("{number}\"{}\"{end}", rename(name)?))
        };
        result.extend_from_slice(renamed().as_ref().map_or(line, String::as_bytes));
    })
}

/// `ptx` with each place's file under the number that `numbers` has at its old one.
pub fn with_file_numbers(ptx: &[u8], numbers: &[String]) -> Vec<u8> {
    let mut renumber = |text: &[u8], result: &mut Vec<u8>| {
        let (old, rest) = text.split_at(find(text, b" ").unwrap_or(0));
        let new = std::str::from_utf8(old).ok().and_then(|old| numbers.get(old.parse::<usize>().ok()?));
        [new.map_or(old, String::as_bytes), rest].iter().for_each(|part| result.extend_from_slice(part));
    };
    rewrite(&rewrite(ptx, LOC, &mut renumber), INLINED_AT, &mut renumber)
}

/// `ptx` with the line that `new_line` gives for each place.
pub fn with_lines(ptx: &[u8], new_line: &dyn Fn(Place<'_>) -> Option<usize>) -> Option<Vec<u8>> {
    let mut is_whole = true;
    let moved = rewrite(ptx, LOC, &mut |text, result| {
        let mut write = || {
            let loc = Loc::parse(std::str::from_utf8(text).ok()?)?;
            for (start, place) in [("", Some(loc.place)), (INLINED_AT, loc.inlined_at)] {
                let Some(place) = place else { continue };
                result.extend_from_slice(format!("{start}{}", Place { line: new_line(place)?, ..place }).as_bytes());
            }
            Some(())
        };
        is_whole &= write().is_some();
    });
    is_whole.then_some(moved)
}

/// The file and the line of the source that line `number` of `ptx` comes from.
pub fn source_of(ptx: &str, number: usize) -> Option<(&str, usize)> {
    let loc = ptx.lines().take(number).filter_map(|line| line.trim_start().strip_prefix(".loc")).last()?;
    let Place { file, line, .. } = Loc::parse(loc.trim_start())?.place;
    Some((files(ptx)?.get(file.checked_sub(1)?)?, line))
}
