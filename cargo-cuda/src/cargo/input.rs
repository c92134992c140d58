//! What a verb that only reads works on: the files that `--file` names, or what Cargo builds.

use std::path::PathBuf;

use super::build::build;
use super::built::Built;
use super::products::{self, ProductKind};
use super::selection::Selection;
use crate::failure::Result;
use crate::files::placeholder;

#[derive(Debug, clap::Args)]
pub struct Input {
    /// Read this file and build nothing; may be repeated
    #[arg(long, value_name = "PATH", conflicts_with = "Selection")]
    file: Vec<PathBuf>,
    #[command(flatten)]
    selection: Selection,
}

pub struct Found {
    pub files: Vec<PathBuf>,
    /// If the files are rlibs, those of their dependencies, whose device code is not in them.
    pub dependencies: Vec<PathBuf>,
    /// With `--file` it is empty, and its root is the current folder.
    pub built: Built,
}

impl Found {
    /// Every file that no output may replace.
    pub fn inputs(&self) -> Vec<PathBuf> {
        self.files.iter().cloned().chain(self.built.files()).collect()
    }
}

impl Input {
    pub fn find(&self) -> Result<Found> {
        if !self.file.is_empty() {
            self.file.iter().try_for_each(|path| placeholder::refuse(path))?;
            let built = Built { root: std::env::current_dir().unwrap_or_default(), ..Built::default() };
            return Ok(Found { files: self.file.clone(), dependencies: Vec::new(), built });
        }
        let built = build(&self.selection)?;
        let only_rlibs = built.products.iter().all(|product| product.kind == ProductKind::Rlib);
        let files: Vec<_> = built.products.iter().map(|product| product.path.clone()).collect();
        let others = built.artifacts.iter().filter(|_| only_rlibs).flat_map(products::files);
        let others = others.filter(|other| other.kind == ProductKind::Rlib && !files.contains(&other.path));
        let dependencies = others.map(|other| other.path).collect();
        Ok(Found { files, dependencies, built })
    }
}
