//! Giving source lines to the kernels that a program compiles as it runs.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use cuda_build_formats::dynamic::Dynamic;
use cuda_build_toolkit::files::create_dir;
use tempfile::TempDir;

use crate::failure::{At, Result};
use crate::files;
use crate::files::binary::Binary;

const LIBRARY: &str = "nvrtc.so";

/// Has a program save what it gives to NVRTC.
pub struct NvrtcHook {
    home: TempDir,
    sources: PathBuf,
    is_linked: bool,
}

pub fn is_used_by(program: &Binary) -> bool {
    memchr::memmem::find(program.data(), b"nvrtcCreateProgram").is_some()
}

impl NvrtcHook {
    /// `None` if the program cannot call NVRTC. The sources go to a folder in `parent`.
    pub fn new(program: &Path, parent: &Path) -> Result<Option<Self>> {
        let program = Binary::open(program)?;
        let Some(Dynamic { needed, .. }) = Dynamic::of(program.data()).filter(|_| is_used_by(&program)) else {
            return Ok(None);
        };
        let (home, sources) = (files::temp_dir()?, std::path::absolute(parent.join("nvrtc")).at("find", parent)?);
        create_dir(&sources)?;
        files::write(&home.path().join(LIBRARY), include_bytes!(concat!(env!("OUT_DIR"), "/nvrtc.so")))?;
        Ok(Some(Self { home, sources, is_linked: needed.iter().any(|name| name.starts_with("libnvrtc")) }))
    }

    pub fn apply(&self, command: &mut Command) {
        for variable in ["LD_AUDIT"].into_iter().chain(self.is_linked.then_some("LD_PRELOAD")) {
            let others = std::env::var_os(variable).filter(|list| !list.is_empty());
            let all: Vec<OsString> = others.into_iter().chain([self.home.path().join(LIBRARY).into()]).collect();
            command.env(variable, all.join(":".as_ref()));
        }
        command.env("CARGO_CUDA_HOOK_SOURCES", &self.sources);
    }
}
