//! Build times against plain nvcc and the other ways to build CUDA, on candle-kernels. See docs/performance.md.
//!
//! Arguments name the sections to run; without any, all run.

mod bindings;
mod candle;
mod check;
mod disassembly;
mod edits;
mod floor;
mod late;
mod launcher;
mod launches;
mod no_op;
mod peers;
mod remote;
mod split;
mod tune;
mod workload;

use cuda_build_toolkit::digest::Digest;
use cuda_tests::{Headers, Project, Run, Script, Spec};
use workload::{ARCHS, Case, FATBINS, Workload, seconds};

const SECTIONS: &[(&str, fn())] = &[
    ("fatbins", fatbins),
    ("edits", edits::run),
    ("long-file", edits::long_file),
    ("one-file", one_file),
    ("bindings", bindings::run),
    ("launches", launches::run),
    ("late", late::run),
    ("check", check::run),
    ("unchecked", check::dependencies),
    ("library", peers::library),
    ("cudaforge", peers::cudaforge),
    ("candle", candle::candle),
    ("split", split::run),
    ("large-cache", large_cache),
    ("compile-time", peers::compile_time),
    ("scale", scale),
    ("matrix", matrix),
    ("launcher", launcher::run),
    ("remote-launcher", remote::launcher),
    ("remote-library", remote::library),
    ("remote-writing", remote::writing),
    ("tune", tune::small),
    ("replay", tune::example),
    ("tune-candle", tune::candle),
    ("no-op", no_op::run),
    ("disassembly", disassembly::run),
];

fn main() {
    let wanted: Vec<String> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    if let Some(unknown) = wanted.iter().find(|name| SECTIONS.iter().all(|(known, _)| known != name)) {
        eprintln!(
            "there is no section `{unknown}`; choose from: {}",
            SECTIONS.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(" ")
        );
        std::process::exit(2);
    }
    for (name, section) in SECTIONS.iter().filter(|(name, _)| wanted.is_empty() || wanted.contains(&name.to_string())) {
        println!("\n## {name}");
        section();
    }
}

fn row(case: &str, other: (&str, f64), ours: f64) {
    println!(
        "{case:24} {:10} {:7.2} s   cuda-build {ours:6.2} s   {:6.2} times as fast",
        other.0,
        other.1,
        other.1 / ours
    );
}

fn fatbins() {
    let workload = Workload::ours(&FATBINS, "compile_fatbin");
    let time_plain = |added| workload.plain_nvcc("-fatbin", &FATBINS, &workload::archs(added), &[]);
    // A shared machine's speed drifts, so nvcc is timed on both sides of the cold build, and just before the last case.
    let (before, cold) = (time_plain(false), workload.time(Case::Cold));
    let (peak, after) = (workload.peak_megabytes(), time_plain(false));
    let plain = (before + after) / 2.0;
    println!("nvcc took {before:.2} s before the cold build, and {after:.2} s after it");
    for case in Case::ALL {
        let other = if case == Case::Architecture { time_plain(true) } else { plain };
        row(case.name(), ("nvcc", other), if case == Case::Cold { cold } else { workload.time(case) });
        if case == Case::Cold {
            println!("{:24} {peak} MB", "the script's peak memory");
        }
        if case == Case::Clean {
            row("another profile", ("nvcc", plain), workload.time_release());
        }
    }
}

fn one_file() {
    let workload = Workload::ours(&["reduce.cu"], "compile_fatbin");
    row(
        "one file, cold",
        ("nvcc", workload.plain_nvcc("-fatbin", &["reduce.cu"], &ARCHS, &[])),
        workload.time(Case::Cold),
    );
}

fn scale() {
    for count in [50, 500] {
        let project = Project::new(&format!(
            r#"Build::new().dir("cuda").archs("80").compile_ptx("k"); {}"#,
            workload::PRINT_MEMORY
        ));
        for at in 0..count {
            project.write(format!("cuda/k{at}.cu"), format!("__global__ void k{at}(int* out) {{ *out = {at}; }}"));
        }
        project.cargo("build").env("CUDA_BUILD_SKIP", "1").ok();
        let per_file = || project.builds(&[("CARGO_BUILD_JOBS", "2")])[0].wall_ms as f64 / f64::from(count);
        let cold = per_file();
        let memory = workload::peak_megabytes(&project.cargo("build").ok().stderr);
        project.cargo("clean -p demo").ok();
        println!(
            "{count:3} files: {cold:.1} ms each cold, {:.2} ms each from the cache; peak memory {memory} MB",
            per_file()
        );
    }
}

fn large_cache() {
    let time = |entries: u32| {
        let script = Script::new([Spec::new().file("k.cu").archs("80").compile_ptx("k")]).with_headers(Headers::None);
        for at in 0..entries {
            let name = Digest::of(&at.to_le_bytes()).to_string();
            script.write(script.cache.join("cuda-build-v1").join(&name[..2]).join(name + ".cicc"), "entry");
        }
        let once = |value| {
            script.write("k.cu", format!("__global__ void k(int* out) {{ *out = {value}; }}"));
            seconds(|| drop(script.invoke().ok()))
        };
        (0..10).map(once).fold(f64::MAX, f64::min) * 1e3
    };
    let (empty, full) = (time(0), time(100_000));
    println!("a one-file build takes {empty:.0} ms, and {full:.0} ms beside 100,000 entries (the best of ten each)");
}

fn matrix() {
    let time = |entries: &[String]| {
        let workload = Workload::ours(&FATBINS, "compile_fatbin");
        let run = |entries: &[String]| {
            let mut command = workload.project.cargo_cuda("matrix -j2 --out-dir ../matrix");
            command.args(entries.iter().flat_map(|entry| ["--archs", entry]));
            command
        };
        // The Rust part is built beforehand, with an architecture that no entry has.
        run(&["75".to_owned()]).ok();
        seconds(|| drop(run(entries).ok()))
    };
    let singles = ARCHS.map(|arch| arch.to_string());
    let fat = [singles.join(",")];
    let (alone, all) = (time(&fat), time(&[&singles[..], &fat].concat()));
    println!(
        "the fat entry {alone:.2} s; with six single entries {all:.2} s, which is {:.2} times as much",
        all / alone
    );
}
