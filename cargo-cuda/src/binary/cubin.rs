//! A cubin as an image, and its sections.

use std::ops::{Deref, Range};

use cuda_build_toolkit::cubin;
pub(super) use cuda_build_toolkit::cubin::{Function, starts};

use super::bytes::{Malformed, merged, printable, u16_at, u64_at, until_nul};
use super::elf::{Elf, Section};
use super::image::{Contents, Image, Kind, Target, main_source};

/// It dereferences to its functions and their resources, which build scripts read too.
pub struct Cubin<'a> {
    pub(super) elf: Elf<'a>,
    code: cubin::Cubin<'a>,
}

impl<'a> Deref for Cubin<'a> {
    type Target = cubin::Cubin<'a>;

    fn deref(&self) -> &Self::Target {
        &self.code
    }
}

/// The length of the cubin that `data` starts with, which ends with one of its two header tables.
pub(super) fn length(data: &[u8]) -> Option<usize> {
    let table_end = |offset, entry_size, count| {
        let size = u64::from(u16_at(data, entry_size)?) * u64::from(u16_at(data, count)?);
        u64_at(data, offset)?.checked_add(size)
    };
    let end = table_end(0x20, 0x36, 0x38)?.max(table_end(0x28, 0x3a, 0x3c)?);
    usize::try_from(end).ok().filter(|&end| end <= data.len())
}

impl<'a> Cubin<'a> {
    pub fn parse(data: &'a [u8]) -> Result<Self, Malformed> {
        let code = cubin::Cubin::parse(data).map_err(Malformed::new)?;
        Ok(Self { elf: Elf::parse(data)?, code })
    }

    pub(super) fn image(&self) -> Image<'a> {
        Image::bare(Target { kind: Kind::Sass, arch: self.arch() }, (0, 0), self.elf.data)
    }

    /// Where the line info lies, in order. Some sections share their bytes.
    pub(super) fn line_info(&self) -> Vec<Range<usize>> {
        merged(self.elf.sections.iter().filter(|section| section.is_line_info()).filter_map(Section::range).collect())
    }

    /// The name and size of the section that holds a function's code.
    pub fn code_section(&self, function: &Function<'_>) -> (String, usize) {
        let section = &self.elf.sections[function.section];
        (printable(section.name), section.data.len())
    }

    pub fn contents(&self) -> Contents {
        let symbols = |kernels| {
            let wanted = self.functions.iter().filter(|function| function.is_kernel == kernels);
            wanted.map(Function::symbol).collect()
        };
        let lines = self.section_data(b".debug_line");
        Contents {
            kernels: symbols(true),
            functions: symbols(false),
            has_variables: self.has_variables,
            line_info: !lines.is_empty(),
            source: line_table_files(lines).and_then(main_source),
            toolkit: self.toolkit(),
        }
    }
}

/// The paths in the header of a DWARF 2 or 3 line table, which is what ptxas writes.
fn line_table_files(table: &[u8]) -> Option<Vec<String>> {
    u16_at(table, 4).filter(|version| matches!(version, 2 | 3))?;
    let opcode_base = usize::from(*table.get(14)?);
    let mut rest = table.get(14 + opcode_base..)?;
    let folders: Vec<_> = std::iter::from_fn(|| take_string(&mut rest)).collect();
    let mut files = Vec::new();
    while let Some(name) = take_string(&mut rest) {
        let folder = usize::from(*rest.first()?).checked_sub(1).and_then(|index| folders.get(index));
        let path = folder.map_or(name.to_vec(), |folder| [*folder, name].join(&b'/'));
        files.push(super::recorded_path::decode(&path));
        // The folder, time and size, as LEB128.
        for _ in 0..3 {
            rest = &rest[rest.iter().position(|byte| byte & 0x80 == 0)? + 1..];
        }
    }
    Some(files)
}

/// The next string of a list that ends with an empty one.
fn take_string<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let text = until_nul(rest);
    *rest = rest.get(text.len() + 1..)?;
    Some(text).filter(|text| !text.is_empty())
}
