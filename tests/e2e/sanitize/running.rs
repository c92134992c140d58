//! What is run and how, with the real Cargo and test harness, and recordings in place of a GPU.

use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use cuda_tests::{Ran, Run, cargo_cuda_path};

use super::replay::{Replay, executable};

/// Each run as `test outcome`.
fn runs(ran: &Ran) -> Vec<String> {
    let run = |run: serde_json::Value| {
        format!("{} {}", run["test"].as_str().or(run["program"].as_str()).unwrap(), run["outcome"].as_str().unwrap())
    };
    ran.messages("sanitize-run").into_iter().map(run).collect()
}

#[test]
fn programs_start_as_cargo_starts_them_and_the_build_stays_fresh() {
    let replay = Replay::new();
    let project = &replay.project;
    project.cargo("build --all-targets").ok();
    let in_src = |arguments| replay.sanitize(arguments).current_dir(project.path("src")).ok();
    in_src("-- --flag $HOME").says(r#"demo in "src" of demo via [] with ["--flag", "$HOME"]"#).never_says("Compiling");
    in_src("--example show")
        .never_says("Running")
        .says(r#"show in "src""#)
        .says("sanitize result: ok. 0 findings in 1 run (memcheck): 1 clean");
    in_src("--bench speed -q").says(r#"speed in "démo crate" of demo via [] with []"#);

    let all = in_src("--all-targets --workspace --message-format json");
    let expected =
        ["demo clean", "show clean", "unit clean", "clean clean", "clean_too clean", "cpu_only no-cuda-call"];
    assert_eq!(runs(&all), [&expected[..], &["demo (bench speed) clean"]].concat());
    all.never_says("Compiling");
    project.cargo("build --all-targets").ok().never_says("Compiling");

    let mut without_rust = replay.sanitize("--file");
    without_rust
        .arg(project.binary("demo"))
        .env("PATH", "/usr/bin:/bin")
        .env("CARGO", "/absent")
        .env("RUSTC", "/absent");
    without_rust.ok().says("1 clean");

    project.write("src/bin/other.rs", "fn main() {}");
    replay.sanitize("").exits(2).says("`--bin demo`, `--bin other`, `--example show`");
    project.write("src/bin/other.rs", "fn main() { 1 }");
    replay.sanitize("--bin other").exits(101).says("mismatched types");
}

#[test]
fn the_users_runner_is_chained_however_it_is_given() {
    let replay = Replay::new();
    let project = &replay.project;
    let version = Command::new("rustc").arg("-vV").ok().stdout;
    let triple = version.lines().find_map(|line| line.strip_prefix("host: ")).unwrap();
    let configure = |target: &str, runner: &str| {
        project.write(".cargo/config.toml", format!("[target.{target}]\nrunner = {runner}\n"));
    };
    configure(triple, r#""env VIA=string""#);
    replay.sanitize("").ok().says("via [string]");
    replay.sanitize("--config").arg(format!("target.{triple}.runner='env VIA=flag'")).ok().says("via [flag]");
    configure(triple, r#"["env", "VIA=an array"]"#);
    replay.sanitize("").ok().says("via [an array]");
    let variable = format!("CARGO_TARGET_{}_RUNNER", triple.to_uppercase().replace('-', "_"));
    replay.sanitize("").env(variable, "env VIA=variable").ok().says("via [variable]");

    executable(&project.path("run.sh"), "#!/bin/sh\nVIA=script \"$@\"\n");
    project.write(".cargo/config.toml", "include = ['../tools/runner.toml']");
    project.write("tools/runner.toml", "[target.'cfg(unix)']\nrunner = './run.sh'");
    replay.sanitize("").ok().says("via [script]");
    configure("'cfg(unix)'", r#""./run.sh""#);
    let spaced = project.path("cargo cuda");
    std::fs::copy(cargo_cuda_path(), &spaced).unwrap();
    replay.with_stand_in(project.command(spaced)).arg("sanitize").ok().says("via [script]");
}

#[test]
fn tests_are_picked_as_by_cargo_test_and_each_has_its_own_verdict() {
    let replay = Replay::new();
    let json =
        |arguments: &str, code| replay.sanitize(&format!("--message-format json --test it {arguments}")).exits(code);
    assert_eq!(runs(&json("", 0)), ["clean clean", "clean_too clean", "cpu_only no-cuda-call"]);
    assert_eq!(runs(&json("clean -- --exact", 0)), ["clean clean"]);
    assert_eq!(runs(&json("-- --skip too --skip=cpu", 0)), ["clean clean"]);
    assert_eq!(runs(&json("bad -- --ignored", 1)), ["bad_barrier clean", "bad_leak findings"]);
    assert_eq!(runs(&json("-- --include-ignored panics _too", 4)), ["clean_too clean", "panics failed"]);
    assert_eq!(runs(&json("cpu -- --ignored", 4)), ["cpu_panic failed"]);
    json("cpu_only", 3).says("no CUDA call was made");
    json("absent", 3).says("there is no test or program to run");
    json("bad", 3).says("2 tests ignored");
    replay.sanitize("panics -- --ignored").exits(4).says("two is not three").says("as after a panic");
    replay.sanitize("--bin demo filter").exits(2).says("go after `--`");

    let all = json("--tool all bad -- --ignored --test-threads 3", 1);
    let mut found: Vec<_> = all.messages("finding").iter().map(|it| format!("{} {}", it["tool"], it["test"])).collect();
    found.sort();
    assert_eq!(found, [r#""memcheck" "bad_leak""#, r#""synccheck" "bad_barrier""#]);
    let [summary] = &all.messages("sanitize-summary")[..] else { panic!("one summary") };
    assert_eq!([&summary["runs"], &summary["clean"], &summary["findings"]], [8, 6, 2]);
    assert_eq!(json("--tool all --fail-fast bad -- --ignored", 1).messages("sanitize-summary")[0]["not_run"], 4);

    let log = all.messages("sanitize-run")[0]["log"].as_str().unwrap().to_owned();
    assert!(std::fs::read_to_string(log).unwrap().contains("SUMMARY"));
}

#[test]
fn junit_and_github_get_every_verdict() {
    let replay = Replay::new();
    let junit = || std::fs::read_to_string(replay.project.path("out/junit.xml")).unwrap();
    let arguments =
        "--message-format github --junit out/junit.xml --test it -- --include-ignored leak panics _too only";
    let ran = replay.sanitize(arguments).exits(1);
    ran.says("in test `bad_leak` of demo (test it)").says("  | ::warning::said by the test");
    let commands: Vec<_> = ran.stdout.lines().filter(|line| line.trim_start().starts_with("::")).collect();
    assert_eq!(commands.len(), 2, "{commands:#?}");
    assert!(commands[0].contains("title=memcheck%3A leak of 4%2C000 bytes") && commands[0].contains("%0A"));
    assert!(commands[1].starts_with("::error title=memcheck::demo (test it) panics exited with code 101"));

    let text = junit();
    let document = roxmltree::Document::parse(&text).unwrap();
    let counts = ["tests", "failures", "errors"].map(|name| document.root_element().attribute(name).unwrap());
    assert_eq!(counts, ["4", "2", "0"]);
    let failures = document.descendants().filter(|node| node.has_tag_name("failure"));
    let failed: Vec<_> = failures.map(|node| node.parent().unwrap().attribute("name").unwrap()).collect();
    assert_eq!(failed, ["bad_leak [memcheck]", "panics [memcheck]"]);

    for arguments in ["cpu_only", "absent"] {
        replay.sanitize(&format!("--junit out/junit.xml --test it {arguments}")).exits(3);
        assert!(junit().contains(r#"errors="1""#) && junit().contains("nothing was checked"), "{}", junit());
    }

    replay.project.write("data.xml", "<data/>");
    for input in ["Cargo.toml", "src/main.rs", "data.xml"] {
        let before = std::fs::read(replay.project.path(input)).unwrap();
        replay.sanitize(&format!("--junit {input} -- data.xml")).exits(2).says("is an input");
        assert_eq!(std::fs::read(replay.project.path(input)).unwrap(), before);
    }
}

#[test]
fn options_reach_the_tool() {
    let replay = Replay::new();
    replay.sanitize("").ok();
    assert!(replay.last_call().contains("--leak-check full"));
    let options = "--allow-leaks --allow-api-errors -X --print-limit=7 --suppressions ../tools/odd-api.xml";
    replay.sanitize(options).ok();
    let call = replay.last_call();
    assert!(
        call.contains("--report-api-errors no") && call.contains("--suppressions /") && !call.contains("--leak-check")
    );
    assert_eq!(call.matches("--print-limit").count(), 1, "the tool refuses a flag that is given twice");
    replay.sanitize("-X --log-file=x").exits(2).says("--log-dir");
    replay.sanitize("--suppressions Cargo.toml").exits(2).says("not a whole XML report");
}

#[test]
fn nothing_outlives_a_timeout_an_interrupt_or_the_tool() {
    let replay = Replay::new();
    let ran =
        replay.sanitize("--timeout 3 --message-format json --test it -- --include-ignored hangs clean_too").exits(4);
    assert_eq!(runs(&ran), ["clean_too clean", "hangs timed-out"]);
    replay.assert_nothing_is_left();

    // A terminal signals the whole group, and a CI system may signal one process.
    for (test, signal, code, says) in
        [("stuck", "-INT -", 1, "cudaMalloc failed"), ("hangs", "-TERM ", 3, "1 interrupted")]
    {
        let mut command = replay.sanitize(&format!("--test it {test} -- --ignored"));
        let child = command.process_group(0).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        replay.wait_for_hang();
        Command::new("sh").arg("-c").arg(format!("kill {signal}{}", child.id())).ok();
        let output = child.wait_with_output().unwrap();
        let stdout = String::from_utf8(output.stdout).unwrap();
        assert_eq!((output.status.code(), stdout.contains(says)), (Some(code), true), "{stdout}");
        replay.assert_nothing_is_left();
    }

    replay.sanitize("--test it tool_dies -- --ignored").exits(3).says("compute-sanitizer died");
}

#[test]
fn it_serves_as_the_runner_of_nextest() {
    let mut replay = Replay::new();
    replay.project.search_path = cuda_tests::path_with(&["cargo-nextest"]);
    let runner = format!("[{:?}, 'sanitize', '--tool', 'all', '--runner']", cargo_cuda_path());
    replay.project.write(".cargo/config.toml", format!("[target.'cfg(unix)']\nrunner = {runner}\n"));
    let nextest =
        |arguments: &str| replay.with_stand_in(replay.project.cargo(&format!("nextest run --test it {arguments}")));
    nextest("").ok().says("3 passed");
    assert_eq!(std::fs::read_dir(replay.project.outside("tmp")).unwrap().count(), 0, "clean runs keep no logs");
    nextest("--run-ignored only barrier").exits(100).says("error[synccheck]: bad barrier").says("test `bad_barrier`");
    if cuda_tests::local_gpu().is_none() {
        nextest("cpu_only").env_remove("LD_LIBRARY_PATH").exits(100).says("no usable GPU");
    }
}
