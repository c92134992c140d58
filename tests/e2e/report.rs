//! `cargo cuda report`

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use cuda_build_formats::usage::parse_ptxas;
use cuda_tests::{Cuda, Headers, Project, Run};
use serde_json::{Value, json};

use crate::device_code::{compiled, field, fixture, nvcc, on_file, zoo};

fn usage(kernel: &Value) -> Value {
    let names = ["registers", "shared_bytes", "stack_bytes", "spill_store_bytes", "spill_load_bytes"];
    names.map(|name| kernel[name].clone()).into()
}

/// A kernel in an anonymous namespace, whose symbol holds a hash of its path. It spills more as `live` grows.
fn pressure(live: u32) -> String {
    format!(
        "namespace {{ __global__ void __maxnreg__(32) pressure(float *p, int n) {{ float a[{live}];\n\
         #pragma unroll\nfor (int i = 0; i < {live}; i++) a[i] = p[i * n];\n\
         #pragma unroll 1\nfor (int r = 0; r < n; r++)\n\
         #pragma unroll\nfor (int i = 0; i < {live}; i++) a[i] = a[i] * a[(i + 7) % {live}] + p[r];\n\
         #pragma unroll\nfor (int i = 0; i < {live}; i++) p[i * n] = a[i]; }} }}\n\
         void launch(float *p) {{ pressure<<<1, 1>>>(p, 1); }}\n"
    )
}

#[test]
fn usage_read_from_a_file_equal_those_that_ptxas_printed() {
    for cuda in Cuda::generations() {
        let file = zoo(&cuda);
        let printed = parse_ptxas(&fs::read_to_string(file.with_file_name("log")).unwrap());
        let read = on_file("report --message-format json", &file).ok().messages("kernel");
        assert_eq!((read.len(), printed.len()), (15, 15));
        assert!(printed.iter().any(|kernel| kernel.spill_bytes() > 0));
        for kernel in printed.iter().map(|kernel| json!(kernel)) {
            let ours = read
                .iter()
                .find(|ours| (&ours["symbol"], &ours["arch"]) == (&kernel["symbol"], &kernel["arch"]))
                .unwrap();
            assert_eq!(usage(ours), usage(&kernel), "{cuda:?} {kernel}");
            assert_eq!(ours["module_constant_bytes"], 256);
            assert!(kernel["constant_bytes"].is_null() || kernel["constant_bytes"] == ours["constant_bytes"]);
        }
    }
}

/// The bytes that each kernel of a cubin stores to and loads from local memory, by line and outermost line.
fn local_bytes_by_nvdisasm(cuda: &Cuda, cubin: &Path) -> BTreeMap<String, u64> {
    let (mut bytes, mut lines, mut is_new) = (BTreeMap::new(), Vec::new(), true);
    let listing = cuda.tool("nvdisasm").args(["-c", "-gi"]).arg(cubin).ok().stdout;
    for row in listing.lines() {
        if let Some((_, place)) = row.split_once("\", line ") {
            lines.retain(|_| !is_new);
            lines.push(place.split(' ').next().unwrap());
        }
        is_new = !row.contains("//## File");
        if let Some(opcode) = row.split_whitespace().find(|word| word.starts_with("STL") || word.starts_with("LDL")) {
            let width = opcode.rsplit('.').next().unwrap().parse().unwrap_or(32) / 8;
            let outermost = lines[1..].last().unwrap_or(&"null");
            *bytes.entry(format!("{} {} {outermost}", &opcode[..3], lines[0])).or_default() += width;
        }
    }
    bytes
}

#[test]
fn spills_are_put_on_the_lines_that_nvdisasm_gives() {
    for (cuda, arch) in Cuda::generations().iter().zip(["sm_80", "sm_90", "sm_120"]) {
        let file = compiled(cuda, &["spills.cu"], arch, "-cubin -lineinfo -maxrregcount=32");
        let mut ours = BTreeMap::new();
        let kernels = on_file("report --message-format json", &file).ok().messages("kernel");
        for line in kernels.iter().flat_map(|kernel| kernel["spill_lines"].as_array().unwrap()) {
            for (opcode, bytes) in [("STL", &line["store_bytes"]), ("LDL", &line["load_bytes"])] {
                let key = format!("{opcode} {} {}", line["line"], line["inlined_at"]["line"]);
                *ours.entry(key).or_default() += bytes.as_u64().unwrap();
            }
        }
        ours.retain(|_, bytes| *bytes > 0);
        assert!(ours.len() > 4);
        assert_eq!(ours, local_bytes_by_nvdisasm(cuda, &file), "{arch}");
    }
}

#[test]
fn spilling_lines_are_shown_for_ptx_and_linked_code_too() {
    let cuda = Cuda::standard();
    let text = "14 | for (int i = 0; i < LIVE; i++) a[i] = p[i * n];";
    let linked = compiled(
        &cuda,
        &["twice.cu", "spills.cu"],
        "sm_90",
        "-dlink -rdc=true -lineinfo -maxrregcount=32 -Xnvlink=--ignore-host-info",
    );
    on_file("report -k calls", &linked).ok().says("calls spills on sm_90").says(text).says("spills.cu:21");
    let ptx = compiled(&cuda, &["spills.cu"], "compute_80", "-fatbin -lineinfo -maxrregcount=32");
    on_file("report --message-format markdown", &ptx)
        .ok()
        .says(&format!("\n         {text}"))
        .never_says("clean spills");
    let bare = compiled(&cuda, &["spills.cu"], "sm_80", "-cubin -maxrregcount=32");
    on_file("report", &bare).ok().says("on lines that its cubin does not give").never_says("-->");
}

#[test]
fn spills_in_the_compilers_own_routines_are_left_out_as_by_ptxas() {
    let file = compiled(&Cuda::standard(), &["divide.cu"], "sm_80", "-cubin -Xptxas=-v");
    let listing = on_file("objdump --sass", &file).ok().stdout;
    assert!(listing.split_once("div_u64:").unwrap().1.contains("STL"), "{listing}");
    let printed = parse_ptxas(&fs::read_to_string(file.with_file_name("log")).unwrap());
    let read = on_file("report --message-format json", &file).ok().messages("kernel");
    assert_eq!(usage(&read[0]), usage(&json!(printed[0])));
}

#[test]
fn ptx_is_assembled_for_its_own_architecture_or_the_one_asked_for() {
    let cuda = Cuda::standard();
    let ptx = compiled(&cuda, &["zoo.cu"], "compute_80", "-ptx");
    let kernel = |arguments, file| on_file(arguments, file).ok().messages("kernel").remove(0);
    let (assembled, built) = (kernel("report -k spill --message-format json", &ptx), zoo(&cuda));
    assert_eq!(assembled["basis"], "ptx");
    assert_eq!(usage(&assembled), usage(&kernel("report -k spill -a 80 --message-format json", &built)));
    assert_eq!(kernel("report -k spill -a 120 --message-format json", &ptx)["arch"], "sm_120");
    on_file("report --arch 75", &ptx).exits(2).says("no code for sm_75");
    on_file("report --arch 90 --kernel spil", &ptx).exits(2).says("    spill\n");

    let folder = tempfile::tempdir().unwrap();
    let future = folder.path().join("future.ptx");
    fs::write(&future, fs::read_to_string(&ptx).unwrap().replace(".version 9.2", ".version 19.2")).unwrap();
    on_file("report --save saved.json", &future).current_dir(&folder).exits(3).says("could not assemble");
    assert!(!folder.path().join("saved.json").exists());
}

#[test]
fn occupancy_follows_the_launch_and_rows_follow_the_sort() {
    let file = zoo(&Cuda::standard());
    let tile =
        on_file("report -k tile -a 80 --block-size 256 --dynamic-shared 40000 --message-format json", &file).ok();
    let tile = &tile.messages("kernel")[0];
    let seen =
        ["block_size", "best_block_size", "blocks_per_sm", "occupancy", "limiters"].map(|name| tile[name].clone());
    assert_eq!(json!(seen), json!([128, 128, 3, 0.1875, ["shared"]]));
    on_file("report -k tile --dynamic-shared 900000", &file).ok().says("no launch");

    let names = |arguments| field(&on_file(arguments, &file).ok(), "kernel", "name");
    assert_eq!(names("report -a 80 --sort shared --limit 2 --message-format json"), ["zoo::tile<512>", "calls"]);
    assert_eq!(names("report -a 80 --spills --message-format json"), ["spill"]);
    on_file("report --message-format markdown", &file).ok().says("| --- | --: |").says("| `zoo::tile<512>` |");
}

#[test]
fn a_build_is_reported_with_its_dependencies_and_linked_usage() {
    let project =
        Project::new(r#"Build::new().archs("80").file("zoo.cu").compile_ptx("zoo")"#).with_headers(Headers::Few);
    let manifest = fs::read_to_string(project.path("Cargo.toml")).unwrap();
    project.write("Cargo.toml", manifest + "[dependencies]\nparts = { path = \"parts\" }\n");
    project.write("zoo.cu", fs::read(fixture("zoo.cu")).unwrap());
    project.package(
        "parts",
        "parts",
        "",
        r#"Build::new().archs("90").rdc(true).max_registers(32).dir("cuda").compile("parts")"#,
    );
    project.write("parts/src/lib.rs", "");
    let callee = pressure(40).replace("namespace { __global__ void __maxnreg__(32)", "__device__ void");
    project.write("parts/cuda/callee.cu", callee.split_once(" }\nvoid launch").unwrap().0);
    project.write(
        "parts/cuda/caller.cu",
        "__device__ void pressure(float *, int);\n__global__ void caller(float *p) { __shared__ float s[512]; pressure(s, p[0]); p[1] = s[9]; }\n\
         void launch(float *p) { caller<<<1, 1>>>(p); }\n",
    );

    let kernels = project.cargo_cuda("report --message-format json").ok().messages("kernel");
    assert_eq!(kernels.iter().filter(|kernel| kernel["package"] == "demo" && kernel["basis"] == "ptx").count(), 5);
    let linked: Vec<_> = kernels.iter().filter(|kernel| kernel["package"] == "parts").collect();
    let recorded: Vec<_> =
        project.builds(&[]).into_iter().filter(|build| build.rdc).flat_map(|build| build.kernels).collect();
    assert!(recorded[0].spill_bytes() > 0 && recorded[0].shared_bytes == 2048, "{recorded:?}");
    assert_eq!((linked.len(), usage(linked[0])), (1, usage(&json!(recorded[0]))));
}

#[test]
fn the_device_runtime_adds_no_rows() {
    let (cuda, folder) = (Cuda::standard(), tempfile::tempdir().unwrap());
    let source = "__global__ void nest(int n) { if (n) nest<<<1, 1>>>(n - 1); }\nint main() { nest<<<1, 1>>>(2); }\n";
    fs::write(folder.path().join("k.cu"), source).unwrap();
    // A launch from a kernel needs all the headers.
    nvcc(&cuda, "sm_80 compute_80", "-rdc=true k.cu -o program")
        .env_remove("NVCC_PREPEND_FLAGS")
        .current_dir(&folder)
        .ok();
    let names = |arguments| field(&on_file(arguments, &folder.path().join("program")).ok(), "kernel", "name");
    assert_eq!(names("report --message-format json"), ["nest"]);
    assert_eq!(names("report -k memset_3d_device --message-format json").len(), 16);
}

#[test]
fn a_kernel_that_lost_the_one_architecture_compared_is_a_regression() {
    let project = Project::new(r#"Build::new().archs("80,90").files(["k.cu", "other.cu"]).compile("k")"#)
        .with_headers(Headers::Few);
    project.write("k.cu", pressure(40)).write("other.cu", "__global__ void other(int* out) { *out = 1; }");
    project.cargo_cuda("report --save baseline.json").ok();
    project.script(
        r#"Build::new().archs("80,90").file("k.cu").compile("k"); Build::new().archs("80-real").file("other.cu").compile("o")"#,
    );
    project
        .cargo_cuda("report --arch 90 --baseline baseline.json")
        .exits(1)
        .says("no longer built for this architecture");
}

#[test]
fn a_baseline_is_the_same_everywhere_and_forbids_only_new_spills() {
    let saved_in = |folder| {
        let project = Project::named(folder, r#"Build::new().archs("80,90").file("k.cu").compile("k")"#)
            .with_headers(Headers::Few);
        project.write("k.cu", pressure(40)).cargo_cuda("report --save baseline.json").ok();
        (fs::read_to_string(project.path("baseline.json")).unwrap(), project)
    };
    let (elsewhere, _) = saved_in("another place");
    let (saved, project) = saved_in("demo");
    assert_eq!(saved, elsewhere);
    assert!(saved.contains("(anonymous namespace)::pressure(float*, int)") && !saved.contains('/'), "{saved}");

    let check = |more: &str| project.cargo_cuda(&format!("report --baseline baseline.json {more}"));
    project.write("baseline.json", format!("\u{feff}{}", saved.replace('\n', "\r\n")));
    check("").ok().says("0 regressions and 0 other changes against the baseline; 2 rows compared");
    check("--arch 90 --kernel pressure").ok().says("1 row compared");
    check("").env("CUDA_ARCHS", "80").exits(1).says("no longer built for this architecture");

    project.write("baseline.json", &saved).write("k.cu", pressure(48));
    check("--save baseline.json --message-format markdown").exits(1).says("**2 regressions").says("spill store");
    assert_eq!(fs::read_to_string(project.path("baseline.json")).unwrap(), saved);
    check("--fail-on occupancy").ok().says("2 other changes");

    project.write("baseline.json", saved.replace("pressure", "other"));
    check("--fail-on registers").exits(3).says("nothing was checked");
    project.write("baseline.json", saved.replace("\"version\": 1", "\"version\": 2"));
    check("").exits(2).says("version 2");
}

#[test]
fn a_baseline_has_a_tolerance_and_knows_its_toolkit() {
    let folder = tempfile::tempdir().unwrap();
    let baseline = folder.path().join("b.json");
    let report = |arguments: &str, cuda: &Cuda| {
        let mut command = on_file(&format!("report --kernel copy4 {arguments}"), &zoo(cuda));
        command.current_dir(&folder);
        command
    };
    let (old, new) = (Cuda::conda("12.9", &[]), Cuda::conda("13.2", &[]));
    report("--save b.json", &old).ok();
    let compare = "--baseline b.json --tolerance 1000 --message-format";
    report(&format!("{compare} human"), &old).ok().never_says("another toolkit");
    let said = "another toolkit, CUDA 12.9, and this code from CUDA 13.2";
    assert!(report(&format!("{compare} markdown"), &new).ok().stdout.contains(said));
    let ran = report(&format!("{compare} json"), &new).ok();
    assert_eq!(ran.says(said).messages("other-toolkit")[0]["before"], serde_json::json!(["12.9"]));

    let whole = |arguments: &str| on_file(&format!("report {arguments}"), &zoo(&new)).current_dir(&folder).run();
    whole("--save b.json");
    let mut saved: serde_json::Value = serde_json::from_slice(&std::fs::read(&baseline).unwrap()).unwrap();
    let registers = &mut saved["kernels"][0]["registers"];
    *registers = (registers.as_u64().unwrap() - 1).into();
    std::fs::write(&baseline, saved.to_string()).unwrap();
    assert_eq!(whole("--baseline b.json --tolerance 1").code, Some(1));
    assert_eq!(whole("--baseline b.json --tolerance 20% --save b.json").says("(tolerated)").code, Some(0));
    assert_eq!(std::fs::read_to_string(&baseline).unwrap(), saved.to_string(), "small steps must not add up");
    assert_eq!(whole("--baseline b.json --tolerance=-1").says("give a percentage").code, Some(2));
}

#[test]
fn kernels_and_figures_are_taken_as_people_type_them() {
    let spec = cuda_tests::Spec::new().file("k.cu").bindings(true).instantiate("act<{Relu, Gelu}, {64, 128}>");
    let project = cuda_tests::Project::prebuilt(&[spec.compile("k")]).with_headers(cuda_tests::Headers::Few);
    project.write(
        "k.cu",
        "enum Act { Relu, Gelu }; __global__ void one() {} __global__ void two() {}\n\
        template <Act A, int N> __global__ void __launch_bounds__(N) act() {}",
    );
    let rows = |flags: &[&str]| {
        let ran =
            project.cargo_cuda("report --archs A100 --arch a100 --sort Regs --message-format json").args(flags).ok();
        let row = |it: serde_json::Value| {
            format!("{} {} {}", it["name"].as_str().unwrap(), it["block_size"], it["blocks_per_sm"])
        };
        ran.messages("kernel")
            .into_iter()
            .map(row)
            .collect::<std::collections::BTreeSet<_>>()
            .into_iter()
            .collect::<Vec<_>>()
    };
    assert_eq!(
        rows(&["--kernel", "act_Gelu_64,act<(Act)0, 128>"]),
        ["act<(Act)0, 128> 128 16", "act<(Act)1, 64> 64 32"]
    );
    let flags = ["-k", "one, two", "--block-size", "two=8x8", "--block-size", "16x16", "--dynamic-shared", "t*=96K"];
    assert_eq!(rows(&flags), ["one 256 8", "two 64 1"]);
    project.cargo_cuda("report --archs 80 --kernel one,tow").exits(2).says("no kernel matches `tow`");
    project.cargo_cuda("report --archs 80 --block-size tow=64").exits(2).says("no kernel matches `tow`");
    project.cargo_cuda("report --block-size 64x64").exits(2).says("16x16");
    project.cargo_cuda("objdump --archs 80-real --runs-on a100").ok();
    project.cargo_cuda("objdump --archs 80-real --runs-on t4 --runs-on a100").exits(1);
}
