//! No architecture that nobody chose.

use cuda_tests::{Run, Spec};

use super::{by_hand, path_with_gpu, with_cuda_build};
use crate::launcher::{EMBEDS_PTX, in_shell};

#[test]
fn native_follows_the_gpu_also_after_a_clean() {
    for project in [by_hand(&EMBEDS_PTX.replace("sm_75", "native")), with_cuda_build(Spec::new())] {
        let run = |gpu| project.cargo_cuda("run").env("PATH", path_with_gpu(&project, gpu)).ok();
        run("8.0").says(".target sm_80");
        run("8.6").says("GPUs changed").says(".target sm_86");
        project.cargo("clean -p demo").ok();
        run("8.0").says(".target sm_80");
        run("8.0").never_says("Compiling");
    }
}

#[test]
#[cfg_attr(gpu, ignore = "needs a machine without a GPU")]
fn native_without_a_gpu_takes_the_list_or_fails() {
    let project = by_hand(&EMBEDS_PTX.replace("sm_75", "native"));
    project.cargo_cuda("run").exits(101).says("`-arch=native` needs a GPU").says("--archs");
    project.cargo_cuda("run --archs 86").ok().says(".target sm_86");
}

#[test]
fn cargo_install_follows_the_list_of_the_shell() {
    let project = by_hand(EMBEDS_PTX);
    project.cargo_cuda("build --release --archs 80").ok();
    for arch in [86, 80, 86] {
        let line = format!("{} install --offline --force --path . --root ../root && ../root/bin/demo", env!("CARGO"));
        in_shell(&project, &format!("--archs {arch}"), &line).ok().says(&format!(".target sm_{arch}"));
    }
    project.cargo("clean --workspace --release").ok();
}

#[test]
fn a_script_that_asks_for_the_gpu_hears_the_list() {
    let project = by_hand(
        r#"let asked = std::process::Command::new("nvidia-smi").args(["--query-gpu=compute_cap", "--format=csv,noheader"]).output();
           let gpu = String::from_utf8(asked.unwrap().stdout).unwrap().lines().next().unwrap().replace('.', "");
           nvcc(&format!("-ptx -arch=sm_{gpu} -DCUDA_ARCH={gpu}0 k.cu -o OUT/k.ptx"))"#,
    );
    project.write("v.h", "#define V CUDA_ARCH");
    let run =
        |flags: &str| project.cargo_cuda(&format!("run {flags}")).env("PATH", path_with_gpu(&project, "7.5")).ok();
    run("--archs 86,90").says(".target sm_86").says(" 860;");
    run("").says(".target sm_75").says(" 750;");

    let asks = "nvidia-smi --query-gpu=compute_cap --format=csv,noheader";
    assert_eq!(in_shell(&project, "--archs 86", asks).env("PATH", path_with_gpu(&project, "7.5")).ok().stdout, "7.5\n");
}

#[test]
fn a_macro_for_the_target_that_was_replaced_is_a_finding() {
    let project = by_hand(&EMBEDS_PTX.replace("-Iinclude", "-DCUDA_ARCH=750"));
    for _ in ["built", "fresh"] {
        project
            .cargo_cuda("run --archs 90")
            .exits(1)
            .says("k.cu is compiled with -DCUDA_ARCH=750")
            .never_says(".target");
    }
    project.cargo_cuda("run --archs 75,90").ok().says(".target sm_75");
    in_shell(&project, "--archs 90", "nvcc -ptx -arch=sm_75 -DCUDA_ARCH=750 k.cu").exits(1).says("names another GPU");
}
