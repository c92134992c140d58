//! `cuda.lock`

use std::fs;

use cuda_tests::{Headers, Project, Run, Spec};
use serde_json::{Value, json};

fn pinned() -> Project {
    let project =
        Project::prebuilt(&[Spec::new().file("k.cu").archs("80").compile_ptx("k")]).with_headers(Headers::None);
    let manifest =
        fs::read_to_string(project.path("Cargo.toml")).unwrap() + "[workspace.metadata.cuda]\ntoolkit = '13.2'\n";
    project.write("Cargo.toml", manifest).write("k.cu", "__global__ void k() {}");
    project
}

fn verb(project: &Project, home: &str, arguments: &str) -> std::process::Command {
    let mut command = project.cargo_cuda(arguments);
    command.env_remove("CUDA_PATH").env("CARGO_CUDA_HOME", project.outside(home));
    command
}

fn read(project: &Project) -> Value {
    serde_json::from_slice(&fs::read(project.path("cuda.lock")).unwrap()).unwrap()
}

fn locks_and_installs_exactly(source: &str) {
    let project = pinned();
    verb(&project, "first", &format!("setup --from {source}")).ok().says("Locked CUDA 13.2");
    let (lock, text) = (read(&project), fs::read_to_string(project.path("cuda.lock")).unwrap());
    let packages = lock["toolkits"][0]["packages"].as_array().unwrap();
    let at = packages.iter().position(|it| it["name"].as_str().unwrap().contains("nvcc")).unwrap();
    assert!(packages.iter().all(|it| it["sha256"].as_str().unwrap().len() == 64) && !text.contains("://"));
    verb(&project, "first", "setup --locked").ok().never_says("Installing");
    verb(&project, "first", "build").ok().says("k: CUDA 13.2");

    let mut wrong = lock.clone();
    wrong["toolkits"][0]["packages"][at]["sha256"] = json!("0".repeat(64));
    project.write("cuda.lock", wrong.to_string());
    verb(&project, "first", "build").exits(3).says("is not installed as cuda.lock has it");
    verb(&project, "first", "build --setup --locked").exits(1).says("nvcc").says("does not have the SHA-256");
    verb(&project, "first", "setup --update").ok();
    let installations =
        || fs::read_dir(project.outside("first/toolkits")).unwrap().flatten().filter(|it| it.path().is_dir()).count();
    assert_eq!((read(&project), installations()), (lock.clone(), 1));

    fs::remove_dir_all(project.outside("first")).unwrap();
    verb(&project, "second", "build --setup --locked").ok().says(&format!("13.2-{source}")).says("k: CUDA 13.2");
    assert_eq!(fs::read_to_string(project.path("cuda.lock")).unwrap(), text);

    let manifest = fs::read_to_string(project.path("Cargo.toml")).unwrap();
    project.write("Cargo.toml", manifest + "with = ['nvrtc']");
    verb(&project, "second", "setup --locked").exits(2).says("`--locked` forbids");
    verb(&project, "second", "setup").ok();
    let more = read(&project)["toolkits"][0]["packages"].take();
    assert!(packages.iter().all(|it| more.as_array().unwrap().contains(it)) && more.to_string().contains("nvrtc"));
}

#[test]
#[ignore = "slow: installs a toolkit five times"]
fn conda_installs_exactly_what_is_locked() {
    locks_and_installs_exactly("conda");
}

#[test]
#[ignore = "slow: installs cuBLAS"]
fn nvrtc_can_be_added_after_cublas_and_the_lock_still_holds() {
    let project = pinned();
    project.write("Cargo.toml", fs::read_to_string(project.path("Cargo.toml")).unwrap() + "with = ['cublas']");
    verb(&project, "home", "setup --from conda").ok();
    let lock = read(&project);
    verb(&project, "home", "setup --with nvrtc").ok();
    verb(&project, "home", "build").ok().says("k: CUDA 13.2");
    assert_eq!(read(&project), lock);
}

#[test]
#[ignore = "slow: installs a toolkit five times"]
fn the_wheels_install_exactly_what_is_locked() {
    locks_and_installs_exactly("wheels");
}

#[test]
fn version_1_opens_whole_and_a_bad_file_is_refused_before_any_download() {
    let (project, path) = (pinned(), crate::released::fixture("formats/cuda-lock-1.json"));
    verb(&project, "home", "setup --locked").exits(2).says("cuda.lock has no CUDA 13.2");
    let stored = fs::read_to_string(path).unwrap().replace("x86_64-linux", &cuda_build::lock::platform());
    project.write("cuda.lock", format!("\u{feff}{}", stored.replace('\n', "\r\n")));
    let lock = cuda_build::lock::Lock::beside(&project.path("Cargo.toml")).unwrap();
    assert_eq!(json!(lock), serde_json::from_str::<Value>(&stored).unwrap());
    verb(&project, "home", "build").exits(3).says("is not installed as cuda.lock has it");

    for (text, says) in [
        (format!("<<<<<<< HEAD\n{stored}"), "delete it"),
        (stored.replacen("\"version\": 1", "\"version\": 2", 1), "update cargo-cuda"),
        (stored.replace("\"name\": \"", "\"name\": \"--channel=x "), "not part of a package's name"),
    ] {
        project.write("cuda.lock", &text);
        verb(&project, "home", "setup").exits(2).says(says);
        assert_eq!(fs::read_to_string(project.path("cuda.lock")).unwrap(), text);
    }
}
