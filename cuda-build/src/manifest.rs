//! The record in `OUT_DIR` of what a build script built. `cargo cuda` reads it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use cuda_build_engine::{Event, Run, Tool};
use cuda_build_formats::usage::{Kernel, KernelTime};
use cuda_build_toolkit::arch::{Arch, Archs};
use cuda_build_toolkit::{Error, Result, files};
use serde::{Deserialize, Serialize};

pub use cuda_build_engine::Outcome;

const VERSION: u64 = 1;

/// A script that writes a manifest also sets this variable with `cargo:rustc-env`. Where Cargo's message for the
/// script lacks it, the manifest is left over from an earlier run.
pub const ANNOUNCEMENT: &str = "CUDA_BUILD_MANIFEST";

/// `cargo cuda check` names its own target folder in this variable. A script whose `OUT_DIR` is below that folder only
/// checks its sources, so no placeholder gets anywhere else, whoever inherits the variable.
pub const CHECK_VARIABLE: &str = "CARGO_CUDA_CHECK";

/// Every placeholder file holds this text, and on Linux so does every program that links a skipped build.
pub const PLACEHOLDER_MARK: &str = "cuda-build placeholder:";

/// Every build of one run of a build script.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Manifest {
    version: u64,
    /// In the order that the script ran them.
    pub builds: Vec<BuildRecord>,
}

keywords! {
    /// The kind of output that a build makes.
    pub enum Product {
        /// `compile`
        Library = "library",
        /// `compile_ptx`
        Ptx = "ptx",
        /// `compile_fatbin`
        Fatbin = "fatbin",
    }
}

/// One call of `compile`, `compile_ptx` or `compile_fatbin`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BuildRecord {
    /// The name that the script gave.
    pub name: String,
    /// What was made.
    pub product: Product,
    /// `None` if the build was skipped, and its files are placeholders.
    pub toolkit: Option<ToolkitRecord>,
    /// The variable that had the build skipped.
    pub skipped_by: Option<String>,
    /// The build's list. A source may have its own.
    pub archs: Archs,
    /// What the script and the environment together chose.
    pub debug_info: Option<crate::DebugInfo>,
    /// Whether the device code is relocatable, and was linked.
    pub rdc: bool,
    /// The library, or each `.ptx` or `.fatbin`.
    pub files: Vec<PathBuf>,
    /// What happened to each source.
    pub sources: Vec<SourceRecord>,
    /// Empty where ptxas did not run.
    pub kernels: Vec<Kernel>,
    /// By its path in the bindings, each kernel's symbol.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub bound_kernels: BTreeMap<String, String>,
    /// The lines that were printed as Cargo warnings.
    pub report: Vec<String>,
    /// The compilers' warnings in full, each once.
    pub warnings: Option<Vec<String>>,
    /// The lines of the report that stand for those, which are fewer if they are long.
    pub warning_lines: Option<Vec<String>>,
    /// Folders of the toolkit's shared libraries, if the program needs any when it runs.
    pub runtime_dirs: Vec<PathBuf>,
    /// This build's `compile_commands.json`.
    pub compile_commands: Option<PathBuf>,
    /// Time from start to end, in milliseconds.
    pub wall_ms: u64,
}

/// The toolkit of a build.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ToolkitRecord {
    /// Such as "13.2.51".
    pub version: String,
    /// The compiler driver.
    pub nvcc: PathBuf,
}

/// One source of a build, or its device link.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SourceRecord {
    /// The source; for a device link, its output.
    pub path: PathBuf,
    /// Its architectures; `None` for host code.
    pub archs: Option<Archs>,
    /// Where its output came from.
    pub outcome: Outcome,
    /// Why it was not fresh.
    pub reason: Option<String>,
    /// Why nvcc was called whole, and not step by step.
    pub whole_call: Option<String>,
    /// Why its kernels were not compiled in groups, though that was asked for.
    pub not_split: Option<String>,
    /// The programs that ran, or whose results came from the cache.
    pub steps: Vec<StepRecord>,
    /// Why it is not cached whole, and the script runs on every build.
    pub not_cached: Option<String>,
    /// The plain nvcc call that gives the same output.
    pub call: Option<PlainCall>,
    /// What ptxas took over each kernel when it last ran. Only a source that was compiled has it.
    pub kernel_times: Option<Vec<KernelTime>>,
}

/// One call of the build's nvcc.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PlainCall {
    /// Its arguments, without `inputs` and `-o`.
    pub arguments: Vec<String>,
    /// The objects and libraries of a device link, or a cubin or PTX file; empty for any other source.
    pub inputs: Vec<PathBuf>,
    /// Where it runs.
    pub folder: PathBuf,
    /// Each variable that the compilers read and that was set, with its value.
    pub variables: Vec<(String, String)>,
    /// The object, PTX file or fatbin that the build made.
    pub output: PathBuf,
}

impl PlainCall {
    #[doc(hidden)]
    pub fn of(request: &cuda_build_engine::Request, output: PathBuf) -> Self {
        let value = |name: &str| Some((name.to_owned(), request.env.all().get(name)?.to_string_lossy().into_owned()));
        let variables = cuda_build_engine::variables::all().into_iter().filter_map(value).collect();
        let (arguments, inputs) = (request.arguments.clone(), request.call.given_files().to_vec());
        Self { arguments, inputs, folder: request.folder.clone(), variables, output }
    }
}

/// One step of a compilation.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StepRecord {
    /// Such as "preprocess", "cicc", "ptxas" or "nvcc".
    pub tool: String,
    /// Its architecture, if it has one.
    pub arch: Option<Arch>,
    /// Whether it ran. If not, its result came from the cache.
    pub ran: bool,
    /// How long it ran, in milliseconds.
    pub ms: u64,
    /// When it started, in milliseconds since 1970.
    pub started_ms: Option<u64>,
    /// The processor time of all its threads, in milliseconds.
    pub cpu_ms: Option<u64>,
    /// The most memory that it held.
    pub peak_bytes: Option<u64>,
}

impl BuildRecord {
    /// A build that has made nothing yet.
    pub(crate) fn new(name: &str, product: Product, archs: Archs) -> Self {
        Self {
            name: name.to_owned(),
            product,
            toolkit: None,
            skipped_by: None,
            archs,
            debug_info: None,
            rdc: false,
            files: Vec::new(),
            sources: Vec::new(),
            kernels: Vec::new(),
            bound_kernels: BTreeMap::new(),
            report: Vec::new(),
            warnings: None,
            warning_lines: None,
            runtime_dirs: Vec::new(),
            compile_commands: None,
            wall_ms: 0,
        }
    }
}

impl StepRecord {
    fn new(tool: Tool, arch: Option<Arch>, run: Option<Run>) -> Self {
        let millis = |time: std::time::Duration| time.as_millis() as u64;
        Self {
            tool: tool.to_string(),
            arch,
            ran: run.is_some(),
            ms: run.map_or(0, |run| millis(run.time)),
            started_ms: run.and_then(|run| run.started.duration_since(std::time::UNIX_EPOCH).ok()).map(millis),
            cpu_ms: run.and_then(|run| run.cpu_time).map(millis),
            peak_bytes: run.and_then(|run| run.peak_bytes),
        }
    }
}

impl SourceRecord {
    /// A source of which nothing is known yet.
    pub fn new(path: &Path, archs: Option<&Archs>) -> Self {
        let (path, archs, outcome, steps) = (path.to_owned(), archs.cloned(), Outcome::Compiled, Vec::new());
        Self {
            path,
            archs,
            outcome,
            reason: None,
            whole_call: None,
            not_split: None,
            not_cached: None,
            steps,
            call: None,
            kernel_times: None,
        }
    }

    /// Notes one of the engine's events about this source.
    pub fn observe(&mut self, event: &Event) {
        match event {
            Event::Outdated(reason) => self.reason = Some(reason.clone()),
            Event::WholeCall(reason) => self.whole_call = Some(reason.clone()),
            Event::NotSplit(reason) => self.not_split = Some((*reason).to_owned()),
            Event::StepFinished { tool, arch, run } => self.steps.push(StepRecord::new(*tool, *arch, *run)),
            Event::Finished(outcome) => self.outcome = *outcome,
            Event::StepStarted { .. } | Event::Notice(_) => {}
        }
    }
}

impl Manifest {
    /// Where a build script with this `OUT_DIR` keeps its manifest.
    pub fn path(out_dir: &Path) -> PathBuf {
        out_dir.join("cuda-build.json")
    }

    /// The manifest in `out_dir`; `None` if that script did not use cuda-build.
    // Inlined, so that the reading code is compiled into cargo-cuda and not before every user's first build.
    #[inline]
    pub fn read(out_dir: &Path) -> Result<Option<Self>> {
        let path = Self::path(out_dir);
        if !path.exists() {
            return Ok(None);
        }
        let damaged = |cause: serde_json::Error| {
            Error::setting(format!("{} is damaged: {cause}", path.display()))
                .help("run `cargo clean -p` on that package")
        };
        let value: serde_json::Value = serde_json::from_slice(&files::read(&path)?).map_err(damaged)?;
        match value["version"].as_u64() {
            Some(version) if version > VERSION => Err(Error::setting(format!(
                "{} has format {version}, and this program reads up to {VERSION}",
                path.display()
            ))
            .help("update cargo-cuda")),
            _ => serde::Deserialize::deserialize(value).map(Some).map_err(damaged),
        }
    }

    pub(crate) fn write(out_dir: &Path, builds: Vec<BuildRecord>) -> Result<()> {
        files::write_json(&Self::path(out_dir), &Self { version: VERSION, builds })
    }
}
