//! Builds that are served by another machine's, from a store 30 ms away.

use std::time::Duration;

use cuda_tests::servers::Server;
use cuda_tests::third_party::candle;
use cuda_tests::{Project, Run, Sccache, Script, Spec, cargo_cuda_path};

use crate::row;
use crate::workload::{FATBINS, seconds};

const DELAY: Duration = Duration::from_millis(30);
const WRITE: (&str, &str) = ("CUDA_BUILD_REMOTE_MODE", "write");

/// candle-kernels as it is published, for sm_80.
pub fn launcher() {
    let mut users = [Project::new(""), Project::new("")];
    users[1].cuda = users[1].cuda.moved();
    let server = Server::nginx(&users[0].outside("nginx"), false);
    let [cold, fetched] = [0, 1].map(|at| {
        let project = &users[at];
        project.write("Cargo.toml", "[package]\nname = 'demo'\nedition = '2021'\n[workspace]\n[dependencies]\ncandle-kernels.path = '../registry'");
        project.command("cp").arg("-r").arg(candle()).arg("../registry").ok();
        let build = |arguments| {
            let mut command = project.cargo_cuda(arguments);
            command.env("CARGO_CUDA_HOME", project.outside("home")).env("CUDAFORGE_THREADS", "2");
            command
        };
        // This compiles the script, and then fails before any kernel.
        build("build -p candle-kernels").env("CUDA_COMPUTE_CAP", "none").env("CUDA_BUILD_CACHE", "off").exits(101);
        let mut command = build("build -p candle-kernels --archs 80");
        command.envs(server.delayed(DELAY)).envs((at == 0).then_some(WRITE));
        seconds(|| println!("{}", command.ok().stderr.lines().find(|line| line.contains("Remote")).unwrap()))
    });
    row("from the store", ("cold", cold), fetched);
}

fn candle_script(make: impl Fn(Spec) -> cuda_tests::Call) -> Script {
    let script = Script::new([make(Spec::new().std("c++17").flag("--expt-relaxed-constexpr"))]);
    script.command("cp").arg("-r").arg(candle().join("src")).arg("src").ok();
    script
}

fn time(script: &Script, variables: &[(&str, String)], more: &[(&str, &str)]) -> f64 {
    let mut command = script.invoke();
    command.env("CUDA_BUILD_ROOT", "").env("CARGO_CUDA_PROGRAM", cargo_cuda_path());
    seconds(|| drop(command.envs(variables.iter().cloned()).envs(more.iter().copied()).ok()))
}

/// Its library's 15 files through cuda-build, for sm_80.
pub fn library() {
    let library = |spec: Spec| {
        spec.dir("src/moe")
            .dir("src/mmq_gguf")
            .file("src/mmvq_gguf.cu")
            .exclude("moe_align.cu")
            .archs("80-real")
            .compile("k")
    };
    let mut users = [candle_script(library), candle_script(library)];
    users[1].cuda = users[1].cuda.moved();
    let server = Server::minio(&users[0].outside("minio"));
    let store = server.delayed(DELAY);
    let (cold, fetched) = (time(&users[0], &store, &[WRITE]), time(&users[1], &store, &[]));
    row("from the store", ("cold", cold), fetched);

    let own = [
        ("SCCACHE_BUCKET", "kernels".to_owned()),
        ("SCCACHE_REGION", "us-east-1".to_owned()),
        ("SCCACHE_ENDPOINT", store[1].1.clone()),
    ];
    let [_, theirs] = users.each_ref().map(|user| {
        let sccache = Sccache::start_with(user, &[&store[..], &own].concat());
        let seconds = time(
            user.clean(),
            &sccache.variables,
            &[("CUDA_BUILD_WRAPPER", &sccache.program), ("CUDA_BUILD_CACHE", "off"), ("CUDA_BUILD_REMOTE", "")],
        );
        println!("sccache had {} hits", sccache.hits());
        seconds
    });
    row("", ("sccache", theirs), fetched);
}

/// The cost of writing, on the six fatbins.
pub fn writing() {
    let script = || {
        candle_script(|spec| {
            spec.files(FATBINS.map(|file| format!("src/{file}"))).archs("80,86,89,90,100,120").compile_fatbin("k")
        })
    };
    let (before, writer) = (time(&script(), &[], &[]), script());
    let server = Server::nginx(&writer.outside("nginx"), false);
    let (writing, after) = (time(&writer, &server.delayed(DELAY), &[WRITE]), time(&script(), &[], &[]));
    println!("with no store {before:.2} s before, and {after:.2} s after");
    row("writing to the store", ("no store", (before + after) / 2.0), writing);
}
