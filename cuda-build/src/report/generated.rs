//! Leaving out the host compiler's warnings about code that the user did not write.

use std::path::{Path, PathBuf};

use cuda_build_engine::Message;
use cuda_build_toolkit::files;

use crate::plan::UNAVOIDABLE_WARNINGS;

/// gcc says this of every line marker under `-Wpedantic`, at a place in the user's file.
const LINE_MARKER: &str = "warning: style of line directive is a GCC extension";
const GENERATED_FILES: [&str; 4] = [".cudafe1.", ".fatbin.c", ".reg.c", "link.stub"];

/// `toolkit_headers` are the folders of the toolkit's headers.
pub(crate) fn drop_foreign_warnings(message: &mut Message, toolkit_headers: &[PathBuf]) {
    if !message.stderr.contains(" [-W") && !message.stderr.contains(LINE_MARKER) {
        return;
    }
    // The lines that say where a message comes from stand before it, and its source and notes after it.
    let (mut kept, mut context, mut is_dropped) = (String::new(), String::new(), false);
    let lines = Vec::from_iter(message.stderr.split_inclusive('\n'));
    for (at, &line) in lines.iter().enumerate() {
        let is_source = is_source(&lines, at);
        let is_context = match is_source {
            true => !context.is_empty(),
            false => line.starts_with("In ") || line.trim_end().ends_with(':') || line.contains(":   required "),
        };
        if is_context {
            context.push_str(line);
            continue;
        }
        if !is_source && !line.contains(": note: ") {
            is_dropped = is_foreign(line.trim_end(), toolkit_headers);
        }
        if !is_dropped {
            kept.extend([&context, line]);
        }
        context.clear();
    }
    message.stderr = kept + &context;
}

/// Whether a line quotes or marks source code. Before version 17, clang gives those no margin.
fn is_source(lines: &[&str], at: usize) -> bool {
    let is_caret = |at: usize| lines.get(at).is_some_and(|line| line.trim_matches([' ', '~', '\n']) == "^");
    let line = lines[at];
    let has_margin = line.starts_with(' ') || line.trim_start_matches(|c: char| c.is_ascii_digit()).starts_with(" |");
    let is_fix = is_caret(at.wrapping_sub(1)) && !line.contains(':') && !line.ends_with(" generated.\n");
    has_margin || is_caret(at) || is_caret(at + 1) || is_fix
}

fn is_foreign(line: &str, toolkit_headers: &[PathBuf]) -> bool {
    let (Some((place, _)), Some((_, name))) = (line.split_once(": warning: "), line.rsplit_once(" [-W")) else {
        // clang's count would include those that were dropped.
        return line.contains(LINE_MARKER) || line.ends_with(" warnings generated.") || line == "1 warning generated.";
    };
    let is_toolkits = || toolkit_headers.iter().any(|folder| files::tidy(Path::new(place)).starts_with(folder));
    let name = name.trim_end_matches([']', '=']);
    line.contains(LINE_MARKER)
        || GENERATED_FILES.iter().any(|file| place.contains(file))
        || (UNAVOIDABLE_WARNINGS.split(' ').any(|known| known == name) && is_toolkits())
}
