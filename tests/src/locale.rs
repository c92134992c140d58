//! A locale other than English, on a machine that may have none.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::Run;

const NUMBERS: &str = "LC_NUMERIC\ndecimal_point \",\"\nthousands_sep \".\"\ngrouping 3;3\nEND LC_NUMERIC\n";

/// Makes the locale `de_DE` in `folder`, for `LOCPATH`. It writes numbers as German does, and knows only ASCII.
pub fn german_locale(folder: &Path) {
    let characters: String = (0..128).map(|code| format!("<U{code:04X}> \\x{code:02x}\n")).collect();
    let sources = tempfile::tempdir().unwrap();
    let (charmap, definition) = (sources.path().join("charmap"), sources.path().join("definition"));
    fs::write(&charmap, format!("<code_set_name> ANSI_X3.4-1968\nCHARMAP\n{characters}END CHARMAP\n")).unwrap();
    fs::write(&definition, NUMBERS).unwrap();
    // The exit code tells of the warnings that the other categories are left at their defaults.
    Command::new("localedef").arg("-cf").arg(charmap).arg("-i").arg(definition).arg(folder.join("de_DE")).exits(1);
    Command::new("locale").arg("decimal_point").env("LOCPATH", folder).env("LC_ALL", "de_DE").ok().says(",");
}
