//! How a build suits this machine's driver and GPUs.

use std::sync::mpsc::{Receiver, channel};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use cuda_build_toolkit::Toolkit;
use cuda_build_toolkit::arch::{Arch, Archs};
use cuda_build_toolkit::gpu::Driver;
use cuda_build_toolkit::sync::lock;

use crate::manifest::BuildRecord;

/// Variables that an image or a shell sets for other tools, often to every architecture there is.
const INHERITED_LISTS: [&str; 2] = ["TORCH_CUDA_ARCH_LIST", "CUDAARCHS"];

/// How long a finished build waits for `nvidia-smi`, which a broken driver makes hang.
const PATIENCE: Duration = Duration::from_secs(3);

/// Starts asking for the driver, once in a script, so that `nvidia-smi` runs beside the compilers.
pub(crate) fn ask() -> &'static Mutex<Receiver<Option<Driver>>> {
    static ANSWER: OnceLock<Mutex<Receiver<Option<Driver>>>> = OnceLock::new();
    ANSWER.get_or_init(|| {
        let (sender, receiver) = channel();
        let _ = std::thread::Builder::new().spawn(move || sender.send(Driver::find()));
        Mutex::new(receiver)
    })
}

/// Why the build would not run here. `with_hints` adds what may well be meant, such as a list for other GPUs.
pub(crate) fn warning(toolkit: &Toolkit, record: &BuildRecord, with_hints: bool) -> Option<String> {
    static DRIVER: OnceLock<Option<Driver>> = OnceLock::new();
    let modules = Vec::from_iter(record.sources.iter().filter_map(|source| source.archs.clone()));
    if modules.is_empty() {
        return None;
    }
    let driver = DRIVER.get_or_init(|| lock(ask()).recv_timeout(PATIENCE).ok()?).as_ref()?;
    let hint = || with_hints.then(|| hint(toolkit, &record.archs, &modules, &driver.archs()))?;
    driver.refusal(toolkit.version(), &modules).or_else(hint)
}

fn hint(toolkit: &Toolkit, archs: &Archs, modules: &[Archs], gpus: &[Arch]) -> Option<String> {
    let (lowest, highest) = (toolkit.supported_archs().first()?, toolkit.supported_archs().last()?);
    for &gpu in gpus {
        if !modules.iter().any(|list| list.has_machine_code_for(gpu) || list.needs_jit_on(gpu)) {
            return Some(match gpu < *lowest {
                true => format!("none of this code runs on this machine's {gpu}, which {toolkit} cannot build for"),
                false => format!("none of this code runs on this machine's {gpu}; CUDA_ARCHS=native builds for it"),
            });
        }
        if gpu.major() > highest.major() {
            return Some(format!(
                "this machine's {gpu} is newer than {toolkit}, so the driver compiles PTX when the program starts; a \
                 newer toolkit builds machine code for it"
            ));
        }
    }
    let variable = INHERITED_LISTS.iter().find(|variable| archs.origin().starts_with(*variable))?;
    let is_for_others = archs.iter().any(|arch| !gpus.contains(&Arch::new(arch.number())));
    let own = Vec::from_iter(gpus.iter().map(Arch::to_string)).join(" and ");
    (is_for_others && !gpus.is_empty())
        .then(|| format!("{variable} names GPUs that this machine lacks; CUDA_ARCHS=native builds for its {own} alone"))
}
