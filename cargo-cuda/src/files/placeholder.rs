//! Recognising a file that was built with `CUDA_BUILD_SKIP` or `DOCS_RS` set.

use std::path::Path;

use cuda_build::manifest::PLACEHOLDER_MARK;
use cuda_build_formats::programs::Format;
use memchr::memmem;

use super::binary::Binary;
use crate::failure::{Failure, Result};

/// What follows the mark and a space in a placeholder file.
const FILE_TEXT: &[u8] = b"this is not device code. The crate was built with DOCS_RS or CUDA_BUILD_SKIP set.\n";

/// The same, in one that the launcher wrote.
pub const CHECK_TEXT: &str = "`cargo cuda check` wrote this in place of a dependency's device code.";

pub fn is_of_a_check(path: &Path) -> bool {
    let text = format!("{PLACEHOLDER_MARK} {CHECK_TEXT}");
    Binary::open(path).is_ok_and(|file| memmem::find(file.data(), text.as_bytes()).is_some())
}

/// Refuses a file that holds placeholders. One that cannot be read is left to the caller, whose error fits its verb.
pub fn refuse(path: &Path) -> Result<()> {
    match Binary::open(path).ok().and_then(|file| cause(file.data())) {
        Some(variable) => Err(Failure::placeholders(path.display(), variable)),
        None => Ok(()),
    }
}

/// The variable that was set. The mark alone proves nothing, since any program that looks for it holds it too.
fn cause(data: &[u8]) -> Option<&'static str> {
    let mut found = None;
    for at in memmem::find_iter(data, PLACEHOLDER_MARK) {
        let Some(rest) = data[at + PLACEHOLDER_MARK.len()..].strip_prefix(b" ") else { continue };
        let after_package = &rest[rest.iter().take_while(|byte| !matches!(byte, b' ' | 0)).count()..];
        let is_notice = |variable: &&str| {
            after_package.starts_with(format!(" has no device code, because {variable} was set when it").as_bytes())
        };
        if let Some(variable) = Failure::SKIP_VARIABLES.into_iter().find(is_notice) {
            return Some(variable);
        }
        found = found.or(rest.starts_with(FILE_TEXT).then_some(Failure::EITHER_SKIP_VARIABLE));
    }
    // An rlib does not hold the notice, but names it among the libraries to link.
    let is_linked =
        |variable: &&str| memmem::find(data, format!("no_device_code_because_{variable}_was_set").as_bytes()).is_some();
    let variables = Failure::SKIP_VARIABLES.into_iter();
    variables.filter(|_| Format::of(data) == Format::Archive).find(is_linked).or(found)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_that_only_knows_the_mark_is_no_placeholder() {
        let ourselves = std::fs::read(std::env::current_exe().unwrap()).unwrap();
        assert!(memmem::find(&ourselves, PLACEHOLDER_MARK.as_bytes()).is_some());
        assert_eq!(cause(&ourselves), None);
        assert!(cause(&[PLACEHOLDER_MARK.as_bytes(), b" ", FILE_TEXT].concat()).is_some());
    }
}
