//! The program that a verb runs is the one that the sources describe, however the script gets to nvcc.

mod elsewhere;
mod hidden;
mod mixed_link;
mod no_harm;
mod script;
mod targets;
mod walk;
mod ways_to_nvcc;

use std::fs::File;
use std::path::Path;
use std::time::{Duration, SystemTime};

use cuda_tests::{Headers, Project, Run, Spec, lasting_dir, shell_script};

use crate::launcher::{PRINTS_PTX, foreign, kernel, package};

/// A source that stores the macro `V` of `v.h`.
fn source() -> String {
    format!("#include \"v.h\"\n{}", kernel("k", "V"))
}

/// A program that prints the PTX which cuda-build makes of `kernels/k.cu`.
fn with_cuda_build(spec: Spec) -> Project {
    let project = Project::prebuilt(&[spec.dir("kernels").compile_ptx("k")]).with_headers(Headers::None);
    project.write("kernels/k.cu", source()).write("kernels/v.h", "#define V 1001");
    project.write("src/main.rs", PRINTS_PTX.replace("/k.ptx", "/k/k.ptx"));
    project
}

/// A program that prints `k.ptx`, which its hand-written `script` makes of `k.cu`.
fn by_hand(script: &str) -> Project {
    let project = foreign(script);
    project.write("k.cu", source()).write("v.h", "#define V 1001").write("src/main.rs", PRINTS_PTX);
    project
}

/// Makes the project's script one that uses a published `helper`, which is compiled once for all runs of `test`.
fn with_helper(mut project: Project, test: &str, helper: &str, script: &str) -> Project {
    project.target = lasting_dir(&format!("helper-{test}"));
    package(&project, "", "demo", &format!("[workspace]\n[build-dependencies]\n{helper}\n"), script);
    project.cargo("clean --workspace").ok();
    project
}

/// Rewrites a file in place and gives it an old time, as `cp -p` does.
fn copy_old(path: &Path, content: impl AsRef<[u8]>) {
    std::fs::write(path, content).unwrap();
    backdate(path);
}

fn backdate(path: &Path) {
    File::open(path).unwrap().set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(1 << 30)).unwrap();
}

/// A `PATH` on which `nvidia-smi` tells of one GPU. A later call changes the GPU, and gives the same `PATH`.
fn path_with_gpu(project: &Project, capability: &str) -> String {
    let body = format!(
        "case \"$*\" in *=compute_cap\\ *noheader*) ;; *=compute_cap\\ *) echo compute_cap;; *) exit 1;; esac; echo {capability}"
    );
    let program = shell_script(&project.outside("gpu/nvidia-smi"), &body);
    format!("{}:{}", program.parent().unwrap().display(), project.search_path)
}

/// Runs the program, which must have `value`, and then finds nothing to do. Returns what the first run printed.
#[track_caller]
fn gives(project: &Project, flags: &str, value: u32) -> cuda_tests::Ran {
    let ran = project.cargo_cuda(&format!("run {flags}")).ok();
    ran.says(&format!(" {value};"));
    project.cargo_cuda(&format!("run {flags}")).ok().never_says("Compiling").never_says("Stale");
    ran
}
