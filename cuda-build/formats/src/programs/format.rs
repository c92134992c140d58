//! What kind of file some bytes are, and the modules in it.

use super::module::{Form, Module};
use super::{coff, embedded, host};
use crate::bytes::{self, Malformed};
use crate::cubin::Cubin;
use crate::ptx::{self, Ptx};
use crate::{elf, fatbin};

/// The most images that one file may hold. cuBLASLt has about 4,600.
const MAX_IMAGES: usize = 500_000;

/// What a file is, by its first bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// An ELF executable or shared library.
    Linked,
    Object,
    /// A static library or rlib.
    Archive,
    Fatbin,
    Cubin,
    Ptx,
    /// Anything else. It is searched for device code as plain bytes.
    Other,
}

impl Format {
    pub fn of(data: &[u8]) -> Self {
        const ET_REL: u16 = 1;
        match data {
            _ if elf::is_cubin(data) => Self::Cubin,
            _ if data.starts_with(elf::SIGNATURE) && bytes::u16_at(data, 16) == Some(ET_REL) => Self::Object,
            _ if data.starts_with(elf::SIGNATURE) => Self::Linked,
            _ if data.starts_with(b"!<arch>\n") => Self::Archive,
            _ if data.starts_with(&fatbin::SIGNATURE[..4]) => Self::Fatbin,
            _ if ptx::header(data).is_some() => Self::Ptx,
            _ => Self::Other,
        }
    }
}

/// Every module in `data`, in the order of the file.
pub fn modules(data: &[u8]) -> Result<Vec<Module<'_>>, Malformed> {
    let modules = match Format::of(data) {
        Format::Linked | Format::Object => host::elf_modules(data)?,
        Format::Archive => host::archive_modules(data)?,
        Format::Fatbin => Module::of_containers(data)?,
        Format::Cubin => vec![Module::of_image(0, Form::Cubin, Cubin::parse(data)?.image())],
        Format::Ptx => vec![Module::of_image(0, Form::Ptx, Ptx::parse(data)?.image())],
        Format::Other => coff::modules(data).unwrap_or_else(|| foreign_modules(data))?,
    };
    if modules.iter().map(|module| module.images.len()).sum::<usize>() > MAX_IMAGES {
        return Err(Malformed::new(format!("it holds more than the limit of {MAX_IMAGES} images")));
    }
    Ok(modules)
}

fn foreign_modules(data: &[u8]) -> Result<Vec<Module<'_>>, Malformed> {
    let modules = embedded::search(data)?;
    match data {
        [] => Err(Malformed::new("it is empty")),
        _ if data.starts_with(b"!<thin>\n") => {
            Err(Malformed::new("it is a thin archive, which only names its objects; give those instead"))
        }
        _ if modules.is_empty() => {
            Err(Malformed::new("it is not a 64-bit executable, library or object, nor a fatbin, cubin or PTX"))
        }
        _ => Ok(modules),
    }
}
