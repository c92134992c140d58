//! The files of a new crate.

use cuda_build_formats::shell;

use super::origin::{Origin, PACKAGE, VERSION};

pub const WORKFLOW: &str = ".github/workflows/cuda.yml";

/// Each file's path and text. `manifest` is the one that `cargo new` wrote.
pub fn files(manifest: &str, origin: &Origin) -> [(&'static str, String); 5] {
    let dependencies = include_str!("template/dependencies.toml").replace("@SOURCE@", &dependency_keys(origin));
    // JSON's strings are YAML's too.
    let install = serde_json::Value::from(install_command(origin)).to_string();
    [
        ("Cargo.toml", manifest.replacen("[dependencies]\n", &dependencies, 1)),
        ("build.rs", include_str!("template/build.rs.in").to_owned()),
        ("cuda/saxpy.cu", include_str!("template/saxpy.cu").to_owned()),
        ("src/main.rs", include_str!("template/main.rs.in").to_owned()),
        (WORKFLOW, include_str!("template/cuda.yml").replace("@INSTALL@", &install)),
    ]
}

fn dependency_keys(origin: &Origin) -> String {
    let keys = match origin {
        Origin::Registry { index } => vec![("version", Some(VERSION.to_owned())), ("registry-index", index.clone())],
        Origin::Git { url, commit } => vec![("git", Some(url.clone())), ("rev", commit.clone())],
        Origin::Folder(folder) => vec![("path", Some(folder.to_string_lossy().into_owned()))],
    };
    let given = keys.into_iter().filter_map(|(key, value)| Some(format!("{key} = {}", toml::Value::from(value?))));
    Vec::from_iter(given).join(", ")
}

fn install_command(origin: &Origin) -> String {
    let flags = match origin {
        Origin::Registry { index } => vec![("--version", Some(VERSION)), ("--index", index.as_deref())],
        Origin::Git { url, commit } => vec![("--git", Some(url.as_str())), ("--rev", commit.as_deref())],
        Origin::Folder(_) => vec![("--path", Some(env!("CARGO_MANIFEST_DIR")))],
    };
    let given = flags.into_iter().filter_map(|(flag, value)| Some(format!("{flag} {}", shell::quote(value?))));
    format!("cargo install --locked {} {PACKAGE}", Vec::from_iter(given).join(" "))
}
