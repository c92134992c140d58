//! What each pass of a compilation was given, so that a caller can tell which passes saw the same declarations.

use std::path::{Path, PathBuf};

use cuda_build_toolkit::arch::Arch;
use cuda_build_toolkit::digest::{Digest, Key};
use cuda_build_toolkit::files;

use super::directives::{self, Directive};

/// The preprocessed text of one device pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PassText {
    /// What the pass compiles for.
    pub arch: Arch,
    /// The hash without the runtime's own headers, whose intrinsics differ on nearly every architecture.
    /// Libraries in folders of their own, such as CUB, count.
    pub own: Digest,
}

impl PassText {
    pub(crate) fn encode(&self) -> String {
        format!("{} {}\n", self.arch, self.own)
    }

    pub(crate) fn decode(line: &str) -> Option<Self> {
        let (arch, own) = line.split_once(' ')?;
        Some(Self { arch: arch.parse().ok()?, own: own.parse().ok()? })
    }
}

/// Gives [`PassText::own`]. `include_dirs` are the toolkit's.
pub(crate) fn own_digest(text: &[u8], directives: &[Directive], include_dirs: &[PathBuf]) -> Digest {
    let is_runtimes = |path: &str| {
        let folder = files::tidy(Path::new(path).parent().unwrap_or("".as_ref()));
        let top = if folder.ends_with("crt") { folder.parent().unwrap_or(&folder) } else { &folder };
        top.ends_with("include") && include_dirs.iter().any(|dir| dir == top)
    };
    let ranges = directives::ranges(directives, text.len(), &|path, _| !is_runtimes(path));
    ranges.into_iter().fold(&mut Key::new("own text"), |key, range| key.bytes(&text[range])).finish()
}
