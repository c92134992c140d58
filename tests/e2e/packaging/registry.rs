//! A Cargo registry in this process, which takes `cargo publish` and serves a sparse index.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;

use cuda_tests::Run;
use serde_json::{Value, json};

/// What it serves, by path.
type Files = HashMap<String, Vec<u8>>;

/// Starts one, and returns the URL of its index.
pub fn start() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let config = json!({ "api": url, "dl": format!("{url}/files/{{crate}}") });
    let mut files = Files::from([("/config.json".to_owned(), config.to_string().into_bytes())]);
    std::thread::spawn(move || listener.incoming().for_each(|stream| answer(&stream.unwrap(), &mut files)));
    format!("sparse+{url}/")
}

fn answer(mut stream: &TcpStream, files: &mut Files) {
    let mut request = BufReader::new(stream);
    let head = Vec::from_iter((&mut request).lines().map_while(Result::ok).take_while(|line| !line.is_empty()));
    let body = match head.first().map(|line| Vec::from_iter(line.split(' '))).as_deref() {
        Some(["PUT", ..]) => {
            let mut part = || {
                let mut length = [0; 4];
                request.read_exact(&mut length).unwrap();
                let mut bytes = vec![0; u32::from_le_bytes(length) as usize];
                request.read_exact(&mut bytes).unwrap();
                bytes
            };
            publish(serde_json::from_slice(&part()).unwrap(), part(), files);
            Some(&b"{}"[..])
        }
        Some([_, path, ..]) => files.get(*path).map(Vec::as_slice),
        _ => return,
    };
    let (status, body) = body.map_or(("404 Not Found", &[][..]), |body| ("200 OK", body));
    let head = format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len());
    stream.write_all(&[head.as_bytes(), body].concat()).unwrap();
}

fn index_path(name: &str) -> String {
    format!("/{}/{}/{name}", &name[..2], &name[2..4])
}

fn publish(mut entry: Value, archive: Vec<u8>, files: &mut Files) {
    let name = entry["name"].as_str().unwrap().to_owned();
    for dependency in entry["deps"].as_array_mut().unwrap() {
        dependency["req"] = dependency["version_req"].take();
        let needed = dependency["name"].as_str().unwrap();
        let is_there = || files.contains_key(&index_path(needed));
        assert!(dependency["registry"].is_string() || is_there(), "{name} came before {needed}");
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, &archive).unwrap();
    entry["cksum"] = Command::new("sha256sum").arg(file.path()).ok().stdout[..64].into();
    files.insert(index_path(&name), entry.to_string().into_bytes());
    files.insert(format!("/files/{name}"), archive);
}
