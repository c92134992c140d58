//! The user's flags for the host compiler, changed where they cannot work on what nvcc generates.

use cuda_build_toolkit::Family;

/// Warnings that nvcc's generated code and the toolkit's headers give, whatever the user wrote.
pub(crate) const UNAVOIDABLE_WARNINGS: &str = "old-style-cast zero-as-null-pointer-constant useless-cast cast-qual \
    redundant-decls undef unused-macros missing-declarations missing-prototypes float-equal effc++ padded \
    reserved-identifier reserved-macro-identifier";

/// `is_generated` says whether the compiler gets nvcc's generated code, and not a C or C++ file.
pub(super) fn adapted(given: Vec<String>, family: Family, is_generated: bool) -> Vec<String> {
    let all_are_errors = given.iter().rfind(|flag| *flag == "-Werror" || *flag == "-Wno-error");
    let all_are_errors = all_are_errors.is_some_and(|flag| flag == "-Werror");
    let mut flags = Vec::new();
    let mut last = Vec::new();
    for flag in given {
        let warning = flag.strip_prefix("-Werror=").or(flag.strip_prefix("-W")).unwrap_or_default();
        let is_pedantic = warning == "pedantic" || flag.trim_start_matches('-').starts_with("pedantic");
        if flag == "-flto" || flag.starts_with("-flto=") || flag == "-ffat-lto-objects" {
            // Each object names its device code alike in assembly, and Rust's linker cannot read gcc's bytecode.
        } else if is_generated && is_pedantic && family == Family::Gnu {
            // gcc warns of each line marker, and has no flag that keeps just that warning from being an error.
            flags.extend((!all_are_errors).then(|| "-Wpedantic".to_owned()));
        } else {
            let is_fatal = all_are_errors || flag.starts_with("-Werror=");
            if is_generated && is_fatal && UNAVOIDABLE_WARNINGS.split(' ').any(|name| name == warning) {
                last.push(format!("-Wno-error={warning}"));
            }
            flags.push(flag);
        }
    }
    // From version 15, clang has the same warning, in several groups. Before that it does not know the name.
    if is_generated && family == Family::Clang && flags.iter().any(|it| it.starts_with("-W") || it.contains("pedantic"))
    {
        last.extend(["-Wno-unknown-warning-option", "-Wno-gnu-line-marker"].map(String::from));
    }
    flags.append(&mut last);
    flags
}
