//! Shrinks the objects of a GNU archive or rlib, and updates the index of its symbols.

use std::collections::HashMap;

use super::compact::Edit;
use super::object;
use crate::bytes::Malformed;
use crate::programs::host::members;

const MAGIC_BYTES: usize = 8;
const HEADER_BYTES: usize = 60;
/// Where a member's header gives its size, in decimal.
const SIZE_FIELD: std::ops::Range<usize> = 48..58;

pub(super) fn rewrite(data: &[u8], edit: Edit<'_>) -> Result<Option<Vec<u8>>, Malformed> {
    let members = members(data)?;
    let mut pruned = Vec::new();
    for member in &members {
        pruned.push(if member.is_host_object() {
            object::rewrite(member.data, edit).map_err(|error| member.add_context(error))?
        } else {
            None
        });
    }
    if pruned.iter().all(Option::is_none) {
        return Ok(None);
    }

    // The index and the table of long names come first, and keep their size.
    let mut out = data[..members[0].offset - HEADER_BYTES].to_vec();
    let mut new_offsets = HashMap::new();
    for (member, pruned) in members.iter().zip(pruned) {
        let header = &data[member.offset - HEADER_BYTES..member.offset];
        if !header.ends_with(b"`\n") {
            return Err(Malformed::new("it is a BSD archive, and only GNU archives can be pruned"));
        }
        let contents = pruned.as_deref().unwrap_or(member.data);
        let start = out.len();
        new_offsets.insert((member.offset - HEADER_BYTES) as u64, start as u64);
        out.extend_from_slice(header);
        out[start..][SIZE_FIELD].copy_from_slice(format!("{:<10}", contents.len()).as_bytes());
        out.extend_from_slice(contents);
        out.resize(out.len().next_multiple_of(2), b'\n');
    }
    update_index(&mut out, &new_offsets).ok_or_else(|| Malformed::new("the archive's index is corrupt"))?;
    Ok(Some(out))
}

/// The index is a big-endian count, then for each symbol the offset of the member that defines it.
fn update_index(archive: &mut [u8], new_offsets: &HashMap<u64, u64>) -> Option<()> {
    let width = match archive.get(MAGIC_BYTES..MAGIC_BYTES + 16)?.trim_ascii_end() {
        b"/" => 4,
        b"/SYM64/" => 8,
        _ => return Some(()),
    };
    let number = |field: &[u8]| field.iter().fold(0_u64, |number, &byte| number << 8 | u64::from(byte));
    let mut fields = archive.get_mut(MAGIC_BYTES + HEADER_BYTES..)?.chunks_exact_mut(width);
    for _ in 0..number(fields.next()?) {
        let field = fields.next()?;
        let offset = new_offsets.get(&number(field))?;
        field.copy_from_slice(&offset.to_be_bytes()[8 - width..]);
    }
    Some(())
}
