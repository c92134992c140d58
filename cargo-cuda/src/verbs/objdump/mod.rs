//! `cargo cuda objdump`

mod args;
mod code;
mod extract;
mod instruction_mix;
mod listing;
mod nvdisasm;
mod render;
mod runs_on;
mod sizes;

use self::listing::{no_device_code, select};
use crate::cargo::kernels_with_own_archs;
use crate::failure::{Exit, Result};
use crate::files::binary::Binary;
use crate::ui::Format;

pub use args::Args;

pub fn run(args: &Args) -> Result<Exit> {
    let gpus = crate::device_code::gpus::resolve(&args.runs_on)?;
    let found = args.input.find()?;
    crate::files::check_outputs(&[("--output", args.output.as_deref())], found.inputs())?;
    let files =
        found.files.iter().chain(&found.dependencies).map(|path| Binary::open(path)).collect::<Result<Vec<_>>>()?;
    let mut read = files.iter().map(|file| Ok((file, file.modules()?))).collect::<Result<Vec<_>>>()?;
    read.retain(|(file, modules)| !modules.is_empty() || found.files.contains(&file.path));
    if !args.runs_on.is_empty() {
        return runs_on::check(
            args,
            &read,
            &gpus,
            &[args.except.clone(), kernels_with_own_archs(&found.built)].concat(),
        );
    }

    let shows_code = args.sass || args.ptx || args.elf;
    let only_lists = !shows_code && !args.cfg && !args.sizes && args.extract.is_none();
    if read.iter().all(|(_, modules)| modules.is_empty()) && (!only_lists || read.is_empty()) {
        return Err(no_device_code(&read));
    }
    let thorough = shows_code || args.cfg || args.sizes || !args.filter.kernels.is_empty();
    let listed = select(&read, &args.filter, thorough)?;
    match &args.extract {
        Some(folder) => extract::write(&listed, folder, args.message_format)?,
        None if args.sizes => sizes::show(args, &listed, &found.built)?,
        None if args.cfg => code::graph(args, listed)?,
        None if shows_code => code::show(args, listed, found.built.root)?,
        None => listed.iter().for_each(|inventory| match args.message_format {
            Format::Human => render::images::human(inventory),
            Format::Json => render::images::json(inventory),
        }),
    }
    Ok(Exit::Clean)
}
