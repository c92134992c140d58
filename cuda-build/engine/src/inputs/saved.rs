//! Questions with the answers that they once got, for a later process to ask again.

use std::path::Path;

use cuda_build_toolkit::arch::Arch;

use super::{Answer, Inputs, Query, SEPARATOR};

/// What something depended on.
#[derive(Clone, Debug, Default)]
pub struct SavedInputs {
    pub(crate) queries: String,
    pub(crate) answers: String,
}

impl SavedInputs {
    /// For something that was chosen by `gpus`, which [`local_gpus`](cuda_build_toolkit::gpu::local_gpus) gave for `nvcc`.
    pub fn of_gpus(nvcc: &Path, gpus: &[Arch]) -> Self {
        let mut saved = Self::default();
        saved.push(&Query::Gpus(nvcc.to_string_lossy().into_owned()).encode(), &Answer::of_gpus(gpus).encode());
        saved
    }

    /// The questions.
    pub fn queries(&self) -> impl Iterator<Item = Query> {
        self.queries.split_terminator(SEPARATOR).map(Query::decode)
    }

    /// Adds those of `other` at the end.
    pub fn extend(&mut self, other: &Self) {
        self.queries.push_str(&other.queries);
        self.answers.push_str(&other.answers);
    }

    /// Each question with its answer, both encoded.
    pub(crate) fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.queries.split_terminator(SEPARATOR).zip(self.answers.split_terminator(SEPARATOR))
    }

    pub(crate) fn push(&mut self, query: &str, answer: &str) {
        for (text, part) in [(&mut self.queries, query), (&mut self.answers, answer)] {
            text.push_str(part);
            text.push(SEPARATOR);
        }
    }

    /// Those that any process can ask again, from any folder. Relative paths started at `folder`.
    pub(crate) fn without_environment(&self, folder: &Path) -> Self {
        let mut rest = Self::default();
        for (query, answer) in self.pairs() {
            // Nearly all are paths into the toolkit and the system.
            if query.starts_with("p/") {
                rest.push(query, answer);
                continue;
            }
            match Query::decode(query) {
                Query::Variable(_) | Query::Program(_) | Query::WorkingFolder => {}
                query => rest.push(&query.started_at(folder).encode(), answer),
            }
        }
        rest
    }
}

impl Inputs {
    /// The questions and today's answers.
    pub fn saved(&self) -> SavedInputs {
        SavedInputs { queries: self.queries(), answers: self.answers() }
    }
}
