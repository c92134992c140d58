//! Dependencies in a form that another machine can check: each path as a program spelled it, with what it led to.
//!
//! The folders and links on the way are left out. A machine that follows the path again finds its own.

use cuda_build_formats::bytes::find;

use super::snapshot::{LOOKUP, Snapshot};
use super::{Dependencies, FileState, Query, SEPARATOR};
use crate::folders::Folders;
use crate::store::entry::text;

const BEFORE_ANSWER: char = '\u{3}';

/// Each question with its answer, with names in place of folders.
#[derive(PartialEq, Eq)]
pub(crate) struct Lookups(pub(crate) String);

fn line(state: &FileState, lines: &mut String) {
    lines.push_str(&state.encoded.0);
    lines.push(BEFORE_ANSWER);
    lines.push_str(&state.encoded.1);
    lines.push(SEPARATOR);
}

impl Lookups {
    pub(crate) fn of(snapshot: &Snapshot, deps: &Dependencies, folders: &Folders) -> Self {
        let mut lines = String::new();
        for state in (0..deps.has.len()).filter(|&index| deps.has[index]).map(|index| snapshot.state(index)) {
            if !matches!(state.query, Query::Path(_)) || state.encoded.0.starts_with(LOOKUP) {
                line(&state, &mut lines);
            }
        }
        let named = text(&folders.named(lines.as_bytes()));
        let mut lines = Vec::from_iter(named.split_inclusive(SEPARATOR));
        lines.sort_unstable();
        Self(lines.concat())
    }

    /// The same questions with this machine's answers, and what those depend on.
    pub(crate) fn ask_again(&self, snapshot: &mut Snapshot, folders: &Folders) -> (Self, Dependencies) {
        let (mut lines, mut deps) = (String::new(), Dependencies::default());
        for old in text(&folders.spelled(self.0.as_bytes())).split_terminator(SEPARATOR) {
            let question = &old[..find(old.as_bytes(), &[BEFORE_ANSWER as u8]).unwrap_or(0)];
            let index = match question.strip_prefix(LOOKUP) {
                Some(path) => {
                    let walk = snapshot.walk(path);
                    deps.add(&walk.states);
                    walk.states[0]
                }
                None => snapshot.ask(&Query::decode(question)),
            };
            deps.add(&[index]);
            line(&snapshot.state(index), &mut lines);
        }
        (Self(text(&folders.named(lines.as_bytes()))), deps)
    }

    fn questions(&self) -> impl Iterator<Item = &str> {
        self.0.split_terminator(SEPARATOR).map(|line| line.split(BEFORE_ANSWER).next().unwrap_or(line))
    }

    pub(crate) fn asks_the_same(&self, other: &Self) -> bool {
        self == other || self.questions().eq(other.questions())
    }

    /// In words, the first question to which `now` has another answer.
    pub(crate) fn difference(&self, now: &Self, folders: &Folders) -> Option<String> {
        let at = self.0.split(SEPARATOR).zip(now.0.split(SEPARATOR)).position(|(old, new)| old != new)?;
        let question = text(&folders.spelled(self.questions().nth(at)?.as_bytes()));
        Some(match (question.strip_prefix(LOOKUP), Query::decode(&question)) {
            (Some(path), _) => path.to_owned(),
            (_, Query::Path(name) | Query::Exists(name) | Query::Entries(name) | Query::Setting(name)) => name,
            (_, Query::Variable(name)) => format!("the variable {name}"),
            (_, Query::Program(name)) => format!("the {name} on PATH"),
            (_, Query::Gpus(_)) => "the GPU".to_owned(),
            (_, Query::Processor) => "the processor".to_owned(),
            (_, Query::WorkingFolder) => "the folder".to_owned(),
        })
    }
}
