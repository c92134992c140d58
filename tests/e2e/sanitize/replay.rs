//! A stand-in for a GPU: a sanitizer that runs the program, then plays back the recording that the program names.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use cuda_tests::{Project, stand_in_driver};

const SANITIZER: &str = r#"#!/bin/sh
here=$(dirname "$0")
echo "$@" >> "$here/calls"
while [ "$1" != -- ]; do
    case $1 in --version) exit 0;; --save) xml=$2;; --log-file) log=$2;; --tool) tool=$2;; esac
    shift
done
shift
export REPLAY="$log.replay" REPLAY_TOOL="$tool" REPLAY_SANITIZER=$$
"$@"
name=$(cat "$REPLAY" 2>/dev/null || echo no-cuda-call)
cp "$here/$name.log" "$log"
[ ! -e "$here/$name.xml" ] || cp "$here/$name.xml" "$xml"
"#;

const LIBRARY: &str = r#"
use std::process::Command;

/// Stands for some work on the GPU, in which `tool` finds what is in this recording.
pub fn gpu(tool: &str, recording: &str) {
    let running = std::env::var("REPLAY_TOOL").unwrap();
    let name = if running == tool { recording.to_owned() } else { format!("clean-{running}") };
    std::fs::write(std::env::var("REPLAY").unwrap(), name).unwrap();
}

/// Never ends, and has a child that left its session and lost its parent. Writes both process IDs.
pub fn hang() {
    let script = format!("setsid sleep 600 & echo $! {} > \"$PIDS.new\"; mv \"$PIDS.new\" \"$PIDS\"", std::process::id());
    Command::new("sh").args(["-c", &script]).status().unwrap();
    loop { std::thread::park() }
}

#[test] fn unit() { gpu("", "") }
"#;

const TESTS: &str = r#"
use demo::{gpu, hang};
#[test] fn clean() { gpu("", "") }
#[test] fn clean_too() { gpu("", "") }
#[test] fn cpu_only() {}
#[test] #[ignore] fn bad_leak() { gpu("memcheck", "linked-leak"); println!("::warning::said by the test") }
#[test] #[ignore] fn bad_barrier() { gpu("synccheck", "linked-barrier") }
#[test] #[ignore] fn panics() { gpu("", ""); panic!("two is not three") }
#[test] #[ignore] fn cpu_panic() { panic!() }
#[test] #[ignore] fn hangs() { gpu("", ""); hang() }
#[test] #[ignore] fn stuck_after_error() { gpu("memcheck", "odd-api"); hang() }
#[test] #[ignore] fn tool_dies() {
    std::process::Command::new("sh").args(["-c", "kill -KILL $REPLAY_SANITIZER"]).status().unwrap();
    hang()
}
"#;

const PROGRAM: &str = r#"
fn main() {
    demo::gpu("", "");
    let variable = |name| std::env::var(name).unwrap_or_default();
    let (folder, args) = (std::env::current_dir().unwrap(), Vec::from_iter(std::env::args().skip(1)));
    println!("{} in {:?} of {} via [{}] with {args:?}", env!("CARGO_CRATE_NAME"), folder.file_name().unwrap(),
        variable("CARGO_PKG_NAME"), variable("VIA"));
}
"#;

pub struct Replay {
    pub project: Project,
}

impl Replay {
    /// A crate with a library, a binary, an example, tests, and a benchmark without the harness.
    pub fn new() -> Self {
        let project = Project::named("démo crate", "");
        project.package("", "demo", "\n[[bench]]\nname = \"speed\"\nharness = false\n\n[workspace]\n", "");
        project.write("src/lib.rs", LIBRARY).write("tests/it.rs", TESTS).write("src/main.rs", PROGRAM);
        project.write("examples/show.rs", PROGRAM).write("benches/speed.rs", PROGRAM);

        let tools = project.outside("tools");
        fs::create_dir(&tools).unwrap();
        executable(&tools.join("compute-sanitizer"), SANITIZER);
        let clean = ["clean-memcheck", "clean-racecheck", "clean-initcheck", "clean-synccheck"];
        for name in clean.into_iter().chain(["no-cuda-call", "linked-leak", "linked-barrier", "odd-api"]) {
            cuda_tests::recordings::sanitizer_run(name, &tools);
        }
        stand_in_driver(&tools);
        Self { project }
    }

    /// `cargo cuda sanitize`, with `arguments` split at spaces.
    pub fn sanitize(&self, arguments: &str) -> Command {
        self.with_stand_in(self.project.cargo_cuda(&format!("sanitize {arguments}")))
    }

    pub fn with_stand_in(&self, mut command: Command) -> Command {
        let tools = self.project.outside("tools");
        fs::create_dir_all(self.project.outside("tmp")).unwrap();
        command.env("CARGO_CUDA_COMPUTE_SANITIZER", tools.join("compute-sanitizer")).env("LD_LIBRARY_PATH", tools);
        command.env("PIDS", self.project.outside("pids")).env("TMPDIR", self.project.outside("tmp"));
        command
    }

    /// The sanitizer's latest command line.
    pub fn last_call(&self) -> String {
        fs::read_to_string(self.project.outside("tools/calls")).unwrap().lines().last().unwrap().to_owned()
    }

    pub fn wait_for_hang(&self) {
        let started = Instant::now();
        while !self.project.outside("pids").exists() {
            assert!(started.elapsed() < Duration::from_secs(300), "the test never started");
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    /// Checks that the hung test and its child are gone, and every temporary file.
    #[track_caller]
    pub fn assert_nothing_is_left(&self) {
        for pid in fs::read_to_string(self.project.outside("pids")).unwrap().split_whitespace() {
            let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
            assert!(stat.is_empty() || stat.contains(") Z "), "still running: {stat}");
        }
        fs::remove_file(self.project.outside("pids")).unwrap();
        assert_eq!(fs::read_dir(self.project.outside("tmp")).unwrap().count(), 0);
    }
}

pub fn executable(path: &Path, script: &str) {
    fs::write(path, script).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}
