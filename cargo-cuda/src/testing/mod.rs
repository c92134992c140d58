//! What the unit tests share.

use std::io::Read;

use proptest::test_runner::{Config, RngSeed};

/// Settings for property tests: quick, and the same cases on every run.
pub fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(0xCA260), failure_persistence: None, ..Config::with_cases(256) }
}

/// The content of a gzipped file in `tests/recordings`.
pub fn recording(name: &str) -> std::io::Result<Vec<u8>> {
    let (path, mut content) = (format!("{}/../tests/recordings/{name}.gz", env!("CARGO_MANIFEST_DIR")), Vec::new());
    flate2::read::GzDecoder::new(std::fs::File::open(path)?).read_to_end(&mut content).map(|_| content)
}
