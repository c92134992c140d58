//! Other projects' sources, fetched by Cargo when they are needed.

use std::path::PathBuf;

use crate::{Cuda, Project, Run, clean_command, lasting_dir, lock};

/// The unpacked source of a crate from the registry. It must not be changed.
pub fn crate_source(name: &str, version: &str) -> PathBuf {
    let folder = lasting_dir(&format!("fetch-{name}"));
    let _lock = lock(&folder.join("lock"));
    let manifest = format!(
        "[package]\nname = \"fetch\"\nedition = \"2021\"\n[lib]\npath = \"lock\"\n[workspace]\n[dependencies]\n{name} = \"={version}\"\n"
    );
    std::fs::write(folder.join("Cargo.toml"), manifest).unwrap();
    let ran = clean_command(env!("CARGO")).args(["metadata", "--format-version=1"]).current_dir(&folder).ok();
    let metadata = cargo_metadata::MetadataCommand::parse(ran.stdout).unwrap();
    let package = metadata.packages.iter().find(|package| package.name.as_str() == name).unwrap();
    package.manifest_path.parent().unwrap().into()
}

/// candle-kernels, by the Hugging Face candle contributors (MIT OR Apache-2.0).
///
/// On a machine without Cargo, `CUDA_TESTS_CANDLE` names a copy.
pub fn candle() -> PathBuf {
    std::env::var_os("CUDA_TESTS_CANDLE").map_or_else(|| crate_source("candle-kernels", "0.11.1"), PathBuf::from)
}

/// boojum-cuda, by Matter Labs (MIT OR Apache-2.0).
pub fn boojum() -> PathBuf {
    crate_source("boojum-cuda", "0.156.2")
}

/// A program that depends on `dependency`, and has no script.
pub fn user_of(name: &str, dependency: &str) -> Project {
    let mut project = Project::new("");
    (project.target, project.cache) = (lasting_dir(&format!("published-{name}")), lasting_dir("cache"));
    std::fs::remove_file(project.path("Cargo.lock")).unwrap();
    let manifest = "[package]\nname = \"demo\"\nedition = \"2021\"\n[workspace]\n[dependencies]\n";
    project.write("Cargo.toml", format!("{manifest}{dependency}\n"));
    project
}

/// A program that depends on candle-core with CUDA, and a toolkit with the libraries that it needs.
pub fn candle_user() -> Project {
    let mut project = user_of("candle", r#"candle-core = { version = "=0.11.1", features = ["cuda"] }"#);
    project.cuda = Cuda::standard_with(&["cublas", "curand"]);
    project
}

/// The same with its own copy of the kernels, in `../candle-kernels`. It prints the start of 2x + 1 for `values`.
pub fn patched_candle(values: &str) -> Project {
    let project = candle_user();
    let kernels = project.outside("candle-kernels");
    project.command("cp").arg("-a").arg(candle()).arg(&kernels).ok();
    let manifest = std::fs::read_to_string(project.path("Cargo.toml")).unwrap();
    project.write("Cargo.toml", format!("{manifest}[patch.crates-io]\ncandle-kernels.path = {kernels:?}\n"));
    let main = r#"fn main() -> candle_core::Result<()> {
        let tensor = candle_core::Tensor::new(VALUES, &candle_core::Device::new_cuda(0)?)?;
        Ok(print!("{:?}", &tensor.affine(2., 1.)?.to_vec1::<f32>()?[..2]))
    }"#;
    project.write("src/main.rs", main.replace("VALUES", values));
    project
}
