//! The guards that keep the tests from harming a machine.

use std::process::Command;

use cuda_tests::{Run, repository, require_space};

#[test]
#[should_panic(expected = "the disk is nearly full")]
fn a_test_does_not_start_without_space() {
    require_space(repository(), u64::MAX);
}

fn peaks(flags: &str, program: &str) -> Command {
    let mut command = Command::new("python3");
    command.arg(repository().join(".ci/peaks")).args(flags.split_whitespace()).args(["--", "sh", "-c", program]);
    command
}

#[test]
fn peaks_passes_on_the_exit_code() {
    peaks("--memory 1 --processes 10", "exit 7").exits(7).says("peaks: disk");
}

#[test]
fn peaks_ends_a_command_that_passes_a_bound() {
    // The command's outputs stay open for as long as any of its processes lives.
    peaks("--processes 2", "for n in 1 2 3; do setsid sleep 600 & done; wait").exits(1).says("processes passed");
    peaks("--memory 0.000001", "sleep 600").exits(1).says("memory passed");
    let recordings = repository().join("tests/recordings");
    let mut command = Command::new("python3");
    command.arg(repository().join(".ci/peaks")).arg("--folder").arg(recordings);
    command.args(["--disk", "0.0001", "--", "sleep", "600"]).exits(1).says("disk passed");
}
