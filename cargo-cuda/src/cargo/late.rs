//! Late loading for crates that name NVIDIA's libraries themselves.
//!
//! A folder with an archive under each library's name goes first on the linker's path, before any that a script names.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use cuda_build_engine::Store;
use cuda_build_formats::dynamic::Dynamic;
use cuda_build_toolkit::digest::Key;
use cuda_build_toolkit::late::{can_be_late, link_name, write_archive};
use cuda_build_toolkit::{Env, Host, Platform, TargetFolders, Toolkit, files, make_driver_stub};
use rayon::prelude::*;

use crate::failure::{Exit, Failure, Result};
use crate::files::binary::Binary;
use crate::launcher::Launcher;

pub const VARIABLE: &str = "CUDA_BUILD_LOAD";

pub struct Late {
    launcher: Launcher,
    platform: Platform,
}

/// The folders that have the toolkit's shared libraries for `platform`.
pub fn library_folders(launcher: &Launcher, platform: &Platform, env: &Env) -> Result<Vec<PathBuf>> {
    match platform.target.split('-').next() == platform.host.split('-').next() {
        true => Ok(launcher.library_folders()),
        false => Ok(TargetFolders::of(&launcher.toolkit, platform, env)?.lib_dirs),
    }
}

impl Late {
    pub fn new(env: &Env, toolkit: Toolkit, platform: Platform) -> Result<Self> {
        if !platform.target.ends_with("-linux-gnu") {
            return Err(Failure::unavailable(format!("libraries cannot be loaded late on {}", platform.target))
                .help("build for a `-linux-gnu` target"));
        }
        let late = Self { launcher: Launcher::without_list(env, toolkit, None)?, platform };
        late.fill(env).map(|()| late)
    }

    pub fn folder(&self) -> PathBuf {
        self.launcher
            .root_for_scripts()
            .join(format!("late-{}", Key::new("late").text(&self.platform.target).finish().short()))
    }

    /// Makes an archive for each library that is installed by now.
    pub fn fill(&self, env: &Env) -> Result<()> {
        self.launcher.refresh()?;
        let (store, folder) = (Store::from_env(env)?, self.folder());
        let (host, folders) =
            (Host::find(env, &self.platform, None, &store)?, library_folders(&self.launcher, &self.platform, env)?);
        let mut libraries = BTreeMap::new();
        // Of the stubs only the driver's counts, since it alone is not among the others.
        for path in folders
            .iter()
            .flat_map(|it| files::children(it))
            .chain(folders.iter().map(|it| it.join("stubs/libcuda.so")))
        {
            let name = path.file_name().and_then(|file| link_name(file.to_str()?)).filter(|name| can_be_late(name));
            name.filter(|_| path.is_file()).map(|name| libraries.entry(name.to_owned()).or_insert(path.clone()));
        }
        let stub = folder.join("driver").join("stub.so");
        if !libraries.contains_key("cuda") && !stub.exists() {
            make_driver_stub(
                std::process::Command::new(&host.path).args(&host.flags),
                self.launcher.toolkit.include_dirs(),
                &stub,
            )?;
        }
        libraries.entry("cuda".to_owned()).or_insert(stub);
        let write = |(name, path): (&String, &PathBuf)| {
            write_archive(&host, path, &folder.join(format!("lib{name}.a")), &store)
        };
        Ok(libraries.par_iter().try_for_each(write)?)
    }
}

/// It is a finding if a program would not start without the driver or a library that was to be late.
pub fn check(program: &Path) -> Result<()> {
    let needed = Dynamic::of(Binary::open(program)?.data()).unwrap_or_default().needed;
    let Some(name) = needed.iter().find(|file| link_name(file).is_some_and(can_be_late)) else { return Ok(()) };
    Err(Failure::new(Exit::Findings, format!("{} cannot start without {name}", program.display()))
        .help("some crate links it by its path, or from another toolkit: have it name the library alone"))
}
