//! Times, shares and names as the page writes them.

use std::path::Path;

use crate::verbs::build::timings::analysis::{File, Step};

/// Such as "85 ms" or "12.3 s".
pub fn time(ms: u64) -> String {
    if ms < 1_000 { format!("{ms} ms") } else { format!("{:.1} s", ms as f64 / 1e3) }
}

pub fn percent(part: u64, whole: u64) -> String {
    format!("{:.0}%", part as f64 * 100.0 / whole.max(1) as f64)
}

/// A path from the workspace's root. A dependency's file is named from its package.
pub fn file_name(file: File<'_>, workspace: &Path) -> String {
    let path = &file.source.path;
    let in_package = file.source.call.as_ref().and_then(|call| path.strip_prefix(&call.folder).ok());
    match (path.strip_prefix(workspace), in_package) {
        (Ok(short), _) => short.display().to_string(),
        (_, Some(short)) => format!("{}: {}", file.package, short.display()),
        _ => path.display().to_string(),
    }
}

/// Such as "ptxas sm_90".
pub fn step_name(step: &Step<'_>) -> String {
    step.record.arch.map_or_else(|| step.record.tool.clone(), |arch| format!("{} {arch}", step.record.tool))
}
