//! The compilers' messages: each once, with a place that an editor can open.

use std::collections::BTreeSet;
use std::path::Path;

use cuda_build_engine::Message;
use cuda_build_formats::names::{ShortNames, demangle};
use cuda_build_formats::usage::{is_usage_line, split_target};

/// The most lines of compiler warnings that one build prints.
const MOST_LINES: usize = 20;

/// Each message once, in order. A message is a line and the indented lines under it.
pub(crate) fn distinct(messages: &[Message]) -> Vec<String> {
    let (mut distinct, mut seen, mut is_repeat) = (Vec::<String>::new(), BTreeSet::new(), false);
    let texts: Vec<_> = messages.iter().map(Message::text).collect();
    let lines = texts.iter().flat_map(|text| text.lines()).filter(|line| !is_usage_line(line));
    let names = ShortNames::new(lines.flat_map(|line| line.split('\'')).filter_map(symbol_name));
    for text in &texts {
        for line in text.lines().map(|line| split_target(line).0) {
            let is_noise = line.trim().is_empty()
                || line.contains(" detected in the compilation of ")
                || line.starts_with("Remark: The warnings can be")
                || is_usage_line(line);
            match distinct.last_mut() {
                _ if is_noise => {}
                Some(message) if line.starts_with(' ') => message.extend((!is_repeat).then(|| format!("\n{line}"))),
                _ => {
                    let line = readable(line, &names);
                    is_repeat = !seen.insert(line.clone());
                    distinct.extend((!is_repeat).then_some(line));
                }
            }
        }
    }
    distinct
}

/// `a.cu(3): error` becomes `a.cu:3: error`, and quoted symbols are demangled.
fn readable(line: &str, names: &ShortNames) -> String {
    let located = line.match_indices("): ").find_map(|(at, _)| {
        let (file, number) = line[..at].rsplit_once('(')?;
        Some(format!("{file}:{}{}", number.parse::<u32>().ok()?, &line[at + 1..]))
    });
    let name = |part: &str| symbol_name(part).map_or(part.to_owned(), |name| names.get(&name).to_owned());
    located.as_deref().unwrap_or(line).split('\'').map(name).collect::<Vec<_>>().join("'")
}

fn symbol_name(quoted: &str) -> Option<String> {
    (quoted.starts_with("_Z") || quoted.starts_with("__nv_static_")).then(|| demangle(quoted))
}

/// The warnings as they are if they are few. Otherwise their first lines, and where the `full_text` is.
pub(crate) fn shortened(warnings: Vec<String>, full_text: &Path) -> Vec<String> {
    if warnings.iter().map(|warning| warning.lines().count()).sum::<usize>() <= MOST_LINES {
        return warnings;
    }
    // One place often warns once for each instance of a template, with the instance in the text.
    let (mut lines, mut seen) = (Vec::new(), BTreeSet::new());
    for line in warnings.iter().filter_map(|warning| warning.lines().next()) {
        let is_context = line.starts_with("In file included from ") || line.ends_with(':') || line.contains(": note: ");
        let kind = line.split(['"', '\'']).step_by(2).collect::<String>();
        if !is_context && !line.contains(":   required ") && seen.insert(kind) {
            lines.push(line.to_owned());
        }
    }
    let more = match lines.len().saturating_sub(MOST_LINES - 1) {
        0 => String::new(),
        count => format!("and {count} more warnings; "),
    };
    lines.truncate(MOST_LINES - 1);
    lines.push(format!("{more}the compilers' full text is in {}", full_text.display()));
    lines
}

#[cfg(test)]
mod tests {
    use cuda_build_engine::Tool;

    use super::*;

    fn message(text: &str) -> Message {
        Message { tool: Tool::Cicc, arch: None, stdout: String::new(), stderr: text.to_owned() }
    }

    #[test]
    fn each_message_shows_once_with_its_place() {
        let log = "/p (x)/e.cu(1): error: identifier \"zz\" is undefined\n  *p=zz;\n     ^\n\n\
                   1 error detected in the compilation of \"e.cu\".\nptxas fatal   : Unresolved extern function '_Z1fv'\n";
        let expected = [
            "/p (x)/e.cu:1: error: identifier \"zz\" is undefined\n  *p=zz;\n     ^",
            "ptxas fatal   : Unresolved extern function 'f'",
        ];
        assert_eq!(distinct(&[message(log), message(log)]), expected);
    }

    #[test]
    fn many_warnings_fold_by_message_and_place() {
        let warning = |line: usize, name: usize| {
            format!("a.h:{line}: warning #177-D: \"f<{name}>\" is unused\n  int f;\n      ^")
        };
        let same_place: Vec<String> = (0..30).map(|name| warning(1, name)).collect();
        let expected = ["a.h:1: warning #177-D: \"f<0>\" is unused", "the compilers' full text is in all.txt"];
        assert_eq!(shortened(same_place, Path::new("all.txt")), expected);
        let lines = shortened((0..30).map(|line| warning(line, 0)).collect(), Path::new("all.txt"));
        assert_eq!((lines.len(), &lines[19][..]), (20, "and 11 more warnings; the compilers' full text is in all.txt"));
    }
}
