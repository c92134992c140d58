//! Which release suits this machine and this project.

use cuda_build::{Arch, Toolkit};
use cuda_build_toolkit::Env;
use cuda_build_toolkit::arch::{ListRequest, Support};
use cuda_build_toolkit::gpu::{Driver, local_gpus};

use crate::project::{self, Release};
use crate::ui;

const NEWEST: Release = Release(13, 2);
/// The last release for Maxwell, Pascal and Volta, and for the drivers of CUDA 12.
const LAST_OF_12: Release = Release(12, 9);
/// The lowest compute capability that CUDA 13 builds for.
const LOWEST_OF_13: u32 = 75;

/// The release to install where none was named. If that is not the newest, it says why.
pub fn default(env: &Env) -> Release {
    let pinned = project::pins().ok().and_then(|pins| pins.archs.as_ref()?.parse().ok());
    let list = ListRequest::choose(env, pinned.as_ref(), &Vec::new).ok();
    let driver = Driver::find().and_then(|driver| driver.cuda);
    let Some(reason) = why_not_newest(driver, &local_gpus(None), list.as_ref()) else { return NEWEST };
    ui::status("Choosing", format_args!("CUDA {LAST_OF_12}, because {reason}"));
    LAST_OF_12
}

/// `driver` is the driver's CUDA version. Machine code runs on any driver of its major version.
fn why_not_newest(driver: Option<(u64, u64)>, gpus: &[Arch], list: Option<&ListRequest>) -> Option<String> {
    let is_dropped = |arch: &Arch| arch.number() < LOWEST_OF_13;
    // An entry such as `70?` may be left out.
    let required = list.and_then(|list| {
        let kept = list.named().filter(|arch| !is_dropped(arch)).chain([Arch::new(LOWEST_OF_13)]);
        let support = Support { toolkit: String::new(), archs: &kept.collect::<Vec<_>>(), gpus: &Vec::new };
        list.named().find(is_dropped).filter(|_| list.resolve(&support, 0).is_err())
    });
    match (gpus.iter().copied().find(is_dropped), required, driver) {
        (Some(gpu), ..) => Some(format!("CUDA 13 cannot build for this machine's {gpu} GPU")),
        (_, Some(arch), _) => Some(format!("CUDA 13 cannot build {arch}")),
        (.., Some((major @ ..=12, minor))) => Some(format!("the driver is for CUDA {major}.{minor}")),
        _ => None,
    }
}

/// A release that was named, or set up before, may not build for this machine.
pub fn warn_of_older_gpus(toolkit: &Toolkit) {
    let (Some(&gpu), Some(&lowest)) = (local_gpus(None).first(), toolkit.supported_archs().first()) else { return };
    if gpu < lowest {
        let help =
            if Release::of(toolkit) > LAST_OF_12 { format!("; use `--version {LAST_OF_12}`") } else { String::new() };
        ui::warning(format_args!("{toolkit} cannot build for this machine's {gpu} GPU{help}"));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_newest_release_is_passed_over_for_what_it_cannot_serve() {
        let reason = |driver, gpus: &[u32], list: &str| {
            let list = ListRequest::new(list.parse().unwrap(), "a test");
            why_not_newest(driver, &gpus.iter().copied().map(Arch::new).collect::<Vec<_>>(), Some(&list))
        };
        assert!(reason(Some((13, 0)), &[70, 90], "90").unwrap().contains("sm_70 GPU"));
        assert!(reason(Some((12, 4)), &[90], "90").unwrap().contains("CUDA 12.4"));
        assert!(reason(None, &[], "pascal,90").unwrap().contains("sm_60"));
        for (driver, list) in [(None, "all-major"), (Some((13, 0)), "70?,90"), (Some((14, 0)), "native")] {
            assert_eq!(reason(driver, &[75], list), None, "{list}");
        }
    }
}
