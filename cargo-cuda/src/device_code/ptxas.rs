//! ptxas: assembles PTX as a driver would, to learn the resource usage of its kernels.

use std::process::Command;

use cuda_build::{Arch, Kernel};
use cuda_build_formats::bytes::without_bom;
use cuda_build_formats::usage::parse_ptxas;

use crate::failure::{At, Failure, Result};
use crate::nvidia::tools::{Tool, other_release};
use crate::{files, process, ui};

pub struct Assembled {
    pub cubin: Vec<u8>,
    /// What ptxas said of each kernel.
    pub kernels: Vec<Kernel>,
}

/// Assembles `ptx` for `arch`. `recorded` are the options that its fatbin holds for the driver.
pub fn assemble(ptx: &[u8], arch: Arch, recorded: Option<&str>) -> Result<Assembled> {
    let folder = files::scratch()?;
    let (input, output) = (folder.path().join("module.ptx"), folder.path().join("module.cubin"));
    std::fs::write(&input, without_bom(ptx)).at("write", &input)?;
    let mut command = Command::new(Tool::Ptxas.require()?);
    command.args(["--verbose", "--gpu-name"]).arg(arch.to_string()).arg(&input).arg("--output-file").arg(&output);
    command.args(options_that_change_usage(recorded.unwrap_or_default()));

    let mut ran = process::output(&mut command)?;
    if !ran.status.success() && String::from_utf8_lossy(&ran.stderr).contains("Unresolved extern") {
        ran = process::output(command.arg("--compile-only"))?;
    }
    let messages = String::from_utf8_lossy(&ran.stderr);
    if !ran.status.success() {
        let errors: Vec<_> = messages.lines().filter(|line| !line.starts_with("ptxas info")).take(5).collect();
        let failure = Failure::unavailable(format!("ptxas could not assemble it for {arch}"));
        return Err(other_release(failure.note(ui::plain(&errors.join("\n")))));
    }
    Ok(Assembled { cubin: std::fs::read(&output).at("read", &output)?, kernels: parse_ptxas(&messages) })
}

/// The options come from the file being read, so only these are passed on: some others write files.
fn options_that_change_usage(recorded: &str) -> Vec<String> {
    let mut words = recorded.split([' ', '=']).filter(|word| !word.is_empty());
    let mut options = Vec::new();
    while let Some(word) = words.next() {
        match word {
            "-c" | "--compile-only" | "-g" | "--device-debug" | "-O0" | "-O1" | "-O2" | "-O3" => {
                options.push(word.to_owned())
            }
            "-maxrregcount" | "--maxrregcount" | "-O" | "--opt-level" => {
                let number = words.next().and_then(|value| value.parse::<u32>().ok());
                options.extend(number.map(|number| format!("{word}={number}")));
            }
            _ => {}
        }
    }
    options
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_harmless_options_reach_ptxas() {
        let recorded = "-v -maxrregcount=32 -o /etc/x --options-file f --compile-only -O 1 -O -o";
        assert_eq!(options_that_change_usage(recorded), ["-maxrregcount=32", "--compile-only", "-O=1"]);
    }
}
