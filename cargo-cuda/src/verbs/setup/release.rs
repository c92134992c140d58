//! Which release suits this machine and this project.

use cuda_build::{Arch, Toolkit};
use cuda_build_toolkit::Env;
use cuda_build_toolkit::arch::{ListRequest, Support};
use cuda_build_toolkit::gpu::{Driver, local_gpus};

use crate::project::{self, Pins, Release};
use crate::ui;

const NEWEST: Release = Release::NEWEST;
const LAST_OF_12: Release = Release::LAST_OF_12;
/// The lowest compute capability that CUDA 13 builds for.
const LOWEST_OF_13: u32 = 75;

/// The release to install where none was named. If that is not the newest, it says why.
pub fn default(env: &Env) -> Release {
    let pinned = project::pins().ok().and_then(|pins| pins.archs.as_ref()?.parse().ok());
    let list = ListRequest::choose(env, pinned.as_ref(), &Vec::new).ok();
    let driver = Driver::find().filter(|driver| driver.cuda.is_some());
    let driver = driver.map(|driver| driver.release().map_or(Release::OLDEST, |(major, minor)| Release(major, minor)));
    let Some((release, reason)) = older(driver, &local_gpus(None), list.as_ref()) else { return NEWEST };
    ui::status("Choosing", format_args!("CUDA {release}, because {reason}"));
    release
}

/// The release to install for the project's pin.
pub fn pinned(pins: &Pins, env: &Env) -> Option<Release> {
    let newest = pins.toolkit?;
    let installed = || pins.installed(env).first().map(Release::of);
    Some(if pins.takes_any_minor {
        installed().or_else(|| Some(default(env)).filter(|it| it.0 == newest.0)).unwrap_or(newest)
    } else {
        newest
    })
}

/// A release before the newest, and the reason for it. `driver` is the newest whose PTX the driver can read.
fn older(driver: Option<Release>, gpus: &[Arch], list: Option<&ListRequest>) -> Option<(Release, String)> {
    let is_dropped = |arch: &Arch| arch.number() < LOWEST_OF_13;
    // An entry such as `70?` may be left out.
    let required = list.and_then(|list| {
        let kept = list.named().filter(|arch| !is_dropped(arch)).chain([Arch::new(LOWEST_OF_13)]);
        let support = Support { toolkit: String::new(), archs: &kept.collect::<Vec<_>>(), gpus: &Vec::new };
        list.named().find(is_dropped).filter(|_| list.resolve(&support, 0).is_err())
    });
    let for_archs = match (gpus.iter().copied().find(is_dropped), required) {
        (Some(gpu), _) => Some(format!("CUDA 13 cannot build for this machine's {gpu} GPU")),
        (_, arch) => arch.map(|arch| format!("CUDA 13 cannot build {arch}")),
    };
    // A list with Blackwell is for other machines too, and machine code runs on any driver of its major version.
    let has_blackwell = list.is_some_and(|list| list.named().any(|arch| arch.number() >= 100));
    let for_driver = driver.filter(|release| *release < NEWEST).map(|release| match has_blackwell {
        true if release < LAST_OF_12 => (LAST_OF_12, format!("the driver is for CUDA {}", release.0)),
        _ => (release, "that suits the driver".to_owned()),
    });
    for_archs.map(|reason| (LAST_OF_12, reason)).into_iter().chain(for_driver).min_by_key(|(release, _)| *release)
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
        for (driver, gpu, list, expected) in [
            (Some(Release(13, 0)), 70, "90", Some(LAST_OF_12)),
            (Some(Release(13, 0)), 90, "70?,90", Some(Release(13, 0))),
            (Some(Release(12, 4)), 70, "90", Some(Release(12, 4))),
            (Some(Release(12, 4)), 90, "90,120", Some(LAST_OF_12)),
            (None, 75, "pascal,90", Some(LAST_OF_12)),
            (None, 75, "all-major", None),
            (Some(Release(14, 0)), 75, "native", None),
        ] {
            let request = ListRequest::new(list.parse().unwrap(), "a test");
            let chosen = older(driver, &[Arch::new(gpu)], Some(&request));
            assert_eq!(chosen.map(|(release, _)| release), expected, "{driver:?} {list}");
        }
    }
}
