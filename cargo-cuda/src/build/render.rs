//! What a build script did: why each file was rebuilt, and where the time went.

use std::collections::BTreeMap;
use std::path::Path;

use cuda_build::manifest::{BuildRecord, Outcome, SourceRecord};

use crate::ui::{self, BOLD};

#[derive(serde::Serialize)]
pub struct Message<'a> {
    pub package: &'a str,
    /// Whether the script ran in this build. If not, the record is that of its last run.
    pub has_run: bool,
    #[serde(flatten)]
    pub build: &'a BuildRecord,
}

fn seconds(ms: u64) -> String {
    format!("{:.2} s", ms as f64 / 1000.0)
}

/// Each tool with its time, and how many of its steps ran, longest first.
fn time_by_tool<'a>(sources: impl IntoIterator<Item = &'a SourceRecord>) -> String {
    let mut tools = BTreeMap::<&str, (u64, usize, usize)>::new();
    for step in sources.into_iter().flat_map(|source| &source.steps) {
        let (ms, ran, all) = tools.entry(&step.tool).or_default();
        (*ms, *ran, *all) = (*ms + step.ms, *ran + usize::from(step.ran), *all + 1);
    }
    let mut tools = Vec::from_iter(tools);
    tools.sort_by_key(|(_, (ms, ..))| std::cmp::Reverse(*ms));
    let text = |(tool, (ms, ran, all)): (&str, (u64, usize, usize))| match ran == all {
        true => format!("{tool} {}", seconds(ms)),
        false => format!("{tool} {} ({ran} of {all} ran)", seconds(ms)),
    };
    tools.into_iter().map(text).collect::<Vec<_>>().join(", ")
}

pub fn explanation(package: &str, build: &BuildRecord, has_run: bool, workspace: &Path) {
    let title = format!("{BOLD}{package}/{}{BOLD:#}", build.name);
    if !has_run {
        return outln!("{title}: nothing changed, and the build script did not run");
    }
    let count = |outcome| build.sources.iter().filter(|source| source.outcome == outcome).count();
    let (compiled, cached, fresh) = (count(Outcome::Compiled), count(Outcome::Cached), count(Outcome::Fresh));
    outln!("{title}: {compiled} compiled, {cached} from the cache, {fresh} fresh, in {}", seconds(build.wall_ms));
    let short = |text: &str| ui::plain(&text.replace(&format!("{}/", workspace.display()), ""));
    for source in build.sources.iter().filter(|source| source.outcome != Outcome::Fresh) {
        let reason = source.reason.as_deref().unwrap_or_default();
        outln!("  {:8} {}: {}", source.outcome, short(&source.path.to_string_lossy()), short(reason));
        if let Some(why) = &source.whole_call {
            outln!("           one nvcc call, because {}", short(why));
        }
        if !source.steps.is_empty() {
            outln!("           {}", time_by_tool([source]));
        }
    }
    if compiled > 1 {
        outln!("  in all:  {}", time_by_tool(&build.sources));
    }
}
