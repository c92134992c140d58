//! `cargo cuda profile`. Without a GPU, the real tools read recordings that were made on one.

mod baselines;
mod chrome_trace;
mod counters;
mod page;
mod pipes;
mod running;
mod timeline;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use cuda_tests::{Ran, Run, cargo_cuda, clean_command, conda_package, repository};
use serde_json::{Value, json};
use tempfile::TempDir;

/// Nsight Compute, and a scratch folder in which commands run.
struct Bench {
    /// The folder that holds `ncu`, `host` and `extras`.
    nsight: PathBuf,
    scratch: TempDir,
}

impl Bench {
    fn new() -> Self {
        // Both profilers expand `%` in the names of their reports.
        Self { nsight: cuda_tests::nsight(), scratch: TempDir::with_prefix("é 100%h ").unwrap() }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    /// Unpacks a recording into the scratch folder, under its own name.
    fn recording(&self, name: &str) -> PathBuf {
        let tool = if name.ends_with(".ncu-rep") { "ncu" } else { "nsys" };
        cuda_tests::recordings::unpack(&format!("{tool}/{name}"), self.scratch.path())
    }

    /// The ailments' report, with another text for the line that `strided_read` is blamed for.
    /// The report holds the source, and stays valid if the length does not change.
    fn report_with_line(&self, text: &[u8], ending: &[u8]) {
        let line = b"    if (i < n) out[i] = in[row * 32 + column];\n";
        let mut report = fs::read(self.recording("ailments.ncu-rep")).unwrap();
        let at = report.windows(line.len()).position(|window| window == line).unwrap();
        let padding = vec![b' '; line.len() - text.len() - ending.len()];
        report[at..at + line.len()].copy_from_slice(&[text, &padding, ending].concat());
        fs::write(self.path("ailments.ncu-rep"), report).unwrap();
    }

    /// One of the reports that Nsight Compute ships.
    fn sample(&self, name: &str) -> PathBuf {
        self.nsight.join(format!("extras/samples/{name}.ncu-rep"))
    }

    fn ncu(&self) -> Command {
        let mut command = clean_command(self.nsight.join("ncu"));
        command.env("LC_ALL", "C");
        command
    }

    fn nsys_path(&self) -> PathBuf {
        let folders = fs::read_dir(self.nsight.join("host")).unwrap();
        folders.map(|folder| folder.unwrap().path().join("nsys")).find(|path| path.is_file()).unwrap()
    }

    /// `cargo cuda profile` with `arguments` split at spaces. It is told of ncu, and must find nsys.
    fn profile(&self, arguments: &str) -> Command {
        let mut command = cargo_cuda();
        command.current_dir(self.scratch.path()).env("CARGO_CUDA_NCU", self.nsight.join("ncu"));
        command.envs(cuda_tests::libdw_path()).arg("profile").args(arguments.split_whitespace());
        command
    }

    /// Like [`Self::profile`], reading these recordings.
    fn read(&self, recordings: &[&str], arguments: &str) -> Command {
        let mut command = self.profile(arguments);
        for name in recordings {
            command.arg("--from").arg(self.recording(name));
        }
        command
    }

    /// Writes a shell script into the scratch folder.
    fn script(&self, name: &str, body: &str) -> PathBuf {
        // A file that this process has open for writing cannot be run by a test on another thread.
        let text = format!("#!/bin/sh\n{body}\n");
        Command::new("sh")
            .args(["-c", r#"printf %s "$1" > "$0" && chmod +x "$0""#])
            .arg(self.path(name))
            .arg(text)
            .ok();
        self.path(name)
    }
}

const JSON: &str = "--message-format json";

/// The `kernel-profile` messages, by name.
fn kernels(ran: &Ran) -> BTreeMap<String, Value> {
    ran.messages("kernel-profile").into_iter().map(|kernel| (kernel["name"].as_str().unwrap().into(), kernel)).collect()
}

/// The kinds of the `lost-time` messages, sorted.
fn lost_time(ran: &Ran) -> Vec<String> {
    let mut kinds: Vec<_> =
        ran.messages("lost-time").iter().map(|lost| lost["kind"].as_str().unwrap().to_owned()).collect();
    kinds.sort();
    kinds
}

/// Checks every verdict on `example-workspace/ailments`, and that the faults are put on the right lines.
#[track_caller]
fn assert_diagnoses_the_ailments(ran: &Ran) {
    let kernels = kernels(ran);
    let verdict = |(name, kernel): (&String, &Value)| (name.clone(), json!([kernel["bound"], kernel["problems"]]));
    let expected = json!({
        "copy_float4": ["memory", []],
        "fma_chain": ["compute", []],
        "fma_few_warps": ["compute", []],
        "row_sums<33>": ["memory", []],
        "strided_read": ["memory", ["uncoalesced"]],
        "row_sums<32>": ["memory", ["bank-conflicts"]],
        "spilling": ["memory", ["spills"]],
        "copy_few_warps": ["latency", ["low-occupancy"]],
        "tiny_grid": ["latency", ["small-grid"]],
        "one_warp": ["launch", []],
    });
    assert_eq!(Value::Object(kernels.iter().map(verdict).collect()), expected);
    for (name, figure, text) in [
        ("strided_read", "global_sectors_ratio", "in[row * 32 + column]"),
        ("row_sums<32>", "shared_wavefronts_ratio", "sum += tile[lane][column]"),
        ("spilling", "local_sectors_percent", "x[(k + 1) % 96]"),
    ] {
        let lines = kernels[name]["counters"]["hot_lines"].as_array().unwrap();
        let blamed = |line: &&Value| line[figure].is_number() && line["text"].as_str().unwrap().contains(text);
        let line = lines.iter().find(blamed).unwrap_or_else(|| panic!("{name}: {lines:?}"));
        assert!(Path::new(line["file"].as_str().unwrap()).ends_with("cuda/kernels.cuh"));
    }
    assert_eq!(lost_time(ran), ["long-gaps", "no-overlap", "pageable-copies", "sync-after-launch", "tiny-launches"]);
}

/// A tool's CSV output as a map for each row, from the heading that starts with `first` on.
fn rows(text: &str, first: &str) -> Vec<BTreeMap<String, String>> {
    let table = &text[text.find(first).unwrap_or_else(|| panic!("no `{first}` in:\n{text}"))..];
    csv::Reader::from_reader(table.as_bytes()).deserialize().map(Result::unwrap).collect()
}
