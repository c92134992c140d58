//! Asking nvcc for its version, folders and architectures. Nothing here assumes a version.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use cuda_build_formats::{Error, Result, shell};
use serde::{Deserialize, Serialize};

use super::memo::{Answer, Memo, recall_or_ask};
use super::{executable, spread};
use crate::arch::Arch;
use crate::base::digest::{Digest, Key};
use crate::base::{files, process};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Probe {
    pub(super) version: String,
    pub(super) bin: PathBuf,
    pub(super) include_dirs: Vec<PathBuf>,
    pub(super) lib_dirs: Vec<PathBuf>,
    pub(super) archs: Vec<Arch>,
    pub(super) options: Vec<String>,
    pub(super) parts: Vec<PathBuf>,
    pub(super) identity: Digest,
}

impl Answer for Probe {
    fn depends_on(&self) -> &[PathBuf] {
        &self.parts
    }
}

/// `choices` is whatever else decides which toolkit `nvcc` runs.
pub(super) fn ask(nvcc: &Path, choices: &str, memo: &dyn Memo) -> Result<Probe> {
    recall_or_ask(memo, Key::new("toolkit").path(nvcc).text(choices).finish(), || run(nvcc))
}

fn run(nvcc: &Path) -> Result<Probe> {
    let command = |arguments: &[&str]| {
        let mut command = Command::new(nvcc);
        for name in
            ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN", "INCLUDES", "SYSTEM_INCLUDES", "LIBRARIES"]
        {
            command.env_remove(name);
        }
        command.args(arguments);
        command
    };
    let not_nvcc = |what: &str| {
        Error::toolchain(format!("{} does not report {what} as nvcc does", nvcc.display()))
            .help("point NVCC at NVIDIA's nvcc, or run `cargo cuda setup` and unset it")
    };
    let banner = process::run(&mut command(&["--version"]))?.log();
    let version = version_in(&banner).ok_or_else(|| not_nvcc("its version").note(banner.trim()))?;
    let help = process::checked(&mut command(&["--help"]))?.stdout;
    let options =
        help.lines().filter_map(|line| Some(line.strip_prefix("--")?.split(' ').next()?.to_owned())).collect();
    let archs = archs_in(&help);
    if archs.is_empty() {
        return Err(not_nvcc("its architectures"));
    }

    // Without a host compiler on PATH nvcc prints no settings, and the usual folders stand in.
    let settings = process::run(&mut command(&["--dryrun", "-E", "probe.cu"]))?.log();
    let setting = |name: &str| {
        settings.lines().rev().find_map(|line| line.strip_prefix("#$ ")?.strip_prefix(name)?.strip_prefix('='))
    };
    let folder = |name| setting(name).map(|path| files::tidy(Path::new(path.trim())));
    let folders = |name, flag| -> Vec<PathBuf> {
        let words = shell::quoted_words(setting(name).unwrap_or_default());
        words.iter().map(|word| files::tidy(Path::new(word.strip_prefix(flag).unwrap_or(word)))).collect()
    };
    let bin = folder("_HERE_").unwrap_or_else(|| nvcc.parent().unwrap_or(nvcc).to_owned());
    let root = bin.parent().unwrap_or(&bin);
    let own_target =
        root.join("targets").join(if cfg!(target_arch = "aarch64") { "sbsa-linux" } else { "x86_64-linux" });
    let existing = |mut reported: Vec<PathBuf>, usual: &[&str]| {
        reported.retain(|folder| folder.is_absolute() && folder.is_dir() && !folder.ends_with("stubs"));
        if reported.is_empty() {
            let places =
                [own_target.as_path(), root].into_iter().flat_map(|base| usual.iter().map(|name| base.join(name)));
            reported.extend(places.filter(|folder| folder.is_dir()).take(1));
        }
        reported
    };
    let include_dirs = existing([folders("INCLUDES", "-I"), folders("SYSTEM_INCLUDES", "-I")].concat(), &["include"]);
    // Some wheels report a `lib64` that they do not have.
    let lib_dirs =
        existing(folders("LIBRARIES", if cfg!(windows) { "/LIBPATH:" } else { "-L" }), &["lib/x64", "lib64", "lib"]);

    let nvvm = root.join("nvvm");
    let mut parts = vec![nvcc.to_owned(), bin.join("nvcc.profile"), bin.join("crt").join("link.stub")];
    let program = |name| spread::program(&bin, nvcc, name).unwrap_or_else(|| bin.join(executable(name)));
    parts.extend(["nvcc", "cudafe++", "ptxas", "fatbinary", "nvlink"].map(program));
    let cicc = folder("CICC_PATH").unwrap_or_else(|| nvvm.join("bin")).join(executable("cicc"));
    parts.push(if cicc.exists() { cicc } else { program("cicc") });
    parts.extend(files::children(&folder("NVVMIR_LIBRARY_DIR").unwrap_or_else(|| nvvm.join("libdevice"))));
    // Only the generated host code includes these, and no dependency file lists them.
    parts.extend(
        include_dirs
            .first()
            .into_iter()
            .flat_map(|dir| ["crt/host_runtime.h", "fatbinary_section.h"].map(|name| dir.join(name))),
    );
    let parts = Vec::from_iter(BTreeSet::from_iter(parts));
    let mut identity = Key::new("toolkit");
    for digest in parts.iter().filter_map(|part| Digest::of_file(part).ok()) {
        identity.digest(digest);
    }
    Ok(Probe { version, include_dirs, lib_dirs, archs, options, parts, identity: identity.finish(), bin })
}

/// From "Cuda compilation tools, release 13.2, V13.2.51".
fn version_in(banner: &str) -> Option<String> {
    let numbers = banner.split_once("release ")?.1.split_once(", V")?.1.split_whitespace().next()?;
    let mut numbers = numbers.split('.').map(|number| number.parse::<u64>().ok());
    Some(format!("{}.{}.{}", numbers.next()??, numbers.next()??, numbers.next().flatten().unwrap_or(0)))
}

/// The allowed values of `--gpu-code`. `--list-gpu-code` would leave out the `a` and `f` forms.
fn archs_in(help: &str) -> Vec<Arch> {
    let option = help.split_once("\n--gpu-code").map_or("", |(_, rest)| rest.split("\n--").next().unwrap_or(rest));
    let allowed = option.split_once("Allowed values").map_or("", |(_, rest)| rest);
    let names = allowed.split('\'').filter(|word| word.starts_with("sm_"));
    Vec::from_iter(BTreeSet::from_iter(names.filter_map(|word| word.parse().ok())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn future_versions_and_architectures_are_read() {
        assert_eq!(version_in("Cuda compilation tools, release 21.0, V21.0.7.1\r\n").unwrap(), "21.0.7");
        assert_eq!(version_in("gcc (Debian 12.2.0) 12.2.0"), None);
        let help =
            "\n--gpu-code <code>\n like 'sm_10'. Allowed values: 'lto_90','sm_200a',\n'sm_90'.\n\n--next\n'sm_50'";
        assert_eq!(archs_in(help).iter().map(Arch::to_string).collect::<Vec<_>>(), ["sm_90", "sm_200a"]);
    }
}
