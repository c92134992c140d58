//! Leading ptxas's messages back to the source.

use std::path::Path;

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
        let place = ptx
            .1
            .lines()
            .take(number.parse().ok()?)
            .filter_map(|line| line.trim_start().strip_prefix(".loc"))
            .last()?;
        let mut fields = place.split_whitespace();
        let (index, source_line) = (fields.next()?, fields.next()?);
        let source = ptx
            .1
            .lines()
            .filter_map(|line| line.trim_start().strip_prefix(".file"))
            .find_map(|entry| entry.trim_start().strip_prefix(index)?.strip_prefix(" \"")?.split('"').next())?;
        let (level, text) = message.split_once(':')?;
        Some(format!("{source}:{source_line}: {}:{text}", level.trim()))
    };
    log.lines().map(|line| locate(line).unwrap_or_else(|| line.to_owned()) + "\n").collect()
}
