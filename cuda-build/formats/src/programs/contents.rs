//! Opens an image with the reader for its kind.

use std::ops::Range;

use super::image::{Image, Kind, Target};
use crate::bytes::{Malformed, find, merged};
use crate::cubin::{Cubin, Function};
use crate::elf::Section;
use crate::ptx::{self, Ptx};

/// What opening an image shows.
#[derive(Debug, Clone, Default)]
pub struct Contents {
    /// The kernels' symbols.
    pub kernels: Vec<String>,
    /// The symbols of the device functions that have a body of their own.
    pub functions: Vec<String>,
    /// Whether it defines `__device__` or `__constant__` variables, which host code can ask for.
    pub has_variables: bool,
    pub line_info: bool,
    /// The main source file, from the line info.
    pub source: Option<String>,
    /// For machine code, the major and minor version of the toolkit that made it.
    pub toolkit: Option<(u32, u32)>,
}

impl Contents {
    /// Whether it has no kernel or variable for host code to use, like a device link with no inputs.
    pub fn exports_nothing(&self) -> bool {
        self.kernels.is_empty() && !self.has_variables
    }
}

/// Of the files in an image's line info, the one that was compiled.
fn main_source(files: impl IntoIterator<Item = String>) -> Option<String> {
    files.into_iter().min_by_key(|path| !path.ends_with(".cu"))
}

impl Image<'_> {
    /// Unpacks and reads the image. `None` for the kinds that only NVIDIA's tools can read.
    pub fn contents(&self) -> Result<Option<Contents>, Malformed> {
        self.read(&self.data()?)
    }

    /// Like [`Self::contents`], for a caller that already has [`Self::data`].
    pub fn read(&self, data: &[u8]) -> Result<Option<Contents>, Malformed> {
        let read = match self.target.kind {
            Kind::Sass => Cubin::parse(data).map(|cubin| cubin.contents()),
            Kind::Ptx => Ptx::parse(data).map(|ptx| ptx.contents()),
            Kind::Lto | Kind::Other => return Ok(None),
        };
        read.map(Some).map_err(|error| self.add_context(error))
    }
}

impl<'a> Cubin<'a> {
    pub(super) fn image(&self) -> Image<'a> {
        Image::bare(Target { kind: Kind::Sass, arch: self.arch() }, (0, 0), self.elf.data)
    }

    /// Where the line info lies, in order. Some sections share their bytes.
    pub(super) fn line_info(&self) -> Vec<Range<usize>> {
        merged(self.elf.sections.iter().filter(|section| section.is_line_info()).filter_map(Section::range).collect())
    }

    pub fn contents(&self) -> Contents {
        let symbols =
            |kernels| self.functions.iter().filter(|it| it.is_kernel == kernels).map(Function::symbol).collect();
        Contents {
            kernels: symbols(true),
            functions: symbols(false),
            has_variables: self.has_variables,
            line_info: !self.section_data(b".debug_line").is_empty(),
            source: main_source(self.source_files()),
            toolkit: self.toolkit(),
        }
    }
}

impl<'a> Ptx<'a> {
    pub(super) fn image(&self) -> Image<'a> {
        Image::bare(Target { kind: Kind::Ptx, arch: self.arch }, self.version, self.text)
    }

    /// Where the debug sections and the lines with `.loc` or `.file` lie, in order.
    pub(super) fn line_info(&self) -> Vec<Range<usize>> {
        let sections = self.statements.iter().filter(|it| it.is_debug()).map(|it| it.span.clone());
        let (mut ranges, mut at) = (Vec::from_iter(sections), 0);
        for end in memchr::memchr_iter(b'\n', self.text).map(|end| end + 1).chain([self.text.len()]) {
            ranges.extend(ptx::is_line_info(&self.text[at..end]).then_some(at..end));
            at = end;
        }
        merged(ranges)
    }

    /// Whether its `.target` says that it was compiled with `-G`.
    pub(super) fn is_debug(&self) -> bool {
        let start = ptx::header(self.text).map_or(&[][..], |(_, _, end)| &self.text[..end]);
        find(start.rsplit(|&byte| byte == b'\n').next().unwrap_or_default(), b"debug").is_some()
    }

    fn contents(&self) -> Contents {
        let symbols = |kind| self.functions().filter(|it| it.kind == kind).map(|it| it.symbol.clone()).collect();
        Contents {
            kernels: symbols(ptx::Kind::Kernel),
            functions: symbols(ptx::Kind::Function),
            has_variables: self.statements.iter().any(|it| it.is_variable() && !it.is_extern),
            line_info: !self.files.is_empty(),
            source: main_source(self.files.values().cloned()),
            toolkit: None,
        }
    }
}
