//! The manual's walkthrough, followed as a reader would.

use std::fs;

use cuda_tests::{Project, Run, local_gpu, repository};

const NEED_A_GPU: [&str; 3] = ["sanitize", "profile", "tune"];

/// `diff` names its file in its first line.
fn apply(project: &Project, diff: &str) {
    let (name, lines) = diff.strip_prefix("--- ").unwrap().split_once('\n').unwrap();
    let without = |sign| -> String {
        lines.lines().filter(|line| !line.starts_with(sign)).map(|line| format!("{}\n", &line[1..])).collect()
    };
    let text = fs::read_to_string(project.path(name)).unwrap();
    assert_eq!(text.matches(&without('+')).count(), 1, "{diff}");
    project.write(name, text.replace(&without('+'), &without('-')));
}

/// Returns whether it was run. What a GPU prints depends on the card, so only the other outputs are compared.
fn follow(project: &mut Project, command: &str, shown: &str) -> bool {
    if let Some(folder) = command.strip_prefix("cd ") {
        project.root = project.path(folder);
        fs::copy(repository().join("example-workspace/Cargo.lock"), project.path("Cargo.lock")).unwrap();
        return true;
    }
    let arguments = command.strip_prefix("cargo cuda ").unwrap();
    let needs_a_gpu = NEED_A_GPU.iter().any(|verb| arguments.starts_with(verb));
    let code = match (shown.starts_with("error"), needs_a_gpu) {
        (_, true) if local_gpu().is_none() => return false,
        (true, true) => 1,
        (true, false) => 101,
        (false, _) => 0,
    };
    let printed = project.cargo_cuda(arguments).exits(code);
    if arguments.starts_with("tune") {
        println!("{}", printed.says("is the fastest").stdout);
    }
    for line in shown.lines().filter(|_| !needs_a_gpu) {
        line.split('…').for_each(|part| _ = printed.says(part.trim()));
    }
    true
}

#[test]
#[ignore = "slow: builds a crate with cudarc in three profiles"]
fn every_command_does_what_the_page_shows() {
    let mut project = Project::example();
    project.root = project.outside("");
    let (page, mut followed) = (fs::read_to_string(repository().join("docs/walkthrough.md")).unwrap(), 0);
    for block in page.split("```").skip(1).step_by(2) {
        match block.split_once('\n').unwrap() {
            ("diff", diff) => apply(&project, diff),
            ("console", session) => {
                for step in format!("\n{session}").split("\n$ ").skip(1) {
                    let (command, shown) = step.split_once('\n').unwrap_or((step, ""));
                    followed += usize::from(follow(&mut project, command, shown));
                }
            }
            (kind, _) => panic!("a block of `{kind}` is not followed"),
        }
    }
    assert!(followed >= 6 && project.path("dist/sm90/saxpy").is_file());
}
