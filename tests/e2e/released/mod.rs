//! What worked with release 0.1.0 still works: its build scripts, its public names and its files.

mod example;
mod formats;
mod names;

use std::path::PathBuf;

use serde_json::Value;

pub fn fixture(path: &str) -> PathBuf {
    cuda_tests::repository().join("tests/fixtures/released").join(path)
}

/// One of the files in `formats`.
pub fn stored(name: &str) -> Value {
    serde_json::from_slice(&std::fs::read(fixture("formats").join(name)).unwrap()).unwrap()
}

/// Checks that `now` has every field of `released`, with the same value. It may have more.
#[track_caller]
pub fn assert_keeps(now: &Value, released: &Value, place: &str) {
    match (now, released) {
        (Value::Object(now), Value::Object(released)) => {
            for (name, value) in released {
                let Some(kept) = now.get(name) else { panic!("{place}.{name} is lost") };
                assert_keeps(kept, value, &format!("{place}.{name}"));
            }
        }
        (Value::Array(now), Value::Array(released)) if now.len() == released.len() => {
            for (at, (kept, value)) in now.iter().zip(released).enumerate() {
                assert_keeps(kept, value, &format!("{place}[{at}]"));
            }
        }
        _ => assert_eq!(now, released, "{place}"),
    }
}
