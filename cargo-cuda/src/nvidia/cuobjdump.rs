//! cuobjdump: the ELF sections of a cubin, decoded.

use std::path::Path;
use std::process::Command;

use crate::failure::Result;
use crate::process;
use crate::tools::Tool;

pub fn sections(cubin: &Path) -> Result<String> {
    let mut command = Command::new(Tool::Cuobjdump.require()?);
    process::stdout_of(command.arg("--dump-elf").arg(cubin)).map_err(super::other_release)
}
