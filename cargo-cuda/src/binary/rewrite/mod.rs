//! Writes a fatbin, object or archive again with fewer images.

mod archive;
mod compact;
mod object;

use self::compact::{Choose, compact};
use super::bytes::Malformed;
use super::format::Format;

/// `data` without the images that `choose` drops, or `None` if it drops none.
///
/// Only fatbins, objects and archives can shrink. Anything else gives `None`.
pub fn retain(data: &[u8], choose: Choose<'_>) -> Result<Option<Vec<u8>>, Malformed> {
    match Format::of(data) {
        Format::Fatbin => Ok(compact(data, choose)?.map(|compacted| compacted.data)),
        Format::Object => object::retain(data, choose),
        Format::Archive => archive::retain(data, choose),
        _ => Ok(None),
    }
}
