//! Running each program under the profilers.

use std::path::{Path, PathBuf};

use cuda_build_toolkit::gpu;

use super::analysis::timeline::Timeline;
use super::analysis::{Profile, interference};
use super::args::{Args, Stages};
use super::assemble::{self, Replayed, Results};
use super::programs::Programs;
use super::ptx_origin;
use super::tools::flags;
use super::tools::ncu::{self, Kernels, Ncu, Report, Request};
use super::tools::nsys::{self, Nsys};
use super::tools::nvml::Monitor;
use super::tools::run::{self, Program, RunStatus};
use crate::device_code::kernel_names::spellings;
use crate::failure::{At, Exit, Failure, Result};
use crate::hooks::nvrtc::NvrtcHook;
use crate::nvidia::tools::{Tool, and_no_gpu};
use crate::{files, process, ui};

const REPORT_KINDS: [&str; 4] = ["nsys-rep", "ncu-rep", "qdstrm", "log"];
const PARTIAL: &str = "any report covers only the run up to then";

struct Profilers {
    nsys: Option<Nsys>,
    ncu: Option<Ncu>,
    monitor: Option<Monitor>,
}

/// The state of one program as it goes through the profilers.
struct Run<'a> {
    args: &'a Args,
    program: Program<'a>,
    status: RunStatus,
    failures: Vec<Failure>,
    /// Why there is nothing to show. Among many programs, such as tests, that is no failure.
    why_empty: Option<Failure>,
}

pub fn run(args: &Args) -> Result<Results> {
    flags::refuse(&args.ncu_arg, &ncu::RESERVED, "--ncu-arg")?;
    flags::refuse(&args.nsys_arg, &nsys::RESERVED, "--nsys-arg")?;
    if let Some(path) = &args.file {
        // A wrong path is reported before a missing tool.
        crate::cargo::runner::Launch::file(path)?;
    }
    let profilers = Profilers::find(args).map_err(and_no_gpu)?;
    let Programs { launches, roots, workspace } = Programs::build(args)?;
    for (launch, stem) in &launches {
        let reports = REPORT_KINDS.map(|kind| stem.with_extension(kind));
        let raw = Vec::from_iter(reports.iter().map(|path| ("--out-dir", Some(path.as_path()))));
        files::check_outputs(&raw, &args.baseline)?;
        files::check_outputs(&[raw, args.outputs()].concat(), launch.inputs(&args.args))?;
    }

    let (mut results, mut nothing) = (Results::default(), Vec::new());
    for (launch, stem) in launches.iter().take_while(|_| !process::interrupted()) {
        let nvrtc = NvrtcHook::new(&launch.program, stem.parent().unwrap_or(stem))?;
        let program =
            Program { launch, nvrtc, args: &args.args, timeout: args.timeout, workspace: workspace.as_deref() };
        let mut run = Run { args, program, status: RunStatus::Finished, failures: Vec::new(), why_empty: None };
        results.profiles.extend(run.profile(&profilers, stem, &roots)?);
        results.cut_short |= run.status != RunStatus::Finished;
        results.failures.extend(run.program_failure().into_iter().chain(run.failures));
        if let Some(failure) = run.why_empty.filter(|_| run.status == RunStatus::Finished) {
            if launches.len() > 1 {
                ui::status("Skipping", format_args!("{}: {}", launch.label, failure.message));
            }
            nothing.push(failure);
        }
    }
    if process::interrupted() {
        results.cut_short = true;
        results.failures.push(Failure::interrupted().note(PARTIAL));
    }
    if results.profiles.is_empty() && results.failures.is_empty() {
        // The one that lists the most kernels or ranges has the best chance of helping.
        let lists = |failure: &Failure| failure.notes.concat().matches("\n  ").count();
        results.failures.push(nothing.into_iter().max_by_key(lists).unwrap_or_else(launched_nothing));
    }
    Ok(results)
}

impl Profilers {
    fn find(args: &Args) -> Result<Self> {
        let (nsys, ncu) = match args.tool {
            Stages::Nsys => (Some(Tool::Nsys.require()?), None),
            Stages::Auto if args.trace.is_some() => (Some(Tool::Nsys.require()?), Tool::Ncu.find()?),
            Stages::Ncu if args.trace.is_some() => return Err(assemble::no_timeline().help("leave out `--tool ncu`")),
            Stages::Ncu => (None, Some(Tool::Ncu.require()?)),
            Stages::Auto => (Tool::Nsys.find()?, Tool::Ncu.find()?),
        };
        let missing = |tool: Tool, loss: &str| {
            ui::warning(format_args!("{} was not found, so there will be no {loss}: {}", tool.name(), tool.help()));
        };
        match (args.tool, &nsys, &ncu) {
            (_, None, None) => {
                return Err(Failure::unavailable("neither nsys nor ncu was found").help(Tool::Ncu.help()));
            }
            (Stages::Auto, None, _) => missing(Tool::Nsys, "timeline"),
            (Stages::Auto, _, None) => missing(Tool::Ncu, "verdicts"),
            _ => {}
        }
        // Tests start in their package's folder, where a relative path would lead elsewhere.
        let absolute = |path: PathBuf| std::path::absolute(&path).unwrap_or(path);
        let (nsys, ncu) = (nsys.map(absolute).map(Nsys), ncu.map(absolute).map(Ncu));
        if let Some((ncu, set)) = ncu.as_ref().zip(args.set.as_ref()) {
            ncu.check_set(set)?;
        }
        Ok(Self { nsys, ncu, monitor: Monitor::open() })
    }
}

impl Run<'_> {
    fn profile(&mut self, profilers: &Profilers, stem: &Path, roots: &[PathBuf]) -> Result<Option<Profile>> {
        let [trace, report, stream, log] = REPORT_KINDS.map(|kind| stem.with_extension(kind));
        // An earlier run's report is removed, so that it cannot be mistaken for this one's.
        let stale = [(profilers.nsys.is_some(), [&trace, &stream]), (profilers.ncu.is_some(), [&report, &log])];
        for old in stale.into_iter().filter(|(runs, _)| *runs).flat_map(|(_, files)| files).filter(|old| old.exists()) {
            std::fs::remove_file(old).at("replace", old)?;
        }
        let read_gpus = || profilers.monitor.as_ref().map(Monitor::read);
        let before = read_gpus();
        let mut timeline = None;
        if let Some(nsys) = &profilers.nsys {
            let again = if profilers.ncu.is_some() { " (it will run a second time, under ncu)" } else { "" };
            ui::status("Tracing", format_args!("{} with nsys{again}", self.program.launch.label));
            timeline = self.trace(nsys, &trace)?;
        }
        let should_replay = self.status == RunStatus::Finished && self.why_empty.is_none() && !process::interrupted();
        let mut replayed = None;
        if let Some(ncu) = profilers.ncu.as_ref().filter(|_| should_replay) {
            replayed = self.replay(ncu, timeline.as_ref(), &report)?;
        }
        let readings = before.zip(read_gpus());
        match assemble::profile(self.program.launch.label.clone(), timeline, replayed, self.args, roots) {
            Ok(mut profile) if profile.timeline.is_some() || !profile.kernels.is_empty() => {
                profile.nsys_report = profile.timeline.is_some().then_some(trace);
                profile.interference =
                    readings.map(|(before, after)| interference::find(&before, &after, &profile.addresses));
                return Ok(Some(profile));
            }
            Ok(_) => {}
            Err(no_match) => self.why_empty = Some(no_match),
        }
        Ok(None)
    }

    fn trace(&mut self, nsys: &Nsys, report: &Path) -> Result<Option<Timeline>> {
        let read = nsys.record(&self.program, &self.args.nsys_arg, report).and_then(|status| {
            self.status = status;
            let _spinner = ui::progress("Reading", None).with_message("the trace");
            report.exists().then(|| retry_if_interrupted(|| nsys.read(report))).transpose()
        });
        let trace = match read {
            Ok(Some(trace)) => trace,
            Ok(None) => return Ok(None),
            Err(failure) if failure.exit == Exit::BadInput => return Err(failure),
            Err(failure) => {
                self.failures.push(failure);
                return Ok(None);
            }
        };
        if let Some(why) = trace.work.is_empty().then(gpu::why_no_gpu).flatten() {
            return Err(run::no_driver().note(why.to_string()));
        }
        let idle = launched_nothing().note(ui::plain(&trace.warnings.join("\n")));
        let timeline = assemble::timeline(trace, self.args).and_then(|timeline| timeline.ok_or(idle));
        let mut timeline = timeline.map_err(|nothing| self.why_empty = Some(nothing)).ok();
        timeline
            .iter_mut()
            .for_each(|timeline| ptx_origin::find(&mut timeline.lost_time, &self.program.launch.program));
        Ok(timeline)
    }

    fn replay<'r>(
        &mut self,
        ncu: &'r Ncu,
        timeline: Option<&Timeline>,
        report: &'r Path,
    ) -> Result<Option<Replayed<'r>>> {
        let (args, options) = (self.args, self.args.replay_options());
        let (kernels, launches) = match timeline.map(|timeline| &timeline.kernels) {
            Some(all) if all.is_empty() => return Ok(None),
            Some(all) => {
                let reference = all.iter().find(|kernel| args.may_be_reference(&kernel.symbol));
                let is_reference = |symbol: &str| reference.is_some_and(|kernel| kernel.symbol == symbol);
                let wanted = all.iter().filter(|kernel| args.wants(&kernel.symbol) && !is_reference(&kernel.symbol));
                options.choose(&Vec::from_iter(wanted), reference)
            }
            None => {
                let reference = args.against.iter().filter(|_| !args.kernel.is_empty());
                (
                    Kernels::Globs(args.kernel.iter().chain(reference).flat_map(|it| spellings(it)).collect()),
                    options.launches(),
                )
            }
        };
        let which = match &kernels {
            Kernels::Symbols(symbols) => format!("{} of its kernels", symbols.len()),
            Kernels::Globs(_) => "the first launches of its kernels".to_owned(),
        };
        ui::status("Profiling", format_args!("{} with ncu, which replays {which}", self.program.launch.label));
        let (range, set) = (args.nvtx.as_deref(), args.set.as_deref());
        let request = Request { kernels, launches, range, set, lock_clocks: args.lock_clocks, extra: &args.ncu_arg };

        let _spinner = ui::progress("Replaying", None);
        let collected = ncu.collect(&self.program, &request, report)?;
        self.status = collected.status;
        match collected.failure {
            Some(failure) => self.failures.push(failure),
            None if !report.exists() && self.status == RunStatus::Finished => {
                let failure = self.none_replayed(&collected.available);
                if timeline.is_some() { self.failures.push(failure) } else { self.why_empty = Some(failure) }
            }
            None => {}
        }
        let read =
            report.exists().then(|| retry_if_interrupted(|| Report::read(ncu, report, None, collected.replayed)));
        Ok(read.and_then(|read| read.map_err(|failure| self.failures.push(failure)).ok()))
    }

    /// `ran` holds the symbols that ncu saw and passed over, where it says.
    fn none_replayed(&self, ran: &[String]) -> Failure {
        let (args, symbols) = (self.args, ran.iter().map(String::as_str));
        if let (Err(no_match), false) = (assemble::check_match(args, symbols.clone()), ran.is_empty()) {
            return no_match;
        }
        let failure = match &args.nvtx {
            _ if args.launch_skip > 0 => {
                Failure::unavailable(format!("no launch was left after skipping {}", args.launch_skip))
                    .help("lower `--launch-skip`, which counts each kernel's own launches")
            }
            Some(range) => assemble::nothing_in_range(range),
            None if ran.is_empty() => return launched_nothing(),
            None => Failure::unavailable("ncu replayed no launch")
                .help("check any `--ncu-arg`, and that the program launches the same kernels each time it runs"),
        };
        if ran.is_empty() { failure } else { failure.note(assemble::kernels_listed(symbols)) }
    }

    fn program_failure(&self) -> Option<Failure> {
        let label = &self.program.launch.label;
        let failure = match &self.status {
            RunStatus::Finished | RunStatus::Interrupted => return None,
            RunStatus::Failed(how) => Failure::new(Exit::ProgramFailed, format!("{label} failed ({how})"))
                .help("see its output above; if a kernel is at fault, `cargo cuda sanitize` finds the line"),
            RunStatus::TimedOut => Failure::new(Exit::ProgramFailed, format!("{label} was stopped at its timeout"))
                .help("raise `--timeout`; a program runs much longer under ncu"),
        };
        Some(failure.note(PARTIAL))
    }
}

fn launched_nothing() -> Failure {
    Failure::unavailable("the program gave the GPU no work")
        .help("check its arguments, which go after `--`, and that it did not fall back to the CPU")
}

/// Ctrl-C while a report is being read ends the reader, but the report is still wanted.
fn retry_if_interrupted<T>(read: impl Fn() -> Result<T>) -> Result<T> {
    let before = process::interrupted();
    read().or_else(|failure| if !before && process::interrupted() { read() } else { Err(failure) })
}
