//! `cargo cuda sanitize` where there is no GPU: on recordings of the real tool, and with the real tool.

mod recorded;
pub mod replay;
mod running;
mod without_gpu;

use std::io::Read;
use std::path::{Path, PathBuf};

use cuda_tests::repository;

/// A recording's text. The large ones are stored compressed.
fn recording(file: &str) -> Option<String> {
    let path = repository().join("tests/recordings/compute-sanitizer").join(file);
    std::fs::read_to_string(&path).ok().or_else(|| {
        let (compressed, mut text) = (std::fs::File::open(format!("{}.gz", path.display())).ok()?, String::new());
        flate2::read::GzDecoder::new(compressed).read_to_string(&mut text).unwrap();
        Some(text)
    })
}

/// Puts the reports of one run in `folder`, and returns the path of the XML one.
fn unpack(name: &str, folder: &Path) -> PathBuf {
    std::fs::write(folder.join(format!("{name}.log")), recording(&format!("{name}.log")).expect(name)).unwrap();
    let xml = folder.join(format!("{name}.xml"));
    if let Some(text) = recording(&format!("{name}.xml")) {
        std::fs::write(&xml, text).unwrap();
    }
    xml
}
