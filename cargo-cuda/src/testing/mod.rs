//! What the unit tests share.

use proptest::test_runner::{Config, RngSeed};

/// Settings for property tests: quick, and the same cases on every run.
pub fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(0xCA260), failure_persistence: None, ..Config::with_cases(256) }
}
