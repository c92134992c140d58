//! The settings of this crate's property tests: quick, and the same cases on every run.

use proptest::test_runner::{Config, RngSeed};

pub fn config() -> Config {
    Config { rng_seed: RngSeed::Fixed(0xCA260), failure_persistence: None, ..Config::with_cases(256) }
}
