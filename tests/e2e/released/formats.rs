//! Files that the released programs wrote. The saved profile is with the tests of `profile`.

use std::fs;

use cuda_build::manifest::{ANNOUNCEMENT, Manifest};
use cuda_tests::{Cuda, Project, Run};
use serde_json::{Value, json};

use super::{assert_keeps, fixture, stored};
use crate::device_code::{on_file, zoo};

#[test]
fn the_build_manifest_opens_whole() {
    let (file, released) = (fixture("formats/build-manifest-1.json"), stored("build-manifest-1.json"));
    let project = Project::new(&format!(
        r#"std::fs::copy({file:?}, std::env::var("OUT_DIR").unwrap() + "/cuda-build.json").unwrap();
           println!("cargo:rustc-env={ANNOUNCEMENT}=1")"#
    ));
    let shown = project.cargo_cuda("build -v").ok();
    shown.says("demo/library: ").says("demo/ptx: ").says("demo/fatbins: ").says("`-src-in-ptx` is not understood");

    fs::copy(file, project.path("cuda-build.json")).unwrap();
    let read = Manifest::read(&project.root).unwrap().unwrap();
    assert_keeps(&json!(read.builds), &released["builds"], "builds");
}

#[test]
fn the_resource_baseline_opens_whole() {
    const SIZES: [&str; 7] = [
        "registers",
        "shared_bytes",
        "constant_bytes",
        "module_constant_bytes",
        "stack_bytes",
        "spill_store_bytes",
        "spill_load_bytes",
    ];
    let (file, folder) = (zoo(&Cuda::standard()), tempfile::tempdir().unwrap());
    let compare = |format: &str, baseline| {
        on_file(&format!("report --message-format {format}"), &file).arg("--baseline").arg(baseline).ok()
    };
    compare("human", fixture("formats/resource-baseline-1.json")).says("0 regressions").says("15 rows compared");

    // The tool shows a stored number only where it differs from today's, so each is raised.
    let (mut baseline, raised) = (stored("resource-baseline-1.json"), folder.path().join("raised.json"));
    for kernel in baseline["kernels"].as_array_mut().unwrap() {
        SIZES.iter().for_each(|size| kernel[size] = json!(kernel[size].as_u64().unwrap() + 100));
    }
    fs::write(&raised, baseline.to_string()).unwrap();
    let changes = compare("json", raised).messages("change");
    for kernel in baseline["kernels"].as_array().unwrap() {
        let is_same = |change: &&Value| ["signature", "arch"].iter().all(|key| change[key] == kernel[key]);
        let deltas = changes.iter().find(is_same).unwrap()["deltas"].as_array().unwrap();
        for size in SIZES {
            assert!(
                deltas.iter().any(|delta| delta["figure"] == size && delta["before"] == kernel[size]),
                "{size} of {kernel}"
            );
        }
    }
}

#[test]
fn the_matrix_index_opens_whole() {
    let project = Project::new("");
    let table = |(name, archs)| format!("[[package.metadata.cuda.matrix]]\nname = \"{name}\"\narchs = \"{archs}\"\n");
    let tables = [("ampere", "80"), ("ancient", "50"), ("later", "35")].map(table).concat();
    project.package("", "demo", &format!("[workspace]\n{tables}"), "");
    // An entry is kept only while its files match their checksums, so a short text stands in for each file.
    let mut released = stored("matrix-index-1.json");
    for file in released["entries"][0]["files"].as_array_mut().unwrap() {
        let path = format!("dist/{}", file["path"].as_str().unwrap());
        file["sha256"] = json!(project.write(&path, "artifact").command("sha256sum").arg(&path).ok().stdout[..64]);
    }
    project.write("dist/index.json", released.to_string());

    // The index is written again with the new entry, even though that one fails.
    project.cargo_cuda("matrix --only later --out-dir dist").run().says("cannot build sm_35");
    let mut index: Value = serde_json::from_slice(&fs::read(project.path("dist/index.json")).unwrap()).unwrap();
    assert_eq!(index["entries"].as_array_mut().unwrap().pop().unwrap()["name"], "later");
    assert_keeps(&index["entries"], &released["entries"], "entries");
}
