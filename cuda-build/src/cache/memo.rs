//! Remembering what a program said of itself, for as long as its files stay as they were.

use std::path::PathBuf;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Cache, Kind};
use crate::base::digest::{Digest, Key};
use crate::base::error::Result;
use crate::base::files::{self, Stamp};

/// A file younger than this could change again without its stamp showing it.
const SETTLED: Duration = Duration::from_secs(2);

/// An answer that holds while some files are untouched.
pub(crate) trait Witnessed: Serialize + DeserializeOwned {
    fn witnesses(&self) -> &[PathBuf];
}

impl Cache {
    pub(crate) fn memo<T: Witnessed>(&self, key: Digest, ask: impl FnOnce() -> Result<T>) -> Result<T> {
        let remembered = self.get(Kind::Probe, key).and_then(|parts| {
            let [stamps, answer] = parts.as_slice() else { return None };
            files::from_json(answer)
                .ok()
                .filter(|answer: &T| stamp_all(answer.witnesses()).bytes() == stamps.as_slice())
        });
        if let Some(answer) = remembered {
            return Ok(answer);
        }
        let before = std::time::SystemTime::now() - SETTLED;
        let answer = ask()?;
        let stamps = stamp_all(answer.witnesses());
        let settled = answer.witnesses().iter().filter_map(|path| Stamp::of(path)).all(|stamp| stamp.changed < before);
        if let (true, Ok(json)) = (settled, serde_json::to_vec(&answer)) {
            self.put(Kind::Probe, key, &[stamps.bytes(), &json]);
        }
        Ok(answer)
    }
}

fn stamp_all(paths: &[PathBuf]) -> Digest {
    let mut key = Key::new("stamps");
    paths.iter().fold(&mut key, |key, path| key.text(&format!("{:?}", Stamp::of(path)))).finish()
}
