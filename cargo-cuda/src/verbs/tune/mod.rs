//! `cargo cuda tune`

mod analysis;
mod args;
mod compile;
mod protocol;
mod record;
mod recording;
mod render;
pub mod replay;
mod replayer;
mod trial;

use std::path::{Path, PathBuf};
use std::time::Duration;

use cuda_build_engine::Inputs;
use cuda_build_toolkit::digest::Key;
use cuda_build_toolkit::files::{Stamp, children, create_dir};

use self::analysis::sweep::{self, Variant};
pub use self::args::Args;
use self::compile::{Compiler, spill_bytes};
use self::recording::{MODULE, Recording, Shape, Source};
use self::replayer::Replayer;
use self::trial::{Outcome, Trial};
use crate::failure::{At, Exit, Failure, Result};
use crate::hooks::launches::Hook;
use crate::ui::{self, Format};
use crate::{files, process};

/// The oldest goes when there would be more.
const MOST_RECORDINGS: usize = 4;

pub fn run(args: &Args) -> Result<Exit> {
    // An interrupt is the way to end a watch, in the middle of a trial too.
    tune(args).or_else(|failure| if args.watch && process::interrupted() { Ok(Exit::Clean) } else { Err(failure) })
}

fn tune(args: &Args) -> Result<Exit> {
    let variants = sweep::variants(&args.sweep)?;
    let any_shape = Shape { grid: [1; 3], block: [1; 3], dynamic_shared: 0 };
    variants.iter().try_for_each(|variant| args.shape(variant, any_shape).map(drop))?;
    let hook = Hook::new()?;
    let all = match &args.file {
        Some(_) => std::path::absolute("cuda-tune").at("find", Path::new("."))?,
        None => args.selection().metadata()?.target_directory.join("cuda/tune").into(),
    };
    create_dir(&all)?;
    // Two would also spoil each other's times.
    let _lock =
        files::lock(&all.join("lock"), || ui::status("Blocking", "waiting for another `tune` in this folder"))?.ok();
    let folder = all.join(Key::new("recording").text(&args.name()).finish().short());
    let mut recording = Recording::read(&folder).filter(|it| !args.record && it.made_for == args.made_for());
    loop {
        let is_new = recording.is_none();
        let own = recording.take().map_or_else(|| record(args, &hook, &all, &folder), Ok)?;
        match try_variants(args, own, &folder, &variants, is_new)? {
            Some(exit) => return Ok(exit),
            None => ui::status("Outdated", "the kernel's name or parameters have changed, so it is recorded again"),
        }
    }
}

fn record(args: &Args, hook: &Hook, all: &Path, folder: &Path) -> Result<Recording> {
    let is_ours = |path: &PathBuf| path.join("launches").exists() && !path.is_symlink() && path != folder;
    let mut others = Vec::from_iter(children(all).into_iter().filter(is_ours));
    others.sort_by_key(|path| std::cmp::Reverse(Stamp::of(path).map(|it| it.changed)));
    others.iter().skip(MOST_RECORDINGS - 1).for_each(|path| drop(std::fs::remove_dir_all(path)));
    // It holds the program's data.
    let builder = &mut tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    let partial = builder.tempdir_in(all).at("write to", all)?;
    let recording = record::record(args, hook, partial.path())?;
    let _ = std::fs::remove_dir_all(folder);
    std::fs::rename(partial.path(), folder).at("write", folder).map(|()| recording)
}

/// `None` if the recording no longer fits the source.
fn try_variants(
    args: &Args,
    mut recording: Recording,
    folder: &Path,
    variants: &[Variant],
    mut is_new: bool,
) -> Result<Option<Exit>> {
    let (source, module) = (recording.source.clone(), folder.join(MODULE));
    if let (Err(cause), true) = (&source, args.watch || !args.sweep.is_empty()) {
        return Err(Failure::unavailable(format!("the kernel cannot be compiled again: {cause}"))
            .help("leave out `--sweep` and `--watch` to replay it"));
    }
    let compiler =
        source.as_ref().ok().map(|source| Compiler::new(source, args.selection().job_count())).transpose()?;
    if let Some(compiler) = compiler.as_ref().filter(|_| args.tolerance.is_some() && recording.elements.is_empty()) {
        recording.elements = compiler.elements_of(&recording.symbol)?;
        recording.write(folder)?;
    }
    let (mut replayer, mut inputs) = (Replayer::start(folder, args.tolerance)?, None);
    loop {
        let stamp = source.as_ref().ok().map(|source| Stamp::of(&source.path));
        let mut trials = match &compiler {
            Some(compiler) => trial::run(args, &recording, compiler, &mut replayer, variants)?,
            None => vec![Trial::of(
                &mut replayer,
                &variants[0],
                &module,
                &recording.symbol,
                args.shape(&variants[0], recording.launch.shape)?,
            )?],
        };
        if !std::mem::take(&mut is_new) && trials.iter().all(|trial| matches!(trial.outcome, Outcome::Changed)) {
            return Ok(None);
        }
        let baseline = replayer.baseline()?;
        match args.message_format {
            Format::Human => render::human(&recording, &baseline, spill_bytes(&module, &recording.symbol), &trials),
            Format::Json => trials.iter().for_each(|trial| render::json(&recording, &baseline, trial)),
        }
        render::caveats(&recording, &baseline, args.tolerance.is_some())
            .iter()
            .for_each(|text| ui::warning(ui::plain(text)));
        if trials.len() > 1 && trials.iter().all(|trial| trial.image.is_some() && trial.image == trials[0].image) {
            ui::warning(
                "all variants have the same code; the source must use each swept macro, and define it only under `#ifndef`",
            );
        }
        let Some(source) = source.as_ref().ok().filter(|_| args.watch) else {
            return Ok(Some(trial::exit(&trials, &baseline)));
        };
        let known = trials.iter_mut().find_map(|trial| trial.inputs.take());
        let is_current = known.is_some();
        inputs = known.or(inputs);
        wait_for_an_edit(source, stamp.flatten(), inputs.as_ref(), is_current)?;
    }
}

/// After a failed compilation the inputs are those of the one before.
fn wait_for_an_edit(source: &Source, stamp: Option<Stamp>, inputs: Option<&Inputs>, is_current: bool) -> Result<()> {
    ui::status("Watching", source.path.display());
    let paths =
        inputs.iter().flat_map(|it| &it.states).filter_map(|state| Some(source.call.folder.join(state.query.path()?)));
    let stamps =
        Vec::from_iter(paths.filter(|path| !is_current && !path.is_dir()).map(|path| (Stamp::of(&path), path)));
    let has_changed = || {
        Stamp::of(&source.path) != stamp
            || stamps.iter().any(|(old, path)| Stamp::of(path) != *old)
            || inputs.is_some_and(|inputs| is_current && inputs.changed(&source.call.folder).is_some())
    };
    while !has_changed() && !process::interrupted() {
        std::thread::sleep(Duration::from_millis(100));
    }
    process::stop_if_interrupted()
}
