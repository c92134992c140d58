//! A `.debug_line` section, read and written again as ptxas writes it.

use super::{Moved, Place};

/// The version, and then all of the header between its length and its folders: lines from -5, 14 of them, and 9 standard
/// opcodes.
const VERSION: [u8; 2] = [2, 0];
const PARAMETERS: [u8; 14] = [1, 1, 0xfb, 14, 10, 0, 1, 1, 1, 1, 0, 0, 0, 1];
const LINE_BASE: i64 = -5;
const LINE_RANGE: i64 = 14;
const FIRST_SPECIAL: i64 = 10;

const EXTENDED: u8 = 0;
const COPY: u8 = 1;
const ADVANCE_PC: u8 = 2;
const ADVANCE_LINE: u8 = 3;
const SET_FILE: u8 = 4;
const END_SEQUENCE: u8 = 1;
const SET_ADDRESS: u8 = 2;
/// NVIDIA's own. Its first number is that of the row from which the next rows are inlined, or 0.
const INLINED_AT: u8 = 144;

pub(super) struct Table {
    pub(super) bytes: Vec<u8>,
    /// The old and the new offset of each address, which a relocation names.
    pub(super) addresses: Vec<(usize, usize)>,
}

/// What a table is to say.
pub(super) struct Change<'a> {
    pub(super) files: &'a [&'a str],
    /// `None` keeps the lines, and the files' times and sizes.
    pub(super) moves: Option<&'a Moved>,
}

fn take<'a>(bytes: &mut &'a [u8], count: usize) -> Option<&'a [u8]> {
    let taken;
    (taken, *bytes) = bytes.split_at_checked(count)?;
    Some(taken)
}

fn take_name<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let name = take(bytes, bytes.iter().position(|&byte| byte == 0)?);
    take(bytes, 1).and(name)
}

/// ptxas writes even the advance of an address with a sign.
fn take_number(bytes: &mut &[u8], is_signed: bool) -> Option<i64> {
    let mut number = 0;
    for shift in (0..56).step_by(7) {
        let byte = take(bytes, 1)?[0];
        number |= i64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(if is_signed && byte >= 0x40 { number - (0x80 << shift) } else { number });
        }
    }
    None
}

fn put_number(bytes: &mut Vec<u8>, mut number: i64, is_signed: bool) {
    let fits = if is_signed { -0x40..0x40 } else { 0..0x80 };
    while !fits.contains(&number) {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8 & 0x7f);
}

/// ptxas runs in a folder that has no sources, so it finds only the files that have absolute names.
fn time_and_size(name: &str) -> [i64; 2] {
    let Some(data) = std::fs::metadata(name).ok().filter(|_| name.starts_with('/')) else { return [0; 2] };
    let time = data.modified().ok().and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok());
    [time.unwrap_or_default().as_secs() as i64, data.len() as i64]
}

pub(super) fn rewrite(section: &[u8], change: &Change<'_>) -> Option<Table> {
    let mut program = section.get(10..)?;
    let mut header = take(&mut program, u32::from_le_bytes(*section[6..].first_chunk()?) as usize)?;
    take(&mut header, PARAMETERS.len())?;
    while !take_name(&mut header)?.is_empty() {}

    let (mut folders, mut files) = (Vec::new(), Vec::new());
    for path in change.files {
        take_name(&mut header)?;
        let [_, time, size] = [(); 3].map(|()| take_number(&mut header, false));
        let (folder, name) = match path.rfind(['/', '\\']) {
            Some(at @ 1..) => (Some(&path[..at]), &path[at + 1..]),
            _ => (None, *path),
        };
        folders.extend(folder.filter(|folder| !folders.contains(folder)));
        let folder = folders.iter().position(|other| Some(*other) == folder).map_or(0, |at| at as i64 + 1);
        let [time, size] = if change.moves.is_some() { time_and_size(path) } else { [time?, size?] };
        files.extend_from_slice(name.as_bytes());
        files.push(0);
        for number in [folder, time, size] {
            put_number(&mut files, number, false);
        }
    }
    let mut bytes = [&[0; 4][..], &VERSION, &[0; 4], &PARAMETERS].concat();
    for folder in folders {
        bytes.extend_from_slice(folder.as_bytes());
        bytes.push(0);
    }
    bytes.push(0);
    bytes.extend_from_slice(&files);
    bytes.extend_from_slice(header);
    let header_length = bytes.len() as u32 - 10;

    let mut table = Table { bytes, addresses: Vec::new() };
    table.add_program(program, section.len(), change.moves)?;
    let length = table.bytes.len() as u32 - 4;
    table.bytes[..4].copy_from_slice(&length.to_le_bytes());
    table.bytes[6..10].copy_from_slice(&header_length.to_le_bytes());
    Some(table)
}

impl Table {
    /// `program` ends at the offset `end` of the old section.
    fn add_program(&mut self, mut program: &[u8], end: usize, moves: Option<&Moved>) -> Option<()> {
        let (mut file, mut old_line, mut line, mut advance) = (1, 1, 1, 0);
        let (mut old_rows, mut caller, mut states_no_advance) = (Vec::<Place>::new(), 0, false);
        while let Some(&[opcode]) = take(&mut program, 1) {
            let operands = program;
            match opcode {
                ADVANCE_PC => advance += take_number(&mut program, true)?,
                ADVANCE_LINE => {
                    let lines = take_number(&mut program, true)?;
                    old_line += lines;
                    states_no_advance = lines == 0;
                }
                SET_FILE => file = take_number(&mut program, false)?,
                EXTENDED => {
                    let length = take_number(&mut program, false)?;
                    let start = end - program.len();
                    let (&extended, mut operands) = take(&mut program, length as usize)?.split_first()?;
                    match extended {
                        END_SEQUENCE => {
                            self.advance(ADVANCE_PC, std::mem::take(&mut advance));
                            (file, old_line, line, caller) = (1, 1, 1, 0);
                            old_rows.clear();
                        }
                        INLINED_AT => caller = take_number(&mut operands, false)? as usize,
                        SET_ADDRESS => self.addresses.push((start + 1, self.bytes.len() + 3)),
                        _ => {}
                    }
                }
                _ if opcode != COPY && i64::from(opcode) < FIRST_SPECIAL => return None,
                _ => {
                    if opcode != COPY {
                        advance += (i64::from(opcode) - FIRST_SPECIAL) / LINE_RANGE;
                        old_line += (i64::from(opcode) - FIRST_SPECIAL) % LINE_RANGE + LINE_BASE;
                    }
                    let place = (file as usize, old_line as usize);
                    // ptxas gives the rows of a function that starts with inlined code the file of the function before.
                    if let (Some(moves), 1..) = (moves, caller) {
                        moves.inlined.get(&[place, *old_rows.get(caller - 1)?])?;
                    }
                    let new_line = match moves {
                        Some(moves) => moves.files.get(place.0)?.get(place.1)? as i64,
                        None => old_line,
                    };
                    // ptxas treats a row on the line of the one before in ways of its own, which are kept as they are.
                    if (old_rows.last().map_or(1, |row| row.1) == place.1) != (line == new_line) {
                        return None;
                    }
                    old_rows.push(place);
                    if std::mem::take(&mut states_no_advance) {
                        self.bytes.extend([ADVANCE_LINE, 0]);
                    }
                    let is_short =
                        self.row(new_line - std::mem::replace(&mut line, new_line), std::mem::take(&mut advance));
                    // The first row of a called function is written twice, unless it has the short form.
                    if is_short != (opcode != COPY) && moves.is_some_and(|moves| moves.has_calls) {
                        return None;
                    }
                }
            }
            if let SET_FILE | EXTENDED = opcode {
                self.bytes.push(opcode);
                self.bytes.extend_from_slice(&operands[..operands.len() - program.len()]);
            }
        }
        Some(())
    }

    /// Returns whether the row fitted in one byte.
    fn row(&mut self, lines: i64, bytes: i64) -> bool {
        let special = FIRST_SPECIAL + bytes * LINE_RANGE + lines - LINE_BASE;
        if lines != 0 && bytes > 0 && (LINE_BASE..LINE_BASE + LINE_RANGE).contains(&lines) && special < 256 {
            self.bytes.push(special as u8);
            return true;
        }
        self.advance(ADVANCE_LINE, lines);
        self.advance(ADVANCE_PC, bytes);
        self.bytes.push(COPY);
        false
    }

    fn advance(&mut self, opcode: u8, by: i64) {
        if by != 0 {
            self.bytes.push(opcode);
            put_number(&mut self.bytes, by, true);
        }
    }
}
