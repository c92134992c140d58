//! The code and the positions in a preprocessed text.

use cuda_build_formats::bytes::find;
use cuda_build_formats::ptx::lines;
use cuda_build_formats::recorded_path::in_ptx;
use cuda_build_toolkit::digest::Key;

use super::{CodeAndLines, Moves};
use crate::inputs::directives::raw_strings;

/// With these, the compiler itself puts a position into the code.
const READS_POSITION: [&str; 3] = ["__builtin_LINE", "__builtin_FILE", "__builtin_source_location"];

/// Whether a file is the toolkit's or the system's. Those do not move, and are too long to take line by line.
fn is_fixed(name: &[u8], toolkit: &str) -> bool {
    name.starts_with(toolkit.as_bytes()) || name.starts_with(b"/usr/")
}

/// The positions are the toolkit's folder and the files' names, a line each, and then the index of the file and the line for each line of code.
pub(super) fn part(text: &[u8], toolkit: &str) -> Option<CodeAndLines> {
    // An empty line in a raw string is part of the code.
    if READS_POSITION.iter().any(|word| find(text, word.as_bytes()).is_some())
        || raw_strings(text).iter().any(|string| find(string, b"\n").is_some())
    {
        return None;
    }
    let (mut code, mut places, mut names) = (Vec::with_capacity(text.len()), String::new(), Vec::<&[u8]>::new());
    let mut rest = text;
    while !rest.is_empty() {
        let section;
        (section, rest) = rest.split_at(find(rest, b"\n# ").map_or(rest.len(), |at| at + 1));
        let quote = find(section, b" \"")?;
        if is_fixed(&section[quote + 2..], toolkit) {
            let (start, rest) = section.split_at(quote + 2);
            code.extend_from_slice(start);
            code.extend_from_slice(rest.strip_prefix(toolkit.as_bytes()).unwrap_or(rest));
            continue;
        }
        let (marker, mut lines) = section.split_at(find(section, b"\n")?);
        let (name, flags) = marker.split_at(marker.iter().rposition(|&byte| byte == b'"')?);
        let name = name.get(quote + 2..)?;
        let mut number: usize = std::str::from_utf8(marker.get(2..quote)?).ok()?.parse().ok()?;
        let file = names.iter().position(|other| *other == name).unwrap_or(names.len());
        names.extend((file == names.len()).then_some(name));
        let heading = format!("\n{file} {} ", find(flags, b"3").is_some());
        while let [b'\n', after @ ..] = lines {
            let line;
            (line, lines) = after.split_at(find(after, b"\n").unwrap_or(after.len()));
            if !line.trim_ascii_end().is_empty() {
                code.extend_from_slice(heading.as_bytes());
                code.extend_from_slice(line);
                places.push_str(&format!("{file} {number} "));
            }
            number += 1;
        }
    }
    let mut positions = Vec::new();
    for name in [toolkit.as_bytes()].into_iter().chain(names) {
        positions.extend_from_slice(in_ptx(name).as_bytes());
        positions.push(b'\n');
    }
    positions.extend_from_slice(places.as_bytes());
    Some(CodeAndLines { code: Key::new("code").bytes(&code).finish(), positions })
}

/// The PTX that cicc would make of the code at `new` positions, from what it made at `old` ones when it ran in `folder`.
pub(super) fn move_ptx(ptx: &[u8], old: &[u8], new: &[u8], folder: &str) -> Option<Vec<u8>> {
    let (toolkit, old) = std::str::from_utf8(old).ok()?.split_once('\n')?;
    let (new_toolkit, new) = std::str::from_utf8(new).ok()?.split_once('\n')?;
    let ((old_names, old), (new_names, new)) = (old.rsplit_once('\n')?, new.rsplit_once('\n')?);
    let recorded = |names: &str| -> Vec<String> {
        names.lines().map(|name| if name.starts_with('/') { name.into() } else { format!("{folder}/{name}") }).collect()
    };
    let (old_names, new_names) = (recorded(old_names), recorded(new_names));
    let mut moves = vec![Moves::default(); old_names.len()];
    let (mut old, mut new) = (old.split_ascii_whitespace(), new.split_ascii_whitespace());
    while let (Some(file), Some(_)) = (old.next(), new.next()) {
        moves.get_mut(file.parse::<usize>().ok()?)?.add(old.next()?.parse().ok()?, new.next()?.parse().ok()?)?;
    }
    if old_names.len() != new_names.len() || !moves.iter().all(Moves::keeps_order) {
        return None;
    }

    let ptx = std::str::from_utf8(ptx).ok()?;
    let mut own_files = vec![None];
    for name in lines::files(ptx)? {
        let own = old_names.iter().position(|other| other == name);
        if own.is_none() && !is_fixed(name.as_bytes(), toolkit) {
            return None;
        }
        own_files.push(own);
    }
    let moved = lines::with_lines(ptx.as_bytes(), &|at| {
        own_files.get(at.file)?.map_or(Some(at.line), |own| moves[own].get(at.line))
    })?;
    let rename = |name: &str| match old_names.iter().position(|other| other == name) {
        Some(own) => Some(new_names[own].clone()),
        None => name.strip_prefix(toolkit).map(|rest| format!("{new_toolkit}{rest}")),
    };
    Some(lines::with_files(&moved, &rename))
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = "# 0 \"a.cu\"\n# 1 \"/cuda/r.h\" 1\nint r;\n# 1 \"a.cu\" 2\nint a;\n  \n int b;\n";

    #[test]
    fn only_empty_lines_and_own_markers_are_not_code() {
        let code = |text: &str| part(text.as_bytes(), "/cuda").map(|parted| parted.code);
        for (old, new, is_same) in [
            ("int a;", "\n\nint a;", true),
            ("  \n", "# 90 \"a.cu\"\n", true),
            ("a.cu", "é/b.cu", true),
            (" int b", "int b", false),
            ("  \n", "# 2 \"a.cu\" 3\n", false),
            ("  \n", "# 1 \"b.h\" 1\n", false),
            ("int r;", "\nint r;", false),
        ] {
            assert_eq!(code(&TEXT.replace(old, new)) == code(TEXT), is_same, "{new}");
        }
        for refused in ["int a = __builtin_LINE();", "auto a = R\"(\n\n)\";"] {
            assert_eq!(code(&TEXT.replace("int a;", refused)), None);
        }
    }
}
