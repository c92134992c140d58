//! The compilers of a build, and starting one of them.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::Mutex;
use std::sync::atomic::Ordering;
use std::time::Instant;

use super::interrupt;
use super::tokens::{Token, Urgency};
use super::{Runner, diagnostics};
use crate::cache::Cache;
use crate::manifest::StepRecord;
use cuda_build_toolkit::Env;
use cuda_build_toolkit::arch::Arch;
use cuda_build_toolkit::digest::{Digest, Key};
use cuda_build_toolkit::files::WorkDir;
use cuda_build_toolkit::sync::lock;
use cuda_build_toolkit::{Error, Result};
use cuda_build_toolkit::{HOST_VARIABLES, Host, Platform, TargetFolders, Toolkit, named_host_compiler};
use cuda_build_toolkit::{flags, process};

/// The variables that nvcc reads, itself or through `nvcc.profile`.
const NVCC_VARIABLES: [&str; 8] = [
    "NVCC_PREPEND_FLAGS",
    "NVCC_APPEND_FLAGS",
    "INCLUDES",
    "SYSTEM_INCLUDES",
    "LIBRARIES",
    "CUDAFE_FLAGS",
    "PTXAS_FLAGS",
    "OCG_FLAGS",
];

pub(crate) struct Tools {
    pub(crate) toolkit: Toolkit,
    pub(crate) host: Host,
    pub(crate) folders: TargetFolders,
    pub(crate) cache: Cache,
    /// A hash of every variable that the compilers read.
    pub(super) variables: Digest,
}

impl Tools {
    pub(crate) fn find(env: &Env, toolkit: Toolkit, platform: &Platform, script_flags: &[String]) -> Result<Self> {
        let cache = Cache::from_env(env)?;
        let host = Host::find(env, platform, named_host_compiler(env, script_flags).as_deref(), &cache)?;
        let mut variables = Key::new("variables");
        for name in NVCC_VARIABLES.iter().chain(&HOST_VARIABLES) {
            variables.text(&format!("{:?}", env.os(name)));
        }
        Ok(Self {
            folders: TargetFolders::of(&toolkit, platform, env)?,
            toolkit,
            host,
            cache,
            variables: variables.finish(),
        })
    }

    /// The system's folders of headers, but for those that the user's variables added.
    pub(crate) fn installed_dirs(&self, env: &Env) -> Vec<PathBuf> {
        let lists =
            ["CPATH", "CPLUS_INCLUDE_PATH"].into_iter().filter_map(|name| env.os(name)).flat_map(std::env::split_paths);
        let flags = flags::values(&self.host.flags, &["-I", "-isystem"]).into_iter().map(PathBuf::from);
        let added: Vec<PathBuf> = lists.chain(flags).collect();
        self.system_dirs().into_iter().filter(|folder| !added.contains(folder)).collect()
    }

    pub(super) fn system_dirs(&self) -> Vec<PathBuf> {
        [&self.folders.include_dirs[..], &self.host.search_dirs].concat()
    }
}

/// Why some work did not finish.
#[derive(Clone, Debug)]
pub(super) enum Stop {
    /// Programs failed. Several architectures may do so at once.
    Failed(Vec<Failure>),
    /// Something else had failed, or the build was interrupted.
    Cancelled,
    Error(Error),
}

#[derive(Clone, Debug)]
pub(super) struct Failure {
    pub(super) tool: String,
    pub(super) status: ExitStatus,
    pub(super) log: String,
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

/// What is learnt while one output is made.
#[derive(Debug, Default)]
pub(super) struct Trace {
    pub(super) log: String,
    pub(super) inputs: Vec<String>,
    pub(super) steps: Vec<StepRecord>,
    pub(super) whole_call: Option<String>,
}

/// The making of one output, in a folder of its own.
///
/// Compilers run in that folder and name their files relative to it, so that no output depends on where it is.
pub(super) struct Session<'a> {
    pub(super) runner: &'a Runner<'a>,
    pub(super) work: WorkDir,
    /// The file name that progress shows.
    pub(super) label: String,
    /// What the output must be called in the folder.
    pub(super) output: String,
    /// A hash of the inputs that no dependency file will list.
    pub(super) given: Digest,
    pub(super) trace: Mutex<Trace>,
}

impl Session<'_> {
    pub(super) fn folder(&self) -> &Path {
        self.work.path()
    }

    pub(super) fn token(&self, urgency: Urgency) -> std::result::Result<Token<'_>, Stop> {
        let token = self.runner.tokens.acquire(urgency);
        if self.runner.failed.load(Ordering::Relaxed) || interrupt::requested() {
            Err(Stop::Cancelled)
        } else {
            Ok(token)
        }
    }

    pub(super) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.folder()).envs(self.runner.tools.host.env.iter().map(|(name, value)| (name, value)));
        // Temporary files go with the folder. Its relative name is safe whatever the absolute one holds.
        command.env("PWD", self.folder()).env("TMPDIR", ".");
        command
    }

    /// Runs one program, for which the caller holds a token, and returns what it said.
    pub(super) fn run(
        &self,
        tool: &str,
        arch: Option<Arch>,
        command: &mut Command,
    ) -> std::result::Result<String, Stop> {
        self.runner.tell(Some(
            arch.map_or_else(|| format!("{tool} {}", self.label), |arch| format!("{tool} {arch} {}", self.label)),
        ));
        let started = Instant::now();
        let finished = process::run(command)?;
        lock(&self.trace).steps.push(StepRecord {
            tool: tool.into(),
            arch,
            ran: true,
            ms: started.elapsed().as_millis() as u64,
        });
        let log = diagnostics::with_source_lines(&finished.log(), self.folder());
        match finished.status {
            status if status.success() => Ok(log),
            status => Err(Stop::Failed(vec![Failure { tool: tool.into(), status, log }])),
        }
    }

    /// Notes a step whose result was had without running it.
    pub(super) fn spared(&self, tool: &str, arch: Option<Arch>) {
        lock(&self.trace).steps.push(StepRecord { tool: tool.into(), arch, ran: false, ms: 0 });
    }

    /// Takes in the inputs that a dependency file in the folder lists.
    pub(super) fn read_depfile(&self, name: &str) -> Result<()> {
        let text = cuda_build_toolkit::files::read(&self.folder().join(name))?;
        let listed =
            crate::inputs::depfile::prerequisites(&String::from_utf8_lossy(&text), &|path| Path::new(path).exists());
        // nvcc also lists the names in `#line` directives, which need not be files.
        let is_only_a_name = |name: &String| {
            let quoted = format!("\"{name}\"");
            let names_it = |line: &str| line.contains(&quoted) && !line.contains("include");
            listed
                .iter()
                .filter_map(|path| std::fs::read(path).ok())
                .any(|text| String::from_utf8_lossy(&text).lines().any(names_it))
        };
        let is_input = |name: &&String| {
            self.folder().join(name).exists() || (Path::new(name).is_absolute() && !is_only_a_name(name))
        };
        let inputs: Vec<String> = listed.iter().filter(is_input).cloned().collect();
        lock(&self.trace).inputs.extend(inputs);
        Ok(())
    }

    /// An argument that keeps this folder's name out of host debug information.
    pub(super) fn hide_folder(&self) -> Result<Option<String>> {
        let is_posix = self.runner.tools.host.family != cuda_build_toolkit::Family::Msvc;
        let flag = format!("-fdebug-prefix-map={}=.", self.folder().display());
        is_posix.then(|| self.runner.plan.shell.forward("-Xcompiler", &flag)).transpose()
    }
}
