//! What a call depends on: the questions that its programs put to the machine, and the answers that they got.
//!
//! The same call gives the same output while every question has the same answer. The questions come from the tools'
//! own output: the commands of `nvcc --dryrun`, and the search path and `#include`s that the preprocessor prints.

pub(crate) mod depfile;
pub(crate) mod directives;
pub(crate) mod generated;
pub(crate) mod headers;
pub(crate) mod host_flags;
pub(crate) mod included;
pub(crate) mod lookups;
pub(crate) mod msvc;
pub(crate) mod pass_text;
pub(crate) mod programs;
pub(crate) mod saved;
mod scan;
pub(crate) mod snapshot;
pub(crate) mod verbose;
mod wrapper;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use cuda_build_toolkit::arch::Arch;
use cuda_build_toolkit::digest::{Digest, Key};
use cuda_build_toolkit::files::{self, Stamp};

/// Something that a program asked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Query {
    /// What is at this path? No folder on the way to it is a link: each link is a question of its own.
    /// A relative path starts at the request's folder.
    Path(String),
    /// Is there anything at this path, through any links? It is asked below a folder of the search path that is
    /// missing, so that the folder's appearance affects only the sources that would find a header in it.
    Exists(String),
    /// Which names are in the folder at this absolute path? Hidden files, backups and Rust sources do not count.
    Entries(String),
    /// What is the value of this variable?
    Variable(String),
    /// What did the user choose for this, such as "the toolkit"? The caller puts the answer among the variables.
    Setting(String),
    /// Which GPUs has this machine? It names an nvcc, whose toolkit can tell where the driver's tools are missing.
    Gpus(String),
    /// Where is the program of this name, on `PATH`?
    Program(String),
    /// Which features has this machine's processor?
    Processor,
    /// Which is the request's folder?
    WorkingFolder,
}

/// What a [`Query`] got.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    /// There is no such thing.
    Absent,
    /// A folder. Its entries are questions of their own.
    Folder,
    /// A file with this content.
    File(Digest),
    /// A symbolic link with this target.
    Link(String),
    /// Any other answer, such as a program's path or the hash of a variable's value.
    Text(String),
    /// Something whose content cannot be known, such as a pipe or a file without permission.
    Unreadable,
}

/// A question with its answer.
#[derive(Debug)]
pub struct FileState {
    /// The question.
    pub query: Query,
    /// The answer.
    pub answer: Answer,
    /// Both as they are stored.
    encoded: (String, String),
    stamp: Option<Stamp>,
    /// Whether the file was so new that a further write might not change its stamp.
    is_racy: bool,
}

/// All that one output depends on, besides its arguments and the [`variables`](crate::variables).
#[derive(Clone, Debug, Default)]
pub struct Inputs {
    /// In a fixed order.
    pub states: Vec<Arc<FileState>>,
    /// Why the states are not the whole story, if they are not. The call must then be made again on every build.
    pub uncacheable: Option<String>,
}

/// No path or variable holds it.
const SEPARATOR: char = '\0';
/// A saved answer that equals none.
const UNSURE: &str = "!";

impl Query {
    /// The path that it asks about, if any.
    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::Path(path) | Self::Exists(path) | Self::Entries(path) => Some(path.as_ref()),
            _ => None,
        }
    }

    /// The same question from any folder, for one that was asked in `folder`.
    pub fn started_at(self, folder: &Path) -> Self {
        let absolute = |path: String| match path.starts_with('/') {
            true => path,
            false => files::tidy(&folder.join(path)).to_string_lossy().into_owned(),
        };
        match self {
            Self::Path(path) => Self::Path(absolute(path)),
            Self::Exists(path) => Self::Exists(absolute(path)),
            other => other,
        }
    }

    pub(crate) fn encode(&self) -> String {
        match self {
            Self::Path(path) => format!("p{path}"),
            Self::Exists(path) => format!("e{path}"),
            Self::Entries(path) => format!("n{path}"),
            Self::Variable(name) => format!("v{name}"),
            Self::Setting(name) => format!("s{name}"),
            Self::Gpus(nvcc) => format!("g{nvcc}"),
            Self::Program(name) => format!("x{name}"),
            Self::Processor => "c".to_owned(),
            Self::WorkingFolder => "w".to_owned(),
        }
    }

    pub(crate) fn decode(text: &str) -> Self {
        match text.split_at_checked(1).unwrap_or_default() {
            ("p", path) => Self::Path(path.to_owned()),
            ("e", path) => Self::Exists(path.to_owned()),
            ("n", path) => Self::Entries(path.to_owned()),
            ("s", name) => Self::Setting(name.to_owned()),
            ("g", nvcc) => Self::Gpus(nvcc.to_owned()),
            ("v", name) => Self::Variable(name.to_owned()),
            ("x", name) => Self::Program(name.to_owned()),
            ("c", _) => Self::Processor,
            _ => Self::WorkingFolder,
        }
    }
}

impl Answer {
    fn of_gpus(gpus: &[Arch]) -> Self {
        Self::Text(gpus.iter().map(|gpu| format!("{gpu} ")).collect())
    }

    fn encode(&self) -> String {
        match self {
            Self::Absent => String::new(),
            Self::Folder => "d".to_owned(),
            Self::File(digest) => format!("f{digest}"),
            Self::Link(target) => format!("l{target}"),
            Self::Text(text) => format!("t{text}"),
            Self::Unreadable => "?".to_owned(),
        }
    }
}

impl FileState {
    /// In words, how the answer differs from `old`. Relative paths start at `folder`.
    fn change(&self, old: &str, folder: &Path) -> String {
        let shown = |path: &str| files::tidy(&folder.join(path)).display().to_string();
        match (&self.query, &self.answer) {
            (Query::Path(path) | Query::Entries(path), _) if old == UNSURE => {
                format!("{} was written after the code was built, or meanwhile", shown(path))
            }
            (Query::Path(path), Answer::Absent) => format!("{} is gone", shown(path)),
            (Query::Path(path), _) if old.is_empty() => format!("{} appeared", shown(path)),
            (Query::Path(path), _) => format!("{} changed", shown(path)),
            (Query::Exists(path), _) => format!("{} appeared", shown(path)),
            (Query::Entries(path), _) => format!("a file came or went in {}", shown(path)),
            (Query::Variable(name), _) => format!("the variable {name} changed"),
            (Query::Setting(name), _) => format!("{name} changed"),
            (Query::Gpus(_), _) => "this machine's GPUs changed".to_owned(),
            (Query::Program(name), _) => format!("PATH leads to another {name}"),
            (Query::Processor, _) => "the processor changed".to_owned(),
            (Query::WorkingFolder, _) => "it is built from another folder".to_owned(),
        }
    }
}

impl Inputs {
    fn joined(&self, part: fn(&FileState) -> &str) -> String {
        let mut text = String::new();
        for state in &self.states {
            text.push_str(part(state));
            text.push(SEPARATOR);
        }
        text
    }

    pub(crate) fn queries(&self) -> String {
        self.joined(|state| &state.encoded.0)
    }

    pub(crate) fn answers(&self) -> String {
        self.joined(|state| &state.encoded.1)
    }

    /// A hash of every question and its answer.
    pub fn fingerprint(&self) -> Digest {
        Key::new("inputs").text(&self.queries()).text(&self.answers()).finish()
    }

    /// Whether something was found by a relative path, so that the programs must run in the request's folder.
    pub(crate) fn uses_working_folder(&self) -> bool {
        self.states.iter().any(|state| match &state.query {
            Query::Path(path) => !path.starts_with('/') && state.answer != Answer::Absent,
            query => *query == Query::WorkingFolder,
        })
    }
}

/// Inputs as they are being gathered: a set of the states of one snapshot.
#[derive(Clone, Debug, Default)]
pub(crate) struct Dependencies {
    /// By the index of the state.
    has: Vec<bool>,
    pub(crate) uncacheable: Option<String>,
    /// Absolute paths that a file spells out, and that so lead to the same place on any machine.
    pub(crate) fixed_paths: BTreeSet<String>,
}

impl Dependencies {
    pub(crate) fn add(&mut self, states: &[usize]) {
        for &state in states {
            if state >= self.has.len() {
                self.has.resize(state + 1, false);
            }
            self.has[state] = true;
        }
    }

    /// Notes that there may be others. The first reason is kept.
    pub(crate) fn set_uncacheable(&mut self, reason: String) {
        self.uncacheable.get_or_insert(reason);
    }

    /// For a path that the content of a file gave.
    pub(crate) fn note_fixed(&mut self, path: &str) {
        self.fixed_paths.extend(
            (path.contains('/') && !path.starts_with(|c: char| c.is_ascii_alphanumeric())).then(|| path.to_owned()),
        );
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        for state in 0..other.has.len() {
            if other.has[state] {
                self.add(&[state]);
            }
        }
        self.fixed_paths.extend(other.fixed_paths.iter().cloned());
        self.uncacheable = self.uncacheable.take().or_else(|| other.uncacheable.clone());
    }
}
