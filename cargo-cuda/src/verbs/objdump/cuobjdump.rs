//! cuobjdump: the ELF sections of a cubin, decoded.

use std::path::Path;
use std::process::Command;

use crate::failure::Result;
use crate::nvidia::tools::{Tool, other_release};
use crate::process;

pub fn sections(cubin: &Path) -> Result<String> {
    let mut command = Command::new(Tool::Cuobjdump.require()?);
    process::stdout_of(command.arg("--dump-elf").arg(cubin)).map_err(other_release)
}
