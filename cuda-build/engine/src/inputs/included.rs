//! The headers of a compilation as its preprocessors spelled them, which is what a dependency file lists.

use std::collections::HashSet;

use super::SEPARATOR;
use super::directives::Directive;

/// The headers of every pass, in nvcc's order. It stays text until it is asked for, since few callers ask.
#[derive(Clone, Debug, Default)]
pub struct Included(pub(crate) String);

impl Included {
    pub(crate) fn of(directives: &[Directive]) -> Self {
        let mut text = String::new();
        for directive in directives {
            match directive {
                // clang enters `<built-in>`, which is no file.
                Directive::Enter { path, is_system, .. } if !path.starts_with('<') => {
                    text.push(if *is_system { 's' } else { 'u' });
                    text.push_str(path);
                    text.push(SEPARATOR);
                }
                _ => {}
            }
        }
        Self(text)
    }

    /// Each header once. Without `system`, those that the compiler marked as system headers are left out.
    pub fn paths(&self, system: bool) -> Vec<&str> {
        let (mut paths, mut seen) = (Vec::new(), HashSet::new());
        for entry in self.0.split_terminator(SEPARATOR) {
            match entry.split_at_checked(1) {
                Some((kind, path)) if seen.insert(path) && (system || kind == "u") => paths.push(path),
                _ => {}
            }
        }
        paths
    }
}
