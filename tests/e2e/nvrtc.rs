//! Kernels that a program compiles as it runs.

use std::process::Command;

use cuda_tests::{Cuda, Project, Run, nsight, repository, require_gpu};

const LINE: &str = "out[threadIdx.x] = square(threadIdx.x);";

/// With the programs `opens` and `links`.
fn project(cuda: Cuda) -> Project {
    let mut project = Project::without_cargo();
    let folder =
        ["lib", "lib64"].map(|it| cuda.root.join(it)).into_iter().find(|it| it.join("libnvrtc.so.13").exists());
    for (name, flags) in [("opens", &[][..]), ("links", &["-DLINKED", "-fno-plt", "-l:libnvrtc.so.13"])] {
        let (mut cc, folder) = (project.command("cc"), folder.as_ref().unwrap().display());
        cc.arg(repository().join("tests/fixtures/tune/nvrtc.c")).args(["-std=gnu11", "-o", name]).args(flags);
        cc.args([format!("-L{folder}"), format!("-Wl,--disable-new-dtags,-rpath,{folder}")]).ok();
    }
    project.cuda = cuda;
    project
}

#[test]
fn their_line_information_names_a_copy_of_the_source() {
    let project = project(Cuda::standard());
    Command::new(project.path("opens")).ok().never_says(".file");
    for program in ["opens", "links"] {
        // The program prints its PTX, and loads nothing.
        let ran = project.cargo_cuda(&format!("report --run --file {program}")).exits(3);
        ran.says("/nvrtc/default_program-").says("/nvrtc/square-").says(".loc\t1 3").says("inlined_at 1 3");
    }
    project.cargo_cuda("report --file opens").exits(3).says("`--run` shows those");
}

#[test]
#[cfg_attr(not(gpu), ignore = "needs a GPU")]
fn on_a_gpu_the_verbs_show_them() {
    require_gpu();
    let project = project(Cuda::standard());
    for program in ["opens", "links"] {
        let verb = |verb: &str, threads: u32| project.cargo_cuda(&format!("{verb} --file {program} -- {threads}"));
        assert_eq!(verb("report --run --message-format=json", 32).ok().messages("kernel")[0]["name"], "squares");
        verb("objdump --run --sass", 32).ok().says(LINE).says("STG");
        verb("sanitize", 32).ok();
        verb("sanitize", 33).exits(1).says(LINE);
        verb("profile --tool ncu", 32).env("CARGO_CUDA_NCU", nsight().join("ncu")).ok().says("squares");
        verb("tune", 32).ok().says("the same").says("only replayed");
    }
}
