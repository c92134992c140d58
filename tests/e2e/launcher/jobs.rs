//! Cargo's job limit holds for a script that starts a thread for each file.

use cuda_tests::{Run, shell_script};

use super::{foreign, kernel};

#[test]
fn calls_run_as_many_at_once_as_cargo_allows_and_no_more() {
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
    project.cargo_cuda("build -j2").ok().says("Kernels demo/nvcc");
    let seen = std::fs::read_to_string(project.path("seen")).unwrap();
    assert_eq!(seen.lines().map(|count| count.trim().parse::<u32>().unwrap()).max(), Some(2), "{seen}");
}
