//! Device code that no recorded call made: the script has its own way to nvcc, or the code is prebuilt.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use cuda_build_engine::{CallRecord, Machine, Query, SavedInputs, Script};
use cuda_build_toolkit::digest::Digest;

use super::run::Run;
use crate::files::package;
use crate::launcher::outputs::{Code, Outputs, Unit};
use crate::launcher::record::{Notes, Origin, Stored};

const SOURCES: [&str; 5] = ["cu", "cuh", "h", "hpp", "inl"];

/// Drops the records of unseen calls whose files have since been made again, or are gone.
pub(super) fn drop_replaced(calls: &mut Vec<Stored>, outputs: &Outputs) {
    let is_replaced = |call: &mut Stored| {
        let Origin::Unseen(file) = &call.notes.origin else { return false };
        let has_code =
            outputs.files.get(file).is_some_and(|it| it.units.iter().any(|it| call.notes.code.contains(&it.hash)));
        !has_code || outputs.is_new_file(file)
    };
    calls.extract_if(.., is_replaced).for_each(|call| _ = std::fs::remove_file(call.path));
}

/// Records for the code that none of `calls` made. Nothing says what such a call read, so it is taken to have read
/// every CUDA source and header of the package. The error is a file in `OUT_DIR` that an unknown build left there.
pub(super) fn records(
    run: &Run<'_>,
    calls: &[Stored],
    outputs: &Outputs,
    machine: &mut Machine,
) -> Result<Vec<Stored>, PathBuf> {
    let made: HashSet<&Digest> = calls.iter().flat_map(|call| &call.notes.code).collect();
    let sources = std::cell::LazyCell::new(|| Vec::from_iter(package::files(run.package(), &SOURCES)));
    let mut records = Vec::new();
    for (file, code) in &outputs.files {
        let units = Vec::from_iter(code.units.iter().filter(|unit| !made.contains(&unit.hash)));
        let (is_inside, is_new) = (file.starts_with(run.out_dir()), outputs.is_new_file(file));
        if units.is_empty() || !(is_inside || is_new || units.iter().any(|unit| is_from_one_of(unit, &sources))) {
            continue;
        }
        if is_inside && !is_new {
            return Err(file.clone());
        }
        let queries = Vec::from_iter(sources.iter().map(|path| Query::Path(path.to_string_lossy().into_owned())));
        let mut call = record(run, file, units.iter().map(|unit| unit.hash).collect(), machine.save(&queries, None));
        // A library that was there before follows neither the settings nor the script.
        call.notes.is_complete = !is_new;
        records.push(call);
    }
    Ok(records)
}

/// A record for `file`, which `earlier` once wrote. It holds if the file was written after all that the call read.
pub(super) fn in_place_of(run: &Run<'_>, earlier: &Stored, file: &Path, machine: &mut Machine) -> Stored {
    let queries = earlier.record.inputs.queries().map(|query| query.started_at(&earlier.record.folder));
    let queries = Vec::from_iter(queries.filter(|query| query.path().is_some_and(|it| !it.starts_with(run.out_dir()))));
    let written = file.metadata().and_then(|data| data.modified()).unwrap_or(SystemTime::UNIX_EPOCH);
    record(run, file, Code::hashes(file), machine.save(&queries, Some(written)))
}

fn record(run: &Run<'_>, file: &Path, code: Vec<Digest>, inputs: SavedInputs) -> Stored {
    let (package, out_dir) = (run.package().to_owned(), run.out_dir().to_owned());
    let script = Script { package, out_dir, started: SystemTime::now(), inputs: Default::default() };
    let mut record = CallRecord::new(script, run.package().to_owned(), Vec::new());
    record.inputs = inputs;
    Stored::new(record, Notes { origin: Origin::Unseen(file.to_owned()), is_complete: true, code, ..Notes::default() })
}

/// Scripts name an object after its source, some with a hash before or after.
fn is_from_one_of(unit: &Unit, sources: &[PathBuf]) -> bool {
    let is_its =
        |source: &Path| unit.name.split(['.', '-']).any(|part| source.file_stem().is_some_and(|stem| stem == part));
    sources.iter().any(|source| package::has_extension(source, &["cu"]) && is_its(source))
}
