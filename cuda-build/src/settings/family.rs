//! The instances that the text given to `instantiate` stands for.

use cuda_build_formats::names::rust::list;
use cuda_build_toolkit::{Error, Result};

const MOST_INSTANCES: usize = 4096;

/// One instance of a kernel template.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Instance {
    /// As C++ writes it, such as `scale<float, 64>`.
    pub(crate) name: String,
    /// The script's text.
    pub(crate) family: String,
}

impl Instance {
    /// The template's name, with its namespaces.
    pub(crate) fn template(&self) -> &str {
        self.name.split('<').next().unwrap_or_default().trim().trim_start_matches("::")
    }
}

/// For messages.
pub(crate) fn as_written(family: &str) -> String {
    format!("instantiate({family:?})")
}

/// Whether `text` could be more than one expression of C++, or hide what follows it.
pub(crate) fn is_more_than_an_expression(text: &str) -> bool {
    text.contains([';', '#', '\\']) || text.contains("//") || text.contains("/*") || text.contains(char::is_control)
}

/// There is at least one.
pub(crate) fn instances(family: &str) -> Result<Vec<Instance>> {
    let wrong = |cause: &str| {
        Error::setting(format!("{} {cause}", as_written(family)))
            .help("write the template with a list in braces for each argument, as in \"scale<{float, double}, 64>\"")
    };
    let text = Vec::from_iter(family.split_whitespace()).join(" ");
    let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_:".contains(c));
    let is_template = text.split_once('<').is_some_and(|(name, _)| is_name(name.trim())) && text.ends_with('>');
    if !is_template || is_more_than_an_expression(&text) {
        return Err(wrong("is not a template with its arguments"));
    }
    let (mut names, mut open) = (Vec::new(), vec![text]);
    while let Some(text) = open.pop() {
        match text.split_once('{') {
            Some((before, rest)) => {
                let (list, after) = list(rest, '}').ok_or_else(|| wrong("has a `{` that is not closed"))?;
                if list.is_empty() {
                    return Err(wrong("has an empty list"));
                }
                open.extend(list.iter().rev().map(|choice| format!("{before}{choice}{after}")));
            }
            None if text.contains('}') => return Err(wrong("has a `}` that closes nothing")),
            None => names.push(text),
        }
        if names.len() > MOST_INSTANCES {
            return Err(wrong(&format!("has more than {MOST_INSTANCES} combinations")));
        }
    }
    Ok(names.into_iter().map(|name| Instance { name, family: family.to_owned() }).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_combination_is_made_in_order() {
        let names = |text: &str| Vec::from_iter(instances(text).unwrap().into_iter().map(|it| it.name)).join(" ");
        assert_eq!(
            names("k<{float,\n double,}, {1, 1 << 2}>"),
            "k<float, 1> k<float, 1 << 2> k<double, 1> k<double, 1 << 2>"
        );
        assert_eq!(names("a::k<{V<int, {2, 4}>, (1 < 2)}>"), "a::k<V<int, 2>> a::k<V<int, 4>> a::k<(1 < 2)>");
        assert_eq!(names("k<>"), "k<>");
        let vast = format!("k<{}>", "{1, 2}".repeat(60));
        for text in ["", "k", "<int>", "k<{}>", "k<{int>", "k<int}>", "k<int>; x<1>", "k<int> // >", &vast] {
            assert!(instances(text).unwrap_err().to_string().contains(&as_written(text)), "{text}");
        }
    }
}
