//! Reading a table of Cargo.toml's metadata, with errors that say how to correct it.

use serde_json::{Map, Value};

use crate::failure::{Failure, Result};
use crate::ui;
use crate::ui::suggestions::near_names;

pub fn checked_table<'v>(value: &'v Value, keys: &[&str]) -> Result<&'v Map<String, Value>> {
    let known = format!("the keys are: {}", keys.join(", "));
    let table = value.as_object().ok_or_else(|| Failure::bad_input(format!("{value} is not a table")).note(&known))?;
    let Some(unknown) = table.keys().find(|key| !keys.contains(&key.as_str())) else { return Ok(table) };
    let near = near_names(unknown, keys.iter().map(|&key| key.to_owned()));
    Err(Failure::bad_input(format!("unknown key `{}`", ui::plain(unknown)))
        .note(known)
        .help(format!("did you mean `{}`?", near[0])))
}

pub fn text(table: &Map<String, Value>, key: &str) -> Result<Option<String>> {
    table.get(key).map(|value| value.as_str().map(str::to_owned).ok_or_else(|| wrong_type(key, "a string"))).transpose()
}

/// One string or number, or a list of them.
pub fn words(table: &Map<String, Value>, key: &str) -> Result<Vec<String>> {
    let word = |value: &Value| match value {
        Value::String(text) => Ok(text.clone()),
        Value::Number(number) => Ok(number.to_string()),
        _ => Err(wrong_type(key, "a string, or a list of strings")),
    };
    match table.get(key) {
        Some(Value::Array(values)) => values.iter().map(word).collect(),
        value => value.into_iter().map(word).collect(),
    }
}

pub fn wrong_type(key: &str, expected: &str) -> Failure {
    Failure::bad_input(format!("`{key}` must be {expected}"))
}
