//! A package in a scratch folder, whose build script hands over to the prebuilt one.

use std::path::{Path, PathBuf};
use std::process::Command;

use cuda_build::manifest::{BuildRecord, Manifest, Outcome};

use crate::call::Call;
use crate::run::Run;

const TRIPLE: &str = "x86_64-pc-windows-msvc";

pub struct Package {
    pub root: PathBuf,
    pub out_dir: PathBuf,
    scratch: tempfile::TempDir,
}

pub fn toolkit() -> PathBuf {
    std::path::absolute(std::env::var_os("CUDA_TESTS_TOOLKIT").expect("CUDA_TESTS_TOOLKIT")).unwrap()
}

/// One of this repository's programs.
fn built(name: &str) -> PathBuf {
    std::env::current_exe().unwrap().ancestors().nth(2).unwrap().join(name)
}

impl Package {
    pub fn new(calls: &[Call]) -> Self {
        Self::in_folder("demo", calls)
    }

    pub fn in_folder(name: &str, calls: &[Call]) -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().join(name);
        let package = Self { out_dir: root.join(r"target\debug\build\demo-0\out"), root, scratch };
        let run = format!("std::process::Command::new({:?}).status().unwrap().success()", built("windows-script.exe"));
        package.write("Cargo.toml", "[package]\nname = 'demo'\nversion = '0.1.0'\nedition = '2021'\n[workspace]\n");
        package.write("build.rs", format!("fn main() {{ assert!({run}) }}")).write("src/main.rs", "fn main() {}");
        package.write("calls.json", serde_json::to_vec(calls).unwrap());
        package
    }

    pub fn outside(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> &Self {
        cuda_build_toolkit::files::write(&self.root.join(path), content.as_ref()).unwrap();
        self
    }

    /// Changes a file as unpacking an archive would, so that its time does not show it.
    pub fn write_keeping_time(&self, path: &str, content: &str) {
        let time = self.root.join(path).metadata().unwrap().modified().unwrap();
        self.write(path, content);
        std::fs::File::options().write(true).open(self.root.join(path)).unwrap().set_modified(time).unwrap();
    }

    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(&self.root).env("CUDA_PATH", toolkit());
        command.env("CUDA_BUILD_CACHE", self.outside("cache")).env("CARGO_CUDA_HOME", self.outside("home"));
        for name in ["CARGO", "CARGO_TARGET_DIR", "RUSTC", "RUST_BACKTRACE"] {
            command.env_remove(name);
        }
        command
    }

    pub fn cargo_cuda(&self, arguments: &str) -> Command {
        let mut command = self.command(built("cargo-cuda.exe"));
        command.args(arguments.split(' '));
        command
    }

    /// The build script, as Cargo would start it.
    pub fn script(&self) -> Command {
        std::fs::create_dir_all(&self.out_dir).unwrap();
        let mut command = self.command(built("windows-script.exe"));
        command.env("OUT_DIR", &self.out_dir).env("CARGO_MANIFEST_DIR", &self.root).env("CARGO_PKG_NAME", "demo");
        command.envs([("TARGET", TRIPLE), ("HOST", TRIPLE), ("DEBUG", "true"), ("OPT_LEVEL", "0"), ("NUM_JOBS", "2")]);
        command
    }

    #[track_caller]
    pub fn build(&self) -> BuildRecord {
        self.script().ok();
        self.record()
    }

    pub fn record(&self) -> BuildRecord {
        Manifest::read(&self.out_dir).unwrap().unwrap().builds.remove(0)
    }

    /// Builds, and gives the first source's object.
    #[track_caller]
    pub fn object(&self) -> PathBuf {
        self.build().sources.remove(0).call.unwrap().output
    }

    /// Builds one source as PTX, and gives that with how it was had.
    #[track_caller]
    pub fn ptx(&self) -> (String, Outcome) {
        let record = self.build();
        (std::fs::read_to_string(&record.files[0]).unwrap(), record.sources[0].outcome)
    }

    /// What NVIDIA's cuobjdump prints.
    pub fn cuobjdump(&self, option: &str, file: &Path) -> String {
        self.command(toolkit().join(r"bin\cuobjdump.exe")).arg(option).arg(file).ok().stdout
    }
}
