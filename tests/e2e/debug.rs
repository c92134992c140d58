//! `cargo cuda debug` where there is no GPU: the real cuda-gdb on host code.

use cuda_tests::{Cuda, Project, Run};

const PROGRAM: &str = r#"
fn main() {
    let args = Vec::from_iter(std::env::args().skip(1));
    println!("via [{}] with {args:?}", std::env::var("VIA").unwrap_or_default());
    match args[0].as_str() {
        "crash" => unsafe { (8 as *mut u8).write_volatile(1) },
        "hang" => loop { std::hint::spin_loop() },
        _ => {}
    }
}
#[test] fn first() {}
#[test] fn second() { std::process::abort() }
"#;

#[test]
#[ignore = "slow: installs cuda-gdb, and compiles cuda-build in another folder"]
fn the_real_debugger_gets_a_build_of_its_own() {
    let cuda = Cuda::conda("13.2", &["gdb"]);
    let project = Project::new(r#"Build::new().file("k.cu").archs("80").compile_fatbin("k")"#);
    project.write("k.cu", "__global__ void k(int* p) { *p = 1; }").write("src/main.rs", PROGRAM);
    project.write("tests/other.rs", "#[test] fn third() {}");
    project.write(".cargo/config.toml", "[target.'cfg(unix)']\nrunner = ['env', \"VIA=it's\"]\n");
    let debug = |arguments: &str| {
        let mut command = project.cargo_cuda(&format!("debug {arguments}"));
        command.env("CARGO_CUDA_CUDA_GDB", cuda.root.join("bin/cuda-gdb")).env("CUDA_VISIBLE_DEVICES", "-1");
        command
    };
    let normal = project.builds(&[]);

    let ran = debug("--batch -- fine").args(["a b", "$HOME `id` *"]).exits(3);
    ran.says(r#"via [it's] with ["fine", "a b", "$HOME `id` *"]"#).says("no kernel was debugged");
    project.cargo("build").ok().never_says("Compiling");
    let is_debug = |path: &std::path::Path| {
        cuda.tool("cuobjdump").arg("-ptx").arg(path).ok().stdout.contains(".target sm_80, debug")
    };
    let files = walkdir::WalkDir::new(project.target.join("cuda/debug")).into_iter().flatten();
    assert!(files.into_iter().any(|file| file.file_name() == "k.fatbin" && is_debug(file.path())));
    assert!(!is_debug(&normal[0].files[0]));

    debug("--batch -- crash").exits(4).says("received SIGSEGV").says("host backtrace").says("at src/main.rs:6");
    debug("--batch --timeout 4 -- hang").exits(4).says("timed out after 4 s");
    debug("--batch second").exits(4).says("SIGABRT").says("demo::second");
    debug("--batch --tests").exits(2).says("demo (bin demo), demo (test other)");
    debug("--batch absent").exits(3).says("no test or program");
    debug("--ex").args(["break demo::main", "--ex", "run", "--", "fine"]).ok().says("Breakpoint 1, demo::main");
    project.cargo("clean --workspace --offline --target-dir").arg(project.target.join("cuda/debug")).ok();
}
