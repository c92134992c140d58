//! Prebuilt programs.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use cuda_tests::{Project, Run, actionlint, cargo_cuda_path, repository, toolkits_home};

use super::VERSION;

#[test]
fn the_repositorys_workflows_pass_actionlint() {
    for name in ["release.yml", "tests.yml"] {
        actionlint(&std::fs::read_to_string(repository().join(".github/workflows").join(name)).unwrap());
    }
}

/// The address of a repository whose release has the files of `folder`.
fn serve(folder: std::path::PathBuf) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let request =
                Vec::from_iter(BufReader::new(&client).lines().map_while(Result::ok).take_while(|it| !it.is_empty()));
            let name =
                request[0].split(' ').nth(1).and_then(|it| it.strip_prefix(&format!("/releases/download/v{VERSION}/")));
            let body = name.and_then(|name| std::fs::read(folder.join(name)).ok());
            let (status, body) = body.map_or(("404 Not Found", Vec::new()), |body| ("200 OK", body));
            _ = write!(client, "HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len());
            _ = request[0].starts_with("GET").then(|| client.write_all(&body));
        }
    });
    url
}

#[test]
#[ignore = "slow: compiles cargo-binstall"]
fn binstall_finds_a_release() {
    let project = Project::without_cargo();
    let (program, release) = (project.outside("cargo-cuda"), project.outside("release"));
    project.command("strip").arg(cargo_cuda_path()).arg("-o").arg(&program).ok();
    project.command(repository().join(".ci/package")).arg(program).arg("x86_64-unknown-linux-gnu").arg(&release).ok();
    let url = serve(release);

    let page = std::fs::read_to_string(repository().join("docs/platforms.md")).unwrap();
    let address = page.split_once("--pkg-url \"$REPO").unwrap().1.split('"').next().unwrap();
    let root = toolkits_home().join("programs/binstall");
    let mut install =
        project.cargo("install --debug --locked cargo-binstall@1.24.0 --no-default-features --features git,rustls");
    install.args(["--config", "profile.dev.debug=false", "--ignore-rust-version", "--root"]).arg(&root).ok();
    let mut binstall = project.command(root.join("bin/cargo-binstall"));
    binstall.args(["--no-confirm", "--strategies=crate-meta-data", "--disable-telemetry", "--allow-insecure-http"]);
    binstall.args(["--no-discover-github-token", "--git", &format!("file://{}", repository().display())]);
    binstall
        .args(["--pkg-url", &format!("{url}{address}"), "cargo-cuda", "--root"])
        .arg(project.outside("installed"))
        .ok();
    project.command(project.outside("installed/bin/cargo-cuda")).arg("--version").ok().says(VERSION);
}
