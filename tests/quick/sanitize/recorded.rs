//! What is found in each report, and in reports that are damaged, mixed or large.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use cuda_tests::faults::{PLANTED, place};
use cuda_tests::recordings::{self, sanitizer_run};
use cuda_tests::{Ran, Run, cargo_cuda, repository};
use serde_json::Value;

fn recording(file: &str) -> Option<String> {
    recordings::read(&format!("compute-sanitizer/{file}")).map(|text| String::from_utf8(text).unwrap())
}

fn workspace() -> PathBuf {
    repository().join("example-workspace")
}

fn from(report: &Path) -> Command {
    let mut command = cargo_cuda();
    command.current_dir(workspace()).args(["sanitize", "--message-format=json", "--from"]).arg(report);
    command
}

/// The result for a recorded run with both of its reports.
fn replayed(name: &str) -> Ran {
    from(&sanitizer_run(name, tempfile::tempdir().unwrap().path())).run()
}

/// The result for one file with this content.
fn of_text(text: impl AsRef<[u8]>) -> Ran {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    from(file.path()).run()
}

#[track_caller]
fn only_finding(ran: &Ran) -> Value {
    let [finding] = &ran.messages("finding")[..] else { panic!("not one finding:\n{}", ran.all()) };
    assert_eq!(ran.code, Some(1));
    finding.clone()
}

#[test]
fn every_planted_fault_is_found_at_its_line() {
    let sources = tempfile::tempdir().unwrap();
    let archive = repository().join("tests/recordings/compute-sanitizer/faults.tar.gz");
    Command::new("tar").arg("-xzf").arg(archive).current_dir(&sources).ok();
    for loader in ["linked", "embedded"] {
        for fault in &PLANTED {
            let ran =
                from(&sanitizer_run(&format!("{loader}-{}", fault.name), sources.path())).current_dir(&sources).run();
            fault.check(&ran.messages("finding"), loader, sources.path());
            assert_eq!(ran.code, Some(1));
            if fault.name == "global-out-of-bounds" {
                let finding = only_finding(&ran);
                assert_eq!([&finding["count"], &finding["threads"], &finding["folded"]], [2048, 2048, 5]);
                assert_eq!(finding["allocation"]["offset"], 1024);
                ran.says("just past the end of an allocation of 1,024 bytes");
                ran.says("first in thread (0,0,0) of block (1,0,0)").says("and in 2,047 other threads");
                ran.says("3 later calls failed").says("2 allocations could then not be freed");
            }
        }
    }
}

#[test]
fn rarer_faults_read_the_same_from_either_report() {
    #[rustfmt::skip]
    let cases = [
        ("template", "out-of-bounds", "in kernel `demo::fill<float, (int)254>`"),
        ("before", "out-of-bounds", "may have wrapped round"),
        ("null", "out-of-bounds", "probably null"),
        ("host-pointer", "out-of-bounds", "host pointer"),
        ("atomic", "out-of-bounds", "176 bytes past the end"),
        ("assert", "exception", "in kernel `check`"),
        ("trap", "exception", "trap on the device"),
        ("heap", "leak", "16 bytes of the device heap"),
        ("free-twice", "exception", "double free"),
        ("stack", "exception", "cudaLimitStackSize"),
        ("launch", "api-error", "1 later call failed with cudaErrorInvalidValue (cudaGetLastError)"),
        ("api", "api-error", "cudaMalloc failed with cudaErrorMemoryAllocation (2): out of memory"),
        ("copy", "uninitialised", "a copy of 1,024 bytes"),
        ("flood", "out-of-bounds", "further errors went unrecorded"),
    ];
    for (name, kind, says) in cases {
        let both = replayed(&format!("odd-{name}"));
        let expected = only_finding(both.says(says));
        assert_eq!(expected["kind"], kind);
        assert!(name == "heap" || place(&expected).0.ends_with("oddities.cu"), "not in a toolkit header: {expected}");
        for extension in ["xml", "log"] {
            let alone = only_finding(&of_text(recording(&format!("odd-{name}.{extension}")).unwrap()));
            for field in ["message", "file", "line", "count", "first_thread", "caller", "folded"] {
                assert_eq!(alone[field], expected[field], "{name}.{extension}: {field}");
            }
        }
    }
}

#[test]
fn the_reports_of_cuda_12_6_read_like_newer_ones() {
    let expected = only_finding(&replayed("odd-atomic"));
    for ran in [replayed("old-atomic"), of_text(recording("old-atomic.log").unwrap())] {
        let finding = only_finding(ran.says("176 bytes past the end"));
        for field in ["message", "kernel", "file", "line", "caller", "folded"] {
            assert_eq!(finding[field], expected[field], "{field}");
        }
    }
}

#[test]
fn a_dependencys_memory_pool_is_no_leak_and_is_named() {
    let log = recording("pool.log").unwrap();
    for ran in [replayed("pool"), of_text(&log)] {
        assert_eq!(ran.says("has a memory pool").code, Some(0));
    }
    assert_eq!(of_text(log.replace("3 errors", "4 errors")).code, Some(3));
    let plain = of_text(log.replace("memory_pool", "memory_pile").replace("MemoryPool", "MemoryPile"));
    assert_eq!(plain.says("leak").never_says("has a memory pool").never_says("strip").code, Some(1));
    let unnamed = |line: &str| match (line.split_once("Host Frame: "), line.rfind('[')) {
        (Some((start, _)), Some(address)) => format!("{start}Host Frame: {}\n", &line[address..]),
        _ => format!("{line}\n"),
    };
    assert_eq!(of_text(String::from_iter(log.lines().map(unnamed))).says("without `strip`").code, Some(1));
}

#[test]
fn a_clean_log_is_labelled_by_its_summary() {
    assert_eq!(replayed("clean-racecheck").messages("sanitize-run")[0]["tool"], "racecheck");
}

#[test]
fn each_pair_of_racing_lines_is_a_finding() {
    let messages: Vec<_> = replayed("odd-races").messages("finding").iter().map(|it| it["message"].clone()).collect();
    let (writes, mixed) =
        ("race between two writes in shared memory", "race between a write and a read in shared memory");
    assert_eq!(messages, [writes, mixed, mixed]);
}

#[test]
fn a_newer_tools_explanation_goes_under_its_api_error() {
    let finding = only_finding(&replayed("explained-launch"));
    assert!(finding["notes"][0].as_str().unwrap().contains("block dimensions of (4096,1,1)"), "{finding}");
}

#[test]
fn only_a_whole_clean_report_passes() {
    for tool in ["memcheck", "racecheck", "initcheck", "synccheck"] {
        assert_eq!(replayed(&format!("clean-{tool}")).code, Some(0));
    }
    let (xml, log) = (recording("odd-null.xml").unwrap(), recording("clean-memcheck.log").unwrap());
    let notice =
        "<record><kind>Sanitizer</kind><level>Error</level><what><text>Device not supported</text></what></record>";
    let unsupported = recording("odd-api.xml").unwrap().replacen("<record>", &format!("{notice}<record>"), 1);
    let overflow =
        "========= Warning: Detected overflow of tracked cuda::barrier structures. Results might be incorrect.\n";
    let unchecked = [
        (String::new(), "cut off"),
        (xml[..300].to_owned(), "cut off"),
        (xml.replacen("</kind>", "</other>", 1), "damaged"),
        (log.replace("ERROR SUMMARY: 0 errors", ""), "cut off"),
        (log.replace("0 errors", "3 errors"), "counted 3 errors"),
        (format!("{overflow}{log}"), "might be incorrect"),
        (unsupported, "Device not supported"),
        (recording("odd-api.xml").unwrap().replace("<result>2<", "<result>35<"), "no usable GPU"),
        (recording("no-cuda-call.log").unwrap(), "no CUDA call"),
    ];
    for (text, says) in unchecked {
        assert_eq!(of_text(text).says(says).code, Some(3), "{says}");
    }
    assert_eq!(replayed("panic").code, Some(4));
    // What came before the cut still counts.
    only_finding(of_text(&xml[..xml.find("</record>").unwrap() + 20]).says("there may be more"));

    for foreign in ["<html></html>", "plain text", "\u{0}\u{1}binary"] {
        assert_eq!(of_text(foreign).says("not a report of compute-sanitizer").code, Some(2));
    }
    from(Path::new("absent.xml")).exits(2).says("absent.xml");
}

#[test]
fn a_run_is_clean_only_if_every_line_is_known_to_be_harmless() {
    let (log, xml) = (recording("clean-memcheck.log").unwrap(), recording("clean-memcheck.xml").unwrap());
    let with = |line: &str| log.replacen('\n', &format!("\n{line}\n"), 1);
    let cases = [
        (with("========= Warning: Detected a failure to track a kernel launch. Results may be incomplete"), 3),
        (with("========= Warning: Leakcheck will be disabled"), 3),
        (with("========= Info: a remark of a later release"), 3),
        (with("no line break========= Warning: Leakcheck will be disabled"), 3),
        (with("========= CUDA API Warning: Leakcheck\n========= Warning: Leakcheck"), 3),
        (with("========= LEAK SUMMARY: 16 bytes leaked in 1 allocations"), 3),
        (format!("{log}========= COMPUTE-SANITIZER\n"), 3),
        (log.replace("0 errors", "3 errors") + &log, 3),
        (with("========= Target application doesn't exist or is not a valid executable"), 1),
        (with("=========     at k+0x70 in k.cu:28"), 1),
        (with("========= Error: process didn't terminate successfully"), 4),
        (with("========= CUDA API Warning: a remark of the driver"), 0),
        (with("============ the program's own heading ============"), 0),
        (log.lines().map(|line| format!("12:00:01 {line}\n")).collect(), 0),
        (log.repeat(2), 0),
    ];
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("r.xml"), &xml).unwrap();
    for (text, code) in cases {
        std::fs::write(folder.path().join("r.log"), &text).unwrap();
        for report in ["r.log", "r.xml"] {
            assert_eq!(from(&folder.path().join(report)).run().code, Some(code), "{report}:\n{text}");
        }
    }
    let warning = recording("partial-initcheck.xml").unwrap().replace("is not supported", "is new");
    assert_eq!(of_text(warning).says("is new").code, Some(3));
}

#[test]
fn reports_that_powershell_saved_read_the_same() {
    let folder = tempfile::tempdir().unwrap();
    let report = sanitizer_run("odd-atomic", folder.path());
    let expected = only_finding(&from(&report).run());
    for path in [report.with_extension("log"), report.clone()] {
        let text = format!("\u{feff}{}", std::fs::read_to_string(&path).unwrap().replace('\n', "\r\n"));
        std::fs::write(&path, Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes))).unwrap();
        assert_eq!(only_finding(&from(&path).run())["message"], expected["message"]);
    }
    assert_eq!(only_finding(&from(&report).run()), expected);
}

#[test]
fn no_name_can_start_a_line_of_its_own() {
    let folder = tempfile::tempdir().unwrap();
    let mut xml = recording("odd-null.xml").unwrap();
    for tag in ["func", "path", "error", "message"] {
        xml = xml.replace(&format!("</{tag}>"), &format!("&#10;::error::x&#13;::error::y ##[error]z</{tag}>"));
    }
    let report = folder.path().join("a\n::error::x.xml");
    std::fs::write(&report, xml).unwrap();
    let ran = cargo_cuda().args(["sanitize", "--message-format=github", "--from"]).args([&report; 2]).exits(1);
    let all = ran.all();
    let (commands, others): (Vec<_>, Vec<_>) =
        all.split(['\n', '\r']).partition(|line| line.trim_start().starts_with("::"));
    assert!(commands.len() == 2 && commands.iter().all(|line| line.starts_with("::error file=")), "{all}");
    assert!(!others.concat().contains("##["), "{all}");
}

#[test]
fn a_tool_that_cannot_follow_dynamic_parallelism_gives_no_all_clear() {
    for tool in ["racecheck", "initcheck", "synccheck"] {
        assert_eq!(replayed(&format!("partial-{tool}")).says("Dynamic Parallelism is not supported").code, Some(3));
    }
}

#[test]
fn junit_never_replaces_a_report_that_is_read() {
    let folder = tempfile::tempdir().unwrap();
    let (report, at) = (sanitizer_run("odd-api", folder.path()), |name: &str| folder.path().join(name));
    std::os::unix::fs::symlink(&report, at("soft")).unwrap();
    std::fs::hard_link(&report, at("hard")).unwrap();
    for name in ["odd-api.xml", "odd-api.log", "soft", "hard", "new/../odd-api.xml"] {
        from(&report).arg("--junit").arg(at(name)).exits(2).says("is an input");
    }
    for name in ["odd-api.xml", "odd-api.log"] {
        assert_eq!(std::fs::read_to_string(at(name)).ok(), recording(name));
    }
}

#[test]
fn an_excerpt_is_the_same_however_the_source_was_saved() {
    let folder = tempfile::tempdir().unwrap();
    let (report, file) =
        (sanitizer_run("linked-barrier", folder.path()), folder.path().join("é/faults/cuda/kernels.cu"));
    std::fs::create_dir_all(file.parent().unwrap()).unwrap();
    let source =
        std::fs::read_to_string(workspace().join("faults/cuda/kernels.cu")).unwrap().replace("planted", "planté");
    let shown = |bytes: Vec<u8>| {
        std::fs::write(&file, bytes).unwrap();
        only_finding(&from(&report).current_dir(folder.path().join("é")).run())["rendered"].to_string()
    };
    let expected = shown(source.clone().into());
    assert!(expected.contains("__syncwarp(lower_half);  // planté: barrier"), "{expected}");
    assert_eq!(shown(format!("\u{feff}{}", source.replace('\n', "\r\n").replace("    ", "\t")).into()), expected);
    assert_eq!(shown(source.chars().map(|c| c as u8).collect()), expected);
}

/// Streams one recorded record `records` times over, each from a new thread. Returns the peak memory in KiB.
fn peak_memory(records: u32) -> u64 {
    let xml = recording("odd-null.xml").unwrap();
    let (start, end) = (xml.find("<record>").unwrap(), xml.find("</record>").unwrap());
    let (before, after) = xml[start..end].split_once("<x>").unwrap();
    let after = after.split_once("</x>").unwrap().1;

    let mut child = from(Path::new("/dev/stdin")).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut input = std::io::BufWriter::new(child.stdin.take().unwrap());
    write!(input, "{}", &xml[..start]).unwrap();
    (0..records).for_each(|thread| writeln!(input, "{before}<x>{thread}</x>{after}</record>").unwrap());
    input.flush().unwrap();
    let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
    write!(input, "</ComputeSanitizerOutput>").unwrap();
    drop(input);

    let stdout = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();
    let finding: Value = serde_json::from_str(stdout.lines().next().unwrap()).unwrap();
    assert_eq!([&finding["count"], &finding["threads"]], [records, records]);
    status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
}

#[test]
fn memory_does_not_grow_with_the_report() {
    // Keeping these records, or their text, would take 10 MiB.
    assert!(peak_memory(5000).saturating_sub(peak_memory(100)) < 2048);
}

#[test]
#[ignore = "slow: streams a million records"]
fn a_million_records_take_under_200_mb() {
    let peak = peak_memory(1_000_000);
    println!("peak memory: {peak} KiB");
    assert!(peak * 1024 < 200_000_000);
}

#[test]
fn a_gzipped_log_is_read_and_a_cut_one_is_no_all_clear() {
    let log = recording("linked-global-out-of-bounds.log").unwrap();
    let mut zipped = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    zipped.write_all(log.as_bytes()).unwrap();
    let zipped = zipped.finish().unwrap();
    assert_eq!(only_finding(&of_text(&zipped))["count"], only_finding(&of_text(&log))["count"]);
    assert!(of_text(&zipped[..zipped.len() / 2]).code.is_some_and(|code| [2, 3].contains(&code)));
}
