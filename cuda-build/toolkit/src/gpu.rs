//! The GPUs of this machine.

use std::path::Path;
use std::process::Command;

use crate::arch::Arch;
use crate::base::process;

/// The compute capabilities present, in order and each once; empty without a GPU or driver.
///
/// `nvcc` names a toolkit whose own query program serves where `nvidia-smi` is absent.
pub fn local_gpus(nvcc: Option<&Path>) -> Vec<Arch> {
    let smi = || ask(Command::new("nvidia-smi").args(["--query-gpu=compute_cap", "--format=csv,noheader"]));
    let query = || ask(&mut Command::new(nvcc?.with_file_name("__nvcc_device_query")));
    smi().or_else(query).unwrap_or_default()
}

fn ask(command: &mut Command) -> Option<Vec<Arch>> {
    let answer = process::checked(command).ok()?.stdout;
    let words = answer.split([',', '\n']).filter(|word| !word.trim().is_empty());
    let mut gpus = words.map(|word| word.parse().ok()).collect::<Option<Vec<Arch>>>()?;
    gpus.sort();
    gpus.dedup();
    (!gpus.is_empty()).then_some(gpus)
}
