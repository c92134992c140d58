//! Host code of one CUDA release that gets the runtime of another, from a folder that some script put on the link path.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use cargo_metadata::{BuildScript, PackageId};
use cuda_build::manifest::Product;
use cuda_build_formats::programs::{Dynamic, defined_symbols, members};
use cuda_build_toolkit::files;
use semver::Version;

use crate::cargo::script::Script;
use crate::failure::{Exit, Failure};
use crate::files::binary::Binary;
use crate::project::package_name;

const STATIC: &str = "libcudart_static.a";
const SHARED: &str = "libcudart.so";
/// The static runtime's internal symbols start so. Each release has another set of them.
const INTERNAL: &str = "libcudart_static_";

pub(super) struct OtherRuntime {
    /// The one with the code, and the one that names the folder.
    pub(super) packages: [PackageId; 2],
    compiler: Version,
    folder: PathBuf,
    /// The compiler's own static runtime.
    own: Option<PathBuf>,
    /// Whether some script asks the linker for whichever runtime it finds first.
    is_searched_for: bool,
}

/// Each of the runtime's files in `folder`, by its real path.
fn runtimes(folder: &Path) -> Vec<PathBuf> {
    [SHARED, STATIC].iter().filter_map(|name| folder.join(name).canonicalize().ok()).collect()
}

/// The numbers in the name of the shared runtime beside `file`, as far as it has them.
fn release(file: &Path) -> Vec<u64> {
    let numbers = |path: PathBuf| {
        let name = path.file_name()?.to_str()?.strip_prefix(SHARED)?.strip_prefix('.')?;
        name.split('.').take(2).map(|number| number.parse().ok()).collect::<Option<Vec<u64>>>()
    };
    files::children(file.parent().unwrap_or(file)).into_iter().filter_map(numbers).max().unwrap_or_default()
}

pub(super) fn find(runs: &[BuildScript], scripts: &[Script]) -> Vec<OtherRuntime> {
    let is_plain =
        |library: &str| library.rsplit('=').next().is_some_and(|it| ["cudart", "cudart_static"].contains(&it));
    let is_searched_for = runs.iter().flat_map(|run| &run.linked_libs).any(|library| is_plain(library.as_str()));
    let mut found = Vec::new();
    for script in scripts {
        // Prebuilt code may be of any release.
        let compiled =
            script.builds.iter().filter(|build| build.product == Product::Library && !build.sources.is_empty());
        let Some(toolkit) = compiled.filter_map(|build| build.toolkit.as_ref()).next() else { continue };
        let (Ok(compiler), Some(root)) = (Version::parse(&toolkit.version), toolkit.nvcc.ancestors().nth(2)) else {
            continue;
        };
        let own = root_runtime(root);
        let serves = |file: &PathBuf| match release(file)[..] {
            [major, minor] => major == compiler.major && minor >= compiler.minor,
            [major] => major == compiler.major,
            _ => own.as_ref().is_none_or(|own| files::read(own).ok() == files::read(file).ok()),
        };
        for run in runs {
            let folders = run.linked_paths.iter().map(|path| path.as_str());
            for folder in folders.map(|path| PathBuf::from(path.split_once('=').map_or(path, |(_, folder)| folder))) {
                if !runtimes(&folder).iter().all(|file| file.starts_with(root) || serves(file)) {
                    let (packages, own) = ([script.package_id.clone(), run.package_id.clone()], own.clone());
                    found.push(OtherRuntime { packages, compiler: compiler.clone(), folder, own, is_searched_for });
                }
            }
        }
    }
    found
}

fn root_runtime(root: &Path) -> Option<PathBuf> {
    let targets = files::children(&root.join("targets")).into_iter().map(|target| target.join("lib"));
    ["lib64", "lib"]
        .map(|name| root.join(name))
        .into_iter()
        .chain(targets)
        .map(|it| it.join(STATIC))
        .find(|it| it.exists())
}

impl OtherRuntime {
    pub(super) fn may_show_in(&self, program: &[u8]) -> bool {
        let internal = |data| {
            let names = defined_symbols(data)?.into_iter().map(|(name, _)| name);
            Some(HashSet::<&str>::from_iter(names.filter(|name| name.starts_with(INTERNAL))))
        };
        let needed = Dynamic::of(program).unwrap_or_default().needed;
        let shared = needed.iter().find_map(|name| name.strip_prefix(SHARED)?.strip_prefix('.')?.parse::<u64>().ok());
        let own = self.own.as_ref().and_then(|path| Binary::open(path).ok());
        let of_own = own.as_ref().and_then(|own| internal(members(own.data()).ok()?.first()?.data));
        match (internal(program), of_own) {
            (Some(linked), Some(own)) if !linked.is_empty() => !linked.is_subset(&own),
            (Some(linked), _) if linked.is_empty() => shared.is_some_and(|major| major != self.compiler.major),
            _ => shared.map_or(self.is_searched_for, |major| major != self.compiler.major),
        }
    }

    pub(super) fn failure(&self) -> Failure {
        let ([code, other], Version { major, minor, .. }) =
            (self.packages.each_ref().map(package_name), &self.compiler);
        Failure::new(
            Exit::Findings,
            format!("{code} is compiled with CUDA {major}.{minor}, and {other} links another runtime"),
        )
        .note(format!("the build script of {other} puts {} on the link path", self.folder.display()))
        .help(format!("use one toolkit for both: set CUDA_PATH to that folder's, or have {other} follow CUDA_PATH"))
    }
}
