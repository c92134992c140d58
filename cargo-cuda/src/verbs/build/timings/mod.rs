//! `--timings`: a web page of where the kernels' build time went.

mod analysis;
mod render;

use self::analysis::{Machine, ScriptRun, Timings};
use crate::cargo::Built;
use crate::failure::Result;
use crate::ui::{self, Format};
use crate::{files, process};

/// Writes the page in the target folder, and says where.
pub fn write(built: &Built, jobs: usize, format: Format) -> Result<()> {
    // The manifest of a script that did not run tells of an earlier build.
    let ran = built.scripts.iter().filter(|script| script.has_run);
    let scripts: Vec<_> = ran.map(|script| ScriptRun { package: script.package(), builds: &script.builds }).collect();
    let timings = Timings::of(&scripts, Machine { cores: process::cores(), jobs });
    let page = render::page(&timings, &built.root, built.scripts.len() - scripts.len());

    let path = built.target_dir.join("cuda-timings.html");
    files::write(&path, page.as_bytes())?;
    match format {
        Format::Human => outln!("timings: {}", ui::plain(&path.to_string_lossy())),
        Format::Json => ui::json("timings", &serde_json::json!({ "path": path })),
    }
    Ok(())
}
