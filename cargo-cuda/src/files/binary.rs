//! A file on disk, mapped so that only the parts which are looked at are read.

use std::fs::File;
use std::path::{Path, PathBuf};

use cuda_build_formats::Malformed;
use cuda_build_formats::programs::{Format, Module, modules};
use memmap2::Mmap;

use crate::failure::{At, Failure, Result};

pub struct Binary {
    pub path: PathBuf,
    map: Mmap,
}

impl Binary {
    pub fn open(path: &Path) -> Result<Self> {
        // Opening a pipe would wait for its writer.
        if !path.metadata().at("read", path)?.is_file() {
            return Err(Failure::bad_input(format!("{} is not a regular file", path.display()))
                .help("give an executable, a library, an object, or a .fatbin, .cubin or .ptx file"));
        }
        let file = File::open(path).at("read", path)?;
        // SAFETY: the map is only read. Compilers and linkers replace their outputs and leave the old file as it was.
        let map = unsafe { Mmap::map(&file) }.at("read", path)?;
        Ok(Self { path: path.to_owned(), map })
    }

    pub fn data(&self) -> &[u8] {
        &self.map
    }

    pub fn format(&self) -> Format {
        Format::of(&self.map)
    }

    pub fn modules(&self) -> Result<Vec<Module<'_>>> {
        modules(&self.map).map_err(|cause| self.malformed(cause))
    }

    /// The error for a fault in this file.
    pub fn malformed(&self, cause: Malformed) -> Failure {
        Failure::bad_input(format!("could not read the device code in {}", self.path.display()))
            .note(cause.to_string())
            .help("check that this is the right file; if it is, it is cut or corrupt, so build or copy it again")
    }
}
