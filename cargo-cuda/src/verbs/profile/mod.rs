//! `cargo cuda profile`.

mod analysis;
mod args;
mod assemble;
mod import;
mod programs;
mod ptx_origin;
mod record;
mod render;
mod tools;

use std::io::BufWriter;

use self::analysis::Profile;
use self::analysis::baseline::{Comparison, Outcome, Saved};
use self::assemble::Results;
use self::render::{chrome_trace, html, json, terminal};
use crate::failure::{Exit, Failure, Result};
use crate::files;
use crate::files::stored::Format;
use crate::ui;

pub use args::Args;

const SAVED: Format = Format { name: "cargo-cuda-profile", version: 1, writer: "cargo cuda profile --save" };

pub fn run(args: &Args) -> Result<Exit> {
    let baseline: Option<Saved> = args.baseline.as_deref().map(|path| SAVED.load(path)).transpose()?;
    check_outputs(args)?;
    let Results { profiles, mut failures, cut_short } =
        if args.from.is_empty() { record::run(args)? } else { import::run(args)? };

    let is_whole = !cut_short && profiles.iter().any(|profile| !profile.kernels.is_empty());
    if !is_whole && (args.save.is_some() || baseline.is_some()) {
        let failure = Failure::unavailable("no kernel was timed over a whole run, so nothing was saved or compared");
        if failures.is_empty() { failures.push(failure) } else { ui::warning(failure.message) }
    }
    let comparison = baseline.filter(|_| is_whole).map(|mut before| {
        before.kernels.retain(|kernel| args.wants(&kernel.symbol));
        Comparison::of(before, Saved::of(&profiles), args.threshold)
    });
    show(args, &profiles, comparison.as_ref());

    if let Some(path) = args.html.as_deref().filter(|_| !profiles.is_empty()) {
        let written = files::write(path, html::page(&profiles, comparison.as_ref()).as_bytes());
        failures.extend(written.map(|()| ui::status("Wrote", path.display())).err());
    }
    if let Some(path) = args.trace.as_deref().filter(|_| profiles.iter().any(|profile| profile.timeline.is_some())) {
        let written = files::write_with(path, &mut |file| chrome_trace::write(&profiles, BufWriter::new(file)));
        failures.extend(written.map(|()| ui::status("Wrote", path.display())).err());
    }
    let verdict = comparison.as_ref().and_then(baseline_failure);
    if let Some(path) = args.save.as_deref().filter(|_| is_whole) {
        let protected = args.baseline.as_deref().filter(|_| verdict.is_some());
        failures.extend(SAVED.save_unless_protected(path, &Saved::of(&profiles), protected).err());
    }
    failures.extend(verdict);
    failures.iter().for_each(ui::failure);
    let by_priority = [Exit::ProgramFailed, Exit::BadInput, Exit::Findings, Exit::Unavailable];
    Ok(by_priority.into_iter().find(|&exit| failures.iter().any(|failure| failure.exit == exit)).unwrap_or(Exit::Clean))
}

fn check_outputs(args: &Args) -> Result<()> {
    let outputs = args.outputs();
    files::check_outputs(&outputs, args.from.iter().chain(&args.file))?;
    // A baseline may be replaced by the profile that was just compared with it.
    files::check_outputs(
        &Vec::from_iter(outputs.iter().copied().filter(|(flag, _)| *flag != "--save")),
        &args.baseline,
    )?;
    outputs.into_iter().filter_map(|(_, path)| path).try_for_each(files::check_writable)
}

fn show(args: &Args, profiles: &[Profile], comparison: Option<&Comparison>) {
    match args.message_format {
        ui::Format::Human => {
            terminal::profiles(profiles);
            comparison.into_iter().for_each(terminal::comparison);
        }
        ui::Format::Json => {
            profiles.iter().for_each(json::profile);
            comparison.into_iter().for_each(json::comparison);
        }
    }
    render::warnings(profiles, comparison).iter().for_each(|warning| ui::warning(ui::plain(warning)));
}

fn baseline_failure(comparison: &Comparison) -> Option<Failure> {
    match comparison.count(Outcome::Slower) {
        0 if comparison.compared_nothing() => Some(
            Failure::unavailable("no kernel could be compared with the baseline")
                .note("they have no kernel in common, or one was timed by nsys alone and the other by ncu alone")
                .help("profile the same program with the same `--tool`, or save a new baseline"),
        ),
        0 => None,
        slower => Some(
            Failure::new(Exit::Findings, format!("kernels slower than the baseline: {slower}"))
                .help("if that is meant, accept it with `--save` alone; `--threshold` sets how much is allowed"),
        ),
    }
}
