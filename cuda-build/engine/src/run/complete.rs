//! Whether a file was written to its end. On a full disk ptxas leaves a cut file and still exits with 0.

use std::path::Path;

use cuda_build_formats::{elf, fatbin, ptx};
use cuda_build_toolkit::{Error, ErrorKind, FULL_DISK, Result, files};

/// The content of a file that a program wrote for `subject`.
pub(super) fn read(path: &Path, subject: &Path) -> Result<Vec<u8>> {
    let (content, is_full) = (files::read(path)?, files::is_nearly_full(path));
    let extension = path.extension().unwrap_or_default().to_string_lossy();
    // Text that is cut at the end of a line can look whole. A full disk cuts it at the end of a block.
    let may_be_cut = is_full && content.len() % 512 == 0 && ["ptx", "c", "cpp"].contains(&&*extension);
    if is_complete(&extension, &content) && !may_be_cut {
        return Ok(content);
    }
    let (name, subject) = (path.file_name().unwrap_or_default().to_string_lossy(), subject.display());
    Err(Error::new(ErrorKind::Io, format!("a compiler wrote only part of {name}, for {subject}")).help(if is_full {
        FULL_DISK
    } else {
        "check that the disk has room, and build again"
    }))
}

fn is_complete(extension: &str, content: &[u8]) -> bool {
    match extension {
        _ if content.starts_with(elf::SIGNATURE) => elf::length(content).is_some(),
        _ if content.starts_with(&fatbin::SIGNATURE) => fatbin::entries(content).is_ok_and(|entries| {
            let rest = &content[fatbin::HEADER_BYTES + entries.len()..];
            rest.is_empty() || is_complete(extension, rest)
        }),
        "cubin" | "fatbin" | "o" => content.len() >= 64 && !content.starts_with(&[0; 4]),
        "ptx" => ptx::is_complete(content),
        "c" | "cpp" => content.ends_with(b"\n"),
        _ => !content.is_empty(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_cut_of_a_binary_file_is_noticed() {
        let mut elf = vec![1; 64 + 100 + 2 * 64];
        elf[..6].copy_from_slice(b"\x7fELF\x02\x01");
        elf[0x20..0x40].fill(0);
        (elf[0x28], elf[0x3a], elf[0x3c]) = (164, 64, 2);
        let fatbin = fatbin::of_entries(&[1; 100]);
        for (extension, content) in [("cubin", elf), ("fatbin", fatbin)] {
            assert!(is_complete(extension, &content));
            assert!((0..content.len()).all(|length| !is_complete(extension, &content[..length])), "{extension}");
        }
    }

    #[test]
    fn ptx_ends_outside_a_function() {
        let ptx = b".version 8.0\n.target sm_80\n.entry k()\n{\n\tret;\n}\n";
        assert!(is_complete("ptx", ptx) && (39..ptx.len()).skip(1).all(|length| !is_complete("ptx", &ptx[..length])));
    }
}
