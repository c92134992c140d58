//! A project file that makes rust-analyzer load the workspace's CUDA sources.
//!
//! rust-analyzer drops a message about any file that it has not loaded. Besides Rust's own files it loads only the
//! `build_file` of each crate in a `rust-project.json`, so each source gets a crate there that has no Rust in it.

use std::path::Path;

use cargo_metadata::Metadata;
use serde_json::json;

use crate::failure::Result;
use crate::files::package::{files, has_extension};

const EXTENSIONS: [&str; 10] = ["cu", "cuh", "c", "cc", "cpp", "cxx", "h", "hh", "hpp", "inl"];

pub fn write(metadata: &Metadata, folder: &Path) -> Result<()> {
    let with_script = metadata.packages.iter().filter(|it| it.targets.iter().any(|target| target.is_custom_build()));
    let mut sources = Vec::new();
    for root in with_script.filter_map(|package| package.manifest_path.parent()) {
        let own = Vec::from_iter(files(root.as_std_path(), &EXTENSIONS));
        if own.iter().any(|path| has_extension(path, &EXTENSIONS[..2])) {
            sources.extend(own.iter().filter_map(|path| path.to_str().map(str::to_owned)));
        }
    }
    sources.sort();
    let as_crate = |source: &String| {
        json!({
            "root_module": format!("{source}/none.rs"),
            "edition": "2021",
            "deps": [],
            "is_workspace_member": false,
            "source": { "include_dirs": [], "exclude_dirs": [] },
            "build": { "label": source, "build_file": source, "target_kind": "lib" },
        })
    };
    // An unchanged file is left alone, so rust-analyzer does not load the workspace again.
    let project = json!({ "crates": Vec::from_iter(sources.iter().map(as_crate)) });
    Ok(cuda_build_toolkit::files::write_json(&folder.join("rust-project.json"), &project)?)
}
