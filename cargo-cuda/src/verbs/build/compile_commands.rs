//! One `compile_commands.json` for a workspace, from those of its build scripts.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value;

use crate::cargo::Built;
use crate::failure::Result;
use crate::files;

/// Writes `compile_commands.json` in the target folder. Sources of packages that were not built this time keep their entries.
pub fn gather(built: &Built) -> Result<()> {
    let path = built.target_dir.join("compile_commands.json");
    let entries = |path: &Path| {
        serde_json::from_slice::<Vec<Value>>(&std::fs::read(path).unwrap_or_default()).unwrap_or_default()
    };
    let earlier = entries(&path);
    let current = built.builds().filter_map(|(_, build)| build.compile_commands.as_deref()).flat_map(entries);
    let by_file =
        |entry: Value| Some((entry["file"].as_str().filter(|file| Path::new(file).exists())?.to_owned(), entry));
    let all: BTreeMap<String, Value> = earlier.iter().cloned().chain(current).filter_map(by_file).collect();
    if all.values().eq(&earlier) {
        return Ok(());
    }
    files::write(&path, format!("{:#}\n", Value::from_iter(all.into_values())).as_bytes())
}
