//! Lists the modules and kernels that have no code for a GPU.

use super::coverage::{MissingKernel, Uncovered};
use crate::ui;
use crate::ui::columns::joined;
use crate::ui::words::short_names;

/// How many of each are named without `--verbose`.
const MOST_NAMED: usize = 10;

/// A line for each module that lacks code.
pub fn missing_modules(missing: &[Uncovered]) -> Vec<String> {
    listed(missing, |it| {
        let has = if it.has.is_empty() { "no image".to_owned() } else { joined(&it.has, " ") };
        format!("{} has {has}", module(it))
    })
}

/// A line for each module whose image the driver is too old for.
pub fn too_new(modules: &[Uncovered]) -> Vec<String> {
    listed(modules, |it| format!("{} has {}, which is too new for the driver", module(it), joined(&it.has, " ")))
}

fn module(it: &Uncovered) -> String {
    let name = if it.name.is_empty() { String::new() } else { format!(", {},", it.name) };
    format!("module {}{name}", it.module)
}

/// A line for each kernel that the loaded image lacks.
pub fn missing_kernels(missing: &[MissingKernel]) -> Vec<String> {
    let names = short_names(missing.iter().map(|kernel| &kernel.name));
    listed(missing, |MissingKernel { name, module, image, has, .. }| {
        format!("kernel {} is not in {image} of module {module}, only in {}", names.get(name), joined(has, " "))
    })
}

fn listed<T>(missing: &[T], line: impl Fn(&T) -> String) -> Vec<String> {
    let shown = if ui::common().verbose > 0 { missing.len() } else { missing.len().min(MOST_NAMED) };
    let rest = (shown < missing.len()).then(|| format!("and {} more, which --verbose names", missing.len() - shown));
    missing[..shown].iter().map(line).chain(rest).collect()
}
