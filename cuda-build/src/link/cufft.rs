//! Static cuFFT holds relocatable device code for its callbacks, and links only with a device link of that code.
//!
//! It gets a link of its own, so that the user's kernels need not be relocatable.

use crate::plan::DeviceLink;
use crate::run::{Done, Job, Runner};
use cuda_build_toolkit::digest::{Digest, Key};
use cuda_build_toolkit::files;
use cuda_build_toolkit::{Error, Result};

pub(crate) const ID: &str = "cufft-link";

/// `None` if the toolkit lacks the library, which the link lines explain.
pub(crate) fn link(runner: &Runner<'_>, plan: &DeviceLink) -> Result<Option<Done>> {
    let Some(library) = runner.tools.folders.find("libcufft_static.a") else { return Ok(None) };
    let digest = Digest::of_file(&library).map_err(|cause| Error::io("read", &library, &cause))?;
    let arguments = [&plan.arguments[..], &["./cufft.a".to_owned()]].concat();
    let job = Job {
        id: ID,
        subject: &library,
        archs: None,
        arguments: &arguments,
        given: Key::new("link").digest(digest).finish(),
        search_dirs: &[],
        output: &plan.output,
    };
    let nvcc = runner.tools.toolkit.nvcc().to_owned();
    runner
        .call(&job, plan.targets.len(), |folder| files::link(&library, &folder.join("cufft.a")).map(|()| nvcc))
        .map(Some)
}
