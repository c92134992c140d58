//! `objdump --extract`

use std::path::Path;

use cuda_build_formats::programs::{Kind, Target};
use serde_json::json;

use super::listing::items;
use crate::device_code::coverage::source_name;
use crate::device_code::inventory::Inventory;
use crate::failure::Result;
use crate::files;
use crate::ui::{self, Format};

const MAX_STEM_CHARS: usize = 64;

pub fn write(listed: &[Inventory<'_>], folder: &Path, format: Format) -> Result<()> {
    let mut planned = Vec::new();
    for (index, item) in items(listed).enumerate() {
        let fallback = item.file.path.file_name().unwrap_or_default().to_string_lossy();
        let origin = source_name(item.module, item.contents.as_ref()).or(item.module.member.as_deref());
        let path = folder.join(file_name(index + 1, origin.unwrap_or(&fallback), item.image.target));
        files::check_outputs(&[("--extract", Some(&path))], listed.iter().map(|listed| &listed.file.path))?;
        planned.push((item, path));
    }
    for (item, path) in planned {
        let target = item.image.target;
        files::replace(&path, &item.image.data().map_err(|cause| item.file.malformed(cause))?, None)?;
        match format {
            Format::Human => outln!("{}", path.display()),
            Format::Json => ui::json(
                "extracted",
                &json!({ "path": path.to_string_lossy(), "kind": target.kind, "arch": target, "module": item.number }),
            ),
        }
    }
    Ok(())
}

/// The number makes it unique, and characters of `origin` that are special in a path are replaced.
fn file_name(number: usize, origin: &str, target: Target) -> String {
    let stem = origin.rsplit_once('.').map_or(origin, |(stem, _)| stem).chars().take(MAX_STEM_CHARS);
    let stem: String = stem.map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' }).collect();
    let extension = match target.kind {
        Kind::Sass => "cubin",
        Kind::Ptx => "ptx",
        Kind::Lto | Kind::Other => "bin",
    };
    format!("{number:04}-{stem}.{target}.{extension}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_from_the_file_cannot_leave_the_folder() {
        let target = Target { kind: Kind::Sass, arch: "90a".parse().unwrap() };
        assert_eq!(file_name(7, "../../etc\\é.cu", target), "0007-______etc__.sm_90a.cubin");
        assert!(file_name(1, &"x".repeat(5000), target).len() < 100);
    }
}
