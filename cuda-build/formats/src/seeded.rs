//! The settings of this crate's property tests: quick, and the same cases on every run.

use proptest::test_runner::{Config, RngSeed};

pub(crate) fn config() -> Config {
    Config { cases: 256, rng_seed: RngSeed::Fixed(0xC0DA), failure_persistence: None, ..Config::default() }
}
