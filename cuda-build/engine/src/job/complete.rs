//! Whether a file was written to its end. On a full disk ptxas leaves a cut file and still exits with 0.

use std::path::Path;

use cuda_build_formats::bytes::find;
use cuda_build_toolkit::{Error, ErrorKind, FULL_DISK, files};

use super::{Result, Task};

/// The magic number, version 1, and a header of 16 bytes. The size of the images follows.
pub(super) const FATBIN_HEADER: [u8; 8] = [0x50, 0xed, 0x55, 0xba, 1, 0, 16, 0];

impl Task<'_> {
    /// The content of a file that a program wrote.
    pub(super) fn read_complete(self, path: &Path) -> Result<Vec<u8>> {
        let content = files::read(path)?;
        let (is_full, extension) =
            (files::is_nearly_full(path), path.extension().unwrap_or_default().to_string_lossy());
        // Text that is cut at the end of a line can look whole. A full disk cuts it at the end of a block.
        let may_be_cut = is_full && content.len() % 512 == 0 && ["ptx", "c", "cpp"].contains(&&*extension);
        if is_complete(&extension, &content) && !may_be_cut {
            return Ok(content);
        }
        let subject = self.request.call.source().unwrap_or(&self.request.output).display();
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let error = Error::new(ErrorKind::Io, format!("a compiler wrote only part of {name}, for {subject}"));
        Err(error.help(if is_full { FULL_DISK } else { "check that the disk has room, and build again" }).into())
    }
}

fn is_complete(extension: &str, content: &[u8]) -> bool {
    match (extension, content) {
        (_, []) => false,
        (_, [0x7f, b'E', b'L', b'F', 2, 1, ..]) => elf_end(content).is_some_and(|end| end <= content.len() as u64),
        (_, [0x50, 0xed, 0x55, 0xba, 1, 0, 16, 0, ..]) => match fatbin_images(content) {
            Some((_, rest)) => rest.is_empty() || is_complete(extension, rest),
            None => false,
        },
        ("cubin" | "fatbin" | "o", _) => content.len() >= 64 && !content.starts_with(&[0; 4]),
        ("ptx", _) => {
            let mut last_function = content;
            while let Some(at) = find(last_function, b"\n{\n") {
                last_function = &last_function[at + 2..];
            }
            let is_closed = last_function.len() == content.len() || find(last_function, b"\n}").is_some();
            is_closed && find(content, b".target").is_some() && matches!(content, [.., b'\n' | 0])
        }
        ("c" | "cpp", _) => content.ends_with(b"\n"),
        _ => true,
    }
}

/// The images of a fatbin, and what follows them.
pub(super) fn fatbin_images(content: &[u8]) -> Option<(&[u8], &[u8])> {
    let (size, rest) = content.strip_prefix(&FATBIN_HEADER)?.split_first_chunk()?;
    rest.split_at_checked(usize::try_from(u64::from_le_bytes(*size)).ok()?)
}

/// Where the header tables of a 64-bit little-endian ELF file end. Linkers and assemblers write them last.
fn elf_end(content: &[u8]) -> Option<u64> {
    let number = |at: u64, length: usize| {
        let bytes = content.get(usize::try_from(at).ok()?..)?.get(..length)?;
        Some(bytes.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte)))
    };
    let (segments, sections) = (number(0x20, 8)?, number(0x28, 8)?);
    // A count that does not fit the header is in the first section's size.
    let count = match number(0x3c, 2)? {
        0 => number(sections.checked_add(0x20)?, 8)?,
        count => count,
    };
    let segments_end = segments.checked_add(number(0x36, 2)? * number(0x38, 2)?)?;
    Some(segments_end.max(sections.checked_add(number(0x3a, 2)?.checked_mul(count)?)?))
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
        let fatbin = [&FATBIN_HEADER[..], &100u64.to_le_bytes(), &[1; 100]].concat();
        for (extension, content) in [("cubin", elf), ("fatbin", fatbin)] {
            assert!(is_complete(extension, &content));
            assert!((0..content.len()).all(|length| !is_complete(extension, &content[..length])), "{extension}");
        }
    }

    #[test]
    fn ptx_ends_outside_a_function() {
        let ptx = b".target sm_80\n.entry k()\n{\n\tret;\n}\n";
        assert!(is_complete("ptx", ptx) && (26..ptx.len()).skip(1).all(|length| !is_complete("ptx", &ptx[..length])));
    }
}
