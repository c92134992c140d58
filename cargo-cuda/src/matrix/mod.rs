//! `cargo cuda matrix`

mod args;
mod build;
mod entries;
mod index;

use std::cmp::Reverse;
use std::fs::File;
use std::path::Path;

use anstyle::Style;
use cuda_build::Toolkit;
use cuda_build::internal::Env;

use self::build::Context;
use self::index::{Output, Record, Role};
use crate::failure::{At, Exit, Result};
use crate::files;
use crate::ui::columns::Columns;
use crate::ui::{self, BAD, Format};

pub use args::Args;

pub fn run(args: &Args) -> Result<Exit> {
    let metadata = args.selection.metadata();
    let all = match &args.archs[..] {
        [] => {
            let metadata = metadata.as_ref().map_err(Clone::clone)?;
            entries::of_manifest(metadata, &args.selection.packages(metadata))?
        }
        lists => entries::of_flags(lists)?,
    };
    let mut chosen = entries::only(&all, &args.only)?;
    if args.list {
        outln!("{}", entries::listing(&chosen));
        return Ok(Exit::Clean);
    }

    let (metadata, toolkit) = (metadata?, Toolkit::find_in(&Env::current())?);
    let target_dir = metadata.target_directory.join("cuda-matrix").into_std_path_buf();
    let out_dir = args.out_dir.clone().unwrap_or_else(|| target_dir.join("dist"));
    let _lock = lock(&target_dir)?;
    let mut output = Output::open(&out_dir, &all.iter().map(|entry| entry.name.as_str()).collect::<Vec<_>>())?;
    chosen.iter().try_for_each(|entry| output.remove(&entry.name))?;

    // The widest entry keeps every core busy, and leaves in the cache what the others need.
    let context =
        Context { selection: &args.selection, metadata: &metadata, toolkit: &toolkit, target_dir: &target_dir };
    chosen.sort_by_cached_key(|entry| Reverse(context.archs(entry).map_or(0, |archs| archs.targets().len())));
    let (mut exit, mut records) = (Exit::Clean, Vec::new());
    for entry in &chosen {
        ui::status("Entry", format_args!("{} ({})", entry.name, entry.archs));
        let mut record = Record { name: entry.name.clone(), archs: entry.archs.clone(), ok: true, ..Record::default() };
        if let Err(mut failure) = context.build(entry, &output, &mut record) {
            files::stop_if_interrupted()?;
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

/// Another matrix in the same target folder would replace an artifact between its build and its copy.
fn lock(target_dir: &Path) -> Result<File> {
    std::fs::create_dir_all(target_dir).at("make", target_dir)?;
    let path = target_dir.join("matrix.lock");
    let file = File::create(&path).at("write", &path)?;
    let mut waiting = false;
    while matches!(file.try_lock(), Err(std::fs::TryLockError::WouldBlock)) {
        if !std::mem::replace(&mut waiting, true) {
            ui::status("Blocking", "waiting for another matrix in this target folder");
        }
        files::stop_if_interrupted()?;
        std::thread::sleep(std::time::Duration::from_millis(100));
    }
    Ok(file)
}

fn summarise(records: &[Record]) {
    let mut table = Columns::new(&["Entry", "Code", ">Size", ">Device code", "Needs", "Artifact"]);
    for record in records {
        let needs = record.least_driver["cuda"].as_str().map_or(String::new(), |cuda| format!("CUDA {cuda} driver"));
        let mut row = |sizes: [String; 2], outcome: String, style| {
            let [size, device] = sizes;
            table.row(vec![record.name.clone(), record.images.join(" "), size, device, needs.clone(), outcome], style);
        };
        if let Some(error) = &record.error {
            row(Default::default(), format!("failed: {}", error.lines().next().unwrap_or_default()), BAD);
        }
        for file in record.files.iter().filter(|file| file.role == Role::Artifact) {
            row([file.bytes, file.device_bytes].map(ui::bytes), file.path.clone(), Style::new());
        }
    }
    table.print();
}
