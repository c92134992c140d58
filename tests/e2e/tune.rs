//! `cargo cuda tune`

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;
use std::sync::Mutex;

use cuda_tests::{Project, Ran, Run, repository, require_gpu, signal};
use serde_json::{Value, json};

const SOURCE: &str = include_str!("../fixtures/tune/kernels.cu");
const WITH_CUDA_BUILD: &str = r#"Build::new().file("k.cu").compile("k");"#;
const WITH_NVCC: &str = r#"
    let out = std::env::var("OUT_DIR").unwrap();
    let nvcc = |words: &[&str]| assert!(std::process::Command::new("nvcc").args(words).status().unwrap().success());
    nvcc(&["-c", "-Xcompiler=-fPIC", "-arch=native", "k.cu", "-o", &format!("{out}/k.o")]);
    nvcc(&["-lib", &format!("{out}/k.o"), "-o", &format!("{out}/libk.a")]);
    println!("cargo:rustc-link-search={out}\ncargo:rustc-link-lib=static=k\ncargo:rustc-link-lib=cudart");
    println!("cargo:rustc-link-lib=stdc++\ncargo:rerun-if-changed=k.cu");"#;
const MATMUL: &str = "--kernel matmul --launch 2";

/// Two would spoil each other's times.
static GPU: Mutex<()> = Mutex::new(());

fn project(script: &str) -> Project {
    let project = Project::new(script);
    let main = r#"extern "C" { fn run() -> i32; } fn main() { println!("started"); assert_eq!(unsafe { run() }, 0) }"#;
    project.write("k.cu", SOURCE).write("src/main.rs", main);
    _ = fs::remove_dir_all(project.target.join("cuda/tune"));
    project
}

fn tune(project: &Project, arguments: &str) -> std::process::Command {
    project.cargo_cuda(&format!("tune --profile dev {arguments}"))
}

fn edit(project: &Project, old: &str, new: &str) {
    assert_eq!(SOURCE.matches(old).count(), 1, "{old}");
    project.write("k.cu", SOURCE.replace(old, new));
}

#[track_caller]
fn trial(project: &Project, arguments: &str, code: i32) -> Value {
    let ran = tune(project, &format!("--message-format=json {arguments}")).exits(code);
    ran.messages("trial").remove(0)
}

#[track_caller]
fn only_compiles(ran: &Ran) -> &Ran {
    ran.never_says("started").never_says("Compiling")
}

#[test]
fn what_cannot_be_recorded_says_why_and_leaves_nothing() {
    let project = Project::without_cargo();
    let tune = |arguments: &str| project.cargo_cuda(&format!("tune {arguments}"));
    tune("--sweep TILE").exits(2).says("write it as TILE=16,32,64");
    tune("--sweep TILE=8,0 --grid 512/TILE").exits(2).says("`--grid 512/TILE` gives no size for TILE=0");
    tune("--tolerance 5").exits(2).says("such as 1e-5");
    tune("--file /bin/true").exits(3).says("true did not start NVIDIA's driver");
    assert_eq!(fs::read_dir(project.path("cuda-tune")).unwrap().count(), 1, "only the lock");
    tune("--file /bin/true").env("CUDA_PATH", repository()).run().never_says("panicked").says("help:");
}

#[test]
#[cfg_attr(not(gpu), ignore = "needs a GPU")]
fn on_a_gpu_every_wrong_edit_is_caught() {
    let (project, _gpu) = (project(WITH_CUDA_BUILD), (require_gpu(), GPU.lock()));
    tune(&project, MATMUL).ok().says("launch 2 of matmul<8>").says("the same");
    let folders = fs::read_dir(project.target.join("cuda/tune")).unwrap().map(|it| it.unwrap().metadata().unwrap());
    assert_eq!(Vec::from_iter(folders.filter(|it| it.is_dir()).map(|it| it.permissions().mode() & 0o777)), [0o700]);

    let store = "c[row * n + column] = sum * scale + bias;";
    for (old, new, said) in [
        ("column < n) c[", "column < n - 1) c[", "parameter 3, at byte 1996"),
        ("if (row < n && column < n)", "if (false)", "parameter 3, at byte 0"),
        ("if (row < n && column < n)", "if (row * n + column < n * n - 1 && column < n)", "at byte 999996"),
        ("if (row < n && column < n)", "if (row <= n && column < n)", "past the end of parameter 3"),
        ("bias = 0", "bias = 1", "6909.0, 3929.0"),
        ("sum * scale", "sum", "3454.0"),
        ("k < Size; ++k", "k < Size - 1; ++k", "parameter 3"),
        ("b_tile[k][x]", "b_tile[x][k]", "parameter 3"),
        (store, &format!("{store} const_cast<float*>(a)[3] = -0.0f;"), "parameter 1, at byte 12: -0.0"),
        ("c[row * n + column] =", "c[row * n + column + (1ll << 36)] =", "it faults: an illegal memory access"),
        (store, "while (*(volatile float*)a != 77) {}", "it hangs"),
    ] {
        edit(&project, old, new);
        only_compiles(&tune(&project, MATMUL).exits(1)).says(said).never_says("faster");
    }
    edit(&project, "float sum = 0;", "float sum = zero;");
    tune(&project, MATMUL).exits(101).says(r#""zero" is undefined"#);
    project.write("k.cu", SOURCE.replace("float* c, int n)", "float* c, long n)"));
    tune(&project, MATMUL).ok().says("recorded again").says("started");
}

#[test]
#[cfg_attr(not(gpu), ignore = "needs a GPU")]
fn on_a_gpu_a_difference_is_claimed_only_where_there_is_one() {
    let (project, _gpu) = (project(WITH_CUDA_BUILD), (require_gpu(), GPU.lock()));
    let differs = |it: &Value| it["ratio_low"].as_f64() > Some(1.0) || it["ratio_high"].as_f64() < Some(1.0);
    let kernels = [MATMUL, "--kernel tiny", "--kernel chain", MATMUL].into_iter().cycle();
    assert!(kernels.take(40).filter(|kernel| differs(&trial(&project, kernel, 0))).count() <= 2);
    edit(&project, "32000", "32960");
    assert!(trial(&project, "--kernel chain", 0)["ratio_low"].as_f64() > Some(1.0));

    assert_eq!(trial(&project, "--kernel total", 3)["same_output"], Value::Null);
    assert_eq!(trial(&project, "--kernel total --tolerance 1e-3", 0)["same_output"], true);
    edit(&project, "1.7f", "1.75f");
    assert_eq!(trial(&project, "--kernel total --tolerance 1e-3", 1)["same_output"], false);
}

#[test]
#[cfg_attr(not(gpu), ignore = "needs a GPU")]
fn on_a_gpu_a_sweep_ranks_what_is_right_and_a_save_starts_a_trial() {
    let _gpu = (require_gpu(), GPU.lock());
    for (script, line) in [(WITH_CUDA_BUILD, r#".define("TILE", ""#), (WITH_NVCC, "    -DTILE=")] {
        let mut project = project(script);
        if script == WITH_NVCC {
            project.write("Cargo.toml", "[package]\nname = \"demo\"\nedition = \"2021\"\n[workspace]\n");
            project.write("build.rs", format!("fn main() {{ {script} }}"));
            project.target = project.outside("target");
        }
        let shape = "--block TILE,TILE --grid (499+TILE)/TILE,(499+TILE)/TILE";
        let ran = tune(&project, &format!("{MATMUL} --sweep TILE=4,16,32,64,0x {shape}")).exits(2);
        ran.says("for TILE=0x");
        let ran = tune(&project, &format!("{MATMUL} --sweep TILE=4,16,32,64 {shape}")).ok();
        ran.says("TILE=64: the driver refuses it").says("is the fastest").says(line).never_says("TILE=4 is");

        let mut watching = tune(&project, &format!("{MATMUL} --watch --message-format=json"));
        let mut watching = watching.stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(watching.stdout.take().unwrap()).lines();
        let mut is_same =
            || serde_json::from_str::<Value>(&lines.next().unwrap().unwrap()).unwrap()["same_output"].take();
        let first = is_same();
        edit(&project, "bias = 0", "bias = 1");
        assert_eq!([first, is_same()], [json!(true), json!(false)]);
        signal("INT", watching.id());
        assert!(watching.wait().unwrap().success());
    }
}
