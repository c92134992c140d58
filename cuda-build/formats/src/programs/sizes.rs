//! What an image's bytes are: machine code, PTX, line info or the rest, and whose.

use std::collections::HashMap;
use std::ops::{AddAssign, Range};

use serde::Serialize;

use super::image::{Compression, Effort, Image, Kind};
use crate::bytes::Malformed;
use crate::cubin::Cubin;
use crate::ptx::Ptx;

/// A number of bytes, by what they are.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct Bytes {
    pub machine_code: u64,
    pub ptx: u64,
    /// With the rest of the debug information, under `-G`.
    pub line_info: u64,
    /// Constants, variables, symbols, attributes, padding, and LTO IR.
    pub other: u64,
}

/// The bytes of an image, or of a part of one.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct Size {
    pub stored: Bytes,
    pub unpacked: Bytes,
}

pub struct ImageSize {
    pub whole: Size,
    /// By symbol. They leave out the device functions, and what the kernels have in common.
    pub kernels: Vec<(String, Size)>,
}

/// Where an image has its code and its line info, and what each kernel has to itself.
#[derive(Default)]
struct Map {
    code: Vec<Range<usize>>,
    lines: Vec<Range<usize>>,
    kernels: Vec<(String, Bytes)>,
}

impl Bytes {
    pub fn total(self) -> u64 {
        self.parts().iter().sum()
    }

    pub fn code(self) -> u64 {
        self.machine_code + self.ptx
    }

    pub fn parts(self) -> [u64; 4] {
        [self.machine_code, self.ptx, self.line_info, self.other]
    }

    fn of_parts([machine_code, ptx, line_info, other]: [u64; 4]) -> Self {
        Self { machine_code, ptx, line_info, other }
    }

    fn of_code(kind: Kind, code: u64) -> Self {
        Self::of_parts(if kind == Kind::Ptx { [0, code, 0, 0] } else { [code, 0, 0, 0] })
    }
}

impl AddAssign for Size {
    fn add_assign(&mut self, more: Self) {
        let sum = |a: Bytes, b: Bytes| Bytes::of_parts(std::array::from_fn(|at| a.parts()[at] + b.parts()[at]));
        *self = Self { stored: sum(self.stored, more.stored), unpacked: sum(self.unpacked, more.unpacked) };
    }
}

impl Image<'_> {
    /// Unpacked sizes are exact, but for a kernel's line info: a module has one table, which is shared out by code.
    /// A compressed image's stored size is divided by how well each kind of content compresses alone.
    pub fn size(&self) -> Result<ImageSize, Malformed> {
        let data = self.data()?;
        let map = match self.target.kind {
            Kind::Sass => Cubin::parse(&data).map(|cubin| cubin.map()),
            Kind::Ptx => Ptx::parse(&data).map(|ptx| ptx.map()),
            Kind::Lto | Kind::Other => Ok(Map::default()),
        };
        let map = map.map_err(|error| self.add_context(error))?;
        let pieces = map.divide(&data);
        let fill = |total: u64, weights: [u64; 3]| {
            let [code, line_info, _] = weights.map(|weight| share(total, weight, weights.iter().sum()));
            Bytes { line_info, other: total - code - line_info, ..Bytes::of_code(self.target.kind, code) }
        };
        let [code, lines, _] = pieces.each_ref().map(|piece| piece.len() as u64);
        let lengths = [code, lines, self.unpacked_bytes().saturating_sub(code + lines)];
        let weights = match self.payload.compression {
            Compression::None => lengths,
            packed => {
                pieces.map(|piece| if piece.is_empty() { 0 } else { packed.pack(&piece, Effort::Quick).len() as u64 })
            }
        };
        let whole = Size { stored: fill(self.stored_bytes, weights), unpacked: fill(self.unpacked_bytes(), lengths) };

        let of_kernel = |(symbol, own): (String, Bytes)| {
            let unpacked = Bytes { line_info: share(lines, own.code(), code), ..own };
            let stored = |at: usize| share(whole.stored.parts()[at], unpacked.parts()[at], whole.unpacked.parts()[at]);
            (symbol, Size { stored: Bytes::of_parts(std::array::from_fn(stored)), unpacked })
        };
        Ok(ImageSize { whole, kernels: map.kernels.into_iter().map(of_kernel).collect() })
    }
}

fn share(total: u64, part: u64, whole: u64) -> u64 {
    (u128::from(total) * u128::from(part.min(whole))).checked_div(whole.into()).unwrap_or(0) as u64
}

impl Map {
    /// The code, the line info and the rest. Lines inside code count as lines, and no byte counts twice.
    fn divide(&self, data: &[u8]) -> [Vec<u8>; 3] {
        let mut kinds = vec![2_u8; data.len()];
        for (kind, ranges) in [(0, &self.code), (1, &self.lines)] {
            ranges.iter().for_each(|range| kinds[range.clone()].fill(kind));
        }
        let (mut pieces, mut at) = <([Vec<u8>; 3], usize)>::default();
        for run in kinds.chunk_by(u8::eq) {
            pieces[usize::from(run[0])].extend_from_slice(&data[at..at + run.len()]);
            at += run.len();
        }
        pieces
    }
}

impl Cubin<'_> {
    fn map(&self) -> Map {
        let sections = &self.elf.sections;
        // A kernel's attributes, relocations and constant banks point at its code, and end with its name.
        let mut pointing = HashMap::<usize, Vec<_>>::new();
        for section in sections {
            pointing.entry(section.info()).or_default().push(section);
        }
        let kernels = self.functions.iter().filter(|function| function.is_kernel).map(|kernel| {
            let own = pointing.get(&kernel.section).into_iter().flatten();
            let own = own.filter(|section| section.name.ends_with(kernel.name) && !section.is_code());
            let other = own.map(|section| section.data.len() as u64).sum();
            (kernel.symbol(), Bytes { other, ..Bytes::of_code(Kind::Sass, sections[kernel.section].data.len() as u64) })
        });
        let code = sections.iter().filter(|section| section.is_code()).filter_map(|section| section.range());
        Map { code: code.collect(), lines: self.line_info(), kernels: kernels.collect() }
    }
}

impl Ptx<'_> {
    fn map(&self) -> Map {
        let lines = self.line_info();
        let kernels = self.kernels().map(|kernel| {
            let after = &lines[lines.partition_point(|line| line.start < kernel.span.start)..];
            let inside: usize = after.iter().take_while(|line| line.end <= kernel.span.end).map(Range::len).sum();
            (kernel.symbol.clone(), Bytes::of_code(Kind::Ptx, (kernel.span.len() - inside) as u64))
        });
        let kernels = kernels.collect();
        Map { code: self.functions().map(|function| function.span.clone()).collect(), lines, kernels }
    }
}
