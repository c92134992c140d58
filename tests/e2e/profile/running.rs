//! Running programs under the profilers. Where a GPU would be needed, stand-ins start the program
//! and hand over what the real tools recorded; the real ncu still reads the report.

use std::process::Stdio;
use std::time::{Duration, Instant};

use cuda_tests::{Project, require_gpu};

use super::*;

/// Both stand-ins note their flags, find the files to write, and leave the program in `$@`.
const FLAGS: &str = r#"here=$(dirname "$0")
while [ "${1#-}" != "$1" ]; do
    echo "$1" >> "$0.flags"
    file=$(echo "${1#*=}" | sed s/%%/%/g)
    case $1 in --output=* | --export=*) report=$file ;; --log-file=*) log=${1#*=} ;; esac
    shift
done"#;

impl Bench {
    /// The variables that put stand-ins in the tools' place. ncu's prints `log`, and leaves `report`.
    /// Asked for its metrics, it has the real ncu list those of `$CHIP`.
    fn stand_ins(&self, trace: &str, report: Option<&str>, log: &str) -> [(&'static str, PathBuf); 2] {
        self.recording(trace);
        fs::write(self.path("ncu.log"), log).unwrap();
        let json = trace.replace(".sqlite", ".json");
        let nsys = format!(
            r#"[ "$2" = --type=json ] && exec cp "$(dirname "$0")/{json}" "$5"
            case $1 in export) exec cp "$6" "$5" ;; stop) exit ;; esac; shift
            {FLAGS}
            trap : INT; trap 'echo Collecting data...' EXIT; cp "$here/{trace}" "$report"; "$@""#
        );
        let leave = report.map_or(String::new(), |name| {
            self.recording(name);
            format!(r#"cp "$here/{name}" "$report""#)
        });
        let ncu = format!(
            r#"real=${{REAL_NCU:-'{}/ncu'}}
            case $CHIP$2 in ?*--query-metrics*) exec "$real" "$@" --chips "$CHIP" ;; esac
            [ "$1" = --config-file=off ] && exec "$real" "$@"
            {FLAGS}
            cp "$here/ncu.log" "$log"; {leave}
            "$@" && ! grep -q ==ERROR== "$log""#,
            self.nsight.display()
        );
        [("CARGO_CUDA_NSYS", self.script("nsys", &nsys)), ("CARGO_CUDA_NCU", self.script("ncu", &ncu))]
    }

    fn flags_of(&self, tool: &str) -> String {
        fs::read_to_string(self.path(&format!("{tool}.flags"))).unwrap_or_default()
    }
}

fn log(name: &str) -> String {
    fs::read_to_string(repository().join(format!("tests/recordings/ncu/{name}.log"))).unwrap()
}

#[test]
#[cfg_attr(not(gpu), ignore = "needs a GPU")]
fn on_a_gpu_each_ailment_is_diagnosed() {
    require_gpu();
    let bench = Bench::new();
    let project = Project::example();
    let mut command = project.cargo_cuda(&format!("profile -p ailments --top 10 {JSON}"));
    assert_diagnoses_the_ailments(&command.env("CARGO_CUDA_NCU", bench.nsight.join("ncu")).ok());
}

#[test]
fn auto_replays_only_what_the_trace_singled_out() {
    let bench = Bench::new();
    let tools = bench.stand_ins("ailments.sqlite", Some("ailments.ncu-rep"), &log("ailments"));
    bench.script("app", r#"printf %s "ran with $# [$1] in $LC_ALL, reading $(cat)""#);
    fs::write(bench.path("input"), "text").unwrap();
    let mut command = bench.profile(&format!("--file app --top 2 {JSON} --"));
    command.arg("a 'b' $c").envs(tools).env("LC_ALL", "POSIX").stdin(fs::File::open(bench.path("input")).unwrap());
    let ran = command.ok();

    ran.says("it will run a second time").never_says("Collecting");
    assert_eq!(ran.stderr.matches("ran with 1 [a 'b' $c] in POSIX, reading text").count(), 2, "{}", ran.stderr);
    assert_eq!(kernels(&ran)["strided_read"]["problems"], json!(["uncoalesced"]));
    assert!(ran.messages("profile")[0]["ncu_report"].as_str().is_some_and(|path| Path::new(path).is_file()));
    let flags = bench.flags_of("ncu");
    assert!(flags.contains("--kernel-id=::regex:^(_Z12strided_readPKfPfi|_Z9fma_chainPKfPfi)$:^(1|2|3)$\n"), "{flags}");
    assert!(flags.contains("--clock-control=none\n") && !flags.contains("--set"), "{flags}");
}

/// The metrics that ncu is told to collect on this chip.
fn metrics_on(bench: &Bench, chip: &str, ncu: &Path) -> Vec<String> {
    let tools = bench.stand_ins("shapes.sqlite", None, "");
    bench.profile("--file /bin/true --tool ncu").envs(tools).env("CHIP", chip).env("REAL_NCU", ncu).exits(3);
    let flags = bench.flags_of("ncu");
    flags.lines().rev().find_map(|flag| flag.strip_prefix("--metrics=")).unwrap().split(',').map(From::from).collect()
}

#[test]
fn ncu_is_told_to_collect_only_what_it_has_for_the_gpu() {
    let bench = Bench::new();
    let spills = "sass__inst_executed_register_spilling";
    for (chip, has, lacks) in [
        (
            "ad102",
            ["sm__pipe_tensor_cycles_active_v2.", "dram__bytes.", spills],
            ["sm__pipe_tensor_cycles_active.", "lts__t_bytes"],
        ),
        ("gb20b", ["sm__pipe_tensor_cycles_active.", "lts__t_bytes.", "_src_fp4_dst_fp32."], ["dram", "_realtime"]),
    ] {
        let metrics = metrics_on(&bench, chip, &bench.nsight.join("ncu")).join(",");
        assert!(has.iter().all(|name| metrics.contains(name)), "{chip}: {metrics}");
        assert!(!lacks.iter().any(|name| metrics.contains(name)), "{chip}: {metrics}");
    }
}

#[test]
#[ignore = "slow: installs another Nsight Compute"]
fn an_older_ncu_is_asked_for_nothing_that_it_does_not_know() {
    let ncu = conda_package("nsight-compute-2024", &["--no-deps", "nsight-compute=2024.3"]).join("bin/ncu");
    let known = clean_command(&ncu).args(["--list-metrics", "--set=full"]).ok().stdout;
    let metrics = metrics_on(&Bench::new(), "gh100", &ncu);
    assert!(metrics.iter().any(|name| name.starts_with("sm__ops_path_tensor_src_bf16")));
    // A name without a suffix fails the run if ncu does not know it.
    let plain: Vec<_> = metrics.iter().filter(|name| !name.contains('.')).collect();
    assert!(plain.len() > 5 && plain.iter().all(|name| known.lines().any(|line| line == *name)), "{plain:?}");
}

#[test]
fn start_up_is_named_and_ptx_gets_the_architecture_to_add() {
    let bench = Bench::new();
    let run = |name: &str| {
        bench.recording(&format!("{name}.json"));
        let tools = bench.stand_ins(&format!("{name}.sqlite"), None, "");
        bench.profile(&format!("--file /bin/true --tool nsys {JSON}")).envs(tools).ok()
    };
    let milliseconds = |ran: &Ran| -> Value {
        let phases = ran.messages("start-up").into_iter();
        phases
            .map(|it| (it["phase"].as_str().unwrap().to_owned(), it["time_ns"].as_u64().unwrap() / 1_000_000))
            .collect()
    };
    let first = run("startup");
    assert_eq!(milliseconds(&first), json!({ "context-creation": 130, "module-loading": 50, "ptx-compilation": 2493 }));
    assert_eq!(lost_time(&first), ["ptx-compilation"]);
    first.says("the driver compiled PTX for 2.49 s, ahead of first").says("add 90 to CUDA_ARCHS");

    let second = run("cached");
    assert_eq!(milliseconds(&second)["ptx-cache-load"], 7);
    second.says("compiles PTX on a machine's first run").says("add 90 to CUDA_ARCHS");

    // The SQLite export alone has only the length of each load to go by.
    let ran = bench.read(&["startup.sqlite"], "").ok();
    ran.says("by their length, loads of 2.50 s were the driver compiling PTX").never_says("long-gaps");
    let ran = bench.read(&["pipes.sqlite"], "").ok();
    ran.says("module-loading: the GPU sat idle").never_says("PTX").never_says("the host was in cuLibraryLoadData");
}

#[test]
fn a_shared_or_throttled_gpu_gets_a_warning_that_a_baseline_keeps() {
    let (bench, libraries) = (Bench::new(), TempDir::new().unwrap());
    let mut cc = Command::new("cc");
    cc.args(["-shared", "-fPIC", "-o"]).arg(libraries.path().join("libnvidia-ml.so.1"));
    cc.arg(repository().join("tests/fixtures/nvml.c")).ok();
    let tools = bench.stand_ins("shapes.sqlite", None, "");
    let run = |flags: &str| {
        let mut command = bench.profile(&format!("--file /bin/true --tool nsys {flags}"));
        command.envs(tools.clone()).env("LD_LIBRARY_PATH", libraries.path()).ok()
    };
    let found = ["another process was using GPU 0 (process 1736, python3)", "throttled for 3.00 s by its power limit"];
    run("--save saved.json --html page.html").says(found[0]).says(found[1]).never_says("temperature");
    assert!(fs::read_to_string(bench.path("page.html")).unwrap().contains(found[1]));
    let ran = bench.profile("--from shapes.sqlite --baseline saved.json").ok();
    ran.says(&format!("the baseline's times may be too long: {}", found[0])).says(found[1]);

    super::timeline::edit(
        &bench,
        &bench.path("shapes.sqlite"),
        "UPDATE TARGET_INFO_GPU SET busLocation = '0000:4c:00.0'",
    );
    assert_eq!(run(JSON).never_says("too long").messages("profile")[0]["interference"], json!([]));
}

#[test]
fn lines_that_were_read_ahead_belong_to_their_launch() {
    let bench = Bench::new();
    // With one launch in the log, a second core is enough to read ahead.
    let first_launch = log("ailments").lines().take(3).collect::<Vec<_>>().join("\n");
    let tools = bench.stand_ins("ailments.sqlite", Some("ailments.ncu-rep"), &first_launch);
    let flags = format!("--kernel copy_* {JSON}");
    let live = bench.profile(&format!("--file /bin/true {flags}")).envs(tools).ok();
    assert_eq!(kernels(&live)["copy_float4"]["counters"]["launch_id"], 0);
    assert_eq!(kernels(&live)["copy_float4"]["counters"]["hot_lines"][0]["line"], 7);
    assert_eq!(kernels(&live)["copy_few_warps"]["counters"]["hot_lines"][0]["line"], 76);
}

#[test]
#[cfg_attr(system_nsight, ignore = "needs a machine without Nsight")]
fn a_missing_tool_leaves_the_other_stage() {
    let bench = Bench::new();
    let [nsys, ncu] = bench.stand_ins("shapes.sqlite", Some("shapes.ncu-rep"), "");
    bench.script("app", "");
    let with = |tools: &[(&str, PathBuf)]| {
        let mut command = bench.profile("--file app --top 1");
        command.env_remove("CARGO_CUDA_NCU").envs(tools.iter().cloned());
        command
    };
    with(&[nsys]).ok().says("ncu was not found, so there will be no verdicts").says("API time");
    with(&[ncu]).ok().says("nsys was not found, so there will be no timeline").says("replayed launches only");
    with(&[]).exits(3).says("cargo cuda setup --with nsight");
}

#[test]
fn ncus_troubles_get_their_cause_and_cure() {
    let bench = Bench::new();
    bench.script("app", "");
    // As the ncu program words it.
    let forbidden = "==ERROR== ERR_NVGPUCTRPERM - The user does not have permission to access NVIDIA GPU Performance \
                     Counters on the target device 0.\n==ERROR== The application returned an error code (9).\n";
    let tools = bench.stand_ins("shapes.sqlite", None, forbidden);
    // A report from an earlier run must not stand in for the one that could not be made.
    fs::create_dir(bench.path("cuda-profile")).unwrap();
    fs::copy(bench.recording("shapes.ncu-rep"), bench.path("cuda-profile/app.ncu-rep")).unwrap();
    let ran = bench.profile("--file app").envs(tools).exits(3);
    ran.says("ERR_NVGPUCTRPERM").says("NVreg_RestrictProfilingToAdminUsers=0").says("API time").never_says("ncu-ui");

    let tools = bench.stand_ins("shapes.sqlite", None, &log("no-match"));
    let ran = bench.profile("--file app --tool ncu --kernel gemm*").envs(tools.clone()).exits(3);
    ran.says("no kernel matched `gemm*`").says("    ops::scale<float, 2>");
    bench.profile("--file app --launch-skip 50").envs(tools).exits(3).says("no launch was left after skipping 50");

    let tools = bench.stand_ins("shapes.sqlite", Some("crash.ncu-rep"), &log("crash"));
    let ran = bench.profile("--file app --tool ncu").envs(tools).exits(4);
    ran.says("app failed (a kernel faulted)").says("cargo cuda sanitize").says("add_one: latency-bound");
}

#[test]
fn a_program_that_fails_is_reported_and_never_saved() {
    let bench = Bench::new();
    let tools = bench.stand_ins("shapes.sqlite", None, "");
    fs::write(bench.path("saved.json"), "precious").unwrap();
    for (body, message) in [("exit 7", "app failed (code 7)"), ("kill -SEGV $$", "app failed (signal 11)")] {
        bench.script("app", body);
        bench.profile("--file app --save saved.json").envs(tools.clone()).exits(4).says(message).says("add_one");
    }
    assert_eq!((&*bench.flags_of("ncu"), &*fs::read_to_string(bench.path("saved.json")).unwrap()), ("", "precious"));
}

#[test]
fn the_real_tools_take_our_flags_and_name_the_missing_driver() {
    let bench = Bench::new();
    bench.profile("--file /bin/true --set fulll").exits(2).says("use one of: basic");
    bench.profile("--file /bin/true --nsys-arg --bogus").exits(2).says("unrecognised option").says("--nsys-arg");
    bench
        .profile("--file /bin/true --tool ncu --ncu-arg --bogus")
        .exits(2)
        .says("unrecognised option")
        .says("--ncu-arg");
    bench.profile("--file /bin/true --ncu-arg -ox").exits(2).says("--out-dir");

    let has_driver = which::which("nvidia-smi").is_ok();
    bench.profile("--file /bin/true --nsys-arg=-tcuda").exits(3).says(if has_driver {
        "no work"
    } else {
        "no NVIDIA driver"
    });
    assert!(bench.path("cuda-profile/true.nsys-rep").is_file());
    bench.profile("--from cuda-profile/true.nsys-rep").exits(3).says("holds no timed work");

    // This program opens the driver as CUDA's runtime does, which is when ncu looks for it.
    fs::write(bench.path("opens.c"), "#include <dlfcn.h>\nint main() { return !dlopen(\"libcuda.so.1\", RTLD_NOW); }")
        .unwrap();
    Command::new("cc").args(["opens.c", "-o", "opens", "-ldl"]).current_dir(bench.scratch.path()).ok();
    for flags in ["", "--nvtx a/b --set full --kernel k* --launch-skip 2 --ncu-arg=--metrics=inst_executed"] {
        let ran = bench.profile(&format!("--file opens --tool ncu {flags}")).exits(3);
        ran.says(if has_driver { "no work" } else { "no NVIDIA driver" });
    }
}

#[test]
fn a_raw_stream_gets_the_reason_that_the_importer_gives() {
    let bench = Bench::new();
    let libraries = TempDir::new().unwrap();
    fs::write(libraries.path().join("libdw.so.1"), "").unwrap();
    let ran = bench.profile("--file /bin/true --tool nsys").env("LD_LIBRARY_PATH", libraries.path()).exits(3);
    ran.says("only a raw stream").says("libdw.so.1: file too short").says("apt install libdw1");
    bench.profile("--from cuda-profile/true.qdstrm").exits(3).says("QdstrmImporter -i");
}

/// Starts `command`, presses Ctrl-C once the program is running, and checks that the program is gone afterwards.
fn interrupt(bench: &Bench, command: &mut Command) -> Ran {
    let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let started = Instant::now();
    let program = loop {
        match fs::read_to_string(bench.path("pid")) {
            Ok(pid) if pid.ends_with('\n') => break pid,
            _ => assert!(started.elapsed() < Duration::from_secs(120), "the program never started"),
        }
        std::thread::sleep(Duration::from_millis(20));
    };
    fs::remove_file(bench.path("pid")).unwrap();
    Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).ok();
    let output = child.wait_with_output().unwrap();
    let state = fs::read_to_string(format!("/proc/{}/stat", program.trim())).unwrap_or_default();
    assert!(state.is_empty() || state.contains(") Z "), "the program outlived us: {state}");
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

#[test]
fn ctrl_c_still_gives_a_report_and_leaves_nothing_running() {
    let bench = Bench::new();
    // The real nsys, around a program that will not listen.
    bench.script("app", "trap '' INT TERM; echo $$ > pid; while :; do sleep 0.1; done");
    let temporary = TempDir::new().unwrap();
    interrupt(&bench, bench.profile("--file app").env("TMPDIR", temporary.path()));
    assert!(bench.path("cuda-profile/app.nsys-rep").is_file());
    let left = fs::read_dir(temporary.path()).unwrap().map(|entry| entry.unwrap().file_name());
    // nsys keeps its locks in this folder.
    assert_eq!(left.filter(|name| name != "nvidia").count(), 0);

    bench.script("app", "echo $$ > pid; exec sleep 600");
    let tools = bench.stand_ins("shapes.sqlite", Some("shapes.ncu-rep"), "");
    let ran = interrupt(&bench, bench.profile("--file app --tool ncu --top 1 --html page.html").envs(tools.clone()));
    assert_eq!(ran.says("interrupted").says("add_one").code, Some(3));
    assert!(bench.path("page.html").is_file());
    bench.profile("--file app --tool ncu --top 1 --timeout 1").envs(tools).exits(4).says("timeout").says("add_one");
}

#[test]
#[ignore = "slow: compiles cuda-build in two more folders"]
fn cargo_builds_in_release_and_the_normal_build_stays_fresh() {
    let bench = Bench::new();
    let tools = bench.stand_ins("shapes.sqlite", None, "");
    let project = Project::new(r#"Build::new().file("k.cu").archs("90").compile("k")"#);
    let main = r#"fn main() { println!("ran {} {:?}", cfg!(debug_assertions), std::env::args().collect::<Vec<_>>()) }"#;
    project.write("k.cu", "__global__ void k(int* x) { *x = 1; }").write("src/main.rs", main);
    project
        .write("examples/shown.rs", main)
        .write("benches/timed.rs", "")
        .write("tests/tried.rs", "#[test] fn inside() {}");
    let profile = |flags: &str| project.cargo_cuda(&format!("profile --tool nsys {flags}")).envs(tools.clone()).ok();

    profile("-- --size 4").says(r#"release/demo", "--size", "4"]"#).says("ran false").never_says("lineinfo");
    assert!(project.target.join("cuda/profile/demo.nsys-rep").is_file());
    project.cargo("build --release").ok().never_says("Compiling");
    profile("--example shown").says("release/examples/shown");
    let ran = profile(&format!("--test tried --bench timed {JSON}"));
    let programs: Vec<_> =
        ran.says("test inside ... ok").messages("profile").iter().map(|run| run["program"].clone()).collect();
    assert_eq!(programs, ["demo (test tried)", "demo (bench timed)"]);

    project.script(r#"Build::new().file("k.cu").archs("90").debug_info(DebugInfo::None).compile("k")"#);
    let has_lines = |folder: &str| {
        let library = walkdir::WalkDir::new(project.target.join(folder)).into_iter().flatten();
        let library = library
            .filter(|entry| entry.file_name() == "libk.a")
            .max_by_key(|entry| entry.metadata().unwrap().modified().unwrap());
        project.cuda.tool("cuobjdump").arg("-elf").arg(library.unwrap().path()).ok().stdout.contains(".debug_line")
    };
    profile("").says("cuda/lineinfo/release/demo");
    assert_eq!((has_lines("release"), has_lines("cuda/lineinfo")), (false, true));
    project.cargo("build --release").ok().never_says("Compiling");
}
