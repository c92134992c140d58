//! Our flags for a tool, joined with the user's own. NVIDIA's tools refuse a flag that is given twice.

use crate::failure::{Failure, Result};

/// Whether `flag` is among `arguments`, alone or with its value attached.
pub fn has(arguments: &[String], flag: &str) -> bool {
    let is_short = !flag.starts_with("--");
    let mut rests = arguments.iter().filter_map(|argument| argument.strip_prefix(flag));
    rests.any(|rest| is_short || rest.is_empty() || rest.starts_with('='))
}

/// Removes each use of a long `flag`, and returns the values that it had.
pub fn take(arguments: &mut Vec<String>, flag: &str) -> Vec<String> {
    let (mut values, mut rest) = (Vec::new(), std::mem::take(arguments).into_iter());
    while let Some(argument) = rest.next() {
        match argument.strip_prefix(flag) {
            Some("") => values.extend(rest.next()),
            Some(value) if value.starts_with('=') => values.push(value[1..].to_owned()),
            _ => arguments.push(argument),
        }
    }
    values
}

/// Refuses flags that would put the report or the messages where they cannot be read.
pub fn refuse(arguments: &[String], reserved: &[&str], option: &str) -> Result<()> {
    match reserved.iter().find(|flag| has(arguments, flag)) {
        Some(flag) => Err(Failure::bad_input(format!("{option} cannot pass `{flag}`, which cargo cuda sets itself"))
            .help("leave it out; `--out-dir` chooses where the reports go")),
        None => Ok(()),
    }
}

/// `flag=path`, for a report. Both profilers expand `%` macros there.
pub fn output(flag: &str, path: &std::path::Path) -> String {
    format!("{flag}={}", path.to_string_lossy().replace('%', "%%"))
}
