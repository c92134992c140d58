//! An output in parts that name no folder, and putting those together for this machine's.
//!
//! Line information has absolute paths for the toolkit's headers and for a registry's crates. They stand in a few lists,
//! which are rewritten, and then the images are packed again. An output with a path anywhere else is not taken apart.

mod host;
mod rewrite;

use std::path::Path;

use cuda_build_formats::bytes::find;
use cuda_build_formats::elf;
use cuda_build_formats::ptx::lines::with_files;
use cuda_build_toolkit::files;

pub(crate) use self::rewrite::rewrite;
use crate::event::Result;
use crate::folders::Folders;
use crate::lines;
use crate::nvcc::dry_run::Command;
use crate::nvcc::tools::Tool;
use crate::run::site::Site;
use crate::store::entry::text;

/// A preprocessed text in which `__FILE__` starts with `cuda/` in the toolkit's headers. `cuda_fp8.h` has assertions, so
/// any file that includes it would otherwise depend on where the toolkit is. gcc has an option for this only from 8 on.
pub(crate) fn with_toolkit_named(text: &[u8], root: &Path) -> Vec<u8> {
    let start = [b"\"", root.as_os_str().as_encoded_bytes(), b"/"].concat();
    let (mut named, mut copied, mut from, mut marked) = (Vec::with_capacity(text.len()), 0, 0, &b""[..]);
    while let Some(at) = find(&text[from..], &start).map(|at| from + at) {
        from = find(&text[at + 1..], b"\"").map_or(text.len(), |length| at + length + 2);
        if is_in_marker(text, at) {
            marked = &text[at..from];
        } else if text[at..from] == *marked {
            named.extend_from_slice(&text[std::mem::replace(&mut copied, at + start.len())..at]);
            named.extend_from_slice(b"\"cuda/");
        }
    }
    named.extend_from_slice(&text[copied..]);
    named
}

fn is_in_marker(text: &[u8], at: usize) -> bool {
    text[text[..at].iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1)..].starts_with(b"# ")
}

/// In words, how the code of a preprocessed text depends on one of `folders`.
///
/// Thrust and CUB ask for the name of a file in order to print it. If that code is used, [`take_apart`] finds the string.
pub(crate) fn path_in_code(text: &[u8], folders: &Folders, toolkit: &[&Path]) -> Option<String> {
    let is_in_toolkit = |at: usize| {
        let marker = &text[text[..at].windows(3).rposition(|it| it == b"\n# ").unwrap_or(0)..];
        let path = &marker[find(marker, b"\"").map_or(0, |quote| quote + 1)..];
        toolkit.iter().any(|root| path.starts_with(&[root.as_os_str().as_encoded_bytes(), b"/"].concat()))
    };
    for word in ["__builtin_FILE", "source_location"] {
        let mut from = 0;
        while let Some(at) = find(&text[from..], word.as_bytes()).map(|at| from + at) {
            if !is_in_marker(text, at) && !is_in_toolkit(at) {
                return Some(format!("its code uses {word}"));
            }
            from = at + word.len();
        }
    }
    folders.found_in(text, &|at| !is_in_marker(text, at)).map(|folder| format!("its code has the path {folder}"))
}

fn fatbinary(site: &Site) -> Option<&Command> {
    site.dry_run.commands.iter().find(|command| command.name() == "fatbinary")
}

fn has_host_code(site: &Site) -> bool {
    site.dry_run.commands.last().is_some_and(Command::is_host_compiler)
}

/// The files that hold the call's device code before it is packed.
fn images(site: &Site) -> Vec<String> {
    let Some(command) = fatbinary(site) else { return Vec::from_iter((!has_host_code(site)).then(|| site.output())) };
    let images = command.arguments.iter().filter(|argument| argument.starts_with("--image3="));
    images.filter_map(|image| Some(image.split_once(",file=")?.1.to_owned())).collect()
}

/// `None` for a cubin that is not understood.
fn renamed(site: &Site, image: &[u8], rename: &dyn Fn(&[u8]) -> Vec<u8>) -> Option<Vec<u8>> {
    match elf::is_cubin(image) {
        true if rename(image) == image => Some(image.to_vec()),
        true => lines::rename_folders(image, rename).filter(|_| site.is_tested_release()),
        false => Some(with_files(image, &|path| Some(text(&rename(path.as_bytes()))))),
    }
}

/// Gives a new output the one form that [`put_together`] gives too.
pub(crate) fn normalise(site: &Site, output: Vec<u8>) -> Vec<u8> {
    let is_changed = site.is_portable && has_host_code(site);
    is_changed.then(|| host::rewrite(&output, &<[u8]>::to_vec, None)).flatten().unwrap_or(output)
}

/// The images, and then any host object without them. The error says why there are no such parts.
pub(crate) fn take_apart(site: &Site, output: &[u8]) -> std::result::Result<Vec<Vec<u8>>, String> {
    let (folders, mut parts) = (&site.job.request.naming.folders, Vec::new());
    let in_ptx = folders.in_ptx();
    for path in images(site) {
        let image = files::read(path.as_ref()).map_err(|error| error.to_string())?;
        let image = renamed(site, &image, &|it| in_ptx.named(it)).unwrap_or(image);
        if let Some(folder) = in_ptx.found_in(&image, &|_| true).or_else(|| folders.found_in_data(&image)) {
            return Err(format!("its machine code names {folder} in a way that cannot be changed"));
        }
        parts.push(image);
    }
    if has_host_code(site) {
        let object = host::rewrite(output, &|it| folders.named(it), fatbinary(site).map(|_| &[][..]));
        let object = object.ok_or("its host code is compressed, or left for the linker to compile")?;
        if let Some(folder) = folders.found_in(&object, &|_| true) {
            return Err(format!("its host code names {folder} in a way that cannot be changed"));
        }
        parts.push(object);
    }
    Ok(parts)
}

/// `name_source` is for fatbinary's command. `None` if the parts are not those of this call.
pub(crate) fn put_together(
    site: &Site,
    parts: &[Vec<u8>],
    name_source: &dyn Fn(&mut Command),
) -> Result<Option<Vec<u8>>> {
    let (folders, images) = (&site.job.request.naming.folders, images(site));
    if !site.is_portable || parts.len() != images.len() + usize::from(has_host_code(site)) {
        return Ok(None);
    }
    let in_ptx = folders.in_ptx();
    for (path, image) in images.iter().zip(parts) {
        let Some(image) = renamed(site, image, &|it| in_ptx.spelled(it)) else { return Ok(None) };
        files::write(path.as_ref(), &image)?;
    }
    let mut packed = site.output();
    if let Some(mut command) = fatbinary(site).cloned() {
        packed = site.file("packed.fatbin");
        command.arguments.retain(|it| !it.starts_with("--create") && !it.starts_with("--embedded-fatbin"));
        command.arguments.push(format!("--create={packed}"));
        name_source(&mut command);
        site.run(Tool::Fatbinary, None, &mut site.command(&command, false))?;
    }
    let code = (!images.is_empty()).then(|| site.read_complete(packed.as_ref())).transpose()?;
    Ok(match parts.get(images.len()) {
        Some(object) => host::rewrite(object, &|it| folders.spelled(it), code.as_deref()),
        None => code,
    })
}
