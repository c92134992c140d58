//! Whatever goes wrong, the next build is right or the error names the cause.

use std::fs;
use std::ops::RangeInclusive;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Instant;

use cuda_build::manifest::BuildRecord;
use cuda_tests::{FileOption, Headers, Project, Run, Script, Spec, processes_of, shell_script, wait_until};

use super::{Seeded, kernel};

fn files_below(folder: &Path) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().flatten();
    entries.filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path).collect()
}

fn signal(name: &str, group: &Child) {
    cuda_tests::signal(name, format!("-{}", group.id()));
}

/// A kernel that stores the value in `value.h`.
fn write_sources(project: &Project) {
    project
        .write("cuda/k.cu", format!("#include \"value.h\"\n{}", kernel("k", "VALUE")))
        .write("cuda/value.h", "#define VALUE 1000");
}

/// A crate that makes one fatbin, with PTX, of that kernel.
fn project_with_value() -> Project {
    let project = Project::new(r#"Build::new().dir("cuda").archs("80").compile_fatbin("k")"#);
    write_sources(&project);
    project.with_headers(Headers::None)
}

/// The same without Cargo.
fn script_with_value(headers: Headers) -> Script {
    let script = Script::new([Spec::new().dir("cuda").archs("80").compile_fatbin("k")]);
    write_sources(&script);
    script.with_headers(headers)
}

#[track_caller]
fn assert_stores(project: &Project, fatbin: &Path, value: usize) {
    assert!(project.cuda.dump("-ptx", fatbin).contains(&format!(", {value};")));
    assert!(project.cuda.code_words(fatbin).contains(&format!("{value:#010x}")));
}

/// For each value: kills what `start` gives at a random moment of the build, and checks that `build` then gets it right.
fn kill_and_build_again(
    project: &Project,
    values: RangeInclusive<usize>,
    start: impl Fn() -> Command,
    build: impl Fn() -> BuildRecord,
) {
    build();
    project.write("cuda/value.h", "#define VALUE 999");
    let started = Instant::now();
    build();
    let (whole, mut killed, mut random) = (started.elapsed(), 0, Seeded(1));
    for value in values {
        project.write("cuda/value.h", format!("#define VALUE {value}"));
        let mut child = start().process_group(0).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        std::thread::sleep(whole.mul_f64(random.below(1000) as f64 / 1000.0));
        signal("KILL", &child);
        killed += usize::from(!child.wait().unwrap().success());
        assert_stores(project, &build().files[0], value);
    }
    assert!(killed > 0);
}

#[test]
fn a_build_killed_at_any_moment_is_right_the_next_time() {
    let script = script_with_value(Headers::None);
    kill_and_build_again(&script, 1001..=1085, || script.invoke(), || script.build(&[]));
}

#[test]
fn cargo_killed_at_any_moment_is_right_the_next_time() {
    let project = project_with_value();
    kill_and_build_again(&project, 1001..=1015, || project.cargo("build"), || project.build(&[]));
}

#[test]
fn an_interrupt_leaves_no_process_and_no_temporary_file() {
    let project = project_with_value();
    let (started, temporary) = (project.outside("started"), project.outside("tmp"));
    fs::create_dir(&temporary).unwrap();
    let stall = format!("case \"$*\" in *k.cu*) touch {started:?}; sleep 600;; esac\nexec g++ \"$@\"");
    let compiler = shell_script(&project.outside("bin/g++"), &stall);
    for (mut command, steps) in
        [(project.cargo("build"), "on"), (project.cargo("build"), "off"), (project.cargo_cuda("build"), "on")]
    {
        command.env("CXX", &compiler).env("TMPDIR", &temporary).env("CUDA_BUILD_STEPS", steps);
        let mut child = command.process_group(0).stderr(Stdio::null()).spawn().unwrap();
        wait_until("the compiler starts", || fs::remove_file(&started).is_ok());
        signal("TERM", &child);
        assert!(!child.wait().unwrap().success());
        wait_until("all has ended", || processes_of(&project).is_empty());
        assert_eq!(files_below(&temporary), [] as [PathBuf; 0]);
        let work: Vec<_> = walkdir::WalkDir::new(&project.target)
            .into_iter()
            .flatten()
            .filter(|entry| entry.path().ends_with("k-fatbin/work"))
            .collect();
        assert!(work.is_empty(), "{work:?}");
    }
}

#[test]
fn a_compiler_killed_for_memory_runs_again_and_then_comes_with_help() {
    let script = script_with_value(Headers::None);
    let slow = "template <int N> __device__ int f(int x) { if constexpr (N) return f<N - 1>(x) * f<N - 1>(x + N); return x; }\n";
    for (steps, kills, depth) in [("on", 2, 16), ("off", 2, 16), ("on", 1, 9)] {
        script.write("cuda/value.h", format!("{slow}#define VALUE f<{depth}>(*out)"));
        let mut command = script.invoke();
        let child =
            command.env("CUDA_BUILD_STEPS", steps).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut killed = Vec::new();
        // What the kernel does when memory runs out: SIGKILL, to the largest process.
        wait_until("cicc is killed", || {
            let is_new = |(process, name): &(PathBuf, String)| name == "cicc" && !killed.contains(process);
            if let Some((process, _)) = processes_of(&script).into_iter().find(is_new) {
                cuda_tests::signal("KILL", process.file_name().unwrap().display());
                killed.push(process);
            }
            killed.len() == kills
        });
        let ended = child.wait_with_output().unwrap();
        let said = String::from_utf8([ended.stdout, ended.stderr].concat()).unwrap();
        assert!(said.contains("was killed or ran out of memory on k.cu, and ran again alone"), "{said}");
        assert_eq!((ended.status.success(), said.contains("CUDA_BUILD_JOBS=1")), (kills == 1, kills == 2), "{said}");
    }
    assert_stores(&script, &script.write("cuda/value.h", "#define VALUE 1001").build(&[]).files[0], 1001);
}

/// The script after `mounts`, shell commands that run with mounts of their own. Permissions would not stop root.
fn build_with_mounts(script: &Script, mounts: &str) -> Command {
    let read_only = r#"ro() { mount --bind "$1" "$1"; mount -o remount,bind,ro "$1"; }"#;
    let commands = format!(r#"set -e; {read_only}; {mounts}; cd "$PWD"; exec "$@""#);
    script.invoke_under(&["unshare", "--map-root-user", "--mount", "sh", "-c", &commands, "sh"])
}

#[test]
fn a_full_disk_or_read_only_folders_are_survived_or_named() {
    // The sizes of the full disks are chosen for the real headers.
    let script = script_with_value(Headers::All);
    let fatbin = script.build(&[]).files.remove(0);
    let (cache, root, home) = (&script.cache, &script.root, script.outside("home"));
    fs::create_dir(&home).unwrap();
    let troubles = [
        (format!("ro {cache:?}"), "Read-only file system"),
        (format!("mount -t tmpfs -o size=4k none {cache:?}"), "No space left"),
        (format!("ro {home:?}; export XDG_CACHE_HOME={home:?} CUDA_BUILD_CACHE="), "going on without the cache"),
        (format!("ro {root:?}"), "1 kernel"),
    ];
    for ((mounts, message), value) in troubles.iter().zip(1001..) {
        script.write("cuda/value.h", format!("#define VALUE {value}"));
        build_with_mounts(&script, mounts).ok().says(message);
        assert_stores(&script, &fatbin, value);
    }

    let scratch = fatbin.parent().unwrap().with_file_name("cuda-build/k-fatbin");
    for (size, value) in [("16k", 2001), ("600k", 2002)] {
        script.write("cuda/value.h", format!("#define VALUE {value}"));
        build_with_mounts(&script, &format!("mount -t tmpfs -o size={size} none {scratch:?}"))
            .exits(1)
            .says("the disk is full");
        assert_stores(&script, &script.build(&[]).files[0], value);
    }
}

#[test]
fn damaged_cache_entries_and_outputs_are_made_again() {
    let (script, mut random) = (script_with_value(Headers::None), Seeded(2));
    let fatbin = script.build(&[]).files.remove(0);
    let expected = fs::read(&fatbin).unwrap();
    for round in 0..4 {
        for path in files_below(&script.cache).into_iter().chain([fatbin.clone()]) {
            let mut bytes = fs::read(&path).unwrap();
            let at = random.below(bytes.len());
            if round % 2 == 0 {
                bytes.truncate(at)
            } else {
                bytes[at] ^= 1 << random.below(8)
            }
            fs::write(path, bytes).unwrap();
        }
        script.build(&[]);
        assert!(fs::read(&fatbin).unwrap() == expected, "round {round}");
    }
}

#[test]
fn eight_builds_share_a_cache_that_is_being_evicted() {
    let mut script = script_with_value(Headers::None);
    script.write("cuda/other.cu", kernel("other", "OWN"));
    let with_own = |own: usize| {
        let define = FileOption::Define("OWN".into(), Some(own.to_string()));
        vec![Spec::new().dir("cuda").archs("80").file_with("cuda/other.cu", [define]).compile_fatbin("k")]
    };
    let size = |cache: &Path| files_below(cache).iter().map(|path| path.metadata().unwrap().len()).sum::<u64>();
    // The limit is what one build stores, and four builds differ.
    script.calls = with_own(0);
    script.build(&[]);
    let limit_kib = size(&script.cache) >> 10;
    fs::remove_dir_all(&script.cache).unwrap();
    for _ in 0..2 {
        let start = |at: usize| {
            let own = 2000 + at % 4;
            (script.calls, script.out_dir) = (with_own(own), script.outside(format!("out-{at}")));
            let mut command = script.clean().invoke();
            command.env("CUDA_BUILD_CACHE_SIZE", format!("{limit_kib}K")).stdout(Stdio::null());
            (command.spawn().unwrap(), script.out_dir.clone(), own)
        };
        for (mut child, out, own) in (0..8).map(start).collect::<Vec<_>>() {
            assert!(child.wait().unwrap().success());
            assert_stores(&script, &out.join("k/k.fatbin"), 1000);
            assert_stores(&script, &out.join("k/other.fatbin"), own);
        }
    }
    assert!(size(&script.cache) <= limit_kib << 10);
}
