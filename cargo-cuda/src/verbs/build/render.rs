//! What a build script did: why each file was rebuilt, and where the time went.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::Path;

use cuda_build::manifest::{BuildRecord, Outcome, SourceRecord};

use super::reasons::by_reason;
use crate::cargo::{Built, Script};
use crate::ui::words::count;
use crate::ui::{self, BOLD};

/// How many builds, files and reasons of one kind `--verbose` lists, so that it stays a page. `-vv` lists all.
const MOST_BUILDS: usize = 6;
const MOST_FILES: usize = 6;
const MOST_REASONS: usize = 2;

pub fn json(built: &Built) {
    #[derive(serde::Serialize)]
    struct Message<'a> {
        package: &'a str,
        has_run: bool,
        #[serde(flatten)]
        build: &'a BuildRecord,
    }
    for (script, build) in built.builds() {
        ui::json("build", &Message { package: script.package(), has_run: script.has_run, build });
    }
}

pub fn human(built: &Built) {
    let is_verbose = ui::common().verbose > 0;
    // Cargo has shown the warnings of the workspace's own packages, and hides those of the rest.
    for (script, build) in
        built.builds().filter(|(script, _)| !script.is_shown_by_cargo() && (script.has_run || is_verbose))
    {
        build.report.iter().for_each(|line| outln!("{}: {}", script.package(), ui::plain(line)));
    }
    if is_verbose {
        explanation(built.builds().collect(), &built.root, ui::common().verbose > 1)
            .iter()
            .for_each(|it| outln!("{it}"));
    }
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
    tools.sort_by_key(|(_, (ms, ..))| Reverse(*ms));
    let text = |(tool, (ms, ran, all)): (&str, (u64, usize, usize))| match ran == all {
        true => format!("{tool} {}", seconds(ms)),
        false => format!("{tool} {} ({ran} of {all} ran)", seconds(ms)),
    };
    tools.into_iter().map(text).collect::<Vec<_>>().join(", ")
}

/// The builds that took longest come first, and in each the files that did.
fn explanation(mut builds: Vec<(&Script, &BuildRecord)>, workspace: &Path, lists_all: bool) -> Vec<String> {
    let limit = |most| if lists_all { usize::MAX } else { most };
    let short = |text: &str| ui::plain(&text.replace(&format!("{}/", workspace.display()), ""));
    let name = |source: &SourceRecord| short(&source.path.to_string_lossy());
    builds.sort_by_key(|(script, build)| Reverse(script.has_run.then_some(build.wall_ms)));

    let (mut lines, mut files_left) = (Vec::new(), limit(MOST_FILES));
    for (script, build) in builds.iter().take(limit(MOST_BUILDS)) {
        let title = format!("{BOLD}{}/{}{BOLD:#}", script.package(), build.name);
        if !script.has_run {
            lines.push(format!("{title}: nothing changed, and the build script did not run"));
            continue;
        }
        let with = |outcome| build.sources.iter().filter(|source| source.outcome == outcome).count();
        let (compiled, cached, fresh) = (with(Outcome::Compiled), with(Outcome::Cached), with(Outcome::Fresh));
        let time = seconds(build.wall_ms);
        lines.push(format!("{title}: {compiled} compiled, {cached} from the cache, {fresh} fresh, in {time}"));

        let mut changed: Vec<_> = build.sources.iter().filter(|source| source.outcome != Outcome::Fresh).collect();
        changed.sort_by_key(|source| Reverse(source.steps.iter().map(|step| step.ms).sum::<u64>()));
        let (shown, rest) = changed.split_at(changed.len().min(files_left));
        files_left -= shown.len();
        for source in shown {
            let reason = short(source.reason.as_deref().unwrap_or_default());
            lines.push(format!("  {:8} {}: {reason}", source.outcome, name(source)));
            lines.extend(
                source.whole_call.iter().map(|why| format!("           one nvcc call, because {}", short(why))),
            );
            lines.extend(source.not_split.iter().map(|why| format!("           not split, because {why}")));
            lines.extend((!source.steps.is_empty()).then(|| format!("           {}", time_by_tool([*source]))));
        }
        if let Some((reason, sources)) = by_reason(rest, |source| source.reason.as_deref()).first() {
            let (more, reason) = (count(rest.len(), "more file"), short(reason));
            lines.push(format!("  and {more}, which -vv lists; for {} of them, {reason}", sources.len()));
        }
        lines.extend((compiled > 1).then(|| format!("  in all:  {}", time_by_tool(&build.sources))));
    }
    if builds.len() > limit(MOST_BUILDS) {
        lines.push(format!("and {}, which -vv lists", count(builds.len() - MOST_BUILDS, "more build")));
    }

    let not_cached = by_reason(builds.iter().flat_map(|(_, build)| &build.sources), |it| it.not_cached.as_deref());
    for (reason, sources) in not_cached.iter().take(limit(MOST_REASONS)) {
        let others = if sources.len() > 1 { format!(" and {} more", sources.len() - 1) } else { String::new() };
        lines.push(format!(
            "not cached whole, so the script runs every time: {}{others}: {}",
            name(sources[0]),
            short(reason)
        ));
    }
    if not_cached.len() > limit(MOST_REASONS) {
        lines.push(format!("  and {}, which -vv lists", count(not_cached.len() - MOST_REASONS, "more reason")));
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hundreds_of_files_and_builds_fit_a_page() {
        let source = |number: u64| {
            serde_json::json!({
                "path": format!("/w/k{number}.cu"), "outcome": "compiled", "reason": "/w/all.h changed",
                "whole_call": "of a flag", "not_cached": format!("reason {}", number.min(9)),
                "steps": [{ "tool": "nvcc", "ran": true, "ms": number }],
            })
        };
        let released = include_str!("../../../../tests/fixtures/released/formats/build-manifest-1.json");
        let mut build = serde_json::from_str::<serde_json::Value>(released).unwrap()["builds"][0].take();
        build["sources"] = (0..300).map(source).collect();
        let build: BuildRecord = serde_json::from_value(build).unwrap();
        let package_id = cargo_metadata::PackageId { repr: "path+file:///w#0.1.0".into() };
        let script =
            Script { package_id, out_dir: "/out".into(), builds: Vec::new(), has_run: true, is_foreign: false };

        let page = explanation(vec![(&script, &build); 100], Path::new("/w"), false).join("\n");
        assert!(page.lines().count() <= 40, "{page}");
        for text in
            ["compiled k299.cu: all.h changed", "294 more files", "94 more builds", "k9.cu and 29099 more: reason 9"]
        {
            assert!(page.contains(text), "{text} in {page}");
        }
        assert!(explanation(vec![(&script, &build)], Path::new("/w"), true).len() > 900);
    }
}
