//! Installing a pinned toolkit as `cuda.lock` has it, and writing that file.

use std::collections::BTreeSet;

use clap::ValueEnum;
use cuda_build::Toolkit;
use cuda_build::lock::{Locked, platform};
use cuda_build_toolkit::Env;

use super::install::{Home, Order, with_needed};
use super::packages::Source;
use super::release;
use crate::failure::{Failure, Result};
use crate::project::{self, Part, Pins, Release};
use crate::{files, ui};

/// What may happen to the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Refused,
    WhereNeeded,
    ToTheNewest,
}

/// For `pins` that name a release. `more` are parts for this machine alone, and are not locked.
pub fn install(pins: &Pins, source: Option<Source>, more: &[Part], change: Change, env: &Env) -> Result<Toolkit> {
    let (home, pin, with) = (Home::open(env)?, pins.release().unwrap_or_default(), with_needed(&pins.with));
    let kind = |it: &Locked| Source::from_str(&it.source, false).ok().zip(it.release.parse::<Release>().ok());
    let is_usable = |own: Source| source.map_or(own.is_available(), |source| source == own);
    let old = pins.lock.here(&pin).find_map(|it| Some((it, kind(it).filter(|(own, _)| is_usable(*own))?)));
    let new_kind = || (source.unwrap_or_else(Source::available), release::pinned(pins, env).unwrap_or(Release::NEWEST));
    let (source, release) = old.map_or_else(new_kind, |(_, kind)| kind);
    // A part that is no longer pinned cannot be told from the others' packages.
    let kept = old
        .map(|(it, _)| it)
        .filter(|it| change != Change::ToTheNewest && it.with.is_subset(&with) && !it.packages.is_empty());
    let (is_whole, path) = (kept.is_some_and(|it| it.with == with), pins.lock_path());
    if !is_whole && change == Change::Refused {
        let what =
            format!("CUDA {pin}{} from {} for {}", project::with_parts(&pins.with), source.provider(), platform());
        return Err(Failure::bad_input(format!(
            "{} has no {what}, and `--locked` forbids changing it",
            path.display()
        ))
        .help("run `cargo cuda setup` on such a machine, and commit the file"));
    }

    let none = (BTreeSet::new(), BTreeSet::new());
    let (exact, exact_parts) = kept.map_or((&none.0, &none.1), |it| (&it.packages, &it.with));
    let mut name = home.find(release, source, |found| match kept {
        Some(kept) => found.has(kept) && (is_whole || found.parts == with),
        None => change != Change::ToTheNewest && found.parts == with && !found.packages.is_empty(),
    });
    home.fill(&name, &Order { release, source, parts: &pins.with, exact, exact_parts })?;
    if !is_whole {
        let packages = home.read(&name).map(|it| it.packages).filter(|it| !it.is_empty()).ok_or_else(|| {
            Failure::unavailable("the installer did not say what it installed, so nothing can be locked")
                .help("update pip to 22.2 or later")
        })?;
        let new =
            Locked { platform: platform(), source: source.to_string(), release: release.to_string(), with, packages };
        // An update may have found nothing newer.
        let first = home.find(release, source, |found| found.has(&new));
        if first != name && change == Change::ToTheNewest {
            home.remove(&std::mem::replace(&mut name, first));
        }
        let mut lock = pins.lock.clone();
        lock.toolkits.retain(|it| {
            it.platform != new.platform
                || (it.source != new.source && (&it.release, &it.with) == (&new.release, &new.with))
        });
        lock.toolkits.push(new);
        lock.toolkits.sort();
        if lock != pins.lock {
            files::write(&path, (serde_json::to_string_pretty(&lock).unwrap_or_default() + "\n").as_bytes())?;
            ui::status("Locked", format_args!("CUDA {release} in {}", path.display()));
        }
    }
    home.add(&name, release, source, more)?;
    home.choose(&name)
}
