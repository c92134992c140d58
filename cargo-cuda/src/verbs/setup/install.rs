//! Installing a toolkit in the user's data folder.
//!
//! An installation counts only once its record is written, and that comes last. Whatever an interrupt
//! leaves is therefore unused, and the next run starts it afresh.

use std::collections::BTreeSet;
use std::fs;
use std::io::BufRead;
use std::path::Path;
use std::process::Command;

use cuda_build::Toolkit;
use cuda_build_toolkit::{Env, Managed};
use serde::{Deserialize, Serialize};

use super::packages::{self, Source};
use super::release;
use crate::failure::{At, Failure, Result};
use crate::files;
use crate::project::{self, INSTALL_RECORD, Part, Release};
use crate::{process, ui};

/// What to install. Whatever is `None` is chosen for this machine.
#[derive(Debug, Default)]
pub struct Request {
    pub release: Option<Release>,
    /// The project's release, which `release` outranks.
    pub pinned: Option<Release>,
    pub source: Option<Source>,
    pub parts: Vec<Part>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct Record {
    version: u32,
    parts: BTreeSet<Part>,
}

/// Installs what is missing, and makes it the toolkit of builds that find no other.
pub fn install(request: &Request, env: &Env) -> Result<Toolkit> {
    let managed = Managed::from_env(env).ok_or_else(|| {
        Failure::unavailable("there is no data folder to install in").help("set CARGO_CUDA_HOME or HOME")
    })?;
    fs::create_dir_all(managed.folder())
        .at("create", managed.folder())
        .map_err(|failure| failure.help("set CARGO_CUDA_HOME to a folder that can be written"))?;
    let lock_path = managed.folder().join("lock");
    let on_wait = || ui::status("Waiting", "for another `cargo cuda setup` to finish");
    let _lock = files::lock(&lock_path, on_wait)?.at("lock", &lock_path)?;

    // `setup --with gdb` adds to the installation in use.
    let current = current(&managed).filter(|(release, _)| {
        request.release.is_none() && request.source.is_none() && request.pinned.is_none_or(|pinned| pinned == *release)
    });
    let release = request.release.or(request.pinned).or(current.map(|(release, _)| release));
    let release = release.unwrap_or_else(|| release::default(env));
    let source = request.source.or(current.map(|(_, source)| source)).unwrap_or_else(Source::available);
    let name = format!("{release}-{source}");
    let folder = managed.folder().join(&name);
    let record_path = folder.join(INSTALL_RECORD);
    let record = fs::read(&record_path).ok().and_then(|json| serde_json::from_slice::<Record>(&json).ok());
    let record = record.filter(|_| managed.root_of(&name).is_some());

    let mut parts = record.as_ref().map(|record| record.parts.clone()).unwrap_or_default();
    let needed = request.parts.iter().flat_map(|&part| packages::needs(part));
    let missing = Vec::from_iter(&request.parts.iter().chain(needed).copied().collect::<BTreeSet<_>>() - &parts);
    if record.is_none() || !missing.is_empty() {
        let is_new = record.is_none();
        let staging = managed.folder().join("staging");
        let commands =
            source.commands(release, is_new, &missing, if source == Source::Conda { &folder } else { &staging })?;
        let what = format!("CUDA {release}{}", project::with_parts(&missing));
        ui::status("Installing", format_args!("{what} from {} in {}", source.provider(), folder.display()));
        ui::err("             It is NVIDIA's software, under NVIDIA's licence: https://docs.nvidia.com/cuda/eula/");
        let unfinished =
            || [&staging].into_iter().chain(is_new.then_some(&folder)).for_each(|path| drop(fs::remove_dir_all(path)));
        unfinished();
        for command in commands {
            let installed = run_installer(command, &what, source).and_then(|()| merge(&staging, &folder));
            installed.inspect_err(|_| unfinished())?;
            let _ = fs::remove_dir_all(&staging);
        }
        parts.extend(missing);
    }

    let root =
        managed.root_of(&name).ok_or_else(|| Failure::unavailable(format!("{} has no nvcc", folder.display())))?;
    let toolkit = Toolkit::find_in(&[("CUDA_PATH", root)].into_iter().collect())?;
    // Left alone if nothing was added: a build that is running would take a new time of the folder for a change.
    let record = serde_json::to_vec(&Record { version: 1, parts }).unwrap_or_default();
    cuda_build_toolkit::files::write(&record_path, &record)?;
    managed.set_current(&name)?;
    release::warn_of_older_gpus(&toolkit);
    Ok(toolkit)
}

fn current(managed: &Managed) -> Option<(Release, Source)> {
    let root = managed.current()?;
    let (release, source) = root.strip_prefix(managed.folder()).ok()?.iter().next()?.to_str()?.split_once('-')?;
    Some((release.parse().ok()?, clap::ValueEnum::from_str(source, false).ok()?))
}

fn run_installer(mut command: Command, what: &str, source: Source) -> Result<()> {
    let bar = ui::progress("Installing", None);
    let follow = |reader: &mut dyn BufRead| {
        let show = |line: &String| match line.trim() {
            line if ui::common().verbose > 0 => ui::err(ui::plain(line)),
            line if bar.is_hidden() && ["Linking ", "Collecting "].iter().any(|verb| line.starts_with(verb)) => {
                ui::status("Adding", ui::plain(line.split(' ').nth(1).unwrap_or(line)));
            }
            line => bar.set_message(ui::plain(line)),
        };
        process::lines(reader).filter(|line| !line.trim().is_empty()).inspect(show).collect::<Vec<_>>()
    };
    let (status, stdout, stderr) = process::with_readers(&mut command, follow, follow)?;
    if status.success() {
        return Ok(());
    }
    let messages = if stderr.is_empty() { stdout } else { stderr };
    let other = if source == Source::Conda { "wheels" } else { "conda" };
    Err(Failure::unavailable(format!("{what} could not be installed from {}", source.provider()))
        .note(ui::plain(&messages[messages.len().saturating_sub(15)..].join("\n")))
        .help(format!("check the network; or try another `--version`, or `--from {other}`")))
}

/// Moves each file of `from` that `to` lacks. pip cannot add to a `--target` folder without emptying it.
fn merge(from: &Path, to: &Path) -> Result<()> {
    if !from.exists() {
        return Ok(());
    }
    if !to.exists() {
        return fs::rename(from, to).at("write", to);
    }
    let children = cuda_build_toolkit::files::children(from);
    children.iter().try_for_each(|child| merge(child, &to.join(child.file_name().unwrap_or_default())))
}
