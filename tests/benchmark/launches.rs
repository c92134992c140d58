//! A launch through `Kernels` against one through cudarc's builder. It needs a GPU.

use cuda_tests::kernels::launching_program;
use cuda_tests::{Run, export_for_gpu, local_gpu};

pub fn run() {
    let project = launching_program();
    project.cargo("build --release").ok();
    let program = project.target.join("release/launches");
    export_for_gpu("timed-launches", &program);
    match local_gpu() {
        Some(_) => println!("{}", project.command(program).arg("time").ok().stdout.lines().last().unwrap()),
        None => println!("not measured, since there is no GPU"),
    }
}
