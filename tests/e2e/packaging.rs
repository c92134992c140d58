//! Both crates do the main job away from this checkout.

use std::path::Path;

use cuda_tests::{Project, Run, conda_package, lasting_dir, repository};

/// Installs the subcommand from `source`, and has it build a crate whose `cuda-build` is `dependency`.
fn does_the_main_job(project: &Project, source: &[&str], dependency: &str) {
    let root = project.outside("installed");
    project
        .cargo("install --debug --force --root")
        .arg(&root)
        .args(source)
        .env("CARGO_TARGET_DIR", lasting_dir("install"))
        .ok();
    let manifest = format!(
        "[package]\nname = \"demo\"\nedition = \"2021\"\n[workspace]\n[build-dependencies]\ncuda-build = {dependency}"
    );
    project.write("Cargo.toml", manifest).write("cuda/k.cu", "__global__ void packaged() {}");
    let path = format!("{}/bin:{}", root.display(), std::env::var("PATH").unwrap());
    project.cargo("cuda build --archs 90").env("PATH", &path).ok().says("packaged");
    project.cargo("cuda report").env("PATH", &path).env("CUDA_ARCHS", "90").ok().says("sm_90");
}

const SCRIPT: &str = r#"Build::new().dir("cuda").compile("kernels")"#;

#[test]
#[ignore = "slow: compiles both crates from their packages"]
fn the_packages_work() {
    let project = Project::new(SCRIPT);
    let unpacked = project.outside("package");
    let mut package = project.cargo("package --workspace --exclude cuda-tests --allow-dirty --no-verify");
    package.current_dir(repository()).env("CARGO_TARGET_DIR", project.outside("")).ok();
    let folder = |name: &str| unpacked.join(format!("{name}-{}", env!("CARGO_PKG_VERSION")));
    let suffix = format!("-{}.crate", env!("CARGO_PKG_VERSION"));
    let files: Vec<_> = std::fs::read_dir(&unpacked).unwrap().map(|entry| entry.unwrap().file_name()).collect();
    let mut patches = "[patch.crates-io]\n".to_owned();
    for name in files.iter().filter_map(|file| file.to_str()?.strip_suffix(&suffix)) {
        project.command("tar").arg("-xf").arg(format!("{name}{suffix}")).current_dir(&unpacked).ok();
        assert!(["LICENSE-MIT", "LICENSE-APACHE"].iter().all(|file| folder(name).join(file).is_file()), "{name}");
        patches += &format!("{name}.path = {:?}\n", folder(name));
    }
    assert!(["cuda-build", "cargo-cuda"].iter().all(|name| folder(name).join("README.md").is_file()));
    // Above both the project and the packages, so that `cargo install --path` reads it too.
    project.write(project.outside(".cargo/config.toml"), patches);
    let library = format!("{{ path = {:?} }}", folder("cuda-build"));
    does_the_main_job(&project, &["--path", folder("cargo-cuda").to_str().unwrap()], &library);
}

#[test]
#[ignore = "slow: compiles both crates from the last commit"]
fn a_git_url_works() {
    let url = format!("file://{}", repository().display());
    does_the_main_job(
        &Project::new(SCRIPT),
        &["--locked", "--git", &url, "cargo-cuda"],
        &format!("{{ git = {url:?} }}"),
    );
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
