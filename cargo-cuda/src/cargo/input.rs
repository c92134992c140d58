//! What a verb that only reads works on: the files that `--file` names, what Cargo builds, or what a run of those loads.

use std::ffi::OsString;
use std::path::PathBuf;

use tempfile::TempDir;

use super::build::build;
use super::built::Built;
use super::products::{self, ProductKind};
use super::runner::{self, Benches, Launch};
use super::selection::Selection;
use crate::failure::Result;
use crate::files::binary::Binary;
use crate::files::{self, placeholder};
use crate::hooks::launches::Hook;
use crate::hooks::nvrtc;
use crate::ui;

#[derive(Debug, clap::Args)]
pub struct Input {
    /// Read this file and build nothing; may be repeated
    #[arg(long, value_name = "PATH", conflicts_with = "Selection")]
    file: Vec<PathBuf>,
    /// Run the program, and read what it loads on the GPU, such as kernels from NVRTC
    #[arg(long)]
    run: bool,
    /// The program's own arguments
    #[arg(last = true, requires = "run")]
    args: Vec<OsString>,
    #[command(flatten)]
    selection: Selection,
}

pub struct Found {
    pub files: Vec<PathBuf>,
    /// If the files are rlibs, those of their dependencies, whose device code is not in them.
    pub dependencies: Vec<PathBuf>,
    /// With `--file` it is empty, and its root is the current folder.
    pub built: Built,
    /// Holds the files of a run.
    _saved: Vec<TempDir>,
}

impl Found {
    /// Every file that no output may replace.
    pub fn inputs(&self) -> Vec<PathBuf> {
        self.files.iter().cloned().chain(self.built.files()).collect()
    }
}

impl Input {
    fn loaded(&self) -> Result<Found> {
        let hook = Hook::new()?;
        let (launches, root) = match &self.file[..] {
            [] => runner::launches(&self.selection, Benches::AsTests, &[]).map(|(all, built)| (all, built.root))?,
            files => (
                files.iter().map(|path| Launch::file(path)).collect::<Result<_>>()?,
                std::env::current_dir().unwrap_or_default(),
            ),
        };
        let (mut files, mut saved) = (Vec::new(), Vec::new());
        for launch in &launches {
            ui::status("Running", &launch.label);
            let folder = files::temp_dir()?;
            files.extend(hook.modules(launch.with(&self.args), folder.path())?);
            saved.push(folder);
        }
        Ok(Found { files, dependencies: Vec::new(), built: Built { root, ..Built::default() }, _saved: saved })
    }

    pub fn find(&self) -> Result<Found> {
        if self.run {
            return self.loaded();
        }
        let found = self.on_disk()?;
        if found.files.iter().any(|path| {
            Binary::open(path)
                .is_ok_and(|file| nvrtc::is_used_by(&file) && file.modules().is_ok_and(|all| all.is_empty()))
        }) {
            ui::warning("the program may compile its kernels as it runs, with NVRTC; `--run` shows those");
        }
        Ok(found)
    }

    fn on_disk(&self) -> Result<Found> {
        if !self.file.is_empty() {
            self.file.iter().try_for_each(|path| placeholder::refuse(path))?;
            let built = Built { root: std::env::current_dir().unwrap_or_default(), ..Built::default() };
            return Ok(Found { files: self.file.clone(), dependencies: Vec::new(), built, _saved: Vec::new() });
        }
        let built = build(&self.selection)?;
        let only_rlibs = built.products.iter().all(|product| product.kind == ProductKind::Rlib);
        let files: Vec<_> = built.products.iter().map(|product| product.path.clone()).collect();
        let others = built.artifacts.iter().filter(|_| only_rlibs).flat_map(products::files);
        let others = others.filter(|other| other.kind == ProductKind::Rlib && !files.contains(&other.path));
        let dependencies = others.map(|other| other.path).collect();
        Ok(Found { files, dependencies, built, _saved: Vec::new() })
    }
}
