//! Host code of one CUDA release that gets the runtime of another, from a folder that some script put on the link path.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use cargo_metadata::{BuildScript, PackageId};
use cuda_build::manifest::Product;
use cuda_build_formats::dynamic::Dynamic;
use cuda_build_formats::programs::{defined_symbols, members};
use cuda_build_toolkit::files;
use semver::Version;

use super::conflict::Conflict;
use crate::cargo::script::Script;
use crate::failure::{Exit, Failure};
use crate::files::binary::Binary;
use crate::launcher::outputs::link_folders;
use crate::project::package_name;

const STATIC: &str = "libcudart_static.a";
const SHARED: &str = "libcudart.so";
/// The static runtime's internal symbols start so. Each release has another set of them.
const INTERNAL: &str = "libcudart_static_";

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

pub(super) fn find(runs: &[BuildScript], scripts: &[Script]) -> Vec<Conflict> {
    let is_plain =
        |library: &str| library.rsplit('=').next().is_some_and(|it| ["cudart", "cudart_static"].contains(&it));
    // Whether some script asks the linker for whichever runtime it finds first.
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
        let own = static_runtime(root);
        let serves = |file: &PathBuf| match release(file)[..] {
            [major, minor] => major == compiler.major && minor >= compiler.minor,
            [major] => major == compiler.major,
            _ => own.as_ref().is_none_or(|own| files::read(own).ok() == files::read(file).ok()),
        };
        for run in runs {
            for folder in link_folders(run) {
                if !runtimes(&folder).iter().all(|file| file.starts_with(root) || serves(file)) {
                    let (packages, own) = ([script.package_id.clone(), run.package_id.clone()], own.clone());
                    found.push(Conflict {
                        failure: failure(&packages, &compiler, &folder),
                        packages,
                        may_affect: Box::new(move |it| {
                            may_have_other(it, compiler.major, own.as_deref(), is_searched_for)
                        }),
                    });
                }
            }
        }
    }
    found
}

fn static_runtime(root: &Path) -> Option<PathBuf> {
    let targets = files::children(&root.join("targets")).into_iter().map(|target| target.join("lib"));
    ["lib64", "lib"]
        .map(|name| root.join(name))
        .into_iter()
        .chain(targets)
        .map(|it| it.join(STATIC))
        .find(|it| it.exists())
}

/// Whether `program` may have another runtime than `own`, the static one of its compiler's `release`.
fn may_have_other(program: &[u8], release: u64, own: Option<&Path>, is_searched_for: bool) -> bool {
    let internal = |data| {
        let names = defined_symbols(data)?.into_iter().map(|(name, _)| name);
        Some(HashSet::<&str>::from_iter(names.filter(|name| name.starts_with(INTERNAL))))
    };
    let needed = Dynamic::of(program).unwrap_or_default().needed;
    let shared = needed.iter().find_map(|name| name.strip_prefix(SHARED)?.strip_prefix('.')?.parse::<u64>().ok());
    let own = own.and_then(|path| Binary::open(path).ok());
    let of_own = own.as_ref().and_then(|own| internal(members(own.data()).ok()?.first()?.data));
    match (internal(program), of_own) {
        (Some(linked), Some(own)) if !linked.is_empty() => !linked.is_subset(&own),
        (Some(linked), _) if linked.is_empty() => shared.is_some_and(|major| major != release),
        _ => shared.map_or(is_searched_for, |major| major != release),
    }
}

/// `packages` are the one with the code, and the one that names the folder.
fn failure(packages: &[PackageId; 2], Version { major, minor, .. }: &Version, folder: &Path) -> Failure {
    let [code, other] = packages.each_ref().map(package_name);
    let message = format!("{code} is compiled with CUDA {major}.{minor}, and {other} links another runtime");
    Failure::new(Exit::Findings, message)
        .note(format!("the build script of {other} puts {} on the link path", folder.display()))
        .help(format!("use one toolkit for both: set CUDA_PATH to that folder's, or have {other} follow CUDA_PATH"))
}
