//! Whether any build script of a graph uses CUDA without cuda-build.
//!
//! This has to be known before Cargo starts: scripts watch `PATH` and the like, so a graph that does not need the
//! launcher must not see its variables.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use cargo_metadata::{DependencyKind, Metadata, Node, Package, PackageId, Target};
use semver::Version;
use serde::{Deserialize, Serialize};

use crate::files::package::files;

/// Text in a script that calls nvcc itself, or through `cc`.
const CALLS_NVCC: [&str; 4] = ["\"nvcc", "nvcc\"", "\"NVCC\"", ".cuda(true)"];
const NAMES_CUDA_SOURCES: [&str; 3] = [".cu\"", "CUDAARCHS", "CMAKE_CUDA"];
const LOOKS_FOR_TOOLKIT: [&str; 7] =
    ["CUDA_PATH", "CUDA_HOME", "CUDA_ROOT", "CUDA_LIBRARY_PATH", "CUDA_TOOLKIT", "/usr/local/cuda", "cudart"];
/// Without these, cudarc loads CUDA when the program runs, and its script does not use the toolkit.
const CUDARC_FEATURES: [&str; 3] = ["dynamic-linking", "static-linking", "cuda-version-from-build-system"];

/// The first cuda-build that finds the pins by itself.
const READS_PINS: Version = Version::new(0, 1, 2);

/// What the build scripts want of CUDA, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Need {
    Nothing,
    /// The variables for the project's pins.
    Variables,
    /// A toolkit that is laid out as by NVIDIA's installer.
    Layout,
    /// Its libraries, on the linker's path.
    Libraries,
    Compiler,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Needs {
    pub most: Need,
    /// The releases that cudarc knows, as it spells them, if it asks nvcc for the toolkit's.
    cudarc_releases: BTreeSet<String>,
    /// Whether a script has bindgen read the toolkit's headers, which it may look for in a fixed folder.
    pub has_bindgen: bool,
}

impl Needs {
    /// For a graph that cannot be had. A needless rebuild is better than a stale kernel.
    pub const UNKNOWN: Self = Self { most: Need::Compiler, cudarc_releases: BTreeSet::new(), has_bindgen: false };

    /// If cudarc does not know this release, the last that it does know. Minor releases only add to the interface.
    pub fn for_cudarc(&self, toolkit: &Version) -> Option<String> {
        let spelled = |minor: u64| format!("{}{minor:02}0", toolkit.major);
        let known = (0..=toolkit.minor).rfind(|&minor| self.cudarc_releases.contains(&spelled(minor)))?;
        (known < toolkit.minor).then(|| spelled(known))
    }
}

struct Graph<'a> {
    packages: HashMap<&'a PackageId, &'a Package>,
    nodes: HashMap<&'a PackageId, &'a Node>,
}

/// `metadata` has the resolved dependencies.
pub fn needs(metadata: &Metadata) -> Needs {
    let graph = Graph::of(metadata);
    let all = Vec::from_iter(graph.nodes.values().filter_map(|&node| Some((graph.need_of(node)?, node))));
    let uses_bindgen = |node: &Node| node.deps.iter().any(|dependency| dependency.name == "bindgen");
    let has_bindgen = all.iter().any(|(need, node)| *need == Need::Libraries && uses_bindgen(node));
    let most = all.iter().map(|(need, _)| *need).max().unwrap_or(Need::Nothing);
    let releases = graph.nodes.values().filter_map(|node| graph.cudarc_releases(node));
    Needs { most, has_bindgen, cudarc_releases: releases.reduce(|one, other| &one & &other).unwrap_or_default() }
}

/// The packages whose code or files some other script or procedural macro may use while it runs. What `links` tells
/// a script that `is_skipped` itself does not count.
pub fn used_by_scripts<'a>(metadata: &'a Metadata, is_skipped: &dyn Fn(&Package) -> bool) -> BTreeSet<&'a PackageId> {
    let (graph, mut used) = (Graph::of(metadata), BTreeSet::new());
    for (node, package) in graph.nodes.values().filter_map(|node| Some((node, graph.packages.get(&node.id)?))) {
        let has = |is_kind: fn(&Target) -> bool| package.targets.iter().any(is_kind);
        let kind = if has(Target::is_proc_macro) { DependencyKind::Normal } else { DependencyKind::Build };
        used.extend(graph.dependencies(node, kind).into_iter().map(|it| &it.id));
        let has_links = |id: &&PackageId| graph.packages.get(id).is_some_and(|it| it.links.is_some());
        let hears = has(Target::is_custom_build) && !is_skipped(package);
        used.extend(node.dependencies.iter().filter(has_links).filter(|_| hears));
    }
    used
}

impl<'a> Graph<'a> {
    fn of(metadata: &'a Metadata) -> Self {
        Self {
            packages: metadata.packages.iter().map(|package| (&package.id, package)).collect(),
            nodes: metadata.resolve.iter().flat_map(|resolve| &resolve.nodes).map(|node| (&node.id, node)).collect(),
        }
    }

    fn cudarc_releases(&self, node: &Node) -> Option<BTreeSet<String>> {
        let package = self.packages.get(&node.id).filter(|package| package.name == "cudarc")?;
        let release = |feature: &str| feature.strip_prefix("cuda-")?.parse::<u32>().ok().map(|it| it.to_string());
        let is_chosen = node.features.iter().any(|feature| release(feature).is_some());
        (!is_chosen).then(|| package.features.keys().filter_map(|feature| release(feature)).collect())
    }

    fn need_of(&self, node: &'a Node) -> Option<Need> {
        let package = self.packages.get(&node.id)?;
        // Such a crate may only name NVIDIA's library, in its script or in an attribute.
        let is_sys = package.name.ends_with("-sys") && self.is_about_cuda(package);
        let Some(script) = package.targets.iter().find(|target| target.is_custom_build()) else {
            return is_sys.then_some(Need::Libraries);
        };
        if package.name == "cudarc" {
            let links = node.features.iter().any(|feature| CUDARC_FEATURES.contains(&feature.as_str()));
            return links.then_some(Need::Layout);
        }
        let (root, helpers) =
            (package.manifest_path.parent()?.as_std_path(), self.dependencies(node, DependencyKind::Build));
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
        let is_older = |helper: &&Package| is_ours(helper) && helper.version < READS_PINS;
        Some(match uses("cuda-build") {
            _ if says(&CALLS_NVCC) => Need::Compiler,
            true if uses("cmake") => Need::Compiler,
            true if says(&LOOKS_FOR_TOOLKIT) || helpers.iter().any(is_older) => Need::Variables,
            false if has_sources() => Need::Compiler,
            false if is_sys || says(&LOOKS_FOR_TOOLKIT) => Need::Libraries,
            _ if says(&["CUDA_ARCHS"]) => Need::Variables,
            _ => Need::Nothing,
        })
    }

    /// Whether its name, its description, a keyword or a feature that is on says so.
    fn is_about_cuda(&self, package: &Package) -> bool {
        let features = self.nodes.get(&package.id).into_iter().flat_map(|node| &node.features).map(|it| it.as_str());
        let texts = package.description.iter().chain(&package.keywords).map(String::as_str);
        texts.chain(features).chain([package.name.as_str()]).any(|text| text.to_lowercase().contains("cuda"))
    }

    /// The crates that are linked into the package's build script, or with `Normal` into its library.
    fn dependencies(&self, node: &'a Node, kind: DependencyKind) -> Vec<&'a Package> {
        let of_kind = |node: &'a Node, kind: DependencyKind| {
            node.deps.iter().filter(move |dep| dep.dep_kinds.iter().any(|info| info.kind == kind)).map(|dep| &dep.pkg)
        };
        let (mut seen, mut open) = (BTreeSet::new(), Vec::from_iter(of_kind(node, kind)));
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
