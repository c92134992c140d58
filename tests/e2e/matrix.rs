//! `cargo cuda matrix`, and the workflow in the manual.

use std::fs;

use cuda_build::manifest::Manifest;
use cuda_tests::{Headers, Project, Run, actionlint, clean_command, passes_on_gpu, repository};
use serde_json::{Value, json};

const SCRIPT: &str = r#"
    Build::new().archs("75").file("k.cu").file("hopper.cu").file_with("hopper.cu", |file| file.archs("90a")).compile("k");
    Build::new().archs("75").file("loaded.cu").compile_fatbin("loaded")"#;

/// The tests take turns with one folder for their matrix builds, so that only one has to be seeded.
fn project(matrix: &str) -> (Project, std::sync::MutexGuard<'static, ()>) {
    static TURN: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let turn = TURN.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
    let project = Project::new(SCRIPT).with_headers(Headers::Few);
    cuda_tests::seed_target_folder(&cuda_tests::lasting_dir("matrix"));
    let own = project.target.join("cuda-matrix");
    if !own.exists() {
        std::os::unix::fs::symlink(cuda_tests::lasting_dir("matrix"), own).unwrap();
    }
    project.package("", "demo", &format!("[features]\nbroken = []\n[workspace]\n{matrix}"), SCRIPT);
    for name in ["k", "hopper", "loaded"] {
        let launcher = format!("extern \"C\" void {name}() {{ kernel_{name}<<<1, 1>>>(0); }}");
        project
            .write(format!("{name}.cu"), format!("__global__ void kernel_{name}(int *p) {{ *p = 1; }}\n{launcher}\n"));
    }
    project.write(
        "src/main.rs",
        r#"#[cfg(feature = "broken")] compile_error!("broken on purpose");
           extern "C" { fn k(); fn hopper(); }
           fn main() { unsafe { k(); hopper() } }"#,
    );
    (project, turn)
}

fn matrix(project: &Project, arguments: &str) -> std::process::Command {
    project.cargo_cuda(&format!("matrix --out-dir dist {arguments}"))
}

fn entries(project: &Project) -> Vec<Value> {
    let mut index: Value = serde_json::from_slice(&fs::read(project.path("dist/index.json")).unwrap()).unwrap();
    assert_eq!((&index["format"], &index["version"]), (&json!("cargo-cuda-matrix"), &json!(1)));
    serde_json::from_value(index["entries"].take()).unwrap()
}

#[test]
fn each_entry_gets_its_own_artifact_and_the_ordinary_build_stays_fresh() {
    let (project, _turn) = project("");
    // The sources lie in the package's own folder, so a new entry there would run the script again.
    fs::create_dir(project.path("dist")).unwrap();
    project.cargo("build").ok();
    let ran = matrix(&project, "--archs 80-real --archs 90 --archs 80,90").ok();
    assert_eq!(ran.stderr.matches("Compiling demo").count(), 3);
    assert!(ran.stderr.matches("Compiling cuda-build v").count() <= 1);
    project.cargo("build").ok().never_says("Compiling");

    let images = |path: &str| project.cuda.images(&project.path("dist").join(path)).join(" ");
    assert_eq!(images("sm80-real/demo"), "sm_80");
    assert_eq!(images("sm80-90/demo"), "compute_90 sm_80 sm_90 sm_90a");
    assert_eq!(images("sm90/demo.kernels/loaded/loaded.fatbin"), "compute_90 sm_90");
    let checked = clean_command("sha256sum").args(["--check", "SHA256SUMS"]).current_dir(project.path("dist")).ok();
    assert_eq!(checked.stdout.matches(": OK").count(), 6);

    let entry = entries(&project).remove(2);
    assert_eq!((&entry["name"], &entry["images"]), (&json!("sm90"), &json!(["sm_90", "compute_90"])));
    assert_eq!(entry["least_driver"], json!({ "cuda": "13.0", "branch": 580 }));
    assert!(entry["toolkit"].as_str().unwrap().starts_with("13.2."));
    assert_eq!(entry["files"][0]["bytes"], project.path("dist/sm90/demo").metadata().unwrap().len());
    assert_eq!(
        entry["kernels"].as_array().unwrap().iter().filter(|kernel| kernel["registers"].as_u64() > Some(0)).count(),
        3
    );

    // The widest entry came first, so the last one found all its device code in the cache.
    let mut last = project.cargo("build --message-format=json --target-dir");
    let script =
        last.arg(project.target.join("cuda-matrix")).env("CUDA_ARCHS", "90").ok().messages("build-script-executed");
    let builds = script.iter().filter_map(|script| Manifest::read(script["out_dir"].as_str()?.as_ref()).unwrap());
    let sources: Vec<_> = builds.flat_map(|manifest| manifest.builds).flat_map(|build| build.sources).collect();
    let assembled: Vec<_> =
        sources.iter().flat_map(|source| &source.steps).filter(|step| step.tool == "ptxas").collect();
    assert!(!assembled.is_empty() && assembled.iter().all(|step| !step.ran), "{assembled:?}");
}

#[test]
fn a_failed_entry_loses_neither_the_others_nor_the_users_files() {
    let table = |name: &str, rest: &str| format!("[[package.metadata.cuda.matrix]]\nname = \"{name}\"\n{rest}\n");
    let tables = [table("good", "archs = [80]"), table("flaky", "archs = \"90\""), table("ancient", "archs = \"50\"")];
    let (project, _turn) = project(&tables.concat());
    project.write("dist/flaky/notes.txt", "mine");
    matrix(&project, "--only flaky").ok();
    assert!(project.path("dist/flaky/demo").exists());

    let manifest = fs::read_to_string(project.path("Cargo.toml")).unwrap();
    project.write("Cargo.toml", manifest.replace("archs = \"90\"", "archs = \"90\"\nfeatures = [\"broken\"]"));
    matrix(&project, "").exits(101).says("broken on purpose").says("cannot build sm_50").says("good/demo");
    let outcomes: Vec<_> = entries(&project).iter().map(|entry| json!([entry["name"], entry["ok"]])).collect();
    assert_eq!(json!(outcomes), json!([["ancient", false], ["flaky", false], ["good", true]]));
    assert!(!project.path("dist/flaky/demo").exists() && project.path("dist/flaky/notes.txt").exists());

    project.write("dist/index.json", "{\"mine\": true}");
    matrix(&project, "--only good").exits(2).says("another `--out-dir`");
}

#[test]
fn an_artifact_without_code_for_its_entry_is_refused() {
    let (project, _turn) = project("");
    project.script(r#"std::env::set_var("CUDA_ARCHS", "80"); Build::new().files(["k.cu", "hopper.cu"]).compile("k")"#);
    let ran = matrix(&project, "--archs 75 --archs 80 --archs 86 --archs 90").exits(1);
    ran.says("demo lacks code for a 7.5 GPU").says("k.cu").says("nothing in the build has machine code for sm_90");
    let delivered = ["sm75", "sm80", "sm86", "sm90"].map(|entry| project.path("dist").join(entry).exists());
    assert_eq!(delivered, [false, true, false, false]);
}

#[test]
fn the_list_is_a_github_matrix_and_mistakes_get_suggestions() {
    let entry =
        "[[workspace.metadata.cuda.matrix]]\nname = \"orin\"\narchs = \"87\"\ntarget = \"aarch64-unknown-linux-gnu\"\n";
    let (project, _turn) = project(entry);
    let listed = project.cargo_cuda("matrix --list").env_remove("CUDA_PATH").ok().stdout;
    let expected = json!({ "include": [{ "name": "orin", "archs": "87", "features": "", "target": "aarch64-unknown-linux-gnu" }] });
    assert_eq!(listed, format!("{expected}\n"));
    project.cargo_cuda("matrix --only orion").exits(2).says("choose from: orin");
    project.package("", "demo", &format!("[workspace]\n{}", entry.replace("target", "targets")), "");
    project.cargo_cuda("matrix --list").exits(2).says("did you mean `target`?").says("[workspace.metadata.cuda]");
}

#[test]
fn the_workflow_in_the_manual_passes_actionlint() {
    let manual = fs::read_to_string(repository().join("docs/ci.md")).unwrap();
    let workflow = manual.split_once("```yaml\n").unwrap().1.split_once("```").unwrap().0;
    assert!(!workflow.contains("vars.") && !workflow.contains("secrets."), "a pull request from a fork has neither");
    actionlint(workflow);
}

#[test]
#[cfg_attr(not(gpu), ignore = "needs a GPU")]
fn on_a_gpu_the_examples_artifact_computes_the_right_answers() {
    let project = Project::example();
    project.cargo_cuda("matrix --bin app --archs native --out-dir").arg(project.outside("dist")).ok();
    passes_on_gpu("app", &project.outside("dist/native/app"));
}
