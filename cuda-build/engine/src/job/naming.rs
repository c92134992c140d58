//! Having the steps name files as the request's [`Naming`](crate::Naming) says.

use std::path::Path;

use cuda_build_formats::bytes::find;
use cuda_build_toolkit::{Error, Result, files};

use crate::nvcc::dry_run::Command;
use crate::paths::{ANY_FOLDER, has_any_folder};
use crate::request::Request;
use crate::run::site::Site;

/// Whether the output's paths can be chosen. If not, they are nvcc's own, which is an error where they must be hidden.
/// `whole_call` says why the device code is not compiled in steps, if it is not.
pub(super) fn can_name_paths(site: &Site, whole_call: Option<&String>) -> Result<bool> {
    let request = &site.job.request;
    let Some(source) = request.call.source() else { return Ok(false) };
    let has = |option| site.dry_run.commands.iter().any(|command| command.name() == "cicc" && command.has(option));
    let obstacle = match whole_call {
        _ if !has_any_folder() => "this system has no /proc",
        _ if request.toolkit.version().major < 12 => "that needs CUDA 12",
        Some(reason) => reason,
        None if has("-g") => "it is built with -G",
        None if has("-olto") => "it is built for LTO",
        None => return Ok(request.naming.folder.is_some()),
    };
    if request.naming.hidden.is_empty() {
        return Ok(false);
    }
    Err(Error::setting(format!("the paths in {} cannot be trimmed: {obstacle}", source.display()))
        .help("change that, or set CUDA_BUILD_PATHS=relative"))
}

/// fatbinary notes the source's name beside each image.
pub(super) fn name_source(request: &Request, fatbinary: &mut Command) {
    for argument in &mut fatbinary.arguments {
        let path = argument.strip_prefix("--ident=").map(|path| Path::new(ANY_FOLDER).join(path));
        if let Some(shown) = path.and_then(|path| request.naming.shown(path.to_str()?)) {
            *argument = format!("--ident={shown}");
        }
    }
}

/// Images are searched before they are compressed.
pub(super) fn check_hidden_folders(site: &Site) -> Result<()> {
    let hidden = &site.job.request.naming.hidden;
    for path in files::children(site.scratch.as_ref()).iter().filter(|_| !hidden.is_empty()) {
        let is_shipped = path.extension().is_some_and(|end| end == "cubin" || end == "ptx");
        let content = if is_shipped || path == Path::new(&site.output()) { files::read(path)? } else { continue };
        if let Some((folder, _)) = hidden.iter().find(|(folder, _)| find(&content, folder.as_bytes()).is_some()) {
            let subject = site.job.request.subject().display();
            return Err(Error::setting(format!("paths are to be trimmed, but the code of {subject} names {folder}"))
                .help("take it out of the macro or string that holds it, or set CUDA_BUILD_PATHS=relative"));
        }
    }
    Ok(())
}
