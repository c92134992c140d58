//! Looking at what a build did.

use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use cuda_build::manifest::{BuildRecord, Outcome};

use crate::{Cuda, Project, Run};

/// The file names of the sources that have this outcome.
pub fn with_outcome(build: &BuildRecord, outcome: Outcome) -> Vec<String> {
    let sources = build.sources.iter().filter(|source| source.outcome == outcome);
    sources.map(|source| source.path.file_name().unwrap().to_string_lossy().into_owned()).collect()
}

/// The architectures for which `tool` really ran, sorted. A step without one counts as 0.
pub fn ran(build: &BuildRecord, tool: &str) -> Vec<u32> {
    let steps = build.sources.iter().flat_map(|source| &source.steps).filter(|step| step.ran && step.tool == tool);
    let mut archs: Vec<u32> = steps.map(|step| step.arch.map_or(0, |arch| arch.number())).collect();
    archs.sort_unstable();
    archs
}

/// Writes an executable shell script.
pub fn shell_script(path: &Path, body: &str) -> PathBuf {
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    // Written by another process: a file that this one has open could leak to a child, and then not be run.
    let write = "printf '#!/bin/sh\\n%s\\n' \"$2\" > \"$1\"";
    std::process::Command::new("sh").args(["-c", write, "sh"]).arg(path).arg(body).ok();
    std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o755)).unwrap();
    path.to_owned()
}

/// The living processes whose working folder is in the project or its target folder, each with its name.
pub fn processes_of(project: &Project) -> Vec<(PathBuf, String)> {
    let is_its = |cwd: &PathBuf| cwd.starts_with(&project.root) || cwd.starts_with(&project.target);
    let inside = |entry: std::fs::DirEntry| {
        std::fs::read_link(entry.path().join("cwd")).ok().filter(is_its)?;
        Some((entry.path(), std::fs::read_to_string(entry.path().join("comm")).ok()?.trim().to_owned()))
    };
    let seen: Vec<_> = std::fs::read_dir("/proc").unwrap().flatten().filter_map(inside).collect();
    // Those that are still there afterwards were all alive at one moment.
    seen.into_iter().filter(|(process, _)| process.join("cwd").read_link().is_ok()).collect()
}

/// Sends a signal such as `KILL` to a process, or to a group if `target` is negative. Returns whether there was one.
pub fn signal(name: &str, target: impl std::fmt::Display) -> bool {
    std::process::Command::new("sh").arg("-c").arg(format!("kill -s {name} -- {target}")).run().code == Some(0)
}

/// Waits for `condition`, for as long as a very busy machine could need.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let started = std::time::Instant::now();
    while !condition() {
        assert!(started.elapsed().as_secs() < 300, "gave up waiting until {what}");
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
}

impl Cuda {
    /// The name and machine code of each kernel and function in `file`.
    pub fn machine_code(&self, file: &Path) -> BTreeSet<String> {
        let sass = self.tool("cuobjdump").arg("-sass").arg(file).ok().stdout;
        sass.split("Function : ")
            .skip(1)
            .map(|function| function.split("..........").next().unwrap().to_owned())
            .collect()
    }

    /// What cuobjdump prints for `file` with `flag`, without the lines that name files.
    pub fn dump(&self, flag: &str, file: &Path) -> String {
        let text = self.tool("cuobjdump").args(["-all", flag]).arg(file).ok().stdout;
        let is_content =
            |line: &&str| !line.trim().is_empty() && !line.starts_with("member ") && !line.starts_with("identifier = ");
        text.lines().filter(is_content).collect::<Vec<_>>().join("\n")
    }

    /// The machine code of `file` as words in hexadecimal, which takes a hundredth of the time of disassembling it.
    pub fn code_words(&self, file: &Path) -> String {
        let text = self.tool("cuobjdump").args(["-all", "-elf"]).arg(file).ok().stdout;
        let sections = text.split("\n.text.").skip(1).map(|rest| rest.split("\n\n").next().unwrap());
        let words = sections.collect::<Vec<_>>().join("\n");
        assert!(words.contains("0x"), "no machine code in {}", file.display());
        words
    }

    /// The symbols of the kernels in the machine code and PTX of `file`.
    pub fn kernels(&self, file: &Path) -> BTreeSet<String> {
        let (symbols, ptx) = (self.dump("-symbols", file), self.dump("-ptx", file));
        // CUDA 13.5 leaves out the prefix.
        let is_kernel = |line: &&str| line.contains("STO_ENTRY") || line.contains(" ENTRY ");
        let in_machine_code = symbols.lines().filter(is_kernel).filter_map(|line| line.split(' ').next_back());
        in_machine_code.map(String::from).chain(ptx_entries(&ptx)).collect()
    }
}

/// The symbols of the kernels in PTX text.
pub fn ptx_entries(ptx: &str) -> BTreeSet<String> {
    ptx.lines().filter_map(|line| Some(line.split_once(".entry ")?.1.split('(').next()?.to_owned())).collect()
}
