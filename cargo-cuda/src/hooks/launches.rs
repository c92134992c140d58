//! Running a program with the library that watches its launches and modules.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::process::Command;

use cuda_build_formats::cubin::Cubin;
use cuda_build_formats::names::demangle;
use cuda_build_toolkit::Managed;
use cuda_build_toolkit::digest::Digest;
use cuda_build_toolkit::files::children;
use tempfile::TempDir;

use super::nvrtc::NvrtcHook;
use crate::failure::{At, Exit, Failure, Result};
use crate::nvidia::tools;
use crate::{files, process, project, ui};

pub struct Hook {
    home: TempDir,
    cupti: PathBuf,
}

/// What is wanted of a run.
#[derive(Clone, Copy)]
pub enum Watch<'a> {
    /// The list of its launches.
    Launches,
    /// This launch, saved with all that it uses.
    Launch(&'a Seen),
    /// Each module that it loads, saved as `module-*`.
    Modules,
}

/// A program that is ready to start.
pub struct Program<'a> {
    pub label: &'a str,
    pub path: &'a Path,
    pub command: Command,
}

/// One launch of a run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Seen {
    pub symbol: String,
    /// How often its process had launched this kernel before.
    pub earlier: u64,
    pub ns: u64,
}

pub fn cupti() -> Result<PathBuf> {
    let (toolkit, managed) = (tools::toolkit()?, Managed::from_env(&project::variables()).and_then(|it| it.current()));
    let roots = toolkit.map(|it| it.root().to_owned()).into_iter().chain(managed);
    let folders = roots.flat_map(|root| ["lib", "lib64", "extras/CUPTI/lib64"].map(|folder| root.join(folder)));
    let mut found =
        toolkit.iter().flat_map(|it| it.lib_dirs().to_vec()).chain(folders).flat_map(|folder| children(&folder));
    found
        .find(|path| path.file_name().is_some_and(|name| name.to_string_lossy().starts_with("libcupti.so.")))
        .ok_or_else(|| Failure::unavailable("CUPTI was not found").help("run `cargo cuda setup --with cupti`"))
}

impl Hook {
    pub fn new() -> Result<Self> {
        if !cfg!(target_os = "linux") {
            return Err(Failure::unavailable("a program's kernels can be watched only on Linux"));
        }
        let hook = Self { cupti: cupti().map_err(tools::and_no_gpu)?, home: files::temp_dir()? };
        files::write(&hook.library(), include_bytes!(concat!(env!("OUT_DIR"), "/launches.so"))).map(|()| hook)
    }

    fn library(&self) -> PathBuf {
        self.home.path().join("launches.so")
    }

    /// The cubins that a run loaded, each once, in `folder`.
    pub fn modules(&self, program: Program<'_>, folder: &Path) -> Result<Vec<PathBuf>> {
        self.run(program, folder, Watch::Modules)?;
        let mut kept = BTreeSet::new();
        for path in saved_modules(folder) {
            let data = std::fs::read(&path).at("read", &path)?;
            // The driver loads some of its own, with no kernel.
            let kernels = Cubin::parse(&data).map(|cubin| cubin.resources()).unwrap_or_default();
            let Some(first) = kernels.iter().map(|kernel| demangle(&kernel.symbol)).min() else { continue };
            let stem = String::from_iter(first.chars().take_while(|c| c.is_ascii_alphanumeric() || *c == '_').take(60));
            let named = folder.join(format!("{stem}-{}.cubin", Digest::of(&data).short()));
            std::fs::rename(&path, &named).at("write", &named)?;
            kept.insert(named);
        }
        Ok(kept.into_iter().collect())
    }

    /// What is saved goes to `folder`.
    pub fn run(&self, program: Program<'_>, folder: &Path, watch: Watch<'_>) -> Result<Vec<Seen>> {
        let Program { label, path, mut command } = program;
        command.env("CUDA_INJECTION64_PATH", self.library());
        command.env("CARGO_CUDA_HOOK_CUPTI", &self.cupti).env("CARGO_CUDA_HOOK_FOLDER", folder);
        let mut nvrtc = None;
        match watch {
            Watch::Launches => {}
            Watch::Launch(Seen { symbol, earlier, .. }) => {
                command.env("CARGO_CUDA_HOOK_KERNEL", symbol).env("CARGO_CUDA_HOOK_SKIP", earlier.to_string());
            }
            Watch::Modules => {
                nvrtc = NvrtcHook::new(path, folder)?;
                command.env("CARGO_CUDA_HOOK_MODULES", "1");
            }
        }
        nvrtc.iter().for_each(|hook| hook.apply(&mut command));
        // Standard output is for the results.
        let show = |reader: &mut dyn std::io::BufRead| process::lines(reader).for_each(ui::err);
        let (status, (), ()) = process::with_readers(&mut command, show, show)?;
        if let Ok(cause) = std::fs::read_to_string(folder.join("trouble")) {
            return Err(Failure::unavailable(format!("{label} cannot be recorded: {cause}")));
        }
        let list = folder.join("launches");
        match (status.success(), list.exists()) {
            (_, false) => Err(Failure::unavailable(format!("{label} did not start NVIDIA's driver"))
                .help("`cargo cuda doctor` shows whether there is a GPU")),
            (false, _) => Err(Failure::new(Exit::ProgramFailed, format!("{label} failed ({status})"))
                .help("check its arguments, which go after `--`")),
            (true, true) => Ok(launches(&std::fs::read_to_string(&list).at("read", &list)?)),
        }
    }
}

pub fn saved_modules(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let is_module = |path: &PathBuf| path.file_name().is_some_and(|name| name.to_string_lossy().starts_with("module-"));
    children(folder).into_iter().filter(is_module)
}

fn launches(list: &str) -> Vec<Seen> {
    let mut counts = HashMap::<(&str, &str), u64>::new();
    let seen = |line| {
        let [process, ns, symbol] = Vec::from_iter(str::split(line, ' '))[..] else { return None };
        let count = counts.entry((process, symbol)).or_default();
        Some(Seen { symbol: symbol.to_owned(), earlier: std::mem::replace(count, *count + 1), ns: ns.parse().ok()? })
    };
    list.lines().filter_map(seen).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_process_counts_each_kernels_launches() {
        let seen = launches("7 100 a\n7 50 b\n7 300 a\n8 20 a\n8 2");
        assert_eq!(Vec::from_iter(seen.iter().map(|it| (it.earlier, it.ns))), [(0, 100), (0, 50), (1, 300), (0, 20)]);
    }
}
