//! A `.debug_line` section, read and written again as ptxas writes it.

use cuda_build_formats::cubin::{INLINED_CALL, program_at};
use gimli::LineInstruction::*;
use gimli::LineInstruction::{self};
use gimli::constants::*;
use gimli::leb128::read::unsigned;
use gimli::{AttributeValue, EndianSlice, LittleEndian};

use super::Moved;

/// What ptxas writes: lines from -5, and 14 of them.
const LINE_BASE: i64 = -5;
const LINE_RANGE: i64 = 14;
/// The table's length, its version, and the length of the rest of its header.
const LENGTHS: usize = 10;

type Instruction<'a> = LineInstruction<EndianSlice<'a, LittleEndian>>;

pub(super) struct Table {
    pub(super) bytes: Vec<u8>,
    /// The offset of each address, which a relocation names. `None` if each is as far from the end as before.
    pub(super) addresses: Option<Vec<usize>>,
    first_special: u8,
}

/// What a table is to say.
pub(super) struct Change<'a> {
    pub(super) files: &'a [&'a str],
    /// `None` keeps the lines, and the files' times and sizes.
    pub(super) moves: Option<&'a Moved>,
}

/// ptxas writes even the advance of an address with a sign.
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

/// A header's lists of folders and of files, without the second's end. A file has a folder's number, a time and a size.
fn lists<'a>(folders: impl Iterator<Item = &'a [u8]>, files: impl Iterator<Item = (&'a [u8], [i64; 3])>) -> Vec<u8> {
    let mut bytes: Vec<u8> = folders.flat_map(|folder| folder.iter().chain(&[0])).chain(&[0]).copied().collect();
    for (name, numbers) in files {
        bytes.extend(name.iter().chain(&[0]));
        numbers.into_iter().for_each(|number| put_number(&mut bytes, number, false));
    }
    bytes
}

pub(super) type Rename<'a> = &'a dyn Fn(&[u8]) -> Vec<u8>;

type Program<'a> = gimli::IncompleteLineProgram<EndianSlice<'a, LittleEndian>>;
/// The folders, and each file's name with its numbers.
type Lists<'a> = (Vec<&'a [u8]>, Vec<(&'a [u8], [i64; 3])>);

/// The section's only program, if it has the usual form.
fn read(section: &[u8]) -> Option<(Program<'_>, Lists<'_>)> {
    let program = program_at(section, 0).ok()?;
    let (header, text) = (program.header(), |value| {
        if let AttributeValue::String(text) = value { text } else { EndianSlice::new(&[], LittleEndian) }.slice()
    });
    let is_usual = (header.line_base().into(), header.line_range().into()) == (LINE_BASE, LINE_RANGE);
    let files = header.file_names().iter();
    let files =
        files.map(|it| (text(it.path_name()), [it.directory_index(), it.timestamp(), it.size()].map(|it| it as i64)));
    let lists = (header.include_directories().iter().map(|it| text(*it)).collect(), files.collect());
    (is_usual && header.version() <= 3 && header.unit_length() + 4 == section.len()).then_some((program, lists))
}

/// The header with other lists, and with its own length set.
fn with_lists(section: &[u8], program: &Program<'_>, old: Lists<'_>, new: Lists<'_>) -> Option<Vec<u8>> {
    let [old, new] = [old, new].map(|(folders, files)| lists(folders.into_iter(), files.into_iter()));
    let (start, rest) = section
        .get(..LENGTHS + program.header().header_length())?
        .split_at_checked(LENGTHS + 4 + usize::from(program.header().opcode_base()))?;
    let mut bytes = [start, &new, rest.strip_prefix(&old[..])?].concat();
    let length = (bytes.len() - LENGTHS) as u32;
    bytes[6..LENGTHS].copy_from_slice(&length.to_le_bytes());
    Some(bytes)
}

pub(super) fn rewrite(section: &[u8], change: &Change<'_>) -> Option<Table> {
    let (program, old) = read(section).filter(|(_, (_, files))| files.len() == change.files.len())?;
    let (header, mut folders, mut files) = (program.header(), Vec::new(), Vec::new());
    for (path, (_, [_, time, size])) in change.files.iter().zip(&old.1) {
        let (folder, name) = match path.rfind(['/', '\\']) {
            Some(at @ 1..) => (Some(&path.as_bytes()[..at]), &path[at + 1..]),
            _ => (None, *path),
        };
        folders.extend(folder.filter(|folder| !folders.contains(folder)));
        let folder = folders.iter().position(|other| Some(*other) == folder).map_or(0, |at| at as i64 + 1);
        // CUDA 13.5 writes version 3, with no times or sizes.
        let [time, size] =
            if header.version() == 2 && change.moves.is_some() { time_and_size(path) } else { [*time, *size] };
        files.push((name.as_bytes(), [folder, time, size]));
    }
    let bytes = with_lists(section, &program, old, (folders, files))?;
    let mut table = Table { bytes, addresses: Some(Vec::new()), first_special: header.opcode_base() };
    let mut instructions = header.instructions();
    table.add_program(std::iter::from_fn(|| instructions.next_instruction(header).ok()?), change.moves)?;
    Some(table.finished())
}

/// With the same rows. Without `rename`, the files' times and sizes stay too.
pub(super) fn renamed(section: &[u8], rename: Option<Rename<'_>>) -> Option<Table> {
    let (program, old) = read(section)?;
    let (header, mut files) = (program.header(), old.1.clone());
    let folders = Vec::from_iter(old.0.iter().map(|folder| rename.map_or(folder.to_vec(), |rename| rename(folder))));
    for (name, [folder, time, size]) in files.iter_mut().filter(|_| rename.is_some() && header.version() == 2) {
        let folder = (*folder as usize).checked_sub(1).and_then(|at| folders.get(at));
        [*time, *size] = folder
            .map_or([*time, *size], |it| time_and_size(&String::from_utf8_lossy(&[it, &b"/"[..], name].concat())));
    }
    let mut bytes = with_lists(section, &program, old, (folders.iter().map(Vec::as_slice).collect(), files))?;
    bytes.extend_from_slice(&section[LENGTHS + header.header_length()..]);
    Some(Table { bytes, addresses: None, first_special: 0 }.finished())
}

/// What a row says, but for its address.
#[derive(Clone, Copy)]
struct Row {
    /// A file's number, and a line in it.
    place: (usize, usize),
    /// The number of the row from which it is inlined, or 0.
    caller: usize,
    /// The inlined function, by the offset of its name.
    function: u64,
}

const START: Row = Row { place: (1, 1), caller: 0, function: 0 };

impl Table {
    fn finished(mut self) -> Self {
        let length = self.bytes.len() as u32 - 4;
        self.bytes[..4].copy_from_slice(&length.to_le_bytes());
        self
    }

    fn add_program<'a>(&mut self, program: impl Iterator<Item = Instruction<'a>>, moves: Option<&Moved>) -> Option<()> {
        // The old rows of this sequence, the one that is being read, and the line of the last new one.
        let (mut rows, mut next, mut line) = (Vec::new(), START, 1);
        let (mut advance, mut states_no_advance) = (0, false);
        let add_lines = |row: &mut Row, by: i64| row.place.1.checked_add_signed(by as isize).map(|it| row.place.1 = it);
        for instruction in program {
            let last = *rows.last().unwrap_or(&START);
            if advance != 0 && !matches!(instruction, AdvanceLine(_) | SetPrologueEnd | Copy | Special(_)) {
                // ptxas leaves out a row on the line of the one before. If that is by chance, it would come back.
                if (next.place, next.function) != (last.place, last.function) {
                    return None;
                }
                self.advance(DW_LNS_advance_pc, std::mem::take(&mut advance));
            }
            match instruction {
                AdvancePc(by) => advance += by as i64,
                AdvanceLine(by) => states_no_advance = add_lines(&mut next, by).map(|()| by == 0)?,
                SetFile(file) => {
                    next.place.0 = file as usize;
                    self.bytes.push(DW_LNS_set_file.0);
                    put_number(&mut self.bytes, file as i64, false);
                }
                SetPrologueEnd => self.bytes.push(DW_LNS_set_prologue_end.0),
                EndSequence => {
                    (rows, next, line) = (Vec::new(), START, 1);
                    self.extended(DW_LNE_end_sequence, &[]);
                }
                SetAddress(address) => {
                    self.extended(DW_LNE_set_address, &address.to_le_bytes());
                    self.addresses.as_mut()?.push(self.bytes.len() - 8);
                }
                UnknownExtended(opcode, mut operands) => {
                    self.extended(opcode, operands.slice());
                    if opcode == INLINED_CALL {
                        (next.caller, next.function) =
                            (unsigned(&mut operands).ok()? as usize, unsigned(&mut operands).ok()?);
                    }
                }
                Copy | Special(_) => {
                    if let Special(opcode) = instruction {
                        advance += i64::from(opcode - self.first_special) / LINE_RANGE;
                        add_lines(&mut next, i64::from(opcode - self.first_special) % LINE_RANGE + LINE_BASE)?;
                    }
                    let new_line = moves.map_or(Some(next.place.1), |moves| new_line(moves, next, &rows))? as i64;
                    // A row on the line of the one before is written in ways of its own, which are kept as they are.
                    if (last.place.1 == next.place.1) != (line == new_line) {
                        return None;
                    }
                    if std::mem::take(&mut states_no_advance) {
                        self.bytes.extend([DW_LNS_advance_line.0, 0]);
                    }
                    let is_short = self.row(new_line - line, std::mem::take(&mut advance));
                    // The first row of a called function is written twice, unless it has the short form.
                    if is_short != (instruction != Copy) && moves.is_some_and(|moves| moves.has_calls) {
                        return None;
                    }
                    line = new_line;
                    rows.push(next);
                }
                _ => return None,
            }
        }
        Some(())
    }

    fn extended(&mut self, opcode: DwLne, operands: &[u8]) {
        self.bytes.extend([0, operands.len() as u8 + 1, opcode.0].iter().chain(operands));
    }

    /// Returns whether the row fitted in one byte.
    fn row(&mut self, lines: i64, bytes: i64) -> bool {
        let special = i64::from(self.first_special) + bytes * LINE_RANGE + lines - LINE_BASE;
        if lines != 0 && bytes > 0 && (LINE_BASE..LINE_BASE + LINE_RANGE).contains(&lines) && special < 256 {
            self.bytes.push(special as u8);
            return true;
        }
        self.advance(DW_LNS_advance_line, lines);
        self.advance(DW_LNS_advance_pc, bytes);
        self.bytes.push(DW_LNS_copy.0);
        false
    }

    fn advance(&mut self, opcode: DwLns, by: i64) {
        if by != 0 {
            self.bytes.push(opcode.0);
            put_number(&mut self.bytes, by, true);
        }
    }
}

fn new_line(moves: &Moved, row: Row, before: &[Row]) -> Option<usize> {
    let caller = if row.caller > 0 { Some(before.get(row.caller - 1)?.place.1) } else { None };
    *moves.lines.get(&(row.place.1, caller))?
}
