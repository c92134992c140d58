//! The crates can be published, and do their jobs away from this checkout.

mod registry;
mod release;

use std::path::Path;
use std::process::Command;

use cuda_tests::{Headers, Project, Run, cargo_cuda_path, conda_package, lasting_dir, repository};

use crate::launcher::{EMBEDS_PTX, PRINTS_PTX, foreign};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Installs the subcommand from `source`. It must make a crate whose manifest holds `origin`, build that with a toolkit
/// which it installs, and serve a script that calls nvcc. Then the manual's command must give the API documentation.
fn does_its_jobs(project: &Project, source: &[&str], origin: &str) {
    let root = project.outside("installed");
    let mut install = project.cargo("install --locked --debug --root");
    install.arg(&root).args(source).env("CARGO_TARGET_DIR", lasting_dir("install")).ok();
    let as_installed = |mut command: Command| {
        command.env("PATH", format!("{}/bin:{}", root.display(), std::env::var("PATH").unwrap()));
        command.env_remove("CUDA_PATH").env("CARGO_CUDA_HOME", project.outside("home"));
        command
    };

    as_installed(project.cargo("cuda new ../fresh")).ok();
    let fresh = project.outside("fresh");
    let manifest = std::fs::read_to_string(fresh.join("Cargo.toml")).unwrap();
    assert!(manifest.contains(origin), "{manifest}");
    as_installed(project.cargo("cuda build --setup --archs 90")).current_dir(&fresh).ok().says("saxpy");

    let other = foreign(EMBEDS_PTX);
    as_installed(other.write("src/main.rs", PRINTS_PTX).cargo("cuda run")).ok().says("1001");

    let page = std::fs::read_to_string(repository().join("docs/write.md")).unwrap();
    let section = page.split_once("## The API documentation").unwrap().1;
    let commands = section.split_once("```sh\n").unwrap().1.split_once("```").unwrap().0;
    project.command("sh").args(["-ec", commands]).env("BROWSER", "true").current_dir(&fresh).ok();
    assert!(fresh.join("target/doc/cuda_build/struct.Build.html").is_file());
}

#[test]
#[ignore = "slow: compiles the libraries from their packages"]
fn each_library_is_a_whole_package() {
    let (project, target) = (Project::new(""), lasting_dir("package"));
    let mut package = project.cargo(
        "package --workspace --exclude cuda-tests --exclude cuda-windows-tests --exclude cargo-cuda --all-features",
    );
    let ran = package.arg("--allow-dirty").current_dir(repository()).env("CARGO_TARGET_DIR", &target).ok();
    ran.never_says("no description").never_says("no license");
    for name in ["cuda-build-formats", "cuda-build-toolkit", "cuda-build-engine", "cuda-build"] {
        let read = |file| std::fs::read_to_string(target.join(format!("package/{name}-{VERSION}/{file}"))).unwrap();
        assert!(read("README.md").starts_with(&format!("# {name}\n")));
        assert!(read("LICENSE-MIT").contains("MIT License") && read("LICENSE-APACHE").contains("Apache License"));
    }
}

#[test]
#[ignore = "slow: compiles all the crates from a registry"]
fn published_crates_work_with_the_subcommand_under_another_name() {
    let (project, index) = (Project::new(""), registry::start());
    let copy = project.outside("copy");
    std::fs::create_dir(&copy).unwrap();
    let parts = ["Cargo.toml", "Cargo.lock", "cuda-build", "cargo-cuda", "tests"];
    project.command("cp").arg("-rL").args(parts).arg(&copy).current_dir(repository()).ok();
    let edit = |file: &str, from: &str, to: &str| {
        let text = std::fs::read_to_string(copy.join(file)).unwrap();
        project.write(copy.join(file), text.replace(from, to));
    };
    edit("cargo-cuda/Cargo.toml", "[package]\nname = \"cargo-cuda\"", "[package]\nname = \"cuda-build-cli\"");
    edit("tests/Cargo.toml", "cargo-cuda = { ", "cargo-cuda = { package = \"cuda-build-cli\", ");
    edit("Cargo.toml", "{ path = \"cuda-build", "{ registry = \"local\", path = \"cuda-build");

    let mut publish = project.cargo("publish --workspace --registry local --no-verify");
    publish.env("CARGO_REGISTRIES_LOCAL_INDEX", &index).env("CARGO_REGISTRIES_LOCAL_TOKEN", "unchecked");
    publish.env("CARGO_TARGET_DIR", project.outside("packaged")).current_dir(&copy).ok();
    let origin = format!("version = \"{VERSION}\", registry-index = \"{index}\"");
    does_its_jobs(&project, &["--index", &index, "cuda-build-cli"], &origin);
}

#[test]
#[ignore = "slow: compiles all the crates from the last commit"]
fn a_git_url_works() {
    let (project, url) = (Project::new(""), format!("file://{}", repository().display()));
    let commit = project.command("git").args(["rev-parse", "HEAD"]).current_dir(repository()).ok().stdout;
    does_its_jobs(&project, &["--git", &url, "cargo-cuda"], &format!("git = {url:?}, rev = {:?}", commit.trim()));
}

#[test]
fn the_manuals_prebuilt_fatbins_need_no_toolkit() {
    let page = std::fs::read_to_string(repository().join("docs/ship.md")).unwrap();
    let section = page.split_once("## Prebuilt fatbins").unwrap().1;
    let blocks = Vec::from_iter(section.split("```").skip(1).step_by(2).map(|it| it.split_once('\n').unwrap().1));
    let project = Project::new("").with_headers(Headers::None);
    let manifest =
        std::fs::read_to_string(project.path("Cargo.toml")).unwrap().replacen(" }", ", optional = true }", 1);
    project.write("Cargo.toml", manifest + "[features]\ncompile = [\"dep:cuda-build\"]\n");
    project
        .write("build.rs", blocks[0])
        .write("src/lib.rs", blocks[1])
        .write("cuda/saxpy.cu", "__global__ void k() {}");
    project.write("src/main.rs", "fn main() { std::fs::write(\"embedded.fatbin\", demo::SAXPY).unwrap() }");

    cuda_build_toolkit::files::link(&cargo_cuda_path(), &project.outside("bin/cargo-cuda")).unwrap();
    let path = format!("{}:{}", project.outside("bin").display(), cuda_tests::path_with(&["jq"]));
    project.command("sh").args(["-ec", blocks[2]]).env("PATH", path).ok();
    project.cargo("run").env("CUDA_PATH", "/nowhere").ok();
    assert_eq!(project.cuda.images(&project.path("embedded.fatbin")), ["compute_90", "sm_80", "sm_90"]);
}

#[test]
#[ignore = "slow: installs two older Rust compilers"]
fn the_rust_versions_are_true() {
    for name in ["cuda-build", "cargo-cuda"] {
        let manifest = std::fs::read_to_string(repository().join(name).join("Cargo.toml")).unwrap();
        let version = manifest.split_once("rust-version = \"").unwrap().1.split('"').next().unwrap();
        let packages =
            ["--no-deps", &format!("rust={version}"), &format!("rust-std-x86_64-unknown-linux-gnu={version}")];
        let rust = conda_package(&format!("rust-{version}"), &packages);
        let mut check = cuda_tests::clean_command(env!("CARGO"));
        check
            .args(["check", "--locked", "-p", name])
            .current_dir(repository())
            .env("RUSTC", Path::new(&rust).join("bin/rustc"));
        check.env("CARGO_TARGET_DIR", lasting_dir("rust-versions")).ok();
    }
}
