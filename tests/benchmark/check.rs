//! `cargo cuda check` against `cargo cuda build`, after an edit that changes the code.

use cuda_tests::Run;
use cuda_tests::third_party::user_of;

use crate::workload::{ARCHS, FATBINS, Workload, time};

pub fn run() {
    // The check of one architecture has a crate and a cache of its own, since it would do a part of the other's work.
    let [project, other] = [(); 2].map(|()| Workload::ours(&FATBINS, "compile_fatbin").project);
    let flags = format!("-j2 --archs {}", ARCHS.map(|arch| arch.to_string()).join(","));
    let mut commands =
        [project.check(&flags), project.cargo_cuda(&format!("build {flags}")), other.check("-j2 --archs 80")];
    let _cold = commands.each_mut().map(time);
    for (edit, file) in ["reduce.cu", "affine.cu", "compatibility.cuh"].into_iter().enumerate() {
        let kernel =
            format!("\n#ifndef ADDED_{edit}\n#define ADDED_{edit}\n__global__ void added_{edit}() {{}}\n#endif\n");
        for project in [&project, &other] {
            let path = project.path("cuda").join(file);
            project.write(&path, std::fs::read_to_string(&path).unwrap() + &kernel);
        }
        let times = commands.each_mut().map(time);
        for (at, clock) in ["elapsed", "CPU"].into_iter().enumerate() {
            let [all, built, one] = times.map(|both| both[at]);
            let against_build = |checked: f64| format!("{checked:6.2} s, {:5.2} times as fast", built / checked);
            let (all, one) = (against_build(all), against_build(one));
            println!("{file:18} {clock:7} build {built:7.2} s   check {all}   of sm_80 alone {one}");
        }
    }
}

/// Both cold, on a program that depends on candle-kernels.
pub fn dependencies() {
    let mut project = user_of("unchecked", r#"candle-kernels = "=0.11.1""#);
    (project.target, project.cache) = (project.outside("target"), project.outside("cache"));
    project.cargo("fetch").ok();
    let [checked, built] =
        ["check", "build"].map(|verb| time(&mut project.cargo_cuda(&format!("{verb} --archs 80")))[0]);
    println!("build {built:.1} s   check {checked:.1} s   {:.1} times as fast", built / checked);
}
