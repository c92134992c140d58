//! Scratch crates that use cuda-build, built by the real Cargo.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use cuda_build::manifest::BuildRecord;
use tempfile::TempDir;

use crate::limits::{lasting_root, remove_link_folders, scratch_dir, wait_for_turn};
use crate::{
    Cuda, Headers, Run, cargo_cuda_path, clean_command, lasting_dir, path_with, repository, seed_target_folder,
};

/// A workspace, and a target folder that nobody else uses while it lives.
///
/// Target folders are handed on from test to test, and start with cuda-build compiled.
pub struct Project {
    /// The folder of the workspace.
    pub root: PathBuf,
    /// Cargo's target folder.
    pub target: PathBuf,
    /// The toolkit that commands get. A test may change it.
    pub cuda: Cuda,
    /// The kernel cache: new and empty for a scratch crate.
    pub cache: PathBuf,
    /// The `PATH` that commands get.
    pub search_path: String,
    headers: Headers,
    /// Whether its script uses cuda-build though its manifest does not say so.
    pub(crate) hides_cuda_build: bool,
    scratch: TempDir,
    /// The `TMPDIR` of commands, in which a killed one leaves its files.
    temporary: TempDir,
    /// The lock on a target folder that is handed on.
    claim: Option<File>,
}

impl Project {
    /// A binary crate `demo` with the standard toolkit, whose build script's `main` is `script`.
    /// Everything in `cuda_build` is in scope there.
    pub fn new(script: &str) -> Self {
        Self::named("demo", script)
    }

    /// Like [`Project::new`], in a folder of this name.
    pub fn named(folder: &str, script: &str) -> Self {
        let project = Self::claim("target", |scratch| (scratch.join(folder), scratch.join("cache")));
        project.package("", "demo", "\n[workspace]\n", script).write("src/main.rs", "fn main() {}\n");
        // The same versions as the repository's, with no need to ask a registry.
        fs::copy(repository().join("Cargo.lock"), project.path("Cargo.lock")).unwrap();
        project
    }

    /// `example-workspace`, which tests must not change, with a cache that lasts.
    pub fn example() -> Self {
        Self::claim("example", |_| (repository().join("example-workspace"), lasting_dir("cache")))
    }

    fn claim(pool: &str, folders: impl FnOnce(&Path) -> (PathBuf, PathBuf)) -> Self {
        let mut project = Self::empty();
        let free = |slot| {
            let target = lasting_dir(&format!("{pool}-{slot}"));
            let claim = File::create(target.join("claim")).unwrap();
            // The example's dependencies take longer to compile again than to wait for.
            let claimed = if pool == "example" { claim.lock().is_ok() } else { claim.try_lock().is_ok() };
            claimed.then_some((target, claim))
        };
        let (target, claim) = (0..).find_map(free).unwrap();
        seed_target_folder(&target);
        (project.root, project.cache) = folders(project.scratch.path());
        (project.target, project.claim) = (target, Some(claim));
        project
    }

    /// Empty folders, for a [`Script`](crate::Script) or a crate with no dependencies.
    pub fn without_cargo() -> Self {
        let project = Self::empty();
        fs::create_dir(&project.root).unwrap();
        project
    }

    fn empty() -> Self {
        wait_for_turn();
        let scratch = scratch_dir();
        let [root, target, cache] = ["demo", "target", "cache"].map(|name| scratch.path().join(name));
        Self {
            root,
            target,
            cuda: Cuda::standard(),
            cache,
            search_path: path_with(&[]),
            headers: Headers::All,
            hides_cuda_build: false,
            scratch,
            temporary: scratch_dir(),
            claim: None,
        }
    }

    /// Lets commands find these programs by name. They are fetched if need be.
    pub fn with_programs(mut self, programs: &[&str]) -> Self {
        self.search_path = path_with(programs);
        self
    }

    /// See [`Headers`].
    pub fn with_headers(mut self, headers: Headers) -> Self {
        self.headers = headers;
        self
    }

    /// Writes the manifest and build script of a package in `folder`. `manifest` continues its `[package]` table.
    /// With an empty `script` it has no build script, which saves compiling one.
    pub fn package(&self, folder: &str, name: &str, manifest: &str, script: &str) -> &Self {
        let library = repository().join("cuda-build");
        let manifest = format!(
            "[build-dependencies]\ncuda-build = {{ path = {library:?} }}\n\n\
             [package]\nname = \"{name}\"\nversion = \"0.1.0\"\nedition = \"2021\"\n{manifest}\n"
        );
        let script_path = self.write(Path::new(folder).join("Cargo.toml"), manifest).path(folder).join("build.rs");
        if !script.is_empty() {
            self.write(script_path, wrap(script));
        } else if script_path.exists() {
            fs::remove_file(script_path).unwrap();
        }
        self
    }

    /// Replaces the body of the root package's build script.
    pub fn script(&self, script: &str) -> &Self {
        self.write("build.rs", wrap(script))
    }

    /// Writes a file, making its folders.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> &Self {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    /// A path in the workspace.
    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.root.join(path)
    }

    /// A path outside the workspace, which goes with it.
    pub fn outside(&self, path: impl AsRef<Path>) -> PathBuf {
        self.scratch.path().join(path)
    }

    /// `program` in the workspace, with its toolkit, cache and target folder.
    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = clean_command(program);
        command.current_dir(&self.root).env("CUDA_PATH", &self.cuda.root).envs(self.headers.variable());
        command.env("CARGO_TARGET_DIR", &self.target).env("CUDA_BUILD_CACHE", &self.cache);
        command.envs(crate::seed::PROFILE).env("PATH", &self.search_path).env("TMPDIR", self.temporary.path());
        // Such a package would be taken for one that calls nvcc itself.
        command.envs(self.hides_cuda_build.then_some(("CUDA_BUILD_LAUNCHER", "off")));
        command
    }

    /// Plain nvcc, with the workspace's toolkit and [`Headers`].
    pub fn nvcc(&self) -> Command {
        let mut command = self.cuda.tool("nvcc");
        command.envs(self.headers.variable());
        command
    }

    /// `cargo`, with `arguments` split at spaces.
    pub fn cargo(&self, arguments: &str) -> Command {
        let mut command = self.command(env!("CARGO"));
        command.args(arguments.split_whitespace());
        command
    }

    /// `cargo cuda`, with `arguments` split at spaces.
    pub fn cargo_cuda(&self, arguments: &str) -> Command {
        let mut command = self.command(cargo_cuda_path());
        command.arg("cuda").args(arguments.split_whitespace());
        command
    }

    /// `cargo cuda check` with `flags`. Its own target folder also starts with cuda-build compiled.
    pub fn check(&self, flags: &str) -> Command {
        fs::create_dir_all(self.check_target()).unwrap();
        seed_target_folder(&self.check_target());
        self.cargo_cuda(&format!("check {flags}"))
    }

    /// Where `cargo cuda check` builds.
    pub fn check_target(&self) -> PathBuf {
        self.target.join("cuda/check")
    }

    /// Builds with these variables, and returns what every build script recorded.
    #[track_caller]
    pub fn builds(&self, variables: &[(&str, &str)]) -> Vec<BuildRecord> {
        let ran = self.cargo("build --message-format=json-render-diagnostics").envs(variables.iter().copied()).ok();
        let read = |message: serde_json::Value| {
            cuda_build::manifest::Manifest::read(Path::new(message["out_dir"].as_str()?)).unwrap()
        };
        ran.messages("build-script-executed")
            .into_iter()
            .filter_map(read)
            .flat_map(|manifest| manifest.builds)
            .collect()
    }

    /// [`Project::builds`], for a workspace that has one build.
    #[track_caller]
    pub fn build(&self, variables: &[(&str, &str)]) -> BuildRecord {
        only(self.builds(variables))
    }

    /// A binary of the dev profile.
    pub fn binary(&self, name: &str) -> PathBuf {
        self.target.join("debug").join(name)
    }
}

/// A scratch crate's artifacts would otherwise pile up in the target folder.
impl Drop for Project {
    fn drop(&mut self) {
        if self.claim.is_some() && self.root.starts_with(self.scratch.path()) {
            for target in [self.target.clone(), self.check_target()].iter().filter(|target| target.exists()) {
                let _ = self.cargo("clean --workspace --offline").env("CARGO_TARGET_DIR", target).output();
            }
        }
        remove_link_folders(lasting_root(), |out_dir| {
            out_dir.starts_with(self.scratch.path()) || (out_dir.starts_with(&self.target) && !out_dir.exists())
        });
    }
}

#[track_caller]
pub(crate) fn only(mut builds: Vec<BuildRecord>) -> BuildRecord {
    assert_eq!(builds.len(), 1);
    builds.remove(0)
}

fn wrap(script: &str) -> String {
    format!("#[allow(unused_imports)]\nuse cuda_build::*;\n\nfn main() {{\n    {script};\n}}\n")
}
