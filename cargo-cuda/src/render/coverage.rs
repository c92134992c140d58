//! Whether a file runs on each GPU.

use std::path::Path;

use super::columns::joined;
use crate::analysis::coverage::{Coverage, Gap, Verdict, capability};
use crate::analysis::driver_need::DriverLevel;
use crate::binary::Kind;
use crate::ui::{self, BAD, BOLD, GOOD, WARN};
use crate::words::count;

/// How many modules are named without `--verbose`.
const MAX_GAPS: usize = 10;

pub fn human(coverage: &Coverage, driver: Option<DriverLevel>) {
    let images = |kind| joined(coverage.images.iter().filter(|image| image.kind == kind), ", ");
    let need = coverage.least_driver.map(|level| format!("needs {level} or later"));
    let served = coverage.machine_code_modules + coverage.jit_modules;
    let verdict = match coverage.verdict {
        Verdict::MachineCode => format!("{GOOD}machine code{GOOD:#} ({})", images(Kind::Sass)),
        Verdict::Jit if images(Kind::Ptx).is_empty() => {
            format!("{WARN}JIT link{WARN:#} of rdc parts ({})", images(Kind::Sass))
        }
        Verdict::Jit if coverage.machine_code_modules == 0 => {
            format!("{WARN}JIT from PTX{WARN:#} ({})", images(Kind::Ptx))
        }
        Verdict::Jit => {
            format!(
                "{WARN}JIT from PTX{WARN:#} ({}) in {} of {served} modules",
                images(Kind::Ptx),
                coverage.jit_modules
            )
        }
        Verdict::DriverTooOld => format!("{BAD}will not run{BAD:#} with {}", joined(driver, "")),
        Verdict::NoCode => {
            let lacking = coverage.missing.len() + coverage.excused_modules;
            format!("{BAD}will not run{BAD:#}: no code in {lacking} of {}", count(served + lacking, "module"))
        }
    };
    let excused =
        (coverage.excused_modules > 0).then(|| format!("{} excepted", count(coverage.excused_modules, "module")));
    let parts = [Some(verdict), need.filter(|_| coverage.verdict != Verdict::NoCode), excused];
    outln!("  {BOLD}{:>4}{BOLD:#}  {}", capability(coverage.gpu), joined(parts.into_iter().flatten(), "; "));
    for line in gaps(&coverage.missing) {
        outln!("          {line}");
    }
}

/// A line for each module that lacks code.
pub fn gaps(missing: &[Gap]) -> Vec<String> {
    let shown = if ui::common().verbose > 0 { missing.len() } else { missing.len().min(MAX_GAPS) };
    let line = |gap: &Gap| {
        let name = if gap.name.is_empty() { String::new() } else { format!(", {},", gap.name) };
        let has = if gap.has.is_empty() { "no image".to_owned() } else { joined(&gap.has, " ") };
        format!("module {}{name} has {has}", gap.module)
    };
    let rest = (shown < missing.len()).then(|| format!("and {} more, which --verbose names", missing.len() - shown));
    missing[..shown].iter().map(line).chain(rest).collect()
}

pub fn json(file: &Path, coverage: &Coverage) {
    #[derive(serde::Serialize)]
    struct Message<'a> {
        file: &'a str,
        #[serde(flatten)]
        coverage: &'a Coverage,
    }
    ui::json("runs-on", &Message { file: &file.to_string_lossy(), coverage });
}
