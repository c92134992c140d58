//! A check, as a line for people.

use super::checks::{Check, Status};
use crate::ui::{self, BAD, GOOD, NOTE, WARN};

pub(super) fn print(check: &Check) {
    let (style, word) = match check.status {
        Status::Ok => (GOOD, "ok"),
        Status::Warning => (WARN, "warning"),
        Status::Error => (BAD, "error"),
    };
    outln!("{style}{word:8}{style:#}{:19}{}", check.component, ui::plain(&check.detail));
    if let Some(help) = &check.help {
        outln!("{:27}{NOTE}help{NOTE:#}: {help}", "");
    }
}
