//! What a failed build says that it lacks, and what to do about them.

use std::collections::BTreeSet;

use cuda_build::Toolkit;

use super::environment::Environment;
use super::selection::Installer;
use crate::failure::Result;
use crate::project::{Part, Release};

/// What stands before the name of a missing file: in lld, GNU ld, mold, rustc, gcc and clang. A crate whose
/// script fails is often named after what it looked for.
const BEFORE_NAME: [&str; 7] = [
    "unable to find library -l",
    "cannot find -l",
    "library not found: ",
    "could not find native static library `",
    "fatal error: ",
    "fatal error: '",
    "failed to run custom build command for `",
];
/// cuda-build's own errors name the part after this, in a help of their own.
const BEFORE_PART: &str = " --with ";

/// What nvcc says to a script that calls it itself, and the help for that.
const OF_CALLS: [(&[&str], &str); 4] = [
    (
        &["not supported on .target", "requires .target"],
        "it needs other architectures: give `--archs` a later one, or one with a suffix such as `90a` or `120a`",
    ),
    (
        &["Unsupported gpu architecture"],
        "this toolkit does not have the script's architecture: name yours, as in `--archs 80`",
    ),
    (
        &["unsupported GNU version", "unsupported clang version"],
        "the host compiler is too new for this toolkit: name an older one in NVCC_CCBIN and CXX, or set up a newer toolkit",
    ),
    (
        &["Failed to preprocess host compiler properties"],
        "nvcc needs a C++ compiler: install g++, or name one in NVCC_CCBIN",
    ),
];

#[derive(Default)]
pub struct Missing {
    parts: BTreeSet<Part>,
    /// Whether the driver or the runtime, which every toolkit has, is among them.
    is_core: bool,
    has_help: bool,
    of_call: Option<&'static str>,
}

impl Missing {
    /// Reads a line of Cargo's output.
    pub fn read(&mut self, line: &str) {
        let has_help = line.contains("cargo cuda setup") && line.contains(BEFORE_PART);
        let marks = BEFORE_NAME.into_iter().chain(has_help.then_some(BEFORE_PART));
        // CMake gives a target that it lacks a line of its own.
        let rests = marks.flat_map(|mark| line.split(mark).skip(1)).chain(line.trim().strip_prefix("CUDA::"));
        for name in rests.filter_map(|rest| rest.split(|c: char| !c.is_alphanumeric() && !"_-.".contains(c)).next()) {
            self.parts.extend(Part::with_file(&name.replace('-', "_")));
            self.is_core |= ["cuda", "cudart", "cudart_static", "cuda.h", "cuda_runtime.h"].contains(&name);
        }
        self.has_help |= has_help;
    }

    /// Reads what a call through the launcher failed with.
    pub fn read_error(&mut self, error: &str) {
        error.lines().for_each(|line| self.read(line));
        let known = OF_CALLS.iter().find(|(marks, _)| marks.iter().any(|mark| error.contains(mark)));
        self.of_call = self.of_call.or(known.map(|(_, help)| *help));
    }

    fn lacking(&self, environment: &Environment) -> Option<(Toolkit, Vec<Part>)> {
        let env = &environment.env;
        let toolkit = Toolkit::find_in(env).ok()?;
        let parts = self.parts.iter().copied().filter(|part| !part.is_in(&toolkit, env)).collect();
        Some((toolkit, parts))
    }

    /// Returns whether the toolkit has gained a part, so that the build should be tried again.
    pub fn install(&self, environment: &Environment, installer: Installer) -> Result<bool> {
        let Some((toolkit, parts)) = self.lacking(environment).filter(|(_, parts)| !parts.is_empty()) else {
            return Ok(false);
        };
        if !installer(&parts, &toolkit)? {
            return Ok(false);
        }
        environment.launcher.iter().try_for_each(|launcher| launcher.refresh())?;
        environment.late.iter().try_for_each(|late| late.fill(&environment.env))?;
        Ok(self.lacking(environment).is_some_and(|(_, left)| left.len() < parts.len()))
    }

    /// `triples` are the targets that were asked for.
    pub fn help(&self, environment: &Environment, triples: &[String]) -> Option<String> {
        if self.has_help || (self.parts.is_empty() && !self.is_core) {
            return self.of_call.map(str::to_owned);
        }
        let is_foreign = |triple: &&String| cfg!(unix) && !triple.ends_with("-linux-gnu");
        if let Some(triple) = triples.iter().find(is_foreign) {
            return Some(format!("this toolkit has no libraries for {triple}: build for a `-linux-gnu` target"));
        }
        let Some((toolkit, parts)) = self.lacking(environment) else {
            return Some("no CUDA toolkit was found: build with `cargo cuda build --setup`".to_owned());
        };
        let (names, release) = (Vec::from_iter(parts.iter().map(Part::to_string)).join(","), Release::of(&toolkit));
        match parts.is_empty() {
            false => {
                Some(format!("{toolkit} lacks {names}: run `cargo cuda setup --version {release} --with {names}`"))
            }
            true => environment.launcher.is_none().then(|| {
                "a crate did not find the toolkit's files: build with CUDA_BUILD_LAUNCHER=on to lead it there"
                    .to_owned()
            }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_tool_names_its_part() {
        for (line, expected) in [
            ("= note: rust-lld: error: unable to find library -lcublasLt", &[Part::Cublas][..]),
            ("ld: cannot find -lcurand: No such file\\nld: cannot find -lnccl", &[Part::Curand, Part::Nccl]),
            ("error: could not find native static library `cublas_static`, perhaps", &[Part::CublasStatic]),
            ("k.cu:1:10: fatal error: cusolverDn.h: No such file or directory", &[Part::Cusolver]),
            ("k.cu:1:10: fatal error: 'cutlass/cutlass.h' file not found", &[Part::Cutlass]),
            ("      CUDA::cufft", &[Part::Cufft]),
            ("help: run `cargo cuda setup --version 13.2 --with nvrtc-static`", &[Part::NvrtcStatic]),
            ("= note: \"cc\" \"-lcublas\" \"-lcurl\"", &[]),
            ("a.c:1:10: fatal error: gdbm.h: No such file or directory", &[]),
        ] {
            let mut missing = Missing::default();
            missing.read(line);
            assert_eq!(Vec::from_iter(missing.parts), expected, "{line}");
        }
    }
}
