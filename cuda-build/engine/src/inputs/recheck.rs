//! Checking, in a later process, that the files of a finished request are still as they were.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use super::snapshot::Snapshot;
use super::{Account, Answer, Inputs, Query, SEPARATOR};
use crate::store::Store;

impl Inputs {
    /// The facts about paths, as text for [`Recheck`]. The others need the request's environment.
    pub fn saved_paths(&self) -> String {
        let mut text = String::new();
        for fact in &self.facts {
            if let Query::Path(_) | Query::Exists(_) = fact.query {
                for part in [&fact.encoded.0, &fact.encoded.1] {
                    text.push_str(part);
                    text.push(SEPARATOR);
                }
            }
        }
        text
    }
}

/// Asks saved questions again, each once however many requests have it.
pub struct Recheck(Snapshot);

impl Recheck {
    /// For requests that ran in `folder`. `store` remembers the hashes of large files.
    pub fn new(folder: PathBuf, store: Arc<Store>) -> Self {
        Self(Snapshot::new(folder, Arc::default(), store))
    }

    /// Like [`Inputs::saved_paths`], for a program that read `paths` after it `started`. A file that has been written
    /// since then may have been read in either state, and is saved as one that differs from any.
    pub fn save(&mut self, paths: &[String], started: SystemTime) -> String {
        let mut account = Account::default();
        for path in paths {
            self.0.file(&mut account, path);
        }
        let mut inputs = self.0.inputs(&account);
        let mut unsure = String::new();
        inputs.facts.retain(|fact| {
            let is_new = matches!(fact.answer, Answer::File(_)) && fact.stamp.is_some_and(|it| it.changed >= started);
            if is_new {
                unsure.push_str(&format!("{}{SEPARATOR}?{SEPARATOR}", fact.encoded.0));
            }
            !is_new
        });
        unsure + &inputs.saved_paths()
    }

    /// In words, the first path of [`Inputs::saved_paths`] that has changed and is not to be skipped.
    pub fn difference(&mut self, saved: &str, skip: &dyn Fn(&str) -> bool) -> Option<String> {
        let (mut parts, mut queries, mut answers) = (saved.split(SEPARATOR), String::new(), String::new());
        while let (Some(query), Some(answer)) = (parts.next(), parts.next()) {
            if !skip(query.get(1..).unwrap_or_default()) {
                for (text, part) in [(&mut queries, query), (&mut answers, answer)] {
                    text.push_str(part);
                    text.push(SEPARATOR);
                }
            }
        }
        self.0.ask_again(&queries).difference(&answers, &self.0.folder)
    }
}
