//! Writes a file again with fewer images, or without their line info.

mod archive;
mod compact;
mod object;

pub use self::compact::Edit;
use self::compact::compact;
use super::format::{Format, modules};
use crate::bytes::Malformed;

/// `data` after `edit`, or `None` if that changes nothing. A linked file cannot shrink, and gives `None`.
pub fn rewrite(data: &[u8], edit: Edit<'_>) -> Result<Option<Vec<u8>>, Malformed> {
    match Format::of(data) {
        Format::Fatbin => Ok(compact(data, edit)?.map(|compacted| compacted.data)),
        Format::Object => object::rewrite(data, edit),
        Format::Archive => archive::rewrite(data, edit),
        Format::Cubin | Format::Ptx if edit.strip_lines => modules(data)?[0].images[0].stripped(),
        _ => Ok(None),
    }
}
