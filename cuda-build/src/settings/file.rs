//! The options of one source file.

use cuda_build_toolkit::Result;
use cuda_build_toolkit::arch::{ArchList, IntoArchList};

/// One file's own options. See [`Build::file_with`](crate::Build::file_with).
#[derive(Clone, Debug, Default)]
pub struct FileOptions {
    /// A bad list is reported when the build runs, since setters do not fail.
    pub(crate) archs: Option<Result<ArchList>>,
    pub(crate) min_arch: u32,
    pub(crate) defines: Vec<(String, Option<String>)>,
    pub(crate) flags: Vec<String>,
}

impl FileOptions {
    /// Builds the file for these architectures, whatever the build's list and the environment say.
    ///
    /// Under rdc, a file whose list differs from the build's stays out of the device link.
    pub fn archs(&mut self, archs: impl IntoArchList) -> &mut Self {
        self.archs = Some(archs.into_arch_list());
        self
    }

    /// Leaves out the architectures below this one, such as 80, for this file.
    pub fn min_arch(&mut self, arch: u32) -> &mut Self {
        self.min_arch = arch;
        self
    }

    /// Defines a macro for this file, in place of the build's macro of that name.
    pub fn define<'a>(&mut self, name: &str, value: impl Into<Option<&'a str>>) -> &mut Self {
        self.defines.retain(|(other, _)| other != name);
        self.defines.push((name.to_owned(), value.into().map(str::to_owned)));
        self
    }

    /// Adds one nvcc argument for this file.
    pub fn flag(&mut self, flag: impl AsRef<str>) -> &mut Self {
        self.flags.push(flag.as_ref().to_owned());
        self
    }

    /// These options, with `other` on top.
    pub(crate) fn with(&self, other: &Self) -> Self {
        let mut both = self.clone();
        both.archs = other.archs.clone().or(both.archs);
        both.min_arch = both.min_arch.max(other.min_arch);
        other.defines.iter().for_each(|(name, value)| _ = both.define(name, value.as_deref()));
        both.flags.extend_from_slice(&other.flags);
        both
    }
}
