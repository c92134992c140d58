//! Installing a toolkit in the user's data folder.
//!
//! An installation counts only once its record is written, and that comes last. Whatever an interrupt
//! leaves is therefore unused, and the next run starts it afresh.

use std::collections::BTreeSet;
use std::fs;
use std::io::BufRead;
use std::path::Path;
use std::process::Command;

use clap::ValueEnum;
use cuda_build::Toolkit;
use cuda_build::lock::{INSTALL_RECORD, Installation, Package};
use cuda_build_toolkit::{Env, Managed};

use super::packages::{self, Place, Source};
use super::release;
use crate::failure::{At, Exit, Failure, Result};
use crate::files;
use crate::project::{self, Part, Release};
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

/// The folder of installations, which no other `setup` changes meanwhile.
pub struct Home {
    managed: Managed,
    _lock: fs::File,
}

/// What to put into one installation.
#[derive(Clone, Copy)]
pub struct Order<'a> {
    pub release: Release,
    pub source: Source,
    pub parts: &'a [Part],
    /// Packages that it must have, with these very builds.
    pub exact: &'a BTreeSet<Package>,
    /// Those of `parts` that `exact` has.
    pub exact_parts: &'a BTreeSet<String>,
}

/// Installs what is missing, and makes it the toolkit of builds that find no other.
pub fn install(request: &Request, env: &Env) -> Result<Toolkit> {
    let home = Home::open(env)?;
    // `setup --with gdb` adds to the installation in use.
    let current = home.name_of(home.managed.current().as_deref()).filter(|(_, release, _)| {
        request.release.is_none() && request.source.is_none() && request.pinned.is_none_or(|pinned| pinned == *release)
    });
    let (name, release, source) = current.unwrap_or_else(|| {
        let release = request.release.or(request.pinned).unwrap_or_else(|| release::default(env));
        let source = request.source.unwrap_or_else(Source::available);
        (format!("{release}-{source}"), release, source)
    });
    home.add(&name, release, source, &request.parts)?;
    home.choose(&name)
}

/// `parts` with those that they need, by their names.
pub fn with_needed(parts: &[Part]) -> BTreeSet<String> {
    parts.iter().chain(parts.iter().flat_map(|&part| packages::needs(part))).map(Part::to_string).collect()
}

impl Home {
    pub fn open(env: &Env) -> Result<Self> {
        let managed = Managed::from_env(env).ok_or_else(|| {
            Failure::unavailable("there is no data folder to install in").help("set CARGO_CUDA_HOME or HOME")
        })?;
        // Scripts watch the way to a toolkit. One that had to make the second folder would be run again for it.
        for folder in [managed.folder(), &managed.links()] {
            fs::create_dir_all(folder)
                .at("create", folder)
                .map_err(|failure| failure.help("set CARGO_CUDA_HOME to a folder that can be written"))?;
        }
        let lock_path = managed.folder().join("lock");
        let on_wait = || ui::status("Waiting", "for another `cargo cuda setup` to finish");
        Ok(Self { _lock: files::lock(&lock_path, on_wait)?.at("lock", &lock_path)?, managed })
    }

    /// The installation that has the toolkit at `root`.
    pub fn name_of(&self, root: Option<&Path>) -> Option<(String, Release, Source)> {
        let (root, home) = (root?.canonicalize().ok()?, self.managed.folder().canonicalize().ok()?);
        let name = root.strip_prefix(home).ok()?.iter().next()?.to_str()?;
        let mut words = name.split('-');
        Some((name.to_owned(), words.next()?.parse().ok()?, Source::from_str(words.next()?, false).ok()?))
    }

    /// Adds the packages to a record that lacks them, where conda has its own list.
    pub fn read(&self, name: &str) -> Option<Installation> {
        let folder = self.managed.folder().join(name);
        let mut record = Installation::read(&folder).filter(|_| self.managed.root_of(name).is_some())?;
        if record.packages.is_empty() && folder.join("conda-meta").exists() {
            record.packages.extend(Source::Conda.installed(&Place { folder: &folder, work: &folder, is_new: false }));
            // In place, since a running build would take a new time of the folder for a change.
            _ = fs::write(folder.join(INSTALL_RECORD), serde_json::to_vec(&record).unwrap_or_default());
        }
        Some(record)
    }

    /// The first installation of this kind that `fits`, or else a name for a new one.
    pub fn find(&self, release: Release, source: Source, fits: impl Fn(&Installation) -> bool) -> String {
        let name = |number: usize| {
            format!("{release}-{source}{}", if number == 1 { String::new() } else { format!("-{number}") })
        };
        let most = cuda_build_toolkit::files::children(self.managed.folder()).len() + 1;
        let free = || (1..=most).map(name).find(|name| self.read(name).is_none()).unwrap_or_default();
        (1..=most).map(name).find(|name| self.read(name).is_some_and(|it| fits(&it))).unwrap_or_else(free)
    }

    /// Makes the installation if need be, and adds the `parts` that it lacks.
    pub fn add(&self, name: &str, release: Release, source: Source, parts: &[Part]) -> Result<()> {
        self.fill(name, &Order { release, source, parts, exact: &BTreeSet::new(), exact_parts: &BTreeSet::new() })
    }

    pub fn fill(&self, name: &str, order: &Order<'_>) -> Result<()> {
        let (Order { release, source, .. }, folder, old) = (*order, self.managed.folder().join(name), self.read(name));
        let is_new = old.is_none();
        let mut record = old.unwrap_or_else(|| Installation {
            version: 1,
            parts: order.exact_parts.clone(),
            ..Installation::default()
        });
        let missing = &with_needed(order.parts) - &record.parts;
        if !is_new && missing.is_empty() {
            return Ok(());
        }
        let staging = self.managed.folder().join("staging");
        let unfinished =
            || [&staging].into_iter().chain(is_new.then_some(&folder)).for_each(|path| drop(fs::remove_dir_all(path)));
        let parts = Vec::from_iter(missing.iter().filter_map(|name| Part::from_str(name, false).ok()));
        let (work, knows_all) = (files::scratch()?, is_new || !record.packages.is_empty());
        let place =
            Place { folder: if source == Source::Conda { &folder } else { &staging }, work: work.path(), is_new };
        let commands = source.commands(release, &parts, if is_new { order.exact } else { &record.packages }, &place)?;
        let what = format!("CUDA {release}{}", project::with_parts(if is_new { order.parts } else { &parts }));
        ui::status("Installing", format_args!("{what} from {} in {}", source.provider(), folder.display()));
        ui::err("             It is NVIDIA's software, under NVIDIA's licence: https://docs.nvidia.com/cuda/eula/");
        unfinished();
        for command in commands {
            let installed = run_installer(command, &what, source).and_then(|()| merge(&staging, &folder));
            installed.inspect_err(|_| unfinished())?;
            let _ = fs::remove_dir_all(&staging);
            // Of two releases of a wheel, the files of the first stay.
            let found = source.installed(&place);
            record.packages.retain(|_| source == Source::Wheels);
            let is_added = |new: &Package| {
                (knows_all || source == Source::Conda) && record.packages.iter().all(|old| old.name != new.name)
            };
            record.packages.extend(Vec::from_iter(found.into_iter().filter(is_added)));
        }
        if let Some(Package { name, version, .. }) = order.exact.difference(&record.packages).next() {
            unfinished();
            return Err(wrong_hash(&format!("{name} {version}")));
        }
        self.root(name).inspect_err(|_| unfinished())?;
        record.parts.extend(missing);
        Ok(cuda_build_toolkit::files::write(
            &folder.join(INSTALL_RECORD),
            &serde_json::to_vec(&record).unwrap_or_default(),
        )?)
    }

    pub fn remove(&self, name: &str) {
        _ = fs::remove_dir_all(self.managed.folder().join(name));
    }

    fn root(&self, name: &str) -> Result<Toolkit> {
        let no_nvcc = || Failure::unavailable(format!("{} has no nvcc", self.managed.folder().join(name).display()));
        Ok(Toolkit::find_in(&[("CUDA_PATH", self.managed.root_of(name).ok_or_else(no_nvcc)?)].into_iter().collect())?)
    }

    /// Makes it the toolkit of builds that find no other.
    pub fn choose(&self, name: &str) -> Result<Toolkit> {
        let toolkit = self.root(name)?;
        self.managed.set_current(name)?;
        release::warn_of_older_gpus(&toolkit);
        Ok(toolkit)
    }
}

fn wrong_hash(package: &str) -> Failure {
    Failure::new(Exit::Findings, format!("{} does not have the SHA-256 that cuda.lock gives", ui::plain(package)))
        .help("check where your packages come from; if the change is expected, run `cargo cuda setup --update`")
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
    if let Some(at) = messages.iter().position(|line| line.contains("DO NOT MATCH THE HASHES")) {
        // The next line names the package, and then its address.
        return Err(wrong_hash(
            messages.get(at + 1).and_then(|line| line.split_whitespace().next()).unwrap_or("a wheel"),
        ));
    }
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
