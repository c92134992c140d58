//! Programs in which the linker has given one crate what belongs to another.

mod runtime;
mod symbols;

use std::collections::BTreeSet;

use cargo_metadata::{Artifact, BuildScript, DependencyKind, Metadata, PackageId};

use self::runtime::OtherRuntime;
use self::symbols::SharedSymbols;
use super::built::Built;
use super::products::{self, ProductKind};
use super::script::Script;
use super::selection::Selection;
use crate::failure::{Failure, Result};
use crate::files::binary::Binary;

/// What goes wrong if two packages meet in one program.
enum Conflict {
    Runtime(OtherRuntime),
    Symbol(SharedSymbols),
}

impl Conflict {
    fn all(runs: &[BuildScript], scripts: &[Script]) -> Vec<Self> {
        let runtimes = runtime::find(runs, scripts).into_iter().map(Self::Runtime);
        runtimes.chain(symbols::find(runs, scripts).into_iter().map(Self::Symbol)).collect()
    }

    fn packages(&self) -> &[PackageId; 2] {
        match self {
            Self::Runtime(it) => &it.packages,
            Self::Symbol(it) => &it.packages,
        }
    }

    /// False only if the program proves that it was spared.
    fn may_show_in(&self, program: &[u8]) -> bool {
        match self {
            Self::Runtime(it) => it.may_show_in(program),
            Self::Symbol(it) => it.may_show_in(program),
        }
    }

    fn failure(&self) -> Failure {
        match self {
            Self::Runtime(it) => it.failure(),
            Self::Symbol(it) => it.failure(),
        }
    }
}

/// It is a finding if a program or shared library of the build mixes two crates up.
pub fn check(selection: &Selection, runs: &[BuildScript], built: &Built) -> Result<()> {
    let conflicts = Conflict::all(runs, &built.scripts);
    if conflicts.is_empty() {
        return Ok(());
    }
    let graph = selection.graph()?;
    for product in built.artifacts.iter().flat_map(products::files).filter(|it| it.kind == ProductKind::Linked) {
        let linked = graph.as_ref().map(|graph| linked_packages(graph, product.artifact));
        let meet = |it: &&Conflict| linked.as_ref().is_none_or(|all| it.packages().iter().all(|id| all.contains(id)));
        let program = Binary::open(&product.path)?;
        if let Some(conflict) = conflicts.iter().filter(meet).find(|conflict| conflict.may_show_in(program.data())) {
            return Err(conflict.failure().note(format!("both are in {}", product.path.display())));
        }
    }
    Ok(())
}

/// The likely cause of a link that failed on a symbol with two definitions.
pub fn explain(runs: &[BuildScript], scripts: &[Script]) -> Option<Failure> {
    Conflict::all(runs, scripts).first().map(Conflict::failure)
}

fn linked_packages<'a>(graph: &'a Metadata, artifact: &'a Artifact) -> BTreeSet<&'a PackageId> {
    let is_for_development = artifact.profile.test || artifact.target.is_example();
    let (mut linked, mut open) = (BTreeSet::new(), vec![&artifact.package_id]);
    while let Some(id) = open.pop() {
        let node = graph.resolve.iter().flat_map(|resolve| &resolve.nodes).find(|node| node.id == *id);
        let is_linked = |kind: DependencyKind| match kind {
            DependencyKind::Development => is_for_development && *id == artifact.package_id,
            kind => kind == DependencyKind::Normal,
        };
        let dependencies = node.filter(|_| linked.insert(id)).into_iter().flat_map(|node| &node.deps);
        open.extend(dependencies.filter(|it| it.dep_kinds.iter().any(|info| is_linked(info.kind))).map(|it| &it.pkg));
    }
    linked
}
