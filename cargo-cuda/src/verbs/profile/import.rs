//! `--from`: reports that are already there.

use std::path::Path;

use super::args::Args;
use super::assemble::{self, Results};
use super::tools::ncu::{Ncu, Report};
use super::tools::nsys::{self, Nsys};
use crate::failure::{Failure, Result};
use crate::nvidia::tools::Tool;
use crate::{files, ui};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Trace,
    TraceExport,
    Counters,
}

pub fn run(args: &Args) -> Result<Results> {
    let reports = args.from.iter().map(|path| Ok((kind(path)?, path.as_path()))).collect::<Result<Vec<_>>>()?;
    let (counters, traces): (Vec<_>, Vec<_>) = reports.into_iter().partition(|(kind, _)| *kind == Kind::Counters);
    if counters.len() > 1 || traces.len() > 1 {
        return Err(Failure::bad_input("--from takes at most one report of each tool")
            .help("to compare two, read the first with `--save FILE` and the second with `--baseline FILE`"));
    }
    if traces.is_empty() && args.trace.is_some() {
        return Err(assemble::no_timeline().help("give `--from` a .nsys-rep or its .sqlite export"));
    }
    let mut timeline = None;
    if let Some(&(kind, path)) = traces.first() {
        let _spinner = ui::progress("Reading", None).with_message(path.display().to_string());
        let trace = match kind {
            Kind::TraceExport => nsys::read_export(path)?,
            _ => Nsys(Tool::Nsys.require()?).read(path)?,
        };
        timeline = Some(assemble::timeline(trace, args)?.ok_or_else(|| empty(path))?);
    }
    let ncu = counters.first().map(|&(_, path)| Tool::Ncu.require().map(|ncu| (Ncu(ncu), path))).transpose()?;
    let mut replayed = None;
    if let Some((ncu, report)) = &ncu {
        let _spinner = ui::progress("Reading", None).with_message(report.display().to_string());
        let (report, launches) = Report::read(ncu, report, args.nvtx.as_deref(), 0)?;
        if let Some(range) = args.nvtx.as_deref().filter(|_| launches.is_empty()) {
            return Err(assemble::nothing_in_range(range).note("ncu records ranges only when it is given `--nvtx`"));
        }
        replayed = Some((report, launches));
    }

    let name = args.from[0].file_stem().unwrap_or_default().to_string_lossy().into_owned();
    let mut profile = assemble::profile(name, timeline, replayed, args, &crate::source::folders_from_here())?;
    if profile.timeline.is_none() && profile.kernels.is_empty() {
        return Err(empty(&args.from[0]));
    }
    profile.nsys_report = traces.first().filter(|(kind, _)| *kind == Kind::Trace).map(|(_, path)| path.into());
    Ok(Results { profiles: vec![profile], ..Results::default() })
}

/// A report is known by its first bytes, whatever it is called.
fn kind(path: &Path) -> Result<Kind> {
    let head = files::head(path, 64)?;
    let extension = path.extension().unwrap_or_default();
    if head.starts_with("SQLite format 3") {
        Ok(Kind::TraceExport)
    } else if head.contains("Nsight Systems Stream") {
        Err(nsys::stream_failure(path))
    } else if head.starts_with("NVR\0") {
        Ok(Kind::Counters)
    } else if head.starts_with("NVIDIA Tegra Profiler Report") || extension == "nsys-rep" {
        Ok(Kind::Trace)
    } else if extension == "ncu-rep" || extension == "ncu-repz" {
        Ok(Kind::Counters)
    } else {
        Err(Failure::bad_input(format!("{} is not a report of Nsight Systems or Nsight Compute", path.display()))
            .help("give `--from` a .nsys-rep, its .sqlite export or a .ncu-rep; give a program to `--file`"))
    }
}

fn empty(path: &Path) -> Failure {
    Failure::unavailable(format!("{} holds no timed work on a GPU", path.display()))
        .help("record it again with `cargo cuda profile`; by hand, nsys needs `--trace=cuda`, and ncu a set such as `--set full`")
}
