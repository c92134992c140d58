//! What a build was asked for, as against the dependencies that it built on the way.

use std::path::PathBuf;

use cargo_metadata::{Artifact, Metadata, Package};
use cuda_build_formats::glob::glob_matches;

use super::selection::Selection;

/// A file that a user would ship.
#[derive(Debug, Clone)]
pub struct Product {
    pub artifact: Artifact,
    pub path: PathBuf,
    pub kind: ProductKind,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ProductKind {
    /// An executable or shared library.
    Linked,
    StaticLibrary,
    Rlib,
}

impl Selection {
    /// The members of the workspace that these flags select.
    pub fn members<'m>(&self, metadata: &'m Metadata) -> Vec<&'m Package> {
        let named = |specs: &[String], package: &Package| {
            let fits = |spec: &String| {
                *spec == package.id.repr || glob_matches(spec.split(['@', ':']).next().unwrap_or(spec), &package.name)
            };
            specs.iter().any(fits)
        };
        let members = metadata.workspace_packages().into_iter();
        match (self.packages.workspace, self.packages.package.is_empty()) {
            (true, _) => members.filter(|package| !named(&self.packages.exclude, package)).collect(),
            (false, false) => members.filter(|package| named(&self.packages.package, package)).collect(),
            (false, true) => metadata.workspace_default_packages(),
        }
    }

    pub(super) fn products(&self, artifacts: &[Artifact], metadata: &Metadata) -> Vec<Product> {
        let packages = self.members(metadata);
        // `-p` may name a dependency, which is then the last thing built.
        let last = artifacts.last().filter(|_| packages.is_empty()).map(|artifact| &artifact.package_id);
        let is_selected = |artifact: &&Artifact| {
            last == Some(&artifact.package_id) || packages.iter().any(|package| package.id == artifact.package_id)
        };
        let selected = artifacts.iter().filter(is_selected).filter(|artifact| self.asks_for(artifact));
        let (rlibs, mut products): (Vec<_>, Vec<_>) =
            selected.flat_map(files).partition(|product| product.kind == ProductKind::Rlib);
        if products.is_empty() {
            products = rlibs;
        }
        products.sort_by(|a, b| a.path.cmp(&b.path));
        products.dedup_by(|a, b| a.path == b.path);
        products
    }

    /// Cargo also builds the library for a binary, and the binaries for a test.
    fn asks_for(&self, artifact: &Artifact) -> bool {
        let (target, asked) = (&artifact.target, &self.targets);
        asked.is_empty()
            || asked.all_targets
            || artifact.profile.test
            || target.is_example()
            || if target.is_bin() { asked.bins || !asked.bin.is_empty() } else { asked.lib }
    }
}

/// The files of an artifact that can hold device code.
pub fn files(artifact: &Artifact) -> Vec<Product> {
    if let Some(executable) = &artifact.executable {
        return vec![Product { artifact: artifact.clone(), path: executable.into(), kind: ProductKind::Linked }];
    }
    let product = |path: &cargo_metadata::camino::Utf8PathBuf| {
        let kind = match path.extension()? {
            "so" | "dll" => ProductKind::Linked,
            "a" => ProductKind::StaticLibrary,
            "rlib" => ProductKind::Rlib,
            _ => return None,
        };
        Some(Product { artifact: artifact.clone(), path: path.into(), kind })
    };
    artifact.filenames.iter().filter(|_| !artifact.target.is_proc_macro()).filter_map(product).collect()
}
