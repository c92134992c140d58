//! The files of a new crate.

use cuda_build_formats::shell;

use super::origin::{Origin, PACKAGE, VERSION};

pub const WORKFLOW: &str = ".github/workflows/cuda.yml";

/// Each file's path and text. `manifest` is the one that `cargo new` wrote.
pub fn files(manifest: &str, origin: &Origin, is_library: bool) -> Vec<(&'static str, String)> {
    let (source, script) = (dependency_keys(origin), include_str!("template/build.rs.in"));
    // JSON's strings are YAML's too.
    let install = serde_json::Value::from(install_command(origin)).to_string();
    let workflow = include_str!("template/cuda.yml").replace("@INSTALL@", &install);
    let kernel = ("cuda/saxpy.cu", include_str!("template/saxpy.cu").to_owned());
    let with = |dependencies: &str| ("Cargo.toml", manifest.replacen("\n[dependencies]\n", dependencies, 1));
    if !is_library {
        let manifest = with(&format!("\n{}", include_str!("template/dependencies.toml").replace("@SOURCE@", &source)));
        let main = ("src/main.rs", include_str!("template/main.rs.in").to_owned());
        return vec![
            manifest,
            ("build.rs", script.to_owned()),
            kernel,
            main,
            (WORKFLOW, workflow + include_str!("template/bundle.yml")),
        ];
    }
    // A registry takes no dependency without a version.
    let version =
        if matches!(origin, Origin::Registry { .. }) { String::new() } else { format!("version = {VERSION:?}, ") };
    let name = manifest.lines().find_map(|line| line.strip_prefix("name = ")).unwrap_or_default();
    let dependencies =
        include_str!("template/library.toml").replace("@NAME@", name).replace("@SOURCE@", &(version + &source));
    let copy = "(true)\n        // For docs.rs. When a kernel's parameters change, build once with CUDA_BUILD_BINDINGS=update.\n        \
                .bindings_copy(\"bindings.json\")";
    vec![
        with(&dependencies),
        ("build.rs", script.replace("(true)", copy)),
        ("bindings.json", include_str!("template/bindings.json").to_owned()),
        kernel,
        ("src/lib.rs", include_str!("template/lib.rs.in").to_owned()),
        (WORKFLOW, workflow),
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
