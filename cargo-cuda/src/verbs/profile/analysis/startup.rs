//! The time that a program spent getting ready to use the GPU.

use std::collections::BTreeMap;

use super::spans::Spans;
use crate::verbs::profile::tools::nsys::{Phase, StartUp};

/// When each phase went on. A moment belongs to one phase: PTX is compiled inside a module's load, and modules may be
/// loaded while a context is created. The profiler's own overhead belongs to none.
pub fn phases<'a>(events: impl Iterator<Item = &'a StartUp> + Clone, overhead: &Spans) -> BTreeMap<Phase, Spans> {
    let (mut phases, mut taken) = (BTreeMap::new(), overhead.clone());
    for phase in [Phase::PtxCompilation, Phase::PtxCacheLoad, Phase::ModuleLoading, Phase::ContextCreation] {
        let all: Spans = events.clone().filter(|event| event.phase == phase).map(|event| event.span).collect();
        let own = all.difference(&taken);
        taken = taken.union(&own);
        phases.extend((own.ns() > 0).then_some((phase, own)));
    }
    phases
}
