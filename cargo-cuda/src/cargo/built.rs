//! What a Cargo build made.

use std::path::PathBuf;

use cuda_build::Archs;
use cuda_build::manifest::BuildRecord;
use cuda_build_formats::dynamic::Dynamic;
use cuda_build_toolkit::gpu::DRIVER_LIBRARY;

use super::products::Product;
use super::script::Script;
use crate::files::binary::Binary;

pub type Artifact = cargo_metadata::Artifact;

/// The result of a successful build.
#[derive(Debug, Default)]
pub struct Built {
    /// The workspace's folder.
    pub root: PathBuf,
    pub target_dir: PathBuf,
    /// What was selected: the executables and C libraries, or if there are none, the rlibs.
    pub products: Vec<Product>,
    /// Every artifact but the build scripts, dependencies included, in the order that Cargo finished them.
    pub artifacts: Vec<Artifact>,
    /// Every build script that used cuda-build or the launcher, whether it ran now or earlier.
    pub scripts: Vec<Script>,
    /// The native library folders that any build script named.
    pub link_dirs: Vec<PathBuf>,
}

impl Built {
    /// Adds a later build of the same workspace.
    pub(super) fn merge(&mut self, later: Self) {
        (self.root, self.target_dir) = (later.root, later.target_dir);
        self.products.extend(later.products);
        self.artifacts.extend(later.artifacts);
        self.link_dirs.extend(later.link_dirs);
        self.scripts.retain(|known| later.scripts.iter().all(|script| script.out_dir != known.out_dir));
        self.scripts.extend(later.scripts);
    }

    /// The binaries, examples, tests and benchmarks.
    pub fn executables(&self) -> impl Iterator<Item = &Artifact> {
        self.artifacts.iter().filter(|artifact| artifact.executable.is_some())
    }

    /// Whether some executable cannot start without NVIDIA's driver.
    pub(super) fn links_the_driver(&self) -> bool {
        let files = self.executables().filter_map(|it| Binary::open(it.executable.as_ref()?.as_ref()).ok());
        files.filter_map(|file| Dynamic::of(file.data())).any(|it| it.needed.iter().any(|name| name == DRIVER_LIBRARY))
    }

    pub fn builds(&self) -> impl Iterator<Item = (&Script, &BuildRecord)> {
        self.scripts.iter().flat_map(|script| script.builds.iter().map(move |build| (script, build)))
    }

    /// Each build with the name of its package.
    pub fn builds_by_package(&self) -> Vec<(&str, &BuildRecord)> {
        self.builds().map(|(script, build)| (script.package(), build)).collect()
    }

    /// What was built, and the manifests and main sources that it was built from. No output may replace these.
    pub fn files(&self) -> impl Iterator<Item = PathBuf> {
        let of_cargo = self.artifacts.iter().flat_map(artifact_files);
        let of_scripts = self
            .builds()
            .flat_map(|(_, build)| build.files.iter().chain(build.sources.iter().map(|source| &source.path)));
        of_cargo.chain(of_scripts.cloned())
    }
}

pub(super) fn artifact_files(artifact: &Artifact) -> impl Iterator<Item = PathBuf> {
    artifact.filenames.iter().chain([&artifact.manifest_path, &artifact.target.src_path]).map(PathBuf::from)
}

/// The names of the files whose architectures the build script fixed, and of their kernels.
/// No list changes those, and the program is expected to launch them only where they run.
pub fn kernels_with_own_archs(built: &Built) -> Vec<String> {
    let mut names = Vec::new();
    for (_, build) in built.builds() {
        let is_own = |archs: &Archs| archs.targets() != build.archs.targets();
        for source in build.sources.iter().filter(|source| source.archs.as_ref().is_some_and(is_own)) {
            let kernels = build.kernels.iter().filter(|kernel| kernel.source.as_ref() == Some(&source.path));
            let symbols: Vec<_> = kernels.map(|kernel| kernel.symbol.clone()).collect();
            // A base name could also excuse another folder's file, so it serves only where there are no symbols.
            let base_name = source.path.file_name().filter(|_| symbols.is_empty());
            names.extend(base_name.map(|name| name.to_string_lossy().into_owned()).into_iter().chain(symbols));
        }
    }
    names
}
