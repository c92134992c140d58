//! `cargo cuda matrix`

mod args;
mod build;
mod entries;
mod index;
mod render;

use std::cmp::Reverse;

use cuda_build::Toolkit;

use self::build::Context;
use self::index::{Output, Record};
use self::render::summarise;
use crate::cargo::Selection;
use crate::failure::{At, Exit, Result};
use crate::ui::{self, Format};
use crate::{files, process, project};

pub use args::Args;

pub fn run(args: &Args) -> Result<Exit> {
    let metadata = args.selection.metadata();
    let all = match &args.selection.arch_lists[..] {
        [] => {
            let metadata = metadata.as_ref().map_err(Clone::clone)?;
            entries::of_manifest(metadata, &args.selection.members(metadata))?
        }
        lists => entries::of_flags(lists)?,
    };
    let mut chosen = entries::only(&all, &args.only)?;
    if args.list {
        outln!("{}", entries::listing(&chosen));
        return Ok(Exit::Clean);
    }

    let (metadata, toolkit) = (metadata?, Toolkit::find_in(&project::env()?)?);
    let target_dir = metadata.target_directory.join("cuda-matrix").into_std_path_buf();
    let out_dir = args.out_dir.clone().unwrap_or_else(|| target_dir.join("dist"));
    std::fs::create_dir_all(&target_dir).at("make", &target_dir)?;
    // Another matrix in the same target folder would replace an artifact between its build and its copy.
    // Like Cargo, this goes on without the lock on a file system that has none.
    let on_wait = || ui::status("Blocking", "waiting for another matrix in this target folder");
    let _lock = files::lock(&target_dir.join("matrix.lock"), on_wait)?.ok();
    let mut output = Output::open(&out_dir, &all.iter().map(|entry| entry.name.as_str()).collect::<Vec<_>>())?;
    chosen.iter().try_for_each(|entry| output.remove(&entry.name))?;

    // The widest entry keeps every core busy, and leaves in the cache what the others need.
    let selection = Selection { is_bundle: args.bundle, ..args.selection.clone() };
    let context = Context { selection: &selection, toolkit: &toolkit, target_dir: &target_dir };
    chosen.sort_by_cached_key(|entry| Reverse(context.archs(entry).map_or(0, |archs| archs.targets().len())));
    let (mut exit, mut records) = (Exit::Clean, Vec::new());
    for entry in &chosen {
        ui::status("Entry", format_args!("{} ({})", entry.name, entry.archs));
        let mut record = Record { name: entry.name.clone(), archs: entry.archs.clone(), ok: true, ..Record::default() };
        if let Err(mut failure) = context.build(entry, &output, &mut record) {
            process::stop_if_interrupted()?;
            (record.ok, record.error) = (false, Some(failure.message.clone()));
            exit = std::cmp::max_by_key(exit, failure.exit, |&exit| exit as u8);
            failure.message = format!("entry `{}`: {}", entry.name, failure.message);
            ui::failure(&failure);
        }
        if args.message_format == Format::Json {
            ui::json("entry", &record);
        }
        output.add(record.clone())?;
        records.push(record);
    }
    if args.message_format == Format::Human {
        records.sort_by_key(|record| all.iter().position(|entry| entry.name == record.name));
        summarise(&records);
    }
    ui::status("Wrote", out_dir.join(index::INDEX_FILE).display());
    Ok(exit)
}
