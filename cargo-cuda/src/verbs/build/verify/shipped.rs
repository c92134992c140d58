//! What a build hands to rustc: its PTX files and fatbins, or the members of its library.

use std::path::Path;

use cuda_build::manifest::{BuildRecord, PlainCall, Product};
use cuda_build_formats::programs::{Fingerprint, fingerprint, members};

use super::verdict::Status;
use crate::files::binary::Binary;
use crate::ui::words::count;

/// How cuda-build names its copies of the device runtime and of imported objects.
const PRIVATE_PREFIX: &str = "private-";
/// The one output that goes into a library of its own, `lib<name>_cufft.a`.
const CUFFT_LINK: &str = "cufft-link.o";

/// One copy of a call's output.
pub struct OutputCopy {
    pub fingerprint: Fingerprint,
    /// A device link's host symbols are renamed to match the private copies beside it.
    pub has_renamed_symbols: bool,
}

fn member_name(call: &PlainCall) -> String {
    call.output.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn library(build: &BuildRecord) -> Option<&Path> {
    build.files.first().filter(|_| build.product == Product::Library).map(|path| &**path)
}

fn open(path: &Path) -> Result<Binary, String> {
    Binary::open(path).map_err(|failure| failure.message)
}

/// The output of `call`, and its member of the library if that has other bytes. The error says what is amiss.
pub fn copies(build: &BuildRecord, call: &PlainCall) -> Result<Vec<OutputCopy>, String> {
    let damaged = |path: &Path, cause| format!("{} is damaged: {cause}", path.display());
    let output = open(&call.output)?;
    let own = fingerprint(output.data()).map_err(|cause| damaged(&call.output, cause))?;
    let mut copies = vec![OutputCopy { fingerprint: own, has_renamed_symbols: false }];
    let Some(library) = library(build) else { return Ok(copies) };

    let name = member_name(call);
    let path = match name == CUFFT_LINK {
        true => library.with_file_name(format!("lib{}_cufft.a", build.name)),
        false => library.to_owned(),
    };
    let library = open(&path)?;
    let members = members(library.data()).map_err(|cause| damaged(&path, cause))?;
    let has_renamed_symbols = !call.inputs.is_empty() && members.iter().any(|it| it.name.starts_with(PRIVATE_PREFIX));
    let named: Vec<_> = members.iter().filter(|member| base_name(&member.name) == name).collect();
    if named.is_empty() {
        return Err(format!("{} lacks its object, {name}", path.display()));
    }
    for member in named.into_iter().filter(|member| member.data != output.data()) {
        let fingerprint = fingerprint(member.data).map_err(|cause| damaged(&path, cause))?;
        copies.push(OutputCopy { fingerprint, has_renamed_symbols });
    }
    Ok(copies)
}

/// MSVC's librarian keeps the folders in a member's name.
fn base_name(member: &str) -> &str {
    member.rsplit(['/', '\\']).next().unwrap_or(member)
}

/// What the build ships and none of its calls made. A library that cannot be read is reported by [`copies`].
pub fn unrecorded(build: &BuildRecord) -> Vec<(&Path, Status, String)> {
    let calls: Vec<_> = build.sources.iter().filter_map(|source| source.call.as_ref()).collect();
    let Some(path) = library(build).filter(|_| calls.len() == build.sources.len()) else {
        let found = build.files.iter().filter(|file| calls.iter().all(|call| call.output != **file));
        return found.map(|file| (&**file, Status::Unverified, "no recorded call made it".to_owned())).collect();
    };
    let Ok(library) = open(path) else { return Vec::new() };
    let made: Vec<String> = calls.iter().map(|call| member_name(call)).collect();
    let members = members(library.data()).unwrap_or_default();
    let others = members.iter().map(|member| base_name(&member.name)).filter(|name| !made.iter().any(|it| it == name));
    let (private, unknown): (Vec<_>, Vec<_>) = others.partition(|name| build.rdc && name.starts_with(PRIVATE_PREFIX));

    let mut found = Vec::new();
    if !unknown.is_empty() {
        found.push((path, Status::Differs, format!("it holds {}, which the build did not make", unknown.join(", "))));
    }
    if !private.is_empty() {
        let objects = count(private.len(), "object");
        found.push((path, Status::Foreign, format!("{objects} copied from the device runtime or from other crates")));
    }
    found
}
