//! The file of one cache entry: a checksum, then each part behind its length.

use std::fs::File;
use std::io::{self, Read, Write};

use cuda_build_toolkit::digest::{Digest, Key};

/// The key is covered too, so that an entry under the wrong name is as invalid as a damaged one.
fn checksum<'a>(key: Digest, parts: impl Iterator<Item = &'a [u8]>) -> Digest {
    let mut sum = Key::lasting("entry");
    parts.fold(sum.digest(key), Key::bytes).finish()
}

pub(crate) fn text(part: &[u8]) -> String {
    String::from_utf8_lossy(part).into_owned()
}

pub(crate) fn write(file: &mut dyn Write, key: Digest, parts: &[&[u8]]) -> io::Result<()> {
    file.write_all(checksum(key, parts.iter().copied()).bytes())?;
    for part in parts {
        file.write_all(&(part.len() as u64).to_le_bytes())?;
        file.write_all(part)?;
    }
    Ok(())
}

pub(crate) fn to_bytes(key: Digest, parts: &[&[u8]]) -> Vec<u8> {
    let mut content = Vec::new();
    // Writing to memory does not fail.
    let _ = write(&mut content, key, parts);
    content
}

pub(crate) fn read_file(mut file: &File, key: Digest) -> Option<Vec<Vec<u8>>> {
    let length = file.metadata().ok()?.len();
    read(&mut file, length, key)
}

pub(crate) fn read(file: &mut dyn Read, bytes: u64, key: Digest) -> Option<Vec<Vec<u8>>> {
    let (mut sum, mut length, mut parts) = ([0; 32], [0; 8], Vec::new());
    let mut left = bytes.checked_sub(32)?;
    file.read_exact(&mut sum).ok()?;
    while left > 0 {
        file.read_exact(&mut length).ok()?;
        let length = u64::from_le_bytes(length);
        left = left.checked_sub(8)?.checked_sub(length)?;
        let mut part = vec![0; usize::try_from(length).ok()?];
        file.read_exact(&mut part).ok()?;
        parts.push(part);
    }
    (*checksum(key, parts.iter().map(Vec::as_slice)).bytes() == sum).then_some(parts)
}
