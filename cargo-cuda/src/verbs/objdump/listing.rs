//! The images of each file that `--arch` and `--kernel` select.

use cuda_build_formats::programs::Module;

use crate::device_code::inventory::{Filter, Inventory, Item};
use crate::failure::{Failure, Result};
use crate::files::binary::Binary;

/// Applies `--arch` and `--kernel`. It is an error if they leave nothing.
pub(super) fn select<'a>(
    read: &'a [(&'a Binary, Vec<Module<'a>>)],
    filter: &Filter,
    thorough: bool,
) -> Result<Vec<Inventory<'a>>> {
    let opened = read.iter().map(|(file, modules)| Inventory::open(file, modules, filter, thorough));
    let mut listed = opened.collect::<Result<Vec<_>>>()?;
    let images = read.iter().flat_map(|(_, modules)| modules).flat_map(|module| &module.images);
    let present: std::collections::BTreeSet<_> = images.map(|image| image.target.arch).collect();
    if present.is_empty() {
        return Ok(listed);
    }
    filter.check_archs(present)?;
    let contents = items(&listed).filter_map(|item| item.contents.as_ref());
    filter.check_kernels(contents.flat_map(|contents| contents.kernels.iter().chain(&contents.functions)))?;
    listed.iter_mut().for_each(|inventory| inventory.narrow(filter));
    Ok(listed)
}

pub(super) fn items<'l, 'a>(listed: &'l [Inventory<'a>]) -> impl Iterator<Item = &'l Item<'a>> {
    listed.iter().flat_map(|inventory| &inventory.items)
}

pub(super) fn no_device_code(read: &[(&Binary, Vec<Module<'_>>)]) -> Failure {
    let what = match read {
        [(file, _)] => file.path.display().to_string(),
        _ => "the selection".to_owned(),
    };
    Failure::unavailable(format!("{what} has no device code"))
        .help("select a program that uses its kernels: the linker drops those that nothing refers to")
}
