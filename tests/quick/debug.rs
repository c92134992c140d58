//! `cargo cuda debug`, on recorded transcripts of cuda-gdb.

use std::process::Command;

use cuda_tests::faults::{lines_with, place};
use cuda_tests::{Run, cargo_cuda, repository, shell_script, stand_in_driver};

/// `debug --batch` with a debugger that only writes out a recorded transcript.
fn replay(name: &str, scratch: &tempfile::TempDir) -> Command {
    let script =
        "for word; do case $word in 'set logging file '*) cp \"$RECORDING\" \"${word#set logging file }\";; esac; done";
    shell_script(&scratch.path().join("cuda-gdb"), script);
    stand_in_driver(scratch.path());
    let mut command = cargo_cuda();
    command.env("CARGO_CUDA_CUDA_GDB", scratch.path().join("cuda-gdb")).env("LD_LIBRARY_PATH", scratch.path());
    command.env("RECORDING", repository().join(format!("tests/recordings/cuda-gdb/{name}.txt")));
    command.current_dir(repository().join("example-workspace")).args(["debug", "--batch", "--file", "/bin/true"]);
    command
}

#[test]
fn recorded_faults_are_shown_at_their_line() {
    let scratch = tempfile::tempdir().unwrap();
    let planted = &lines_with(&repository().join("example-workspace"), "cuda/kernels.cu", "// planted: misaligned")[0];
    for name in ["linked", "embedded"] {
        let stop = &replay(name, &scratch).arg("--message-format=json").exits(1).messages("stop")[0];
        assert_eq!((&place(stop), stop["kernel"].as_str()), (planted, Some("pair_sums_misaligned")));
    }
    let ran = replay("linked", &scratch).exits(1);
    ran.says("error: the GPU stopped: Warp Misaligned Address").says("// planted: misaligned").says("device backtrace");
    ran.says("0: sum_of_pair (first=0x").says("1: pair_sums_misaligned<<<(1,1,1),(256,1,1)>>> (out=0x");
}

#[test]
fn only_a_run_that_used_the_gpu_and_ended_well_passes() {
    let scratch = tempfile::tempdir().unwrap();
    replay("clean", &scratch).ok().says("with no fault");
    replay("assertion", &scratch).exits(1).says("in kernel `check`, thread (2,0,0)");
    replay("absent", &scratch).exits(3).says("did not run the program to its end");
}
