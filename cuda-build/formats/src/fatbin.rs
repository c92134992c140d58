//! A fatbin as a whole: a header, and then its entries. Each is compressed alone, so fatbins can be joined.

use crate::Malformed;
use crate::bytes::{slice, u64_at};

/// The magic number `0xBA55ED50`, version 1, and a header of 16 bytes. The size of the entries follows.
pub const SIGNATURE: [u8; 8] = [0x50, 0xed, 0x55, 0xba, 1, 0, 16, 0];
/// The signature and the size.
pub const HEADER_BYTES: usize = 16;

/// The entries of the fatbin that `data` starts with.
pub fn entries(data: &[u8]) -> Result<&[u8], Malformed> {
    let size = u64_at(data, 8).ok_or_else(|| Malformed::new("its header is cut"))?;
    if !data.starts_with(&SIGNATURE) {
        return Err(Malformed::new("it does not start as a version 1 fatbin does"));
    }
    slice(data, HEADER_BYTES as u64, size)
        .ok_or_else(|| Malformed::new(format!("it claims {size} bytes, but {} follow", data.len() - HEADER_BYTES)))
}

/// A fatbin with these entries.
pub fn of_entries(entries: &[u8]) -> Vec<u8> {
    [&SIGNATURE, &(entries.len() as u64).to_le_bytes(), entries].concat()
}

/// The C form of a fatbin, such that its size, which depends on its paths, does not show in debug information.
pub fn c_form_without_size(mut c_form: Vec<u8>) -> Vec<u8> {
    const DECLARATION: &[u8] = b"\nextern const unsigned long long fatbinData[";
    let size =
        |at: usize| Some(at..at + DECLARATION.len() + crate::bytes::find(&c_form[at + DECLARATION.len()..], b"]")?);
    if let Some(old) = crate::bytes::find(&c_form, DECLARATION).and_then(size) {
        c_form.splice(old, [b"\n#line 1", DECLARATION].concat());
    }
    c_form
}
