//! What NVIDIA's tools wrote on a real GPU.

use std::fs::{self, File};
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};

use crate::repository;

/// The content of a file of `tests/recordings`, which may be stored compressed.
pub fn read(name: &str) -> Option<Vec<u8>> {
    let open = |suffix| File::open(repository().join(format!("tests/recordings/{name}{suffix}")));
    let mut content = Vec::new();
    if let Ok(file) = open(".xz") {
        liblzma::read::XzDecoder::new(BufReader::new(file)).read_to_end(&mut content).unwrap();
    } else if let Ok(file) = open(".gz") {
        flate2::read::GzDecoder::new(file).read_to_end(&mut content).unwrap();
    } else {
        open("").ok()?.read_to_end(&mut content).unwrap();
    }
    Some(content)
}

/// Puts a recording in `folder`, under its own name.
pub fn unpack(name: &str, folder: &Path) -> PathBuf {
    let path = folder.join(Path::new(name).file_name().unwrap());
    fs::write(&path, read(name).expect(name)).unwrap();
    path
}

/// Puts the sanitizer's reports of one run in `folder`, and returns the path of the XML one, which some runs lack.
pub fn sanitizer_run(name: &str, folder: &Path) -> PathBuf {
    let xml = unpack(&format!("compute-sanitizer/{name}.log"), folder).with_extension("xml");
    if let Some(content) = read(&format!("compute-sanitizer/{name}.xml")) {
        fs::write(&xml, content).unwrap();
    }
    xml
}
