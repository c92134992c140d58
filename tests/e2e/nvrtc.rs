//! Kernels that a program compiles as it runs.

use std::process::Command;

use cuda_tests::{Cuda, Project, Run, repository, require_gpu};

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
        let ran = project.cargo_cuda(&format!("sanitize --file {program} --log-dir")).arg("a log").exits(3);
        let files = ran.stdout.lines().filter(|line| line.trim().starts_with(".file"));
        let texts = Vec::from_iter(files.map(|line| std::fs::read_to_string(line.split('"').nth(1).unwrap()).unwrap()));
        assert_eq!(texts[0].lines().nth(2).unwrap().trim(), LINE);
        assert!(texts[1].starts_with("__device__ int square") && ran.stdout.contains(".loc\t1 3"));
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
        verb("tune", 32).ok().says("the same").says("only replayed");
    }
}
