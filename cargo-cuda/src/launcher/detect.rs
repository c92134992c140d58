//! Whether any build script of a graph uses CUDA without cuda-build.
//!
//! This has to be known before Cargo starts: scripts watch `PATH` and the like, so a graph that does not need the
//! launcher must not see its variables.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use cargo_metadata::{DependencyKind, Metadata, Node, Package, PackageId};

use crate::files::package::files;

/// Text in a script that calls nvcc itself, or through `cc`.
const CALLS_NVCC: [&str; 4] = ["\"nvcc", "nvcc\"", "\"NVCC\"", ".cuda(true)"];
const NAMES_CUDA_SOURCES: [&str; 3] = [".cu\"", "CUDAARCHS", "CMAKE_CUDA"];
const LOOKS_FOR_TOOLKIT: [&str; 7] =
    ["CUDA_PATH", "CUDA_HOME", "CUDA_ROOT", "CUDA_LIBRARY_PATH", "CUDA_TOOLKIT", "/usr/local/cuda", "cudart"];
/// Without these, cudarc loads CUDA when the program runs, and its script does not use the toolkit.
const CUDARC_FEATURES: [&str; 3] = ["dynamic-linking", "static-linking", "cuda-version-from-build-system"];

/// What the build scripts want of CUDA, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    Nothing,
    /// Its headers or libraries.
    Toolkit,
    Compiler,
}

struct Graph<'a> {
    packages: HashMap<&'a PackageId, &'a Package>,
    nodes: HashMap<&'a PackageId, &'a Node>,
}

/// `metadata` has the resolved dependencies.
pub fn need(metadata: &Metadata) -> Need {
    let graph = Graph {
        packages: metadata.packages.iter().map(|package| (&package.id, package)).collect(),
        nodes: metadata.resolve.iter().flat_map(|resolve| &resolve.nodes).map(|node| (&node.id, node)).collect(),
    };
    graph.nodes.values().filter_map(|node| graph.need_of(node)).max().unwrap_or(Need::Nothing)
}

impl<'a> Graph<'a> {
    fn need_of(&self, node: &'a Node) -> Option<Need> {
        let package = self.packages.get(&node.id)?;
        // Such a crate may only name NVIDIA's library, in its script or in an attribute.
        let is_sys = package.name.ends_with("-sys") && self.is_about_cuda(package);
        let Some(script) = package.targets.iter().find(|target| target.is_custom_build()) else {
            return is_sys.then_some(Need::Toolkit);
        };
        if package.name == "cudarc" {
            let links = node.features.iter().any(|feature| CUDARC_FEATURES.contains(&feature.as_str()));
            return links.then_some(Need::Toolkit);
        }
        let (root, helpers) = (package.manifest_path.parent()?.as_std_path(), self.build_dependencies(node));
        let uses = |name: &str| helpers.iter().any(|helper| helper.name == name);
        let mut text = text_of(script.src_path.as_std_path(), root);
        // A workspace often keeps the code that its scripts share in a crate of its own. Of other crates, `cc` and
        // its like name nvcc whatever they are used for.
        let speaks_for_script = |helper: &&&Package| helper.source.is_none() || self.is_about_cuda(helper);
        for helper in helpers.iter().filter(|helper| !is_ours(helper)).filter(speaks_for_script) {
            let libraries = helper.targets.iter().filter(|target| target.is_lib());
            text.extend(libraries.map(|target| text_of(target.src_path.as_std_path(), root)));
        }
        let says = |marks: &[&str]| marks.iter().any(|mark| text.contains(mark));
        let has_sources = || says(&NAMES_CUDA_SOURCES) || files(root, &["cu"]).next().is_some();
        Some(match uses("cuda-build") {
            _ if says(&CALLS_NVCC) => Need::Compiler,
            true if uses("cmake") => Need::Compiler,
            true => Need::Nothing,
            false if has_sources() => Need::Compiler,
            false if is_sys || says(&LOOKS_FOR_TOOLKIT) => Need::Toolkit,
            false => Need::Nothing,
        })
    }

    /// Whether its name, its description, a keyword or a feature that is on says so.
    fn is_about_cuda(&self, package: &Package) -> bool {
        let features = self.nodes.get(&package.id).into_iter().flat_map(|node| &node.features).map(|it| it.as_str());
        let texts = package.description.iter().chain(&package.keywords).map(String::as_str);
        texts.chain(features).chain([package.name.as_str()]).any(|text| text.to_lowercase().contains("cuda"))
    }

    /// The crates that are linked into the package's build script.
    fn build_dependencies(&self, node: &'a Node) -> Vec<&'a Package> {
        let of_kind = |node: &'a Node, kind: DependencyKind| {
            node.deps.iter().filter(move |dep| dep.dep_kinds.iter().any(|info| info.kind == kind)).map(|dep| &dep.pkg)
        };
        let (mut seen, mut open) = (BTreeSet::new(), Vec::from_iter(of_kind(node, DependencyKind::Build)));
        while let Some(id) = open.pop() {
            if let Some(node) = self.nodes.get(id).filter(|_| seen.insert(id)) {
                open.extend(of_kind(node, DependencyKind::Normal));
            }
        }
        seen.into_iter().filter_map(|id| self.packages.get(id).copied()).collect()
    }
}

fn is_ours(package: &Package) -> bool {
    ["cuda-build", "cuda-build-engine", "cuda-build-formats", "cuda-build-toolkit"].contains(&package.name.as_str())
}

/// A crate's root file, with its modules if it has a folder of its own.
fn text_of(main: &Path, package_root: &Path) -> String {
    let paths = match main.parent().filter(|folder| *folder != package_root) {
        Some(folder) => files(folder, &["rs"]).collect(),
        None => vec![main.to_owned()],
    };
    paths.iter().filter_map(|path| std::fs::read_to_string(path).ok()).collect()
}
