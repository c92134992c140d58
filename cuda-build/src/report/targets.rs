//! Errors that only some architectures give: which do, and from which one on the code compiles.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use cuda_build_engine::{Failure, Tool};
use cuda_build_toolkit::arch::{Arch, Archs, Variant};
use cuda_build_toolkit::{Env, Toolkit, files, process};

use crate::plan::Unit;

/// What stands before the architecture that ptxas or libcu++ asks for.
const NEEDS: [&str; 3] = ["requires .target sm_", "_not_supported_before_SM_", "_only_supported_on_SM_"];

/// The architectures of a list for which a source does not compile, and the way out.
pub(super) struct Lack {
    pub(super) archs: Vec<Arch>,
    pub(super) help: String,
}

/// A source that failed, and how to call nvcc on it again.
pub(super) struct Failed<'a> {
    pub(super) toolkit: &'a Toolkit,
    pub(super) unit: &'a Unit,
    pub(super) env: &'a Env,
    pub(super) folder: &'a Path,
}

impl Failed<'_> {
    /// `None` if the architecture is not the cause.
    pub(super) fn lack(&self, failures: &[Failure]) -> Option<Lack> {
        let (list, message) = (self.unit.archs.as_ref()?, &failures.first()?.message);
        let text = message.text();
        let after =
            |start: &str| text.split_once(start)?.1.split(|c: char| !c.is_ascii_alphanumeric()).next()?.parse().ok();
        let seen = failures.iter().filter_map(|failure| failure.message.arch).chain(after(".target 'sm_"));
        let seen: Vec<Arch> = Vec::from_iter(BTreeSet::from_iter(seen));
        if let Some(needed) = NEEDS.into_iter().find_map(after) {
            return needs(needed, list);
        }
        if text.contains("not supported on .target") {
            return Some(Lack { archs: seen, help: own_list("90a") }).filter(|lack| !lack.archs.is_empty());
        }
        // The host pass has no architecture, and gives the errors that all share.
        let is_whole = matches!(message.tool, Tool::Nvcc | Tool::Wrapper);
        if !is_whole && (message.arch.is_none() || message.tool == Tool::Ptxas) {
            return None;
        }

        // The front end's messages name no architecture, so it is run for others, to see where the error goes away.
        let error = text.lines().find(|line| line.contains(": error") || line.contains(": fatal error"))?;
        let (lowest, gives) = (list.iter().next()?, |arch: Arch| seen.contains(&arch) || self.gives(error, arch));
        if !gives(lowest) {
            let archs = if seen.is_empty() { vec![list.iter().skip(1).find(|&arch| gives(arch))?] } else { seen };
            let help =
                format!("{lowest} does not give this error: look for `__CUDA_ARCH__` in the code and its headers");
            return Some(Lack { archs, help });
        }
        let mut later = self.toolkit.supported_archs().to_vec();
        later.retain(|arch| arch.variant() == Variant::Plain && *arch > lowest);
        // Most errors are plain mistakes, and one run for the newest architecture shows that.
        let newest = later.pop().filter(|&newest| !gives(newest))?;
        needs(*later.get(later.partition_point(|&arch| gives(arch))).unwrap_or(&newest), list)
    }

    fn gives(&self, error: &str, arch: Arch) -> bool {
        let output = files::with_suffix(&self.unit.output, ".trial");
        let mut nvcc = Command::new(self.toolkit.nvcc());
        nvcc.env_clear().envs(self.env.all()).current_dir(self.folder);
        nvcc.arg("-ptx").arg(format!("-arch={}", arch.virtual_name())).arg("-o").arg(&output);
        nvcc.args(self.toolkit.has_option("fdevice-syntax-only").then_some("--fdevice-syntax-only"));
        // The first argument is the kind of output.
        nvcc.args(self.unit.arguments[1..].iter().filter(|argument| !argument.starts_with("-gencode=")));
        let gives =
            process::run(&mut nvcc).map_or(true, |ran| ran.status.code().is_none() || ran.log().contains(error));
        let _ = std::fs::remove_file(output);
        gives
    }
}

fn needs(needed: Arch, list: &Archs) -> Option<Lack> {
    let is_plain = needed.variant() == Variant::Plain;
    let (archs, rest): (Vec<Arch>, Vec<Arch>) =
        list.iter().partition(|&arch| if is_plain { arch < needed } else { arch != needed });
    let (number, rest) = (needed.number(), if rest.is_empty() { vec![needed] } else { rest });
    let help = match is_plain {
        true => format!(
            "this needs {needed} or later, so set CUDA_ARCHS={}, or add `.min_arch({number})` to the build or the file, or \
             put the code under `#if __CUDA_ARCH__ >= {number}0`",
            Vec::from_iter(rest.into_iter().map(Arch::short_name)).join(",")
        ),
        false => own_list(&needed.short_name()),
    };
    (!archs.is_empty()).then_some(Lack { archs, help })
}

fn own_list(arch: &str) -> String {
    format!("give that file the architectures that have it, as in `.file_with(path, |f| f.archs(\"{arch}\"))`")
}
