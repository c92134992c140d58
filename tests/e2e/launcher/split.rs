//! `CUDA_BUILD_SPLIT` reaches a script that calls nvcc itself.

use cuda_tests::Run;

use super::{files, foreign, kernel};

#[test]
fn a_foreign_scripts_kernels_are_split_when_the_variable_says_so() {
    let project = foreign(r#"nvcc("-fatbin -arch=sm_80 k.cu -o OUT/k.fatbin")"#);
    project.write("k.cu", (0..8).map(|at| kernel(&format!("k{at}"), &at.to_string())).collect::<String>());
    let build = |split: &str, links: bool| {
        let ran = project.cargo_cuda("build --message-format=json").env("CUDA_BUILD_SPLIT", split).ok();
        assert_eq!(ran.messages("build")[0].to_string().contains("nvlink"), links, "{}", ran.stdout);
        project.cuda.machine_code(&files(&ran)[0])
    };
    let whole = build("off", false);
    assert_eq!((whole.len(), build("on", true)), (8, whole));
}
