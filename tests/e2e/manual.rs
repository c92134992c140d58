//! Every command in the manual, typed into a shell. `walkthrough.rs` follows that page.

use std::fs;
use std::path::{Path, PathBuf};

use cuda_tests::{Project, Run, cargo_cuda_path, lasting_dir, local_gpu, repository, toolkits_home};

const NEED_A_GPU: [&str; 5] = ["run", "sanitize", "debug", "profile", "tune"];

/// The lines of a page's `sh` blocks, but for those of a block that names a test of its own.
fn commands(page: &Path) -> Vec<String> {
    let (text, mut lines) = (fs::read_to_string(page).unwrap(), Vec::new());
    let parts = Vec::from_iter(text.split("```"));
    for pair in parts.chunks_exact(2) {
        let Some(block) = pair[1].strip_prefix("sh\n") else { continue };
        match pair[0].strip_suffix(" -->\n").and_then(|before| before.rsplit_once("<!-- run by ")) {
            Some((_, test)) => assert!(has_test(test), "there is no test {test}"),
            None => lines.extend(block.lines().map(|line| line.split("    #").next().unwrap().to_owned())),
        }
    }
    lines
}

fn pages() -> impl Iterator<Item = PathBuf> {
    let docs = cuda_build_toolkit::files::children(&repository().join("docs")).into_iter();
    [repository().join("README.md")]
        .into_iter()
        .chain(docs.filter(|path| path.extension().is_some_and(|it| it == "md")))
}

fn has_test(name: &str) -> bool {
    let files = walkdir::WalkDir::new(repository().join("tests/e2e")).into_iter().flatten();
    files.filter_map(|file| fs::read_to_string(file.path()).ok()).any(|text| text.contains(&format!("fn {name}()")))
}

/// With a GPU such a command may find the bug that it is to show. Without one it must say that there is none.
fn checked(line: &str) -> String {
    match NEED_A_GPU.iter().any(|verb| line.starts_with(&format!("cargo cuda {verb} "))) {
        // Nothing could be saved for it.
        true if local_gpu().is_none() && line.contains("--baseline") => format!("{line} || [ $? = 2 ]"),
        true if local_gpu().is_some() => format!("{line} || [ $? = 1 ]"),
        true => {
            format!("{{ {line} 2>&1 || echo \"exit $?\"; }} >said; grep -q GPU said; grep -q 'exit 3' said; rm said")
        }
        false => line.to_owned(),
    }
}

#[test]
fn the_tests_that_the_manual_names_exist() {
    assert!(pages().flat_map(|page| commands(&page)).count() > 30);
}

#[test]
#[ignore = "slow: installs a toolkit with Nsight, and builds the example in many ways"]
fn every_command_works() {
    let project = Project::without_cargo();
    project.command("git").args(["clone", "--quiet"]).arg(repository()).arg("clone").ok();
    cuda_build_toolkit::files::link(&cargo_cuda_path(), &project.outside("bin/cargo-cuda")).unwrap();
    let target = lasting_dir("manual");
    for path in pages() {
        let folder = project.path(if path.ends_with("README.md") { "" } else { "clone/example-workspace" });
        fs::create_dir_all(folder.join("target")).unwrap();
        let script = String::from_iter(commands(&path).iter().map(|line| checked(line) + "\n"));
        let mut shell = project.command("bash");
        shell.args(["-exc", &script]).current_dir(folder).env_remove("CUDA_PATH").env("CARGO_TARGET_DIR", &target);
        shell.env("PATH", format!("{}:{}", project.outside("bin").display(), std::env::var("PATH").unwrap()));
        shell.env("CARGO_CUDA_HOME", toolkits_home().join("manual")).env("BROWSER", "true").ok();
    }
}

#[test]
#[ignore = "slow: compiles everything again, and downloads a toolkit"]
fn a_fresh_clone_builds_the_example() {
    let (project, readme) = (Project::without_cargo(), fs::read_to_string(repository().join("README.md")).unwrap());
    project.command("git").args(["clone", "--quiet"]).arg(repository()).arg("clone").ok();
    let mut shell = project.command("sh");
    shell.args(["-c", readme.lines().find(|line| line.starts_with("cargo run ")).unwrap()]);
    for name in ["CUDA_PATH", "CARGO_TARGET_DIR", "CARGO_INCREMENTAL"] {
        shell.env_remove(name);
    }
    shell.env("CARGO_CUDA_HOME", project.outside("home")).env("CONDA_PKGS_DIRS", project.outside("downloads"));
    let started = std::time::Instant::now();
    shell.current_dir(project.path("clone")).ok().says("matmul_tiled");
    println!("it took {:.0?}", started.elapsed());
}
