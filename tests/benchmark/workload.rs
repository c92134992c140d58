//! A copy of candle's kernels in a scratch crate, and the changes that are timed on it.

use std::process::Command;
use std::sync::Mutex;
use std::time::Instant;

use cuda_tests::{Project, Run, third_party};

pub const FATBINS: [&str; 6] = ["affine.cu", "cast.cu", "fill.cu", "reduce.cu", "sort.cu", "ternary.cu"];
pub const LIBRARY: [&str; 2] = ["moe/moe_gguf.cu", "mmq_gguf/mmq_quantize.cu"];
pub const ARCHS: [u32; 6] = [80, 86, 89, 90, 100, 120];

/// What cuda-build passes by itself, and the two flags that candle needs.
pub const FLAGS: [&str; 4] = ["-lineinfo", "-Xptxas=-v", "-std=c++17", "--expt-relaxed-constexpr"];
pub const HOST_FLAGS: [&str; 2] = ["-O3", "-Xcompiler=-g1,-fPIC,-ffunction-sections,-fdata-sections"];
pub const OUR_FLAGS: &str = r#".std("c++17").flag("--expt-relaxed-constexpr")"#;

pub const PRINT_MEMORY: &str = r#"let status = std::fs::read_to_string("/proc/self/status").unwrap();
    println!("cargo:warning={}", status.lines().find(|line| line.starts_with("VmHWM")).unwrap())"#;

pub fn peak_megabytes(warnings: &str) -> u64 {
    warnings.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap().parse::<u64>().unwrap() * 1024
        / 1_000_000
}

pub fn seconds(work: impl FnOnce()) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64()
}

/// The processor time of the children that have ended, in seconds. Linux counts it in hundredths.
fn processor_time() -> f64 {
    let status = std::fs::read_to_string("/proc/self/stat").unwrap();
    let fields = status.rsplit_once(") ").unwrap().1.split(' ').skip(13).take(2);
    fields.map(|ticks| ticks.parse::<f64>().unwrap() / 100.0).sum()
}

/// Wall time and processor time.
pub fn time(command: &mut Command) -> [f64; 2] {
    let before = processor_time();
    [seconds(|| drop(command.ok())), processor_time() - before]
}

pub fn archs(with_103: bool) -> Vec<u32> {
    let mut archs: Vec<u32> = ARCHS.into_iter().chain(with_103.then_some(103)).collect();
    archs.sort_unstable();
    archs
}

/// Machine code for each, and PTX for the last, as cuda-build makes of a plain list.
pub fn gencodes(archs: &[u32]) -> Vec<String> {
    let images = archs.iter().map(|arch| ("sm", arch)).chain(archs.last().map(|arch| ("compute", arch)));
    images.map(|(kind, arch)| format!("-gencode=arch=compute_{arch},code={kind}_{arch}")).collect()
}

/// The cases are run in this order, each on what the one before left.
#[derive(Clone, Copy, PartialEq)]
pub enum Case {
    Cold,
    Clean,
    Comment,
    Architecture,
}

impl Case {
    pub const ALL: [Self; 4] = [Self::Cold, Self::Clean, Self::Comment, Self::Architecture];

    pub fn name(self) -> &'static str {
        match self {
            Self::Cold => "cold",
            Self::Clean => "after cargo clean -p",
            Self::Comment => "a comment in headers",
            Self::Architecture => "another architecture",
        }
    }
}

pub struct Workload {
    pub project: Project,
    /// The architectures before and in [`Case::Architecture`].
    pub archs: [Vec<u32>; 2],
}

impl Workload {
    /// A crate with this build script, and `dependency` in place of cuda-build if one is given.
    /// The script and its dependencies are compiled beforehand, and must do nothing under `CUDA_BUILD_SKIP`.
    pub fn new(script: &str, dependency: Option<&str>) -> Self {
        let project = Project::new(script);
        if let Some(dependency) = dependency {
            project.write("Cargo.toml", manifest(dependency)).write("build.rs", format!("fn main() {{ {script}; }}"));
        }
        project.command("cp").arg("-r").arg(third_party::candle().join("src")).arg("cuda").ok();
        let workload = Self { project, archs: [archs(false), archs(true)] };
        workload.cargo("build", Case::Cold).env("CUDA_BUILD_SKIP", "1").ok();
        workload
    }

    pub fn ours(files: &[&str], method: &str) -> Self {
        Self::new(&format!(r#"Build::new().files({:?}){OUR_FLAGS}.{method}("k"); {PRINT_MEMORY}"#, paths(files)), None)
    }

    fn cargo(&self, arguments: &str, case: Case) -> Command {
        let archs = &self.archs[usize::from(case == Case::Architecture)];
        let mut cargo = self.project.cargo(&format!("{arguments} -j2"));
        cargo.env("CUDA_ARCHS", archs.iter().map(u32::to_string).collect::<Vec<_>>().join(","));
        cargo.env("GENCODES", gencodes(archs).join(" ")).env("NVCC", self.project.cuda.root.join("bin/nvcc"));
        cargo
    }

    /// Makes the case's change to the sources, if it has one.
    pub fn prepare(&self, case: Case) {
        let headers =
            walkdir::WalkDir::new(self.project.path("cuda")).into_iter().flatten().map(walkdir::DirEntry::into_path);
        for header in
            headers.filter(|path| case == Case::Comment && path.extension().is_some_and(|extension| extension == "cuh"))
        {
            self.project.write(&header, [std::fs::read(&header).unwrap(), b"\n// A comment.\n".to_vec()].concat());
        }
    }

    /// The whole of `cargo build`, after the case's change.
    pub fn time(&self, case: Case) -> f64 {
        self.prepare(case);
        if case == Case::Clean {
            self.project.cargo("clean -p demo").ok();
        }
        seconds(|| drop(self.cargo("build", case).ok()))
    }

    /// The first release build, with the build script compiled beforehand.
    pub fn time_release(&self) -> f64 {
        self.cargo("build --release", Case::Clean).env("CUDA_BUILD_SKIP", "1").ok();
        seconds(|| drop(self.cargo("build --release", Case::Clean).ok()))
    }

    /// Of the last run of the script, whose warnings Cargo replays.
    pub fn peak_megabytes(&self) -> u64 {
        peak_megabytes(&self.cargo("build", Case::Cold).ok().stderr)
    }

    pub fn plain_nvcc(&self, mode: &str, files: &[&str], archs: &[u32], launcher: &[String]) -> f64 {
        plain_nvcc(&self.project, mode, files, archs, launcher)
    }
}

/// One nvcc call per file, two at a time, largest first. `launcher` is a wrapper's command line.
pub fn plain_nvcc(project: &Project, mode: &str, files: &[&str], archs: &[u32], launcher: &[String]) -> f64 {
    let mut queue: Vec<_> = paths(files).iter().map(|path| project.path(path)).collect();
    queue.sort_by_key(|path| path.metadata().unwrap().len());
    let queue = Mutex::new(queue);
    let next = || queue.lock().unwrap().pop();
    let work = || {
        while let Some(source) = next() {
            let mut nvcc = project.command("env");
            nvcc.args(launcher).arg(project.cuda.root.join("bin/nvcc")).arg(mode).args(FLAGS).args(gencodes(archs));
            nvcc.args(HOST_FLAGS.iter().filter(|_| mode == "-c"))
                .arg(&source)
                .arg("-o")
                .arg(source.with_extension("o"))
                .ok();
        }
    };
    seconds(|| std::thread::scope(|scope| (0..2).for_each(|_| _ = scope.spawn(work))))
}

pub fn paths(files: &[&str]) -> Vec<String> {
    files.iter().map(|file| format!("cuda/{file}")).collect()
}

pub fn manifest(build_dependency: &str) -> String {
    format!("[package]\nname = \"demo\"\nedition = \"2021\"\n[workspace]\n[build-dependencies]\n{build_dependency}\n")
}
