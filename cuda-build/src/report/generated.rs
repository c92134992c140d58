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
    for line in message.stderr.split_inclusive('\n') {
        let is_source = line.trim_start_matches(|c: char| c.is_ascii_digit()).starts_with(' ');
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

fn is_foreign(line: &str, toolkit_headers: &[PathBuf]) -> bool {
    let (Some((place, _)), Some((_, name))) = (line.split_once(": warning: "), line.rsplit_once(" [-W")) else {
        // clang's count would include those that were dropped.
        return line.contains(LINE_MARKER) || line.ends_with(" warnings generated.") || line == "1 warning generated.";
    };
    let is_toolkits = || toolkit_headers.iter().any(|folder| files::tidy(Path::new(place)).starts_with(folder));
    let name = name.trim_end_matches([']', '=']);
    line.contains(LINE_MARKER)
        || name == "gnu-line-marker"
        || GENERATED_FILES.iter().any(|file| place.contains(file))
        || (UNAVOIDABLE_WARNINGS.split(' ').any(|known| known == name) && is_toolkits())
}
