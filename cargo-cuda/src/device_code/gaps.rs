//! Lists the modules and kernels that have no code for a GPU.

use super::coverage::{Gap, MissingKernel};
use crate::ui;
use crate::ui::columns::joined;
use crate::ui::words::short_names;

/// How many of each are named without `--verbose`.
const MAX_GAPS: usize = 10;

/// A line for each module that lacks code.
pub fn gaps(missing: &[Gap]) -> Vec<String> {
    listed(missing, |gap| {
        let has = if gap.has.is_empty() { "no image".to_owned() } else { joined(&gap.has, " ") };
        format!("{} has {has}", module(gap))
    })
}

/// A line for each module whose image the driver is too old for.
pub fn too_new(modules: &[Gap]) -> Vec<String> {
    listed(modules, |gap| format!("{} has {}, which is too new for the driver", module(gap), joined(&gap.has, " ")))
}

fn module(gap: &Gap) -> String {
    let name = if gap.name.is_empty() { String::new() } else { format!(", {},", gap.name) };
    format!("module {}{name}", gap.module)
}

/// A line for each kernel that the loaded image lacks.
pub fn missing_kernels(missing: &[MissingKernel]) -> Vec<String> {
    let names = short_names(missing.iter().map(|kernel| &kernel.name));
    listed(missing, |MissingKernel { name, module, image, has, .. }| {
        format!("kernel {} is not in {image} of module {module}, only in {}", names.get(name), joined(has, " "))
    })
}

fn listed<T>(missing: &[T], line: impl Fn(&T) -> String) -> Vec<String> {
    let shown = if ui::common().verbose > 0 { missing.len() } else { missing.len().min(MAX_GAPS) };
    let rest = (shown < missing.len()).then(|| format!("and {} more, which --verbose names", missing.len() - shown));
    missing[..shown].iter().map(line).chain(rest).collect()
}
