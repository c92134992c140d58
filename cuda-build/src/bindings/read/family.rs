//! The arguments of the instances of `instantiate`'s templates, from their names.

use cuda_build_formats::names::rust::list;

use super::dwarf::Id;
use super::survey::Survey;
use super::types::Types;
use crate::bindings::interface::{Argument, Bytes, Family, Type};
use crate::bindings::names;

/// An argument whose type is yet to be bound. A value has its number.
pub(super) struct Found(Result<&'static str, Id>, Option<i128>);

/// `None` for a kernel of no template in `templates`, and for one with an argument that is no type, number or enumerator.
pub(super) fn arguments(kernel: &str, templates: &[String], survey: &mut Survey<'_>) -> Option<Vec<Found>> {
    let mut path = names::segments(kernel);
    let (name, arguments) = path.pop()?.split_once('<')?;
    path.retain(|namespace| !names::is_hidden_namespace(namespace));
    path.push(name);
    templates.iter().find(|template| **template == path.join("::"))?;
    let found = |text: &&str| {
        let digits = text.trim_end_matches(['u', 'l']);
        let cast = text.strip_prefix('(').and_then(|rest| rest.rsplit_once(')'));
        let (ty, value) = match (*text, digits.parse(), cast.and_then(|(ty, number)| Some((ty, number.parse().ok()?))))
        {
            ("true" | "false", ..) => ("bool", Some(i128::from(*text == "true"))),
            (_, Ok(number), _) => (type_of_suffix(&text[digits.len()..]), Some(number)),
            (_, _, Some((ty, number))) => (ty, Some(number)),
            _ => (*text, None),
        };
        Some(Found(names::scalar(ty).map(Ok).or_else(|| survey.find(ty).map(Err))?, value))
    };
    // All are asked in one round.
    Vec::from_iter(list(arguments, '>')?.0.iter().map(found)).into_iter().collect()
}

fn type_of_suffix(suffix: &str) -> &'static str {
    match (suffix.contains('u'), suffix.contains('l')) {
        (false, false) => "int",
        (true, false) => "unsigned",
        (false, true) => "long",
        (true, true) => "unsigned long",
    }
}

pub(super) fn of(found: Vec<Found>, types: &mut Types<'_>) -> Family {
    let argument = |Found(ty, value): Found| Argument {
        ty: ty.map_or_else(|id| types.of(Some(id), "Argument").0, Type::Scalar),
        value: value.map(|number| Bytes::new(&number.to_le_bytes())),
    };
    Family { path: String::new(), arguments: found.into_iter().map(argument).collect() }
}
