//! What the prebuilt build script does with a [`Spec`], and what it tells the test. It uses only the public
//! interface of `cuda_build`.

use std::path::PathBuf;

use cuda_build::{Archs, Error, Kernel, Output};
use serde::{Deserialize, Serialize};

use super::Spec;
use crate::Ran;

/// Starts each line of standard output that holds an [`Answer`].
const ANSWER: &str = "answer=";

/// What a `Build` is to make.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum OutputKind {
    /// `compile`
    Library,
    /// `compile_ptx`
    Ptx,
    /// `compile_fatbin`
    Fatbin,
}

/// One statement of a build script.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Call {
    /// `compile` or one of its twins, with the build's name. An error ends the script with exit code 1.
    Compile(Spec, OutputKind, String),
    /// `try_compile` or one of its twins. An error is an [`Answer`], and the script goes on.
    TryCompile(Spec, OutputKind, String),
    /// `resolve_archs`
    ResolveArchs(Spec),
    /// Each call on a thread of its own, all at once. Their answers come in the order in which they end.
    Threads(Vec<Call>),
}

/// What one call returned.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Answer {
    /// An `Output`.
    Built { name: String, files: Vec<PathBuf>, archs: Archs, kernels: Vec<Kernel> },
    /// The result of `resolve_archs`.
    Archs(Archs),
    /// An `Error`, with the name of its `ErrorKind`.
    Failed { kind: String, message: String },
}

macro_rules! calls {
    ($($method:ident => $call:ident $kind:ident,)*) => {
        impl Spec {$(
            #[doc = concat!("`Build::", stringify!($method), "`")]
            pub fn $method(&self, name: &str) -> Call {
                Call::$call(self.clone(), OutputKind::$kind, name.into())
            }
        )*}
    };
}

calls! {
    compile => Compile Library,
    compile_ptx => Compile Ptx,
    compile_fatbin => Compile Fatbin,
    try_compile => TryCompile Library,
    try_compile_ptx => TryCompile Ptx,
    try_compile_fatbin => TryCompile Fatbin,
}

impl Spec {
    /// `Build::resolve_archs`
    pub fn resolve_archs(&self) -> Call {
        Call::ResolveArchs(self.clone())
    }
}

impl Call {
    /// Makes the call in this process, and prints its answer.
    pub fn make(&self) {
        let result = match self {
            Self::Compile(spec, kind, name) => {
                let output = match kind {
                    OutputKind::Library => spec.to_build().compile(name),
                    OutputKind::Ptx => spec.to_build().compile_ptx(name),
                    OutputKind::Fatbin => spec.to_build().compile_fatbin(name),
                };
                Ok(Answer::built(name, &output))
            }
            Self::TryCompile(spec, kind, name) => {
                let output = match kind {
                    OutputKind::Library => spec.to_build().try_compile(name),
                    OutputKind::Ptx => spec.to_build().try_compile_ptx(name),
                    OutputKind::Fatbin => spec.to_build().try_compile_fatbin(name),
                };
                output.map(|output| Answer::built(name, &output))
            }
            Self::ResolveArchs(spec) => spec.to_build().resolve_archs().map(Answer::Archs),
            Self::Threads(calls) => {
                return std::thread::scope(|scope| calls.iter().for_each(|call| drop(scope.spawn(|| call.make()))));
            }
        };
        println!("{ANSWER}{}", serde_json::to_string(&result.unwrap_or_else(Answer::failed)).unwrap());
    }
}

impl Answer {
    fn built(name: &str, output: &Output) -> Self {
        let (files, kernels) = (output.files().to_vec(), output.kernels().to_vec());
        Self::Built { name: name.into(), files, archs: output.archs().clone(), kernels }
    }

    fn failed(error: Error) -> Self {
        Self::Failed { kind: format!("{:?}", error.kind()), message: error.to_string() }
    }
}

impl Ran {
    /// What each call of the prebuilt build script returned.
    pub fn answers(&self) -> Vec<Answer> {
        let lines = self.stdout.lines().filter_map(|line| line.strip_prefix(ANSWER));
        lines.map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The values of a build script's directives with this key, such as `warning` or `rerun-if-changed`.
    pub fn directives(&self, key: &str) -> Vec<&str> {
        let directives = self.stdout.lines().filter_map(|line| line.strip_prefix("cargo:")?.split_once('='));
        directives.filter(|(own, _)| own.trim_start_matches(':') == key).map(|(_, value)| value).collect()
    }
}
