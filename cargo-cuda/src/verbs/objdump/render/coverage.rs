//! Whether a file runs on each GPU.

use std::path::Path;

use cuda_build_formats::programs::Kind;

use crate::device_code::coverage::{Coverage, Verdict, capability};
use crate::device_code::driver_level::DriverLevel;
use crate::device_code::uncovered::{missing_kernels, missing_modules, too_new};
use crate::ui::columns::joined;
use crate::ui::words::count;
use crate::ui::{self, BAD, BOLD, GOOD, WARN};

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
        Verdict::MissingKernels => {
            format!("{BAD}lacks {}{BAD:#}", count(coverage.missing_kernels.len(), "kernel"))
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
    for line in
        [missing_modules(&coverage.missing), too_new(&coverage.too_new), missing_kernels(&coverage.missing_kernels)]
            .concat()
    {
        outln!("          {line}");
    }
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
