//! A call of a library that is loaded late, against an ordinary one.

use cuda_build::Cudart;
use cuda_tests::{Project, Run, Spec};

const MAIN: &str = r#"use demo as _;
    extern "C" { fn cudaRuntimeGetVersion(version: *mut i32) -> i32; }
    fn main() {
        let once = |_| {
            let start = std::time::Instant::now();
            (0..10_000_000).for_each(|_| assert_eq!(unsafe { cudaRuntimeGetVersion(&mut 0) }, 0));
            start.elapsed().as_secs_f64() * 100.0
        };
        print!("{}", (0..20).map(once).fold(f64::MAX, f64::min));
    }"#;

pub fn run() {
    let project = Project::prebuilt(&[Spec::new().cudart(Cudart::None).link("cudart").compile("k")]);
    project.write("src/main.rs", MAIN);
    let time = |load| project.cargo("run --release").env("CUDA_BUILD_LOAD", load).ok().stdout.parse::<f64>().unwrap();
    let [start, late] = ["start", "late"].map(time);
    println!(
        "a call takes {start:.2} ns, and {late:.2} ns when late: {:.2} ns more, or {:.2} times",
        late - start,
        late / start
    );
}
