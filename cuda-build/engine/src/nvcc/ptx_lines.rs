//! Leading ptxas's messages back to the source.

use std::path::Path;

use cuda_build_formats::ptx::lines::source_of;

/// ptxas names a line of a temporary PTX file in `folder`. With line information, that leads back to the source.
pub(crate) fn with_source_lines(log: String, folder: &Path) -> String {
    if !log.contains(".ptx, line ") {
        return log;
    }
    let mut ptx = (String::new(), String::new());
    let mut locate = |line: &str| {
        let (file, rest) = line.strip_prefix("ptxas ")?.split_once(", line ")?;
        let (number, message) = rest.split_once("; ")?;
        if ptx.0 != file {
            ptx = (file.to_owned(), std::fs::read_to_string(folder.join(file)).ok()?);
        }
        let (source, source_line) = source_of(&ptx.1, number.parse().ok()?)?;
        let (level, text) = message.split_once(':')?;
        Some(format!("{source}:{source_line}: {}:{text}", level.trim()))
    };
    log.lines().map(|line| locate(line).unwrap_or_else(|| line.to_owned()) + "\n").collect()
}
