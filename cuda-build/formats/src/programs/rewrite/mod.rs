//! Writes a file again with fewer images, or without their line info.

mod archive;
mod compact;
mod object;

pub use self::compact::Edit;
use self::compact::compact;
use super::container::Container;
use super::format::{Format, modules};
use super::image::Image;
use super::module::Form;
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

/// `data` with only the chosen images, and zeros in place of the others. Nothing moves, so this serves a linked file too.
pub fn blank(data: &[u8], choose: &dyn Fn(&Image<'_>) -> bool) -> Result<Vec<u8>, Malformed> {
    let mut copy = data.to_vec();
    for module in modules(data)?.iter().filter(|it| it.form == Form::Fatbin && !it.images.iter().all(choose)) {
        let kept = Vec::from_iter(module.images.iter().map(choose));
        let mut new = Container::parse(&data[module.offset..])?.rewrite(&kept, false, &|_| false)?;
        // A group that is taken apart may grow.
        if new.len() <= module.bytes {
            new.resize(module.bytes, 0);
            copy[module.offset..][..module.bytes].copy_from_slice(&new);
        }
    }
    Ok(copy)
}
