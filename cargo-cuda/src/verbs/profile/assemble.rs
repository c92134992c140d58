//! From the profilers' reports to a profile, for both recorded and imported reports.

use std::path::PathBuf;

use cuda_build_formats::bytes::without_bom;
use cuda_build_formats::names::demangle;
use rayon::prelude::*;

use super::analysis::hot_lines::{self, HotLine};
use super::analysis::timeline::Timeline;
use super::analysis::{Counters, HotLines, Kernel, Profile, focus};
use super::args::Args;
use super::tools::ncu::{Launch, Line, Report};
use super::tools::nsys::Trace;
use crate::failure::{Failure, Result};
use crate::source::{self, Sources};
use crate::ui;

const NAMES_LISTED: usize = 40;

/// A report of ncu's, and the launches that were read from it.
pub type Replayed<'a> = (Report<'a>, Vec<Launch>);

/// What was learnt, and what went wrong on the way. A run that fails may still have much to show.
#[derive(Default)]
pub struct Results {
    pub profiles: Vec<Profile>,
    pub failures: Vec<Failure>,
    /// Whether a program ended early, so that its times cannot be compared with a whole run's.
    pub cut_short: bool,
}

/// `None` if the trace holds no work for a GPU.
pub fn timeline(mut trace: Trace, args: &Args) -> Result<Option<Timeline>> {
    if trace.work.is_empty() {
        return Ok(None);
    }
    for warning in trace.warnings.iter().filter(|warning| !warning.contains("NVTX")) {
        ui::warning(format_args!("nsys: {}", ui::plain(warning)));
    }
    let windows = match &args.nvtx {
        None => focus::whole(&trace),
        Some(range) => {
            let ranges = listed("ranges", &focus::range_names(&trace));
            let windows = focus::narrow(&mut trace, range);
            if trace.work.is_empty() {
                return Err(nothing_in_range(range).note(ranges));
            }
            windows
        }
    };
    let mut timeline = Timeline::of(&trace, &windows);
    if timeline.opaque_graphs > 0 {
        ui::warning("the kernels inside CUDA graphs were not traced; nsys needs `--cuda-graph-trace=node` for that");
    }
    check_match(args, timeline.kernels.iter().map(|kernel| kernel.symbol.as_str()))?;
    timeline.events = args.trace.is_some().then_some(trace);
    Ok(Some(timeline))
}

/// Joins the two stages, keeps the kernels that were asked for, and finds the first few's hot lines.
pub fn profile(
    program: String,
    timeline: Option<Timeline>,
    replayed: Option<Replayed>,
    args: &Args,
    roots: &[PathBuf],
) -> Result<Profile> {
    let (report, launches) = replayed.unzip();
    let mut profile = Profile::new(program, timeline, launches.unwrap_or_default());
    if report.is_some() {
        check_match(args, profile.kernels.iter().map(|kernel| kernel.symbol.as_str()))?;
    }
    profile.reference = reference(&profile.kernels, args).cloned();
    profile.kernels.retain(|kernel| args.wants(&kernel.symbol));
    let Some(report) = report else { return Ok(profile) };
    profile.ncu_report = Some(report.path.to_owned());

    let reference = profile.reference.as_ref().map(|kernel| &kernel.symbol);
    let replayed = profile.kernels.iter_mut().filter_map(|kernel| kernel.counters.as_mut());
    let (mut examined, others): (Vec<_>, Vec<_>) = replayed.partition(|it| Some(&it.launch.symbol) == reference);
    examined.extend(others.into_iter().take(args.replay_options().kernels()));
    let _spinner = ui::progress("Reading", None).with_message("source lines");
    let pages: Vec<_> = examined.par_iter().map(|counters| report.lines(counters.launch.id)).collect();
    let mut sources = Sources::new(roots.iter().cloned());
    for (counters, page) in examined.into_iter().zip(pages) {
        counters.hot_lines = match page {
            Ok(lines) if lines.is_empty() => HotLines::NoLineInfo,
            Ok(lines) => HotLines::Found(excerpts(counters, &lines, &mut sources)),
            Err(failure) => {
                ui::warning(format_args!("no source lines: {} {}", failure.message, failure.notes.join(" ")));
                HotLines::Found(Vec::new())
            }
        };
    }
    Ok(profile)
}

/// Of the kernels that `--against` fits, the one with the most time. One that was replayed has more to show.
fn reference<'a>(kernels: &'a [Kernel], args: &Args) -> Option<&'a Kernel> {
    let fitting: Vec<_> = kernels.iter().filter(|kernel| args.may_be_reference(&kernel.symbol)).collect();
    if fitting.len() > 1 {
        ui::warning(format_args!("`--against` fits {} kernels, and takes the one with the most time", fitting.len()));
    }
    fitting.iter().find(|kernel| kernel.counters.is_some()).or(fitting.first()).copied()
}

/// The report's own copy of a line is what was profiled. The file serves where it has none.
fn excerpts(counters: &Counters, lines: &[Line], sources: &mut Sources) -> Vec<HotLine> {
    let mut found = hot_lines::find(&counters.launch, &counters.verdict.problems, lines);
    for hot in &mut found {
        if hot.text.is_empty() {
            hot.text = sources.line(&hot.file, hot.line).unwrap_or_default().to_owned();
        }
        hot.text = source::printable(source::decode_text(without_bom(hot.text.as_bytes())).trim().chars());
        hot.file = sources.shown_path(&hot.file);
    }
    found
}

/// Fails if `--kernel` or `--against` fits none of the kernels that ran.
pub fn check_match<'a>(args: &Args, ran: impl Iterator<Item = &'a str> + Clone) -> Result<()> {
    let (flag, globs) = match &args.against {
        _ if !args.kernel.is_empty() && !ran.clone().any(|it| args.wants(it)) => {
            ("--kernel", args.kernel.join("` or `"))
        }
        Some(glob) if !ran.clone().any(|it| args.may_be_reference(it)) => ("--against", glob.clone()),
        _ => return Ok(()),
    };
    Err(Failure::unavailable(format!("no kernel matched `{globs}`"))
        .note(kernels_listed(ran))
        .help(format!("give `{flag}` one of those names, or a glob such as `*gemm*`")))
}

pub fn no_timeline() -> Failure {
    Failure::bad_input("--trace needs the timeline, which only nsys records")
}

pub fn nothing_in_range(range: &str) -> Failure {
    Failure::unavailable(format!("no work was launched inside an NVTX range called `{range}`"))
        .help("give `--nvtx` the whole name of a range that is open around a launch")
}

pub fn kernels_listed<'a>(symbols: impl Iterator<Item = &'a str>) -> String {
    let names: Vec<_> = symbols.map(demangle).collect();
    let short = ui::words::short_names(&names);
    listed("kernels", &Vec::from_iter(names.iter().map(|name| short.get(name))))
}

/// Such as "the kernels that ran:", with a name on each further line.
fn listed(what: &str, names: &[impl AsRef<str>]) -> String {
    let mut lines =
        vec![if names.is_empty() { format!("no {what} were seen") } else { format!("the {what} that ran:") }];
    lines.extend(names.iter().take(NAMES_LISTED).map(|name| ui::plain(name.as_ref())));
    lines.extend((names.len() > NAMES_LISTED).then(|| format!("and {} more", names.len() - NAMES_LISTED)));
    lines.join("\n  ")
}
