//! `Kernels`, and the example that has a family.

use cuda_tests::kernels::launching_program;
use cuda_tests::{GpuStep, Project, Run, export_for_gpu, local_gpu, passes_on_gpu};

fn launches(step: GpuStep) {
    let project = launching_program();
    project.cargo("build").ok();
    step("launches", &project.binary("launches"));
}

fn example(step: GpuStep) {
    let (project, own) = (Project::example(), local_gpu().map_or(90, |arch| arch.number()));
    for list in ["80".to_owned(), format!("80,{own}")] {
        project.cargo("build --locked -p tiles").env("CUDA_ARCHS", &list).ok().never_says("-->");
    }
    step("tiles", &project.binary("tiles"));
}

#[test]
fn programs_that_use_them_build() {
    launches(export_for_gpu);
    example(export_for_gpu);
}

#[test]
#[cfg_attr(not(gpu), ignore = "needs a GPU")]
fn on_a_gpu_they_give_right_results_and_name_each_limit() {
    launches(passes_on_gpu);
    example(passes_on_gpu);
}
