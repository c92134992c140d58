//! Remembering what a program said of itself, for as long as its files stay as they were.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use cuda_build_formats::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::base::digest::{Digest, Key};
use crate::base::files::Stamp;

/// A file younger than this could change again without its stamp showing it.
const SETTLED: Duration = Duration::from_secs(2);

/// A place to keep the answers of nvcc and the host compiler, so that a later process need not start them.
pub trait Memo {
    /// The parts that were last remembered under `key`.
    fn recall(&self, key: Digest) -> Option<Vec<Vec<u8>>>;

    /// Keeps `parts` under `key`, or drops them.
    fn remember(&self, key: Digest, parts: &[&[u8]]);
}

/// Remembers nothing, so the programs are always asked.
pub struct NoMemo;

impl Memo for NoMemo {
    fn recall(&self, _: Digest) -> Option<Vec<Vec<u8>>> {
        None
    }

    fn remember(&self, _: Digest, _: &[&[u8]]) {}
}

/// An answer that holds while some files are untouched.
pub(super) trait Answer: Serialize + DeserializeOwned {
    fn depends_on(&self) -> &[PathBuf];
}

pub(super) fn recall_or_ask<T: Answer>(memo: &dyn Memo, key: Digest, ask: impl FnOnce() -> Result<T>) -> Result<T> {
    if let Some([stamps, answer]) = memo.recall(key).as_deref() {
        match serde_json::from_slice::<T>(answer) {
            Ok(answer) if stamp_all(answer.depends_on()).bytes() == stamps.as_slice() => return Ok(answer),
            _ => {}
        }
    }
    let before = SystemTime::now() - SETTLED;
    let answer = ask()?;
    let stamps = stamp_all(answer.depends_on());
    if let (true, Ok(json)) = (all_older(answer.depends_on(), before), serde_json::to_vec(&answer)) {
        memo.remember(key, &[stamps.bytes(), &json]);
    }
    Ok(answer)
}

fn all_older(paths: &[PathBuf], time: SystemTime) -> bool {
    paths.iter().all(|path| Stamp::of(path).is_none_or(|stamp| stamp.changed < time))
}

fn stamp_all(paths: &[PathBuf]) -> Digest {
    let mut key = Key::new("stamps");
    paths.iter().fold(&mut key, |key, path| key.text(&format!("{:?}", Stamp::of(path)))).finish()
}
