//! The GPUs that a list such as `7.5,8.6,native` names.

use std::collections::BTreeSet;

use cuda_build::{Arch, ArchList};
use cuda_build_toolkit::gpu::{Driver, local_gpus};

use super::driver_level::DriverLevel;
use crate::failure::{Failure, Result};
use crate::nvidia::tools;

#[derive(Debug, Clone, Copy)]
pub struct NamedGpu {
    pub arch: Arch,
    /// For a GPU of this machine, its driver.
    pub driver: Option<DriverLevel>,
}

pub fn resolve(lists: &[ArchList]) -> Result<Vec<NamedGpu>> {
    let (native, driver) = if lists.iter().any(ArchList::names_native) { this_machine()? } else { (Vec::new(), None) };
    let named = |arch| NamedGpu { arch, driver: driver.filter(|_| native.contains(&arch)) };
    let gpus = lists.iter().map(|list| list.gpus(&native)).collect::<std::result::Result<Vec<_>, _>>()?;
    Ok(BTreeSet::from_iter(gpus.concat()).into_iter().map(named).collect())
}

fn this_machine() -> Result<(Vec<Arch>, Option<DriverLevel>)> {
    let gpus = local_gpus(tools::toolkit()?.map(|toolkit| toolkit.nvcc()));
    if gpus.is_empty() {
        return Err(Failure::unavailable("`native` was asked for, but this machine has no GPU or no driver")
            .help("name the GPUs by compute capability, such as 8.6,9.0"));
    }
    let level = |driver: Driver| match driver.cuda {
        Some((major, minor)) => Some(DriverLevel(major.try_into().ok()?, minor.try_into().ok()?)),
        None => driver.version.parse().ok(),
    };
    Ok((gpus, Driver::find().and_then(level)))
}
