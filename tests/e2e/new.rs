//! `cargo cuda new`

use std::fs;
use std::path::PathBuf;

use cuda_tests::{GpuStep, Project, Run, actionlint, export_for_gpu, local_gpu, passes_on_gpu, repository};

fn read(path: PathBuf) -> String {
    fs::read_to_string(path).unwrap()
}

#[test]
fn a_crate_takes_cuda_build_from_this_checkout_or_from_a_url() {
    let project = Project::new("");
    project.cargo_cuda("new").arg(project.outside("two words")).args(["--name", "one"]).ok().says("--git URL");
    let manifest = read(project.outside("two words/Cargo.toml"));
    assert!(manifest.contains(&format!("path = {:?}", repository().join("cuda-build"))), "{manifest}");
    assert!(manifest.contains("name = \"one\"") && project.outside("two words/.gitignore").is_file());

    let url = "https://example.org/it's: #1";
    let given = url.replace("//", "//me:secret@");
    project.cargo_cuda("new ../remote --git").arg(given).ok().never_says("warning").never_says("secret");
    assert!(read(project.outside("remote/Cargo.toml")).contains(&format!("git = {url:?}")));
    for folder in ["two words", "remote"] {
        actionlint(&read(project.outside(folder).join(".github/workflows/cuda.yml")));
    }
}

#[test]
fn nothing_is_overwritten_and_a_refusal_leaves_nothing() {
    let project = Project::new("");
    project.write("../used/build.rs", "mine").write("../file", "mine");
    project.cargo_cuda("new ../used").exits(2).says("is not an empty folder");
    project.cargo_cuda("new ../file").exits(2).says("is not an empty folder");
    assert_eq!([read(project.outside("used/build.rs")), read(project.outside("file"))], ["mine"; 2]);
    assert_eq!(project.outside("used").read_dir().unwrap().count(), 1);

    project.cargo_cuda("new ../1st").exits(2).says("cannot start with a digit").says("--name");
    project.cargo_cuda("new ../scp --git git@example.org:cuda").exits(2).says("ssh://");
    assert!(!project.outside("1st").exists() && !project.outside("scp").exists());
}

#[test]
fn an_empty_folder_in_a_workspace_becomes_a_member() {
    let project = Project::new("");
    project.package("", "demo", "[workspace]\n[workspace.lints.rust]\nunused = \"deny\"", "");
    fs::create_dir(project.path("member")).unwrap();
    project.cargo_cuda("new .").current_dir(project.path("member")).ok().says("joined the workspace");
    let metadata = project.cargo("metadata --format-version 1 --no-deps").ok().stdout;
    let metadata: cargo_metadata::Metadata = serde_json::from_str(&metadata).unwrap();
    let member = metadata.packages.iter().find(|package| *package.name == "member").unwrap();
    assert_eq!(Vec::from_iter(member.dependencies.iter().map(|it| &*it.name)), ["cudarc", "cuda-build"]);
}

/// A new crate, with the versions that the example has locked.
fn new_crate(flags: &str) -> Project {
    let mut project = Project::example();
    project.root = project.outside("fresh");
    project.cargo_cuda(&format!("new fresh {flags}")).current_dir(project.outside("")).ok();
    fs::copy(repository().join("example-workspace/Cargo.lock"), project.path("Cargo.lock")).unwrap();
    project
}

fn builds_and_tests(step: GpuStep) {
    let project = new_crate("");
    let arch = local_gpu().map_or("90".to_owned(), |arch| arch.number().to_string());
    let verb = |arguments: &str| project.cargo_cuda(&format!("{arguments} --archs {arch}"));
    let tested = verb("test").ok();
    if local_gpu().is_some() {
        tested.says("1 passed");
    } else {
        tested.says("ignored, no GPU").says("0 passed");
        verb("test").args(["--", "--include-ignored"]).exits(101).says("no NVIDIA driver");
        verb("run").exits(1).says("no NVIDIA driver").never_says("panicked");
    }
    verb("build").ok().never_says("-->");
    step("new-crate", &project.binary("fresh"));
    project.cargo("fmt --check").ok();

    let kernel = read(project.path("cuda/saxpy.cu"));
    project.write("cuda/saxpy.cu", kernel.replace("unsigned count", "size_t count"));
    verb("build").exits(101).says("mismatched types");
}

#[test]
fn a_new_crate_builds_at_once_and_its_launch_is_typed() {
    builds_and_tests(export_for_gpu);
}

#[test]
#[cfg_attr(not(gpu), ignore = "needs a GPU")]
fn on_a_gpu_a_new_crate_computes_the_right_answers() {
    builds_and_tests(passes_on_gpu);
}

#[test]
fn a_new_library_leaves_cudarcs_features_to_its_user_and_builds_on_docs_rs() {
    let project = new_crate("--lib");
    let arch = local_gpu().map_or(90, |arch| arch.number());
    let passed = format!("{} passed", 1 + usize::from(local_gpu().is_some()));
    project.cargo_cuda(&format!("test --lib --archs {arch}")).ok().says(&passed).never_says("-->");
    project.cargo("fmt --check").ok();
    let metadata: cargo_metadata::Metadata =
        serde_json::from_str(&project.cargo("metadata --format-version 1 --no-deps").ok().stdout).unwrap();
    let package = &metadata.packages[0];
    let of_users = package.dependencies.iter().find(|it| it.name == "cudarc" && it.optional).unwrap();
    assert_eq!(
        (&of_users.features[..], of_users.uses_default_features),
        (&["std".to_owned(), "driver".to_owned()][..], false)
    );
    assert!(package.dependencies.iter().any(|it| it.name == "cuda-build" && !it.req.comparators.is_empty()));
    project.cargo("package --list --allow-dirty").ok().says("bindings.json").says("cuda/saxpy.cu");

    let features: Vec<String> = serde_json::from_value(package.metadata["docs"]["rs"]["features"].clone()).unwrap();
    let mut doc = project.cargo(&format!("doc --no-deps --features {}", features.join(",")));
    doc.env("DOCS_RS", "1").env("CUDA_PATH", "/nowhere").ok().never_says("-->");
    assert!(project.target.join("doc/fresh/struct.Gpu.html").is_file());
}
