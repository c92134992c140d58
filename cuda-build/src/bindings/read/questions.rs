//! What nvcc's DWARF leaves out, asked of the compiler in C++.
//!
//! It has no alignments and no namespaces, no members for a type that the code only points at, and no entry for a
//! large parameter that is never read. So the source is compiled again, with one line for each type.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use cuda_build_formats::names::demangle;

use super::dwarf::{Entries, Id};
use super::types::Facts;

const PRELUDE: &str = include_str!("../templates/questions.cuh");
const ASK: &str = "cuda_build_ask";

/// The types that were asked about, each as an expression in C++.
#[derive(Default)]
pub(crate) struct Questions {
    asked: Vec<String>,
    /// The numbers of those that the compiler did not accept.
    refused: BTreeSet<usize>,
    /// How many the compiler has seen.
    posed: usize,
}

impl Questions {
    /// The text of a source that includes `source` and asks every question, if any is new.
    pub(crate) fn next_source(&mut self, source: &str) -> Option<String> {
        if std::mem::replace(&mut self.posed, self.asked.len()) == self.asked.len() {
            return None;
        }
        let mut text = format!("{PRELUDE}#include \"{source}\"\n");
        for (number, ty) in self.asked.iter().enumerate() {
            let start = if self.refused.contains(&number) { "// " } else { "" };
            let _ = writeln!(text, "{start}template struct {ASK}<{number}, {ty}>;");
        }
        Some(text)
    }

    /// Drops the questions whose lines of `file` the compiler's `errors` name, so that the others can be asked again.
    /// Returns whether there were any.
    pub(crate) fn drop_refused(&mut self, file: &str, errors: &str) -> bool {
        let (first_line, before) = (PRELUDE.lines().count() + 2, self.refused.len());
        let place = format!("{file}(");
        let as_place = errors.split(&place).skip(1).filter_map(|rest| rest.split(')').next());
        let in_trace = errors.split("at line ").skip(1).filter_map(|rest| rest.split_whitespace().next());
        for line in Vec::from_iter(as_place.chain(in_trace)) {
            let number = line.parse::<usize>().ok().and_then(|line| line.checked_sub(first_line));
            self.refused.extend(number.filter(|number| *number < self.asked.len()));
        }
        self.ask_again();
        self.refused.len() > before
    }

    /// For when the last source was not compiled.
    pub(crate) fn ask_again(&mut self) {
        self.posed = 0;
    }
}

/// Goes through the types of one compilation, takes in the answers that it has, and adds the questions that are left.
pub(super) struct Survey<'a> {
    entries: &'a Entries,
    questions: &'a mut Questions,
    /// By the question's number. The entry is the type's, if it is complete.
    answers: BTreeMap<usize, (Option<Id>, Facts)>,
    pub(super) seen: BTreeSet<Id>,
    pub(super) facts: BTreeMap<Id, Facts>,
}

impl<'a> Survey<'a> {
    pub(super) fn new(entries: &'a Entries, questions: &'a mut Questions) -> Self {
        let answers = BTreeMap::from_iter((0..entries.0.len()).filter_map(|id| answer(entries, id)));
        let facts = answers.values().filter_map(|(id, facts)| Some(((*id)?, facts.clone()))).collect();
        Self { entries, questions, answers, seen: BTreeSet::new(), facts }
    }

    /// The question's number. `None` if it was refused, or C++ cannot spell it, as for a lambda.
    fn ask(&mut self, ty: &str) -> Option<usize> {
        if ty.contains(['{', '\n', ';']) {
            return None;
        }
        let asked = &mut self.questions.asked;
        let number = asked.iter().position(|old| old == ty).unwrap_or(asked.len());
        asked.extend((number == asked.len()).then(|| ty.to_owned()));
        Some(number).filter(|number| !self.questions.refused.contains(number))
    }

    /// The entry of the type that `spelling` gives, once the compiler has answered.
    pub(super) fn find(&mut self, spelling: &str) -> Option<Id> {
        let number = self.ask(spelling)?;
        self.answers.get(&number)?.0
    }

    /// `spelling` gives the struct, union or enum that is left of `ty` without its pointers and arrays.
    pub(super) fn visit(&mut self, ty: Option<Id>, spelling: &str) {
        const INDIRECT: [gimli::DwTag; 4] = [
            gimli::DW_TAG_pointer_type,
            gimli::DW_TAG_reference_type,
            gimli::DW_TAG_rvalue_reference_type,
            gimli::DW_TAG_array_type,
        ];
        let Some(id) = self.entries.peeled(ty, &INDIRECT) else { return };
        let (entry, mut spelling) = (&self.entries[id], spelling);
        // Such as `__half`, which is in no namespace and can have only one alignment.
        let is_plain = entry.own_name().is_some_and(|name| name.starts_with("__")) && matches!(entry.size, 1 | 2);
        if !(entry.is_aggregate() || entry.tag() == gimli::DW_TAG_enumeration_type) || is_plain || !self.seen.insert(id)
        {
            return;
        }
        let is_answered = self.facts.contains_key(&id);
        let is_refused = self.questions.refused.iter().any(|&number| self.questions.asked[number] == spelling);
        match if is_answered && !is_refused { None } else { Some(self.ask(spelling)) } {
            None => {}
            Some(Some(number)) => self.facts.extend(self.answers.get(&number).map(|(_, facts)| (id, facts.clone()))),
            // The bare name may mean another type, which does no harm: the answer then has that type's entry.
            Some(None) => {
                spelling = entry.own_name().unwrap_or("{}");
                self.ask(spelling);
            }
        }
        self.visit_members(id, spelling);
    }

    fn visit_members(&mut self, id: Id, owner: &str) {
        for member in self.entries.members(id).into_iter().filter(|member| !member.is_bit_field) {
            match &member.name {
                _ if member.is_transparent() => {
                    self.entries.peeled(member.ty, &[]).into_iter().for_each(|inner| self.visit_members(inner, owner))
                }
                Some(name) if !name.starts_with("__v") => {
                    self.visit(member.ty, &format!("cuda_build_bare<decltype((({owner}*)0)->{name})>"))
                }
                _ => {}
            }
        }
    }
}

/// What the entry says, if it is the function that answers a question.
fn answer(entries: &Entries, id: Id) -> Option<(usize, (Option<Id>, Facts))> {
    let name = demangle(entries[id].symbol.as_ref().filter(|symbol| symbol.contains(ASK))?);
    let (number, name) = name.strip_prefix(ASK)?.strip_prefix('<')?.strip_suffix(">::cb_answer")?.split_once(", ")?;
    let parameter = entries.children(id, gimli::DW_TAG_formal_parameter).first()?.ty;
    let members = entries.members(entries.peeled(parameter, &[gimli::DW_TAG_pointer_type])?);
    let length = |at: usize| {
        let array = members.get(at)?.ty?;
        u64::try_from(entries.children(array, gimli::DW_TAG_subrange_type).first()?.value).ok()
    };
    let facts = Facts { name: Some(name.to_owned()), align: length(0), is_signed: length(1).map(|length| length == 2) };
    Some((number.parse().ok()?, (members.get(2).and_then(|value| entries.peeled(value.ty, &[])), facts)))
}
