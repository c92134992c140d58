//! Programs in which the linker has given one crate what belongs to another.

mod conflict;
mod runtime;
mod symbols;

use std::collections::BTreeSet;

use cargo_metadata::{Artifact, BuildScript, DependencyKind, Metadata, PackageId};

use self::conflict::Conflict;
use super::built::Built;
use super::products::{self, ProductKind};
use super::script::Script;
use super::selection::Selection;
use crate::failure::{Failure, Result};
use crate::files::binary::Binary;

fn conflicts(runs: &[BuildScript], scripts: &[Script]) -> Vec<Conflict> {
    runtime::find(runs, scripts).into_iter().chain(symbols::find(runs, scripts)).collect()
}

/// It is a finding if a program or shared library of the build mixes two crates up.
pub fn check(selection: &Selection, runs: &[BuildScript], built: &Built) -> Result<()> {
    let conflicts = conflicts(runs, &built.scripts);
    if conflicts.is_empty() {
        return Ok(());
    }
    let graph = selection.graph()?.map(std::sync::Arc::unwrap_or_clone);
    for product in built.artifacts.iter().flat_map(products::files).filter(|it| it.kind == ProductKind::Linked) {
        let linked = graph.as_ref().map(|graph| linked_packages(graph, &product.artifact));
        let meet = |it: &&Conflict| linked.as_ref().is_none_or(|all| it.packages.iter().all(|id| all.contains(id)));
        let program = Binary::open(&product.path)?;
        if let Some(conflict) = conflicts.iter().filter(meet).find(|conflict| (conflict.may_affect)(program.data())) {
            return Err(conflict.failure.clone().note(format!("both are in {}", product.path.display())));
        }
    }
    Ok(())
}

/// The likely cause of a link that failed on a symbol with two definitions.
pub fn explain(runs: &[BuildScript], scripts: &[Script]) -> Option<Failure> {
    conflicts(runs, scripts).into_iter().next().map(|conflict| conflict.failure)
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
