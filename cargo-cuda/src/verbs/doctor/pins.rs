//! Whether builds find the parts that the project pins.

use cuda_build::Toolkit;
use cuda_build_toolkit::Env;

use super::checks::{Check, Status};
use crate::project::{Part, Pins};
use crate::ui::columns::joined;

/// `None` if no part is pinned.
pub fn check(pins: &Pins, toolkit: &Toolkit, env: &Env) -> Option<Check> {
    let missing: Vec<Part> = pins.missing_from(toolkit, env).collect();
    let help = match missing.iter().all(|part| part.is_add_on()) {
        true => "run `cargo cuda setup`",
        false => "run `cargo cuda setup`, and unset any variable that names another toolkit",
    };
    let (status, detail, help) = match missing.is_empty() {
        true => (Status::Ok, joined(&pins.with, ", "), None),
        false => (Status::Warning, format!("{toolkit} lacks {}", joined(&missing, ", ")), Some(help.to_owned())),
    };
    (!pins.with.is_empty()).then(|| Check { component: "pinned parts".into(), status, detail, help })
}
