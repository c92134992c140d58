//! Checking, in a later process, that the files of a finished request are still as they were.

use std::path::PathBuf;
use std::sync::Arc;

use super::snapshot::Snapshot;
use super::{Inputs, Query, SEPARATOR};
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

    /// The inputs of a program that read `paths`, as they are now.
    pub fn inputs_of(&mut self, paths: &[String]) -> Inputs {
        let mut account = super::Account::default();
        for path in paths {
            self.0.file(&mut account, path);
        }
        self.0.inputs(&account)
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
        self.0.ask_again(&queries).difference(&answers)
    }
}
