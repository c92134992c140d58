//! What gcc and clang say of themselves under `-E -v`.

use cuda_build_formats::shell;

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Verbose {
    /// Where `#include "…"` looks, after the includer's folder.
    pub(crate) search_path: Vec<String>,
    /// How many of those folders `#include <…>` passes over.
    pub(crate) quote_only: usize,
    /// Folders that were asked for but are missing or repeated, and the files that steer the driver.
    pub(crate) other_paths: Vec<String>,
    /// The options as gcc's driver understood them, with those of any wrapper script.
    pub(crate) driver_options: Vec<String>,
    /// The command of the compiler proper, such as cc1plus.
    pub(crate) compiler_proper: Vec<String>,
    /// gcc's driver, as it was called.
    pub(crate) gcc: Option<String>,
    pub(crate) target: String,
    /// What would have been printed without `-v`.
    pub(crate) messages: String,
}

impl Verbose {
    /// `None` if there is no search path in it, or one that holds more than plain folders.
    pub(crate) fn parse(stderr: &str) -> Option<Self> {
        let (head, tail) = stderr.split_once("End of search list.\n")?;
        let (head, lists) = head.split_once("#include \"...\" search starts here:\n")?;
        let mut verbose = Self::default();
        for line in lists.lines() {
            match line.strip_prefix(' ') {
                Some(folder) if folder.ends_with(" (headermap)") || folder.ends_with(" directory)") => return None,
                Some(folder) => verbose.search_path.push(folder.to_owned()),
                None if line == "#include <...> search starts here:" => verbose.quote_only = verbose.search_path.len(),
                None => return None,
            }
        }
        let words = |line: &str| shell::split(line, &|_| None).unwrap_or_else(|| shell::quoted_words(line));
        for line in head.lines() {
            if let Some((_, folder)) = line.strip_prefix("ignoring ").and_then(|rest| rest.split_once(" \"")) {
                verbose.other_paths.push(folder.trim_end_matches('"').to_owned());
            } else if let Some(file) =
                line.strip_prefix("Reading specs from ").or(line.strip_prefix("Configuration file: "))
            {
                verbose.other_paths.push(file.to_owned());
            } else if let Some(folder) = line.strip_prefix("Selected GCC installation: ") {
                // clang takes the C++ library of the newest gcc that is installed.
                let (above, version) = folder.rsplit_once('/').unwrap_or_default();
                for major in version.parse::<u16>().into_iter().flat_map(|own| own..own.saturating_add(8)) {
                    verbose.other_paths.push(format!("{above}/{major}/crtbegin.o"));
                }
            } else if let Some(options) = line.strip_prefix("COLLECT_GCC_OPTIONS=") {
                verbose.driver_options = words(options);
            } else if let Some(gcc) = line.strip_prefix("COLLECT_GCC=") {
                verbose.gcc = Some(gcc.to_owned());
            } else if let Some(target) = line.strip_prefix("Target: ") {
                target.clone_into(&mut verbose.target);
            } else if line.starts_with(' ') && line.contains(" -E ") {
                verbose.compiler_proper = shell::quoted_words(line);
            } else if line.contains(": warning: ") {
                // gcc drops a folder that is a file with this warning alone.
                let file = line.strip_suffix(": not a directory").and_then(|rest| rest.split_once(": warning: "));
                verbose.other_paths.extend(file.map(|(_, file)| file.to_owned()));
                verbose.messages.extend([line, "\n"]);
            }
        }
        for line in tail.lines() {
            if !["COMPILER_PATH=", "LIBRARY_PATH=", "COLLECT_GCC_OPTIONS="].iter().any(|start| line.starts_with(start))
            {
                verbose.messages.extend([line, "\n"]);
            }
        }
        Some(verbose)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// From gcc 12, shortened.
    const GCC: &str = r#"Using built-in specs.
Reading specs from my.specs
COLLECT_GCC=g++
Target: x86_64-linux-gnu
COLLECT_GCC_OPTIONS='-E' '-v' '-I' 'a b' '-include' 'po.h'
 /usr/lib/gcc/x86_64-linux-gnu/12/cc1plus -E -quiet -v -I a b t.cpp
cc1plus: warning: file: not a directory
ignoring nonexistent directory "nope"
ignoring duplicate directory "./inc"
#include "..." search starts here:
 quoted
#include <...> search starts here:
 a b
 /usr/include
End of search list.
t.cpp:1:2: warning: #warning hello [-Wcpp]
COMPILER_PATH=/usr/lib/gcc/x86_64-linux-gnu/12/
"#;

    #[test]
    fn the_search_path_is_told_from_the_messages() {
        let verbose = Verbose::parse(GCC).unwrap();
        assert_eq!(
            (&verbose.search_path[..], verbose.quote_only),
            (&["quoted", "a b", "/usr/include"].map(String::from)[..], 1)
        );
        assert_eq!(verbose.other_paths, ["my.specs", "file", "nope", "./inc"]);
        assert_eq!(verbose.driver_options[3], "a b");
        assert!(verbose.compiler_proper[0].ends_with("/cc1plus"));
        assert_eq!(
            verbose.messages,
            "cc1plus: warning: file: not a directory\nt.cpp:1:2: warning: #warning hello [-Wcpp]\n"
        );
        assert_eq!(Verbose::parse(&GCC.replace(" quoted", " map (headermap)")), None);
    }
}
