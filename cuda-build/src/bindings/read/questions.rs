//! What debug information leaves out, asked of the compiler: the source is compiled again, with a line for each question.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use cuda_build_formats::names::demangle;

use crate::bindings::interface::Bytes;

const DEFAULTS: &str = include_str!("../templates/defaults.h");
const OF_DEVICE: &str = include_str!("../templates/questions.cuh");
const OF_HOST: &str = include_str!("../templates/calls.h");

/// Each has a type or an expression, as the source's language writes it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Question {
    /// Its members, its alignment and its whole name.
    Type(String),
    /// The value of `T()`.
    Default(String),
    /// The type and the value of an expression.
    Constant(String),
    /// Where a call puts a value of this type. `definitions` come before it.
    Passing { definitions: String, ty: String },
    /// Whether this function has C's calling convention.
    Convention(String),
}

impl Question {
    fn line(&self, number: usize, is_wary: bool) -> String {
        match self {
            Self::Type(ty) => format!("template struct cuda_build_ask<{number}, {ty}>;"),
            Self::Default(ty) => format!("template struct cuda_build_ask_default<{number}, {ty}, {is_wary}>;"),
            Self::Constant(value) => format!(
                "struct cuda_build_type_{number} {{ decltype({value}) cb_value; }}; \
                 template struct cuda_build_ask<{number}, cuda_build_type_{number}>; \
                 __device__ auto cuda_build_value_{number} = cuda_build_copy_of({value});"
            ),
            Self::Passing { definitions, ty } => format!("{definitions} CB_PASSING({number}, {ty})"),
            Self::Convention(function) => format!("CB_CONVENTION({number}, {function})"),
        }
    }
}

/// Those of one compilation.
#[derive(Default)]
pub(crate) struct Questions {
    /// Each with its number.
    asked: BTreeMap<Question, usize>,
    /// The numbers of those that the compiler did not accept.
    refused: BTreeSet<usize>,
    /// Once cicc has crashed: the numbers of the defaults that are known to be safe to ask for in full.
    safe: Option<BTreeSet<usize>>,
    /// How many the compiler has seen.
    posed: usize,
    /// The line of the first.
    first_line: usize,
}

impl Questions {
    /// The question's number. `None` if it was refused, or C++ cannot spell it, as for a lambda.
    pub(super) fn ask(&mut self, question: Question) -> Option<usize> {
        if matches!(&question, Question::Type(ty) | Question::Default(ty) if ty.contains(['{', '\n', ';'])) {
            return None;
        }
        let next = self.asked.len();
        Some(*self.asked.entry(question).or_insert(next)).filter(|number| !self.refused.contains(number))
    }

    pub(super) fn is_refused(&self, question: &Question) -> bool {
        self.asked.get(question).is_some_and(|number| self.refused.contains(number))
    }

    /// The text of a source that includes `source` and asks every question, if any is new.
    pub(crate) fn next_source(&mut self, source: &str, is_device: bool) -> Option<String> {
        if std::mem::replace(&mut self.posed, self.asked.len()) == self.asked.len() {
            return None;
        }
        let (space, own, condition) =
            if is_device { ("__device__", OF_DEVICE, "1") } else { ("", OF_HOST, "!defined(__CUDA_ARCH__)") };
        let mut text = format!("#include \"{source}\"\n#if {condition}\n#define CB_SPACE {space}\n{DEFAULTS}{own}");
        self.first_line = text.lines().count() + 1;
        for (number, question) in BTreeMap::from_iter(self.asked.iter().map(|(question, &number)| (number, question))) {
            let is_wary = self.safe.as_ref().is_some_and(|safe| !safe.contains(&number));
            let line = if self.refused.contains(&number) { String::new() } else { question.line(number, is_wary) };
            let _ = writeln!(text, "{line}");
        }
        Some(text + "#endif\n")
    }

    /// Drops the questions whose lines of `file` the compiler's `errors` name, so that the others can be asked again.
    /// Returns whether that is worth a try.
    pub(crate) fn drop_refused(&mut self, file: &str, errors: &str) -> bool {
        let (marks, before) = ([format!("{file}("), format!("{file}:"), "at line ".to_owned()], self.refused.len());
        for rest in marks.iter().flat_map(|mark| errors.split(mark).skip(1)) {
            let line = rest.split(|c: char| !c.is_ascii_digit()).next().and_then(|line| line.parse::<usize>().ok());
            let number = line.and_then(|line| line.checked_sub(self.first_line));
            self.refused.extend(number.filter(|number| *number < self.asked.len()));
        }
        self.ask_again();
        // cicc crashes, and names no line, where it must initialise a union that starts with a bit-field.
        let has_crashed = self.safe.is_none() && errors.contains("initialization of bit-field in union");
        if has_crashed {
            self.safe = Some(BTreeSet::new());
        }
        has_crashed || self.refused.len() > before
    }

    /// Notes that the type of this [`Question::Default`] holds no union that starts with a bit-field.
    pub(super) fn mark_safe(&mut self, number: usize) {
        if self.safe.as_mut().is_some_and(|safe| safe.insert(number)) {
            self.ask_again();
        }
    }

    /// For when the last source was not compiled.
    pub(crate) fn ask_again(&mut self) {
        self.posed = 0;
    }
}

/// The number of the [`Question::Default`] that the variable of this symbol answers.
pub(super) fn default_number(symbol: &str) -> Option<usize> {
    let name =
        Some(symbol).filter(|it| it.contains("cuda_build_ask_default") && it.contains("cb_value")).map(demangle)?;
    name.strip_prefix("cuda_build_ask_default<")?.split_once(',')?.0.parse().ok()
}

/// The value in such a variable. Its first byte says where that starts, unless there is none.
pub(super) fn default_in(variable: &[u8]) -> Option<Bytes> {
    let start = 1 << variable.first()?.checked_sub(1)?.min(31);
    Some(Bytes::new(variable.get(start..).unwrap_or_default()))
}
