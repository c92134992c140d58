//! Nsight Systems: tracing a program, and reading its reports.

mod database;
mod startup;
mod trace;

use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use self::database::{Database, MAX_EVENTS};
use super::flags;
use super::run::{self, Program, RunStatus};
use crate::failure::{At, Failure, Result};
use crate::nvidia::tools::Tool;
use crate::{files, process, ui};

pub use trace::{
    Direction, NameId, Origin, Phase, Range, Span, StartUp, Task, Thread, Trace, TracedGpu, Transfer, Work,
};

/// Flags that would send the report elsewhere, or keep us from stopping the trace.
pub const RESERVED: [&str; 3] = ["-o", "--output", "--session-new"];

/// Each with its short form. Sampling the CPU needs permissions, and slows the program.
const DEFAULTS: [(&str, Option<&str>, &str); 5] = [
    ("--trace", Some("-t"), "cuda,nvtx"),
    ("--sample", Some("-s"), "none"),
    ("--cpuctxsw", None, "none"),
    ("--cuda-graph-trace", None, "node"),
    ("--resolve-symbols", None, "false"),
];

/// A module that loads this slowly was most likely compiled from PTX.
pub const SLOW_LOAD_NS: u64 = 50_000_000;
/// The JSON export of more calls than this takes seconds, and is made only to explain a slow load.
const FEW_CALLS: usize = 100_000;

/// The path of the program.
pub struct Nsys(pub PathBuf);

impl Nsys {
    /// Runs `program`, and writes `report` unless it is stopped before tracing begins.
    pub fn record(&self, program: &Program, extra: &[String], report: &Path) -> Result<RunStatus> {
        let session = format!("cargo-cuda-{}", std::process::id());
        let mut command = program.under(&self.0, |command| {
            command.arg("profile").arg(flags::output("--output", report)).arg(format!("--session-new={session}"));
            for (long, short, value) in DEFAULTS {
                if ![Some(long), short].into_iter().flatten().any(|flag| flags::has(extra, flag)) {
                    command.arg(format!("{long}={value}"));
                }
            }
            command.args(extra);
        });
        // Killing the program loses its buffered events, so the trace is stopped first.
        let stop =
            |_: &mut Child| _ = process::output(Command::new(&self.0).args(["stop", &format!("--session={session}")]));
        let (status, messages) = run::run(&mut command, program, nsys_output_from, &stop)?;

        let stream = report.with_extension("qdstrm");
        match status {
            _ if report.exists() => Ok(status),
            _ if stream.exists() => Err(self.import_failure(&stream)),
            RunStatus::Interrupted | RunStatus::TimedOut => Ok(status),
            _ if messages.contains("usage: nsys") => Err(Failure::bad_input("nsys refused its command line")
                .help(format!("correct `--nsys-arg`; if you gave none, this nsys is too old: {}", Tool::Nsys.help()))),
            _ => Err(Failure::unavailable("nsys wrote no report")
                .help("see its messages above, and `nsys status --environment`")
                .help("or give `--tool ncu`, which needs no trace")),
        }
    }

    /// Exports `report` to temporary files, and reads those.
    pub fn read(&self, report: &Path) -> Result<Trace> {
        let folder = files::temp_dir()?;
        let mut trace = read_export(&self.export(report, "sqlite", folder.path())?)?;
        let is_slow = |event: &StartUp| event.phase == Phase::ModuleLoading && event.span.ns() >= SLOW_LOAD_NS;
        if !trace.work.is_empty() && (trace.calls.len() <= FEW_CALLS || trace.startup.iter().any(is_slow)) {
            // NVIDIA means to change this export. The rest of the trace is still good without it.
            let export = self.export(report, "json", folder.path()).ok().and_then(|path| File::open(path).ok());
            if let Some(events) = export.and_then(|file| startup::in_json(BufReader::new(file))) {
                trace.startup.extend(events);
                trace.startup.sort_unstable_by_key(|event| event.span.outer_first());
                trace.has_driver_events = true;
            }
        }
        Ok(trace)
    }

    fn export(&self, report: &Path, kind: &str, folder: &Path) -> Result<PathBuf> {
        let export = folder.join("trace").with_extension(kind);
        let mut command = Command::new(&self.0);
        command.env("LC_ALL", "C").args(["export", &format!("--type={kind}"), "--quiet=true", "--output"]);
        let output = process::output(command.arg(&export).arg(std::path::absolute(report).at("read", report)?))?;
        if !output.status.success() {
            return Err(Failure::bad_input(format!("nsys could not read {}", report.display()))
                .note(ui::plain(String::from_utf8_lossy(&[output.stderr, output.stdout].concat()).trim()))
                .help(
                    "copy the file again if it is cut short, or read it with an nsys as new as the one that wrote it",
                ));
        }
        Ok(export)
    }

    /// nsys makes its report with a second program, and says little when that cannot start.
    fn import_failure(&self, stream: &Path) -> Failure {
        let failure = stream_failure(stream);
        let nsys = self.0.canonicalize().unwrap_or_else(|_| self.0.clone());
        let beside = nsys.ancestors().nth(2).and_then(|folder| folder.read_dir().ok()).into_iter().flatten().flatten();
        let importer = beside.map(|folder| folder.path().join("QdstrmImporter")).find(|path| path.is_file());
        match importer.and_then(|importer| process::stdout_of(Command::new(importer).arg("--version")).err()) {
            Some(cause) => failure.note(cause.notes.join("\n")),
            None => failure,
        }
    }
}

/// For a raw stream, which is no report yet.
pub fn stream_failure(stream: &Path) -> Failure {
    Failure::unavailable(format!("nsys left only a raw stream, {}, and no report", stream.display()))
        .note("its QdstrmImporter could not run, most often for want of libdw.so.1")
        .help("install that library (`apt install libdw1`, or `dnf install elfutils-libs`), and profile again")
        .help("or convert the stream on another machine, with `QdstrmImporter -i FILE` of the same version, and give the result to `--from`")
}

/// Reads the output of `nsys export --type sqlite`, which needs no nsys.
pub fn read_export(path: &Path) -> Result<Trace> {
    let unreadable = |cause: rusqlite::Error| {
        Failure::bad_input(format!("{} is not a complete export of Nsight Systems", path.display()))
            .note(ui::plain(&cause.to_string()))
            .help("give the .nsys-rep itself, or export it again with `nsys export --type sqlite`")
    };
    let database = Database::open(path).map_err(unreadable)?;
    let events = database.events().map_err(unreadable)?;
    if events > MAX_EVENTS {
        return Err(Failure::bad_input(format!("the trace has {events} events, and the limit is {MAX_EVENTS}"))
            .help("trace less of the run, with `--timeout` or `--nsys-arg=--capture-range=cudaProfilerApi`"));
    }
    database.trace().map_err(unreadable)
}

/// nsys prints its progress among the program's own output, the first words also after a line that was not ended.
fn nsys_output_from(line: &str) -> Option<usize> {
    let starts = ["Generating '", "Generated:", "usage: nsys", "Try 'nsys", "[1/1] ["];
    let names_report =
        line.starts_with(char::is_whitespace) && (line.ends_with(".nsys-rep") || line.ends_with(".qdstrm"));
    let is_whole = names_report || starts.iter().any(|start| line.trim_start().starts_with(start));
    is_whole.then_some(0).or(line.strip_suffix("Collecting data...").map(str::len))
}
