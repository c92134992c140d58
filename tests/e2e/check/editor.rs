//! The manual's settings in the real rust-analyzer, driven as an editor drives it.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use cuda_tests::{Project, Run, cargo_cuda_path, conda_package, repository};
use serde_json::{Value, json};

use super::{BAD, GOOD, PRINTS_PTX, printing_ptx};

struct Server {
    process: Child,
    messages: Receiver<Value>,
}

impl Server {
    fn start(project: &Project) -> Self {
        let rust = conda_package("rust-analyzer", &["--no-deps", "rust=1.95", "rust-src=1.95"]);
        let folder = project.outside("bin");
        cuda_build_toolkit::files::link(&cargo_cuda_path(), &folder.join("cargo-cuda")).unwrap();
        let mut command = project.command(rust.join("bin/rust-analyzer"));
        command.env("PATH", format!("{}:{}", folder.display(), std::env::var("PATH").unwrap()));
        command.env("RUST_SRC_PATH", rust.join("lib/rustlib/src/rust/library"));
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (mut output, (sender, messages)) = (BufReader::new(process.stdout.take().unwrap()), channel());
        std::thread::spawn(move || -> Option<()> {
            loop {
                let header: Vec<String> = (&mut output).lines().take(2).collect::<Result<_, _>>().ok()?;
                let mut body = vec![0; header.first()?.strip_prefix("Content-Length: ")?.parse().ok()?];
                output.read_exact(&mut body).ok()?;
                sender.send(serde_json::from_slice(&body).ok()?).ok()?;
            }
        });
        Self { process, messages }
    }

    fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        let body = message.to_string();
        write!(self.process.stdin.as_ref().unwrap(), "Content-Length: {}\r\n\r\n{body}", body.len()).unwrap();
    }

    fn wait_for(&mut self, is_it: impl Fn(&Value) -> bool) -> Value {
        loop {
            let message = self.messages.recv_timeout(Duration::from_secs(300)).expect("rust-analyzer fell silent");
            if message["method"].is_string() && !message["id"].is_null() {
                self.send(json!({ "id": message["id"], "result": null }));
            } else if is_it(&message) {
                return message;
            }
        }
    }

    /// The next list of what to underline in `file`.
    fn underlines(&mut self, file: &str) -> Value {
        let is_it = |it: &Value| it["params"]["uri"].as_str().is_some_and(|uri| uri.ends_with(file));
        self.wait_for(is_it)["params"]["diagnostics"].take()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = (self.process.kill(), self.process.wait());
    }
}

/// The settings in the manual, nested as an editor sends them.
fn documented_settings(project: &Project) -> Value {
    let page = std::fs::read_to_string(repository().join("docs/write.md")).unwrap();
    let text = page.split_once("```json\n").unwrap().1.split_once("```").unwrap().0;
    let text = text.replace("\"target/", &format!("\"{}/", project.target.display()));
    let mut settings = json!({ "cachePriming": { "enable": false } });
    for (name, value) in serde_json::from_str::<serde_json::Map<String, Value>>(&text).unwrap() {
        *name.split('.').skip(1).fold(&mut settings, |table, key| &mut table[key]) = value;
    }
    settings
}

#[test]
#[ignore = "slow: installs rust-analyzer"]
fn rust_analyzer_underlines_the_line_in_the_cuda_file() {
    let project = printing_ptx();
    project.check("").ok();
    project.write("cuda/k.cu", BAD);
    let (mut server, root) = (Server::start(&project), format!("file://{}", project.root.display()));
    let parameters =
        json!({ "rootUri": root, "capabilities": {}, "initializationOptions": documented_settings(&project) });
    server.send(json!({ "id": 1, "method": "initialize", "params": parameters }));
    server.wait_for(|message| message["id"] == 1);
    server.send(json!({ "method": "initialized", "params": {} }));

    let underlines = server.underlines("cuda/k.cu");
    let range = json!({ "start": { "line": 1, "character": 11 }, "end": { "line": 1, "character": 18 } });
    assert_eq!((underlines.as_array().unwrap().len(), &underlines[0]["range"]), (1, &range), "{underlines}");
    assert_eq!(
        (&underlines[0]["severity"], &underlines[0]["message"]),
        (&json!(1), &json!("identifier \"missing\" is undefined"))
    );

    project.write("cuda/k.cu", GOOD).write("src/main.rs", PRINTS_PTX);
    let saved = json!({ "textDocument": { "uri": format!("{root}/src/main.rs") } });
    server.send(json!({ "method": "textDocument/didSave", "params": saved }));
    assert_eq!(server.underlines("cuda/k.cu"), json!([]));
}
