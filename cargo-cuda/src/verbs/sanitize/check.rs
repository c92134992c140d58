//! One run of the sanitizer, from its command line to its verdict; and the same verdict for saved reports.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use cuda_build_toolkit::gpu;

use super::analysis::{Aggregator, Outcome, OwnCrates, Run, RunData, UncheckedReason, pools};
use super::args::Args;
use super::logs::Logs;
use super::monitor;
use super::plan::{Plan, Unit};
use super::render::Format;
use super::sanitizer::xml::{self, ReadError};
use super::sanitizer::{Fault, LaunchLog, Options, Record, Reports, Tool, log};
use crate::failure::{At, Failure, Result};
use crate::files;
use crate::files::binary::Binary;
use crate::files::package::has_extension;
use crate::hooks::nvrtc::NvrtcHook;

/// How much of a file is read to tell whether it is a log.
const SNIFFED_BYTES: u64 = 1 << 16;

pub struct Checker<'a> {
    args: &'a Args,
    sanitizer: PathBuf,
    options: Options,
    own: OwnCrates,
    capture: bool,
    logs: &'a Logs,
    no_gpu: LazyLock<Option<gpu::NoGpu>>,
}

impl<'a> Checker<'a> {
    pub fn new(args: &'a Args, sanitizer: PathBuf, options: Options, plan: &Plan, logs: &'a Logs) -> Self {
        let no_gpu = LazyLock::new(gpu::why_no_gpu as fn() -> _);
        Self { args, sanitizer, options, own: plan.own_crates(), capture: plan.capture, logs, no_gpu }
    }

    pub fn check(&self, unit: &Unit, tool: Tool, index: usize) -> Result<Run> {
        let file = |extension| self.logs.file(index, &format!("{} {tool}", unit.name()), extension);
        let reports = Reports { log: file("log"), xml: file("xml") };
        let mut command = unit.launch.command_for(std::path::absolute(&self.sanitizer).at("find", &self.sanitizer)?);
        command.args(self.options.args(tool, &reports));
        // The tool drops empty variables, and this one would then show every GPU instead of none.
        if std::env::var_os("CUDA_VISIBLE_DEVICES").is_some_and(|value| value.is_empty()) {
            command.env("CUDA_VISIBLE_DEVICES", "-1");
        }
        let nvrtc = NvrtcHook::new(&unit.launch.program, self.logs.folder())?;
        nvrtc.iter().for_each(|hook| hook.apply(&mut command));
        let launches = self.options.picks_kernels().then(|| LaunchLog::request(&mut command)).transpose()?;
        let program = [unit.launch.command_line(), unit.args.clone()].concat();
        let output = self.capture.then(|| file("out"));
        if let Some(path) = &output {
            let file = File::create(path).at("write", path)?;
            command.stdin(Stdio::null()).stdout(file.try_clone().at("write", path)?).stderr(file);
        } else if self.args.message_format == Format::Json {
            command.stdout(io::stderr());
        }
        if crate::ui::common().verbose > 0 {
            let words = std::iter::once(command.get_program()).chain(command.get_args()).map(ToOwned::to_owned);
            let words: Vec<_> = words.chain(program.clone()).collect();
            crate::ui::status("Running", crate::ui::one_line(&words.join(" ".as_ref()).to_string_lossy()));
        }

        let started = Instant::now();
        let termination = monitor::run(command, &program, self.args.timeout)?;
        let time = started.elapsed();
        let (log, xml) =
            (Some(reports.log).filter(|path| path.exists()), Some(reports.xml).filter(|path| path.exists()));
        let mut data = read(log.as_deref().map(open).transpose()?, xml.as_deref().map(open).transpose()?, &self.own)?;
        data.termination = Some(termination);
        data.aggregator.has_pool |=
            tool == Tool::Memcheck && Binary::open(&unit.launch.program).is_ok_and(|file| pools::is_in(file.data()));
        let mut report = data.evaluate(tool);
        // Without a GPU no kernel runs, so a lack of findings does not mean that the program is clean.
        if !matches!(report.outcome, Outcome::Findings | Outcome::Interrupted)
            && let Some(why) = self.no_gpu.as_ref().filter(|_| !crate::process::interrupted())
        {
            report.outcome = Outcome::Unchecked(UncheckedReason::NoGpu(why.to_string()));
        }
        let (program, test) = (unit.launch.label.clone(), unit.test.clone());
        let kernels = launches.map(|launches| launches.kernels());
        Ok(Run { program, test, tool, report, time, log, xml, output, kernels })
    }
}

/// Reads an XML report with the log of the same name, if there is one; or a log alone.
pub fn saved(path: &Path, args: &Args) -> Result<Run> {
    let (is_log, input) = sniff(path)?;
    let (log, xml, data) = if is_log {
        (Some(path.to_owned()), None, read(Some(input), None, &OwnCrates::default())?)
    } else {
        let log = log_beside(path);
        let data = read(log.as_deref().map(open).transpose()?, Some(input), &OwnCrates::default())?;
        (log, Some(path.to_owned()), data)
    };
    if data.xml == Some(Err(ReadError::Foreign)) {
        return Err(Failure::bad_input(format!("{} is not a report of compute-sanitizer", path.display()))
            .help("make one with `compute-sanitizer --xml --save FILE`; a binary `--save` file cannot be read"));
    }
    // A clean log of initcheck or synccheck, and records of an unknown kind, do not show which tool made them.
    let tool = data.log.and_then(|log| log.tool).unwrap_or(args.tools()[0]);
    let mut report = data.evaluate(tool);
    let tool = report.findings.first().map_or(tool, |finding| finding.tool);
    if report.outcome == Outcome::NoCudaCall {
        report.caveats.push("the log says that the program ended before any CUDA call".into());
    }
    let program = path.display().to_string();
    Ok(Run { program, test: None, tool, report, time: Duration::ZERO, log, xml, output: None, kernels: None })
}

/// The text log that is read along with a saved XML report.
pub fn log_beside(report: &Path) -> Option<PathBuf> {
    let plain = if has_extension(report, &["gz"]) { report.with_extension("") } else { report.to_owned() };
    let mut logs = ["log", "log.gz"].map(|extension| plain.with_extension(extension)).into_iter();
    logs.find(|log| log != report && log.is_file() && sniff(log).is_ok_and(|(is_log, _)| is_log))
}

type Input<'a> = (&'a Path, Box<dyn BufRead>);

fn open(path: &Path) -> Result<Input<'_>> {
    Ok((path, Box::new(BufReader::with_capacity(1 << 16, files::open_text(path)?))))
}

/// Whether the file is a text log, and the whole of it. It may be a pipe, which can be opened only once.
fn sniff(path: &Path) -> Result<(bool, Input<'_>)> {
    let (mut rest, mut start) = (open(path)?.1, Vec::new());
    rest.by_ref().take(SNIFFED_BYTES).read_to_end(&mut start).at("read", path)?;
    let text = String::from_utf8_lossy(&start);
    let is_log = !text.trim_start().starts_with('<') && text.lines().any(|line| log::own_text(line).is_some());
    Ok((is_log, (path, Box::new(Cursor::new(start).chain(rest)))))
}

/// The XML report gives the findings, and the log adds to them. Where the XML is not whole or has none, the
/// findings come from the log.
fn read(log: Option<Input<'_>>, xml: Option<Input<'_>>, own: &OwnCrates) -> Result<RunData> {
    let mut aggregator = Aggregator::new(own.clone());
    let xml = xml.map(|(_, input)| xml::read(input, |record| aggregator.add(record)));
    let is_whole = xml == Some(Ok(()));
    if !is_whole && log.is_some() {
        aggregator = Aggregator::new(own.clone());
    }
    let has_findings = is_whole && aggregator.has_faults();
    if !has_findings && log.is_some() {
        aggregator.excused = 0;
    }
    let add = |record: Record| match has_findings || (is_whole && matches!(record.fault, Fault::Notice { .. })) {
        true => aggregator.merge_details(record),
        false => aggregator.add(record),
    };
    let log = log.map(|(path, input)| log::read(input, add).at("read", path)).transpose()?;
    Ok(RunData { aggregator, xml, log, termination: None })
}
