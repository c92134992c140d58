//! The questions about device code.
//!
//! nvcc's DWARF has no alignments and no namespaces, no members for a type that the code only points at, and no entry
//! for a large parameter that is never read.

use std::collections::{BTreeMap, BTreeSet};

use cuda_build_formats::names::demangle;
use cuda_build_formats::ptx::{Ptx, Statement};

use super::dwarf::{Entries, Id};
use super::questions::{Question, Questions, default_in, default_number};
use super::types::Facts;
use crate::bindings::interface::Bytes;
use crate::bindings::names::{self, ANONYMOUS};

const ASK: &str = "cuda_build_ask";

/// Goes through the types of one compilation, takes in the answers that it has, and adds the questions that are left.
pub(super) struct Survey<'a> {
    entries: &'a Entries,
    questions: &'a mut Questions,
    /// By the question's number. The entry is the type's, if it is complete.
    answers: BTreeMap<usize, (Option<Id>, Facts)>,
    pub(super) seen: BTreeSet<Id>,
    pub(super) facts: BTreeMap<Id, Facts>,
    pub(super) enumerators: BTreeMap<String, String>,
    /// The enums that those are of.
    pub(super) enums: BTreeSet<Id>,
    ptx: &'a Ptx<'a>,
}

impl<'a> Survey<'a> {
    pub(super) fn new(entries: &'a Entries, ptx: &'a Ptx<'a>, questions: &'a mut Questions) -> Self {
        let mut answers = BTreeMap::from_iter((0..entries.0.len()).filter_map(|id| answer(entries, id)));
        let default = |variable: &Statement| {
            Some((default_number(&variable.symbol)?, default_in(&ptx.initial_bytes(variable)?)?))
        };
        let mut defaults = BTreeMap::from_iter(ptx.statements.iter().filter(|it| it.is_variable()).filter_map(default));
        // `ask` puts each type's two questions in a row.
        for (number, (id, facts)) in &mut answers {
            facts.default = defaults.remove(&(number + 1));
            if !entries.holds_union_of_bits(*id) {
                questions.mark_safe(number + 1);
            }
        }
        let facts = answers.values().filter_map(|(id, facts)| Some(((*id)?, facts.clone()))).collect();
        let (seen, enumerators, enums) = Default::default();
        Self { entries, questions, answers, seen, facts, enumerators, enums, ptx }
    }

    fn ask(&mut self, ty: &str) -> Option<usize> {
        let ty = ty.replace(ANONYMOUS, "");
        let number = self.questions.ask(Question::Type(ty.clone()));
        self.questions.ask(Question::Default(ty));
        number
    }

    /// The entry of the type that `spelling` gives, once the compiler has answered.
    pub(super) fn find(&mut self, spelling: &str) -> Option<Id> {
        let number = self.ask(spelling)?;
        let id = self.answers.get(&number)?.0;
        self.visit(id, spelling);
        id
    }

    /// The type and the value of an expression, once the compiler has answered.
    pub(super) fn constant(&mut self, expression: &str) -> Option<(Id, Bytes)> {
        let number = self.questions.ask(Question::Constant(expression.to_owned()))?;
        let mut ty = self.entries.members(self.answers.get(&number)?.0?).first()?.ty?;
        if self.entries[ty].tag() == gimli::DW_TAG_reference_type {
            ty = self.entries[ty].ty?;
        }
        self.visit(Some(ty), &format!("cuda_build_bare<decltype({expression})>"));
        let variable = self.ptx.statements.iter().find(|it| it.symbol == format!("cuda_build_value_{number}"))?;
        Some((ty, Bytes::new(&self.ptx.initial_bytes(variable)?)))
    }

    /// Finds the enumerators that a symbol's name has as numbers.
    pub(super) fn visit_name(&mut self, name: &str) {
        for (cast, ty, value) in names::casts(name) {
            let Some(id) = self.find(ty) else { continue };
            self.enums.insert(id);
            self.enumerators.extend(self.entries.enumerator(id, value).map(|name| (cast.to_owned(), name)));
        }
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
        let is_plain = entry.is_cudas_number();
        if !(entry.is_aggregate() || entry.tag() == gimli::DW_TAG_enumeration_type) || is_plain || !self.seen.insert(id)
        {
            return;
        }
        let is_answered = self.facts.contains_key(&id);
        let is_refused = self.questions.is_refused(&Question::Type(spelling.to_owned()));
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
        self.visit_name(&self.facts.get(&id).and_then(|facts| facts.name.clone()).unwrap_or_default());
    }

    fn visit_members(&mut self, id: Id, owner: &str) {
        for member in self.entries.members(id).into_iter().filter(|member| member.bits.is_none()) {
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
    let is_signed = length(1).map(|length| length == 2);
    let facts = Facts { name: Some(name.to_owned()), align: length(0), is_signed, default: None };
    Some((number.parse().ok()?, (members.get(2).and_then(|value| entries.peeled(value.ty, &[])), facts)))
}
