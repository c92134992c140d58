//! `cargo cuda sanitize` on a real GPU.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use cuda_tests::faults::PLANTED;
use cuda_tests::{Ran, Run};

use crate::bundle::{self, Bundle};

/// Runs, records under `name`, and only then checks the exit code.
#[track_caller]
fn recorded(bundle: &Bundle, name: &str, arguments: &str, code: i32) -> Ran {
    let ran = bundle.command("sanitize", arguments).run();
    bundle.record_run(name, &ran);
    assert_eq!(ran.code, Some(code), "{name}\n{}", ran.all());
    ran
}

/// Runs `check` on every item at once, and on the rest even if one fails.
fn each<T: Sync>(items: &[T], check: impl Fn(&T) + Sync) {
    std::thread::scope(|scope| items.iter().for_each(|item| drop(scope.spawn(|| check(item)))));
}

fn planted_faults_are_found(bundle: &Bundle, loader: &str, flag: &str) {
    each(&PLANTED, |fault| {
        let arguments = format!("--tool {} --file faults-lines -- {} {flag}", fault.tool, fault.name);
        let ran = recorded(bundle, &format!("{loader}-{}", fault.name), &arguments, 1);
        fault.check(&ran.messages("finding"), loader, &bundle.root);
    });
}

#[test]
#[cfg_attr(not(gpu), ignore = "needs a GPU")]
fn every_planted_fault_is_found_in_a_linked_kernel() {
    planted_faults_are_found(bundle::get(), "linked", "");
}

#[test]
#[cfg_attr(not(gpu), ignore = "needs a GPU")]
fn every_planted_fault_is_found_in_an_embedded_fatbin() {
    planted_faults_are_found(bundle::get(), "embedded", "--fatbin");
}

#[test]
#[cfg_attr(not(gpu), ignore = "needs a GPU")]
fn every_fixed_twin_is_clean_under_every_tool() {
    let ran = bundle::get().command("sanitize", "--tool all --file cases -- --test-threads 12").ok();
    let summary = &ran.messages("sanitize-summary")[0];
    assert_eq!([&summary["clean"], &summary["no_cuda_call"], &summary["ignored"]], [14 * 4, 4, 15]);
}

#[test]
#[cfg_attr(not(gpu), ignore = "needs a GPU")]
fn a_clean_program_passes() {
    let bundle = bundle::get();
    each(&["memcheck", "racecheck", "initcheck", "synccheck"], |tool| {
        recorded(bundle, &format!("clean-{tool}"), &format!("--tool {tool} --file faults-lines -- race --fixed"), 0);
    });
}

#[test]
#[cfg_attr(not(gpu), ignore = "needs a GPU")]
fn app_is_clean_under_every_tool() {
    bundle::get().command("sanitize", "--tool all --file app").ok();
}

#[test]
#[cfg_attr(not(gpu), ignore = "needs a GPU")]
fn dynamic_parallelism_is_clean_as_far_as_it_can_be_checked() {
    let bundle = bundle::get();
    bundle.command("sanitize", "--file nested").ok();
    // Only memcheck can follow its dynamic parallelism.
    each(&["racecheck", "initcheck", "synccheck"], |tool| {
        let ran = recorded(bundle, &format!("partial-{tool}"), &format!("--tool {tool} --file nested"), 3);
        ran.says("Dynamic Parallelism is not supported");
    });
}

#[test]
#[cfg_attr(not(gpu), ignore = "needs a GPU")]
fn a_fault_in_one_test_does_not_poison_the_next() {
    let bundle = bundle::get();
    let ran =
        bundle.command("sanitize", "--file cases embedded::misaligned -- --include-ignored linked::leak").exits(1);
    let findings = ran.messages("finding");
    let tests: Vec<_> = findings.iter().map(|finding| &finding["test"]).collect();
    assert_eq!(tests, ["embedded::misaligned::planted", "linked::leak::planted"]);
    assert_eq!(ran.messages("sanitize-summary")[0]["clean"], 2);
}

#[test]
#[cfg_attr(not(gpu), ignore = "needs a GPU")]
fn a_run_without_findings_can_still_fail() {
    let bundle = bundle::get();
    recorded(bundle, "panic", "--file cases panics -- --ignored", 4).says("as after a panic");
    recorded(bundle, "no-cuda-call", "--file cases every_case", 3).says("no CUDA call was made");
    bundle.command("sanitize", "--file oddities -- fine crash").exits(4).says("SIGSEGV");
}

#[test]
#[cfg_attr(not(gpu), ignore = "needs a GPU")]
fn a_hidden_gpu_is_no_all_clear() {
    let bundle = bundle::get();
    each(&[("memcheck", "-1"), ("racecheck", "")], |(tool, visible)| {
        let mut command = bundle.command("sanitize", &format!("--tool {tool} --file cases linked::race -- --ignored"));
        command.env("CUDA_VISIBLE_DEVICES", visible).exits(3).says("no usable GPU");
    });
}

#[test]
#[cfg_attr(not(gpu), ignore = "needs a GPU")]
fn rarer_faults_are_one_finding_each() {
    let bundle = bundle::get();
    let cases = [
        ("template", "memcheck"),
        ("before", "memcheck"),
        ("null", "memcheck"),
        ("host-pointer", "memcheck"),
        ("atomic", "memcheck"),
        ("assert", "memcheck"),
        ("trap", "memcheck"),
        ("heap", "memcheck"),
        ("free-twice", "memcheck"),
        ("stack", "memcheck"),
        ("launch", "memcheck"),
        ("copy", "initcheck"),
    ];
    each(&cases, |(name, tool)| {
        let ran = recorded(bundle, &format!("odd-{name}"), &format!("--tool {tool} --file oddities -- {name}"), 1);
        assert_eq!(ran.messages("finding").len(), 1, "{}", ran.all());
    });
}

#[test]
#[cfg_attr(not(gpu), ignore = "needs a GPU")]
fn errors_beyond_the_record_limit_are_counted() {
    let bundle = bundle::get();
    let ran = recorded(bundle, "odd-flood", "--record-limit 10 --file oddities -- flood", 1);
    assert!(ran.messages("sanitize-run")[0]["unrecorded"].as_u64() > Some(1000), "{}", ran.all());
    let ran = bundle.command("sanitize", "--tool racecheck --record-limit 10 --file oddities -- clash").exits(1);
    assert!(ran.messages("sanitize-run")[0]["unrecorded"].as_u64() > Some(0), "{}", ran.all());
}

#[test]
#[cfg_attr(not(gpu), ignore = "needs a GPU")]
fn an_api_error_can_be_allowed_or_suppressed() {
    let bundle = bundle::get();
    let ran = recorded(bundle, "odd-api", "--file oddities -- api", 1);
    let report = ran.messages("sanitize-run")[0]["xml"].as_str().unwrap().to_owned();
    bundle.command("sanitize", "--allow-api-errors --file oddities -- api").ok();
    bundle.command("sanitize", "--file oddities --suppressions").arg(&report).args(["--", "api"]).ok();
    bundle.command("sanitize", "--allow-api-errors --file oddities -- api null").exits(1);
}

#[test]
#[cfg_attr(not(gpu), ignore = "needs a GPU")]
fn a_race_can_be_suppressed_and_a_leak_allowed() {
    let bundle = bundle::get();
    let ran =
        recorded(bundle, "odd-races", "--tool racecheck -X --racecheck-report=analysis --file oddities -- clash", 1);
    let report = ran.messages("sanitize-run")[0]["xml"].as_str().unwrap().to_owned();
    bundle
        .command("sanitize", "--tool racecheck --file oddities --suppressions")
        .arg(report)
        .args(["--", "clash"])
        .ok();
    bundle.command("sanitize", "--allow-leaks --file faults-lines -- leak").ok();
}

#[test]
#[cfg_attr(not(gpu), ignore = "needs a GPU")]
fn kernel_filters_choose_what_is_checked() {
    let bundle = bundle::get();
    let cases = [
        ("--kernel demo::fill*", 1),
        ("--kernel set", 0),
        ("--skip-kernel fill", 0),
        ("--kernel absent", 2),
        ("--kernel add", 3),
        ("--kernel set --kernel add", 3),
        ("-X --kernel-name=kns=add", 3),
    ];
    each(&cases, |(filter, code)| {
        bundle.command("sanitize", &format!("{filter} --file oddities -- fine template")).exits(*code);
    });
}

#[test]
#[cfg_attr(not(gpu), ignore = "needs a GPU")]
fn a_hung_kernel_times_out() {
    bundle::get().command("sanitize", "--timeout 12 --file oddities -- spin").exits(4).says("timed out after 12 s");
}

#[test]
#[cfg_attr(not(gpu), ignore = "needs a GPU")]
fn ctrl_c_still_reports_what_was_found() {
    let mut command = bundle::get().command("sanitize", "--file oddities -- api sleep");
    std::os::unix::process::CommandExt::process_group(&mut command, 0);
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap() == "asleep"));
    Command::new("sh").arg("-c").arg(format!("kill -INT -{}", child.id())).ok();
    let output = child.wait_with_output().unwrap();
    let ran =
        Ran { code: output.status.code(), stdout: String::from_utf8(output.stdout).unwrap(), stderr: String::new() };
    assert_eq!(ran.says("cudaErrorMemoryAllocation").says("did not finish: interrupted").code, Some(1));
    assert!(ran.messages("sanitize-run")[0]["xml"].is_string(), "the tool lived to write its report");
}
