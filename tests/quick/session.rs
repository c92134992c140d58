//! Commands in a scratch folder, and a transcript of them to compare with a snapshot.

use std::fmt::Write;
use std::path::Path;

use cuda_tests::{Ran, Run, cargo_cuda_path, recordings, repository};
use tempfile::TempDir;

pub struct Session {
    folder: TempDir,
    transcript: String,
}

impl Session {
    /// A folder that holds these recordings.
    pub fn with(names: &[&str]) -> Self {
        let folder = TempDir::new().unwrap();
        names.iter().for_each(|name| _ = recordings::unpack(name, folder.path()));
        Self { folder, transcript: String::new() }
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// `cargo cuda` with `arguments` split at spaces. It finds no other program, and none of the user's settings.
    pub fn command(&self, arguments: &str) -> std::process::Command {
        let mut command = std::process::Command::new(cargo_cuda_path());
        command.env_clear().current_dir(self.folder());
        command.envs(["HOME", "PATH", "TMPDIR", "CUDA_PATH"].map(|name| (name, self.folder())));
        command.arg("cuda").args(arguments.split_whitespace());
        command
    }

    /// Runs a command that must end with `code`, and adds it to the transcript. Standard error is marked with `!`.
    #[track_caller]
    pub fn run(&mut self, arguments: &str, code: i32) -> Ran {
        let ran = self.command(arguments).exits(code);
        write!(self.transcript, "$ cargo cuda {arguments}\n{}", ran.stdout).unwrap();
        ran.stderr.lines().for_each(|line| writeln!(self.transcript, "{}", format!("! {line}").trim_end()).unwrap());
        writeln!(self.transcript, "[exit {code}]\n").unwrap();
        ran
    }

    /// Compares the transcript with `snapshots/<name>.txt`.
    #[track_caller]
    pub fn matches(self, name: &str) {
        let real = self.folder().canonicalize().unwrap();
        let transcript = self.transcript.replace(real.to_str().unwrap(), "[folder]");
        let transcript = transcript.replace(self.folder().to_str().unwrap(), "[folder]");
        expect_test::expect_file![repository().join(format!("tests/quick/snapshots/{name}.txt"))]
            .assert_eq(&transcript);
    }
}
