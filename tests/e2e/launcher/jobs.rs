//! Cargo's job limit holds for a script that starts a thread for each file.

use std::process::Command;

use cuda_tests::{Project, Run, cargo_cuda_path, program, shell_script};

use super::{foreign, kernel};

/// The most compilers that run at once when `build` builds such a script.
fn most_at_once(build: fn(&Project) -> Command) -> Option<u32> {
    let script = r#"std::thread::scope(|scope| for n in 0..5 {
        scope.spawn(move || nvcc(&format!("-ptx -ccbin ./g++ -DN={n} k.cu -o OUT/{n}.ptx")));
    })"#;
    let project = foreign(script);
    project.write("k.cu", kernel("k", "N")).write("running/.keep", "");
    // Each compilation notes how many are under way. The first waits for a second, so that two are seen to overlap.
    let body = format!(
        r#"case "$*" in *k.cu*-dI*) cd {root}; touch running/$$
           i=0; while [ ! -e seen ] && [ $(ls running | wc -l) -lt 2 ] && [ $i -lt 6000 ]; do sleep 0.01; i=$((i+1)); done
           ls running | wc -l >> seen; sleep 0.1; g++ "$@"; code=$?; rm running/$$; exit $code;; esac; exec g++ "$@""#,
        root = project.root.display()
    );
    shell_script(&project.path("g++"), &body);
    build(&project).ok().says("Kernels demo/nvcc");
    let seen = std::fs::read_to_string(project.path("seen")).unwrap();
    seen.lines().map(|count| count.trim().parse().unwrap()).max()
}

#[test]
fn calls_run_as_many_at_once_as_cargo_allows_and_no_more() {
    assert_eq!(most_at_once(|project| project.cargo_cuda("build -j2")), Some(2));
}

#[test]
fn a_make_that_starts_cargo_does_not_lift_the_limit() {
    let under_make = |project: &Project| {
        let mut make = project
            .write("Makefile", format!("all:\n\t+'{}' build -j8\n", cargo_cuda_path().display()))
            .command(program("make"));
        make.arg("-j2").env_remove("CARGO_MAKEFLAGS");
        make
    };
    assert_eq!(most_at_once(under_make), Some(2));
}
