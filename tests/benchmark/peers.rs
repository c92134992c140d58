//! The same work, done by `cc`, sccache and cudaforge.

use cuda_tests::{Project, Run, Sccache, repository};

use crate::row;
use crate::workload::{Case, FATBINS, FLAGS, HOST_FLAGS, LIBRARY, OUR_FLAGS, Workload, manifest, paths, seconds};

const CUDAFORGE: &str = "cudaforge = \"=0.1.6\"";

/// The start of a peer's script: it reruns when ours would.
const PRELUDE: &str = r#"println!("cargo:rerun-if-changed=cuda");
    println!("cargo:rerun-if-env-changed=CUDA_ARCHS");
    println!("cargo:rerun-if-env-changed=CUDA_BUILD_SKIP");
    if std::env::var_os("CUDA_BUILD_SKIP").is_some() { return }"#;

pub fn library() {
    let ours = Workload::ours(&LIBRARY, "compile");
    // cc turns rdc on at two files, so each file gets a build, and a thread, of its own.
    let script = format!(
        r#"{PRELUDE}
        std::thread::scope(|scope| for (file, name) in {:?}.into_iter().zip(["a", "b"]) {{
            scope.spawn(move || {{
                let mut build = cc::Build::new();
                build.cuda(true).cudart("none").debug(false).warnings(false).file(file);
                let gencodes = std::env::var("GENCODES").unwrap();
                {FLAGS:?}.into_iter().chain({HOST_FLAGS:?}).chain(gencodes.split(' ')).for_each(|flag| _ = build.flag(flag));
                build.compile(name);
            }});
        }})"#,
        paths(&LIBRARY)
    );
    let cc = Workload::new(&script, Some("cc = { version = \"1\", features = [\"parallel\"] }"));
    let sccache = Sccache::start(&ours.project);
    println!("{}", sccache.command("--version").ok().stdout.trim());
    let mut plain = 0.0;
    for case in Case::ALL {
        let (own, archs) = (ours.time(case), &ours.archs[usize::from(case == Case::Architecture)]);
        if matches!(case, Case::Cold | Case::Architecture) {
            plain = ours.plain_nvcc("-c", &LIBRARY, archs, &[]);
        }
        row(case.name(), ("nvcc", plain), own);
        row("", ("cc", cc.time(case)), own);
        row("", ("sccache", ours.plain_nvcc("-c", &LIBRARY, archs, &sccache.launcher())), own);
    }
    println!("sccache had {} hits", sccache.hits());
}

/// cudaforge builds one architecture and no fatbins, so here the six files are PTX.
pub fn cudaforge() {
    let (ptx, library) = (paths(&FATBINS), paths(&LIBRARY));
    let our_script = format!(
        r#"let mut build = Build::new();
        build{OUR_FLAGS}.per_thread_default_stream(true);
        build.clone().files({ptx:?}).compile_ptx("ptx");
        build.files({library:?}).compile("k")"#
    );
    let their_script = format!(
        r#"{PRELUDE}
        let arch = std::env::var("CUDA_ARCHS").unwrap().parse().unwrap();
        let builder = || cudaforge::KernelBuilder::new().compute_cap(arch).thread_percentage(1.0).max_threads(2).watch(["cuda"]).args({FLAGS:?});
        builder().source_files({ptx:?}).build_ptx().unwrap();
        builder().source_files({library:?}).args({HOST_FLAGS:?}).build_lib(std::env::var("OUT_DIR").unwrap() + "/libk.a").unwrap()"#
    );
    let [ours, theirs] = [Workload::new(&our_script, None), Workload::new(&their_script, Some(CUDAFORGE))]
        .map(|workload| Workload { archs: [vec![80], vec![86]], ..workload });
    for case in Case::ALL {
        row(case.name(), ("cudaforge", theirs.time(case)), ours.time(case));
    }
}

pub fn compile_time() {
    let projects = [CUDAFORGE, &format!("cuda-build.path = {:?}", repository().join("cuda-build"))].map(|dependency| {
        let project = Project::new("");
        project.write("Cargo.toml", manifest(dependency)).write("build.rs", "fn main() {}").cargo("fetch").ok();
        project
    });
    // They take turns, since a shared machine's speed drifts.
    let mut best = [f64::MAX; 2];
    for round in 0..3 {
        for (project, best) in projects.iter().zip(&mut best) {
            let target = project.outside(format!("target-{round}"));
            *best = best.min(seconds(|| drop(project.cargo("build -j2").env("CARGO_TARGET_DIR", target).ok())));
        }
    }
    let [theirs, ours] = best;
    println!(
        "cudaforge {theirs:.2} s, cuda-build {ours:.2} s, which is {:.2} of it (the best of three each)",
        ours / theirs
    );
}
