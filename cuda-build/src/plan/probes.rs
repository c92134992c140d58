//! nvcc's arguments for the compilations that bindings are taken from. They start from those of the shipped code.

use std::path::Path;

use cuda_build_formats::options::{self, Role};
use cuda_build_toolkit::arch::Arch;
use cuda_build_toolkit::{Family, Platform, Result};

use super::Unit;
use super::quote::Shell;
use crate::tools::Tools;

/// `shipped` without its kind of output and its architectures, and with no warning that the build has given already.
fn common(shipped: &[String], arch: Option<Arch>) -> Vec<String> {
    let mut arguments = vec!["-w".to_owned()];
    arguments.extend(arch.map(|arch| format!("-gencode=arch={0},code={0}", arch.virtual_name())));
    for argument in options::parse(shipped) {
        let limits_debug_information = ["--generate-line-info", "--dopt", "--Ofast-compile"].contains(&argument.name);
        // A check has this, and would get no code to read.
        let limits_code = argument.name == "--fdevice-syntax-only";
        if !limits_debug_information && !limits_code && !matches!(argument.role, Role::Phase | Role::Arch) {
            arguments.extend(argument.words);
        }
    }
    arguments
}

/// PTX with debug information, from the text that the shipped code had. `source` is the unit's, or includes it.
pub(crate) fn device(
    platform: &Platform,
    unit: &Unit,
    shipped: &[String],
    arch: Arch,
    source: &Path,
) -> Result<Vec<String>> {
    let (shell, mut arguments) = (Shell::of(platform), common(shipped, Some(arch)));
    let own_source = arguments.pop().filter(|_| source == unit.compiled);
    if !arguments.iter().any(|argument| argument == "-G" || argument == "--device-debug") {
        arguments.extend(["-G", "-U__CUDACC_DEBUG__"].map(String::from));
    }
    // CUB and Thrust put the whole list in their namespace, and so in the symbol of a kernel that takes their types.
    let mut list =
        Vec::from_iter(unit.archs.iter().flat_map(|archs| archs.iter()).map(|arch| format!("{}0", arch.number())));
    list.dedup();
    if list.len() > 1 {
        arguments
            .extend(["-U__CUDA_ARCH_LIST__".to_owned(), shell.define("__CUDA_ARCH_LIST__", Some(&list.join(",")))?]);
    }
    arguments.extend(["-ptx".to_owned(), own_source.map_or_else(|| shell.source(source), Ok)?]);
    Ok(arguments)
}

/// An object whose debug information is whole, uncompressed and in the object itself. With `questions`, which includes
/// the unit's source, one whose functions are optimised each on its own.
pub(crate) fn host(
    platform: &Platform,
    tools: &Tools,
    unit: &Unit,
    shipped: &[String],
    questions: Option<&Path>,
) -> Result<Vec<String>> {
    let arch = unit.archs.as_ref().and_then(|archs| archs.iter().next());
    let mut arguments = common(shipped, arch);
    if let Some(source) = questions {
        arguments.pop();
        arguments.push(Shell::of(platform).source(source)?);
    }
    let debug = "-O0,-g2,-gdwarf-4,-gz=none,-gno-split-dwarf,-fno-debug-types-section";
    let (flags, own) = match (questions, tools.host.family == Family::Clang) {
        (None, true) => (debug, "-fstandalone-debug"),
        (None, false) => (debug, "-femit-class-debug-always"),
        (Some(_), true) => ("-O2,-g0", "-fno-sanitize=all"),
        (Some(_), false) => ("-O2,-g0", "-fno-sanitize=all,-fno-ipa-icf"),
    };
    arguments.extend(["-c".to_owned(), format!("-Xcompiler={flags},{own},-fno-lto")]);
    // nvcc's own `-O` would come after those.
    arguments.retain(|argument| !["-O1", "-O2", "-O3"].contains(&argument.as_str()));
    if arch.is_some() && tools.toolkit.has_option("fdevice-syntax-only") {
        arguments.push("-fdevice-syntax-only".to_owned());
    }
    Ok(arguments)
}
