//! One prebuilt build script, run as Cargo would run it. A test that is not about Cargo uses this and compiles no Rust.
//!
//! ```ignore
//! let script = Script::new([Spec::new().dir("cuda").compile_ptx("k")]);
//! script.write("cuda/k.cu", "__global__ void k() {}");
//! let record = script.build(&[("CUDA_ARCHS", "80")]);
//! script.invoke().env("CUDA_ARCHS", "10").exits(1).says("cannot build sm_10");
//! script.invoke_under(&["strace", "-f", "-o", "../trace"]).ok();
//! ```

mod call;
mod spec;

use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};
use std::process::Command;

pub use call::{Answer, Call, OutputKind};
use cuda_build::manifest::{BuildRecord, Manifest};
pub use spec::{FileOption, Limit, Spec};

use crate::{Headers, Project, Run, profile_dir};

/// A package `demo` whose build script makes some calls. It has a project's folders, toolkit and empty cache,
/// but no `Cargo.toml`.
pub struct Script {
    /// What the script does, in order. A test may change it.
    pub calls: Vec<Call>,
    /// Its `OUT_DIR`.
    pub out_dir: PathBuf,
    /// Its `TARGET`. No Rust library for it is needed.
    pub triple: String,
    /// The jobserver. As under Cargo, it holds one token less than the number of jobs.
    pub jobserver: jobserver::Client,
    jobs: usize,
    project: Project,
}

impl Script {
    /// A script with the standard toolkit and two jobs.
    pub fn new(calls: impl Into<Vec<Call>>) -> Self {
        let (project, jobs) = (Project::without_cargo(), 2);
        let out_dir = project.target.join("debug/build/demo-0123456789abcdef/out");
        let jobserver = jobserver::Client::new(jobs - 1).unwrap();
        Self { calls: calls.into(), out_dir, triple: host_triple(), jobserver, jobs, project }
    }

    /// As with `cargo build --jobs`.
    pub fn with_jobs(self, jobs: usize) -> Self {
        Self { jobserver: jobserver::Client::new(jobs - 1).unwrap(), jobs, ..self }
    }

    /// See [`Project::with_programs`].
    pub fn with_programs(self, programs: &[&str]) -> Self {
        Self { project: self.project.with_programs(programs), ..self }
    }

    /// See [`Headers`].
    pub fn with_headers(self, headers: Headers) -> Self {
        Self { project: self.project.with_headers(headers), ..self }
    }

    /// Writes a file, making its folders.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> &Self {
        self.project.write(path, content);
        self
    }

    /// Removes `OUT_DIR`, as `cargo clean` does. The cache stays.
    pub fn clean(&self) -> &Self {
        if self.out_dir.exists() {
            std::fs::remove_dir_all(&self.out_dir).unwrap();
        }
        self
    }

    /// The script, with the environment that Cargo gives one.
    pub fn invoke(&self) -> Command {
        self.invoke_under(&[])
    }

    /// Like [`Script::invoke`], as the last arguments of another program, such as `strace`.
    pub fn invoke_under(&self, launcher: &[&str]) -> Command {
        let program = program();
        let words: Vec<&str> = launcher.iter().copied().chain(program.to_str()).collect();
        let mut command = self.command(crate::program(words[0]));
        command.args(&words[1..]).arg(serde_json::to_string(&self.calls).unwrap());

        std::fs::create_dir_all(&self.out_dir).unwrap();
        command.env("OUT_DIR", &self.out_dir).env("CARGO_MANIFEST_DIR", &self.root).env_remove("CARGO_TARGET_DIR");
        // The script was not compiled in this workspace, so it cannot tell the root itself.
        command.env("CUDA_BUILD_ROOT", &self.root);
        let arch = self.triple.split('-').next().unwrap();
        command.envs([
            ("CARGO", env!("CARGO")),
            ("CARGO_PKG_NAME", "demo"),
            ("CARGO_PKG_VERSION", "0.1.0"),
            ("CARGO_ENCODED_RUSTFLAGS", ""),
            ("CARGO_CFG_TARGET_ARCH", arch),
            ("CARGO_CFG_TARGET_ENV", "gnu"),
            ("CARGO_CFG_TARGET_FAMILY", "unix"),
            ("CARGO_CFG_TARGET_FEATURE", if arch == "x86_64" { "fxsr,sse,sse2" } else { "neon" }),
            ("CARGO_CFG_TARGET_OS", "linux"),
            ("CARGO_CFG_TARGET_VENDOR", "unknown"),
            ("TARGET", &self.triple),
            ("HOST", &host_triple()),
            ("NUM_JOBS", &self.jobs.to_string()),
            ("PROFILE", "debug"),
            ("OPT_LEVEL", "0"),
            ("DEBUG", "true"),
            ("RUSTC", "rustc"),
        ]);
        self.jobserver.configure(&mut command);
        command
    }

    /// The builds in the manifest that the last run left.
    #[track_caller]
    pub fn records(&self) -> Vec<BuildRecord> {
        Manifest::read(&self.out_dir).unwrap().map_or(Vec::new(), |manifest| manifest.builds)
    }

    /// Runs with these variables, and returns what was recorded.
    #[track_caller]
    pub fn builds(&self, variables: &[(&str, &str)]) -> Vec<BuildRecord> {
        self.invoke().envs(variables.iter().copied()).ok();
        self.records()
    }

    /// [`Script::builds`], for a script that has one build.
    #[track_caller]
    pub fn build(&self, variables: &[(&str, &str)]) -> BuildRecord {
        crate::project::only(self.builds(variables))
    }
}

impl Deref for Script {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}

impl DerefMut for Script {
    fn deref_mut(&mut self) -> &mut Project {
        &mut self.project
    }
}

impl Project {
    /// An empty library whose build script hands over to the prebuilt one: the cheapest crate that Cargo can build.
    pub fn prebuilt(calls: &[Call]) -> Self {
        let project = Self::without_cargo().with_prebuilt_script(calls);
        project.write("src/lib.rs", "");
        project
    }

    /// Makes the root package's build script hand over to the prebuilt one, so that Cargo has no cuda-build to compile.
    /// This serves where a test's flags would have Cargo compile it again.
    pub fn with_prebuilt_script(mut self, calls: &[Call]) -> Self {
        self.hides_cuda_build = true;
        let (program, calls) = (program(), serde_json::to_string(calls).unwrap());
        let exec =
            format!("std::os::unix::process::CommandExt::exec(std::process::Command::new({program:?}).arg({calls:?}))");
        self.write("Cargo.toml", "[package]\nname = \"demo\"\nversion = \"0.1.0\"\nedition = \"2021\"\n[workspace]\n");
        self.write("build.rs", format!("fn main() {{ panic!(\"{{}}\", {exec}) }}"));
        self
    }
}

fn program() -> PathBuf {
    profile_dir().join("prebuilt-script")
}

fn host_triple() -> String {
    format!("{}-unknown-linux-gnu", std::env::consts::ARCH)
}
