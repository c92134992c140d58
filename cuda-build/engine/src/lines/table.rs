//! A `.debug_line` section, read and written again as ptxas writes it.

use super::Moved;

/// How the header goes on after its length: lines from -5, and 14 of them. The first special opcode follows.
const PARAMETERS: [u8; 4] = [1, 1, 0xfb, 14];
const LINE_BASE: i64 = -5;
const LINE_RANGE: i64 = 14;

const EXTENDED: u8 = 0;
const COPY: u8 = 1;
const ADVANCE_PC: u8 = 2;
const ADVANCE_LINE: u8 = 3;
const SET_FILE: u8 = 4;
const PROLOGUE_END: u8 = 10;
const END_SEQUENCE: u8 = 1;
const SET_ADDRESS: u8 = 2;
/// NVIDIA's own. Its first number is that of the row from which the next rows are inlined, or 0.
const INLINED_AT: u8 = 144;

pub(super) struct Table {
    pub(super) bytes: Vec<u8>,
    /// The old and the new offset of each address, which a relocation names.
    pub(super) addresses: Vec<(usize, usize)>,
    first_special: u8,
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
    let first_special = *header.strip_prefix(&PARAMETERS)?.first()?;
    let parameters = take(&mut header, PARAMETERS.len() + usize::from(first_special))?;
    // CUDA 13.5 writes version 3, with no times or sizes.
    let has_times = match section[4..6] {
        [2, 0] => true,
        [3, 0] => false,
        _ => return None,
    };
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
        let [time, size] = if has_times && change.moves.is_some() { time_and_size(path) } else { [time?, size?] };
        files.extend_from_slice(name.as_bytes());
        files.push(0);
        for number in [folder, time, size] {
            put_number(&mut files, number, false);
        }
    }
    let mut bytes = [&[0; 4][..], &section[4..6], &[0; 4], parameters].concat();
    for folder in folders {
        bytes.extend_from_slice(folder.as_bytes());
        bytes.push(0);
    }
    bytes.push(0);
    bytes.extend_from_slice(&files);
    bytes.extend_from_slice(header);
    let header_length = bytes.len() as u32 - 10;

    let mut table = Table { bytes, addresses: Vec::new(), first_special };
    table.add_program(program, section.len(), change.moves)?;
    let length = table.bytes.len() as u32 - 4;
    table.bytes[..4].copy_from_slice(&length.to_le_bytes());
    table.bytes[6..10].copy_from_slice(&header_length.to_le_bytes());
    Some(table)
}

/// What a row says, but for its address.
#[derive(Clone, Copy)]
struct Row {
    /// A file's number, and a line in it.
    place: (usize, usize),
    /// The number of the row from which it is inlined, or 0.
    caller: usize,
    /// The inlined function, by the offset of its name.
    function: i64,
}

const START: Row = Row { place: (1, 1), caller: 0, function: 0 };

impl Table {
    /// `program` ends at the offset `end` of the old section.
    fn add_program(&mut self, mut program: &[u8], end: usize, moves: Option<&Moved>) -> Option<()> {
        // The old rows of this sequence, the one that is being read, and the line of the last new one.
        let (mut rows, mut next, mut line) = (Vec::new(), START, 1);
        let (mut advance, mut states_no_advance) = (0, false);
        while let Some(&[opcode]) = take(&mut program, 1) {
            let (operands, last) = (program, *rows.last().unwrap_or(&START));
            let add_lines = |row: &mut Row, lines: i64| {
                row.place.1.checked_add_signed(lines as isize).map(|line| row.place.1 = line)
            };
            if advance != 0 && matches!(opcode, ADVANCE_PC | SET_FILE | EXTENDED) {
                // ptxas leaves out a row on the line of the one before. If that is by chance, it would come back.
                if (next.place, next.function) != (last.place, last.function) {
                    return None;
                }
                self.advance(ADVANCE_PC, std::mem::take(&mut advance));
            }
            match opcode {
                ADVANCE_PC => advance += take_number(&mut program, true)?,
                ADVANCE_LINE => {
                    let lines = take_number(&mut program, true)?;
                    add_lines(&mut next, lines)?;
                    states_no_advance = lines == 0;
                }
                SET_FILE | EXTENDED => {
                    let number = take_number(&mut program, false)? as usize;
                    if opcode == SET_FILE {
                        next.place.0 = number;
                    } else {
                        let start = end - program.len();
                        let (&extended, mut numbers) = take(&mut program, number)?.split_first()?;
                        match extended {
                            END_SEQUENCE => (rows, next, line) = (Vec::new(), START, 1),
                            INLINED_AT => {
                                next.caller = take_number(&mut numbers, false)? as usize;
                                next.function = take_number(&mut numbers, false)?;
                            }
                            SET_ADDRESS => self.addresses.push((start + 1, self.bytes.len() + 3)),
                            _ => {}
                        }
                    }
                    self.bytes.push(opcode);
                    self.bytes.extend_from_slice(&operands[..operands.len() - program.len()]);
                }
                PROLOGUE_END if opcode < self.first_special => self.bytes.push(opcode),
                _ if opcode != COPY && opcode < self.first_special => return None,
                _ => {
                    if opcode != COPY {
                        advance += i64::from(opcode - self.first_special) / LINE_RANGE;
                        add_lines(&mut next, i64::from(opcode - self.first_special) % LINE_RANGE + LINE_BASE)?;
                    }
                    let new_line = moves.map_or(Some(next.place.1), |moves| new_line(moves, next, &rows))? as i64;
                    // A row on the line of the one before is written in ways of its own, which are kept as they are.
                    if (last.place.1 == next.place.1) != (line == new_line) {
                        return None;
                    }
                    if std::mem::take(&mut states_no_advance) {
                        self.bytes.extend([ADVANCE_LINE, 0]);
                    }
                    let is_short = self.row(new_line - line, std::mem::take(&mut advance));
                    // The first row of a called function is written twice, unless it has the short form.
                    if is_short != (opcode != COPY) && moves.is_some_and(|moves| moves.has_calls) {
                        return None;
                    }
                    line = new_line;
                    rows.push(next);
                }
            }
        }
        Some(())
    }

    /// Returns whether the row fitted in one byte.
    fn row(&mut self, lines: i64, bytes: i64) -> bool {
        let special = i64::from(self.first_special) + bytes * LINE_RANGE + lines - LINE_BASE;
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

fn new_line(moves: &Moved, row: Row, before: &[Row]) -> Option<usize> {
    let caller = if row.caller > 0 { Some(before.get(row.caller - 1)?.place.1) } else { None };
    *moves.lines.get(&(row.place.1, caller))?
}
