//! One folder with everything that the suite runs, and the recordings that it makes.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use cuda_tests::{Project, Ran, Run, cargo_cuda_path, lasting_dir, repository};

/// This program's name in a bundle.
const SUITE: &str = "gpu-suite";
/// The packing machine's folders, each with what recordings say instead.
const FOLDERS: &str = "folders.json";

pub struct Bundle {
    pub root: PathBuf,
    /// The toolkit, if the bundle was packed just now.
    cuda: Option<PathBuf>,
}

/// The bundle that this program is part of, or else a new one.
pub fn get() -> &'static Bundle {
    static BUNDLE: OnceLock<Bundle> = OnceLock::new();
    let program = std::env::current_exe().unwrap();
    cuda_tests::require_gpu();
    BUNDLE.get_or_init(|| match program.ends_with(SUITE) {
        true => Bundle { root: program.parent().unwrap().to_owned(), cuda: None },
        false => Bundle { root: pack(), cuda: Some(cuda_tests::Cuda::conda("13.2", &["gdb"]).root) },
    })
}

/// Builds everything, for the architectures in `CUDA_ARCHS` or else the default ones.
pub fn pack() -> PathBuf {
    fs::remove_dir_all(lasting_dir(SUITE)).unwrap();
    let (root, project) = (lasting_dir(SUITE), Project::example());
    let archs = std::env::var("CUDA_ARCHS").unwrap_or_default();
    let take = |arguments: &str, debug: &str, name: &str| {
        let mut cargo = project.cargo(&format!("{arguments} --message-format=json-render-diagnostics"));
        let messages =
            cargo.env("CUDA_ARCHS", &archs).env("CUDA_BUILD_DEBUG", debug).ok().messages("compiler-artifact");
        let is_it = |message: &&serde_json::Value| message["profile"]["test"] == arguments.starts_with("test");
        let program = messages.iter().filter(is_it).find_map(|message| message["executable"].as_str());
        fs::copy(program.unwrap(), root.join(name)).unwrap();
    };
    take("build -p app", "", "app");
    take("build -p nested", "", "nested");
    take("build -p faults", "", "faults-lines");
    take("test -p faults --test cases --no-run", "", "cases");
    take("build -p faults", "full", "faults-debug");

    let arch = archs.split([',', ';', ' ']).next().filter(|arch| arch.starts_with(char::is_numeric));
    let mut nvcc = project.cuda.tool("nvcc");
    nvcc.args(["-lineinfo", "-O1", "-Xcompiler=-g1", "-arch"])
        .arg(arch.map_or("all-major".into(), |arch| format!("sm_{arch}")));
    nvcc.arg("-L").arg(project.cuda.root.join("lib")).arg(repository().join("tests/gpu/oddities.cu"));
    nvcc.arg("-o").arg(root.join("oddities")).ok();

    fs::copy(cargo_cuda_path(), root.join("cargo-cuda")).unwrap();
    fs::copy(std::env::current_exe().unwrap(), root.join(SUITE)).unwrap();
    let sources = ["faults/cuda", "faults/src"].map(|folder| fs::read_dir(project.path(folder)).unwrap());
    for source in sources.into_iter().flatten().map(|entry| entry.unwrap().path()) {
        let copy = root.join(source.strip_prefix(&project.root).unwrap());
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        fs::copy(source, copy).unwrap();
    }

    let metadata =
        cargo_metadata::MetadataCommand::parse(project.cargo("metadata --format-version=1").ok().stdout).unwrap();
    let registries = metadata.packages.iter().filter(|package| package.source.is_some());
    let registry = registries.filter_map(|package| package.manifest_path.ancestors().nth(2)).next().unwrap();
    let folders = [
        (project.target.as_path(), "/build/target"),
        (&project.cache, "/build/cache"),
        (repository(), "/build/checkout"),
        (&project.cuda.root, "/opt/cuda"),
        (registry.as_std_path(), "/build/cargo/registry/src/index"),
    ];
    fs::write(root.join(FOLDERS), serde_json::to_string(&folders).unwrap()).unwrap();
    root
}

impl Bundle {
    /// `cargo cuda` in the bundle, with `arguments` split at spaces and its results as JSON.
    pub fn command(&self, verb: &str, arguments: &str) -> Command {
        let mut command = Command::new(self.root.join("cargo-cuda"));
        command.current_dir(&self.root).envs(self.cuda.iter().map(|root| ("CUDA_PATH", root)));
        command.args([verb, "--message-format=json"]);
        if verb == "sanitize" {
            command.arg("--log-dir=logs");
        }
        command.args(arguments.split_whitespace());
        command
    }

    /// Saves the raw reports of the one run in `ran`.
    pub fn record_run(&self, name: &str, ran: &Ran) {
        let Some(run) = ran.messages("sanitize-run").pop() else { return };
        for (kind, path) in ["log", "xml"].into_iter().filter_map(|kind| Some((kind, run[kind].as_str()?))) {
            self.record(&format!("compute-sanitizer/{name}.{kind}"), path.as_ref());
        }
    }

    /// Saves a copy of `file` below `recordings`, without the folders of either machine.
    pub fn record(&self, name: &str, file: &Path) {
        let folders: Vec<(String, String)> =
            serde_json::from_slice(&fs::read(self.root.join(FOLDERS)).unwrap()).unwrap();
        let text = fs::read_to_string(file).unwrap().replace(self.root.to_str().unwrap(), "/bundle");
        let text = folders.iter().fold(text, |text, (real, instead)| text.replace(real, instead));
        let path = self.root.join("recordings").join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
}
