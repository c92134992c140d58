//! What a script that stands before a compiler depends on, as far as its text shows.

use crate::nvcc::variables;

/// A package manager owns these folders, and its wrappers read only what it installed with them.
const PACKAGED: [&str; 4] = ["/usr/bin/", "/usr/lib/", "/usr/lib64/", "/nix/store/"];
const SHELLS: [&str; 4] = ["sh", "bash", "dash", "ash"];
/// With these commands, the content of a file can steer a shell script.
const READERS: [&str; 13] =
    [".", "source", "eval", "read", "mapfile", "xargs", "cat", "grep", "sed", "awk", "cmp", "find", "ls"];
/// The tests of `[` and `test` that ask about a file.
const FILE_TESTS: [&str; 9] = ["-e", "-f", "-d", "-r", "-s", "-x", "-L", "-nt", "-ot"];
/// A command's name may follow these.
const KEYWORDS: [&str; 9] = ["if", "then", "elif", "else", "while", "until", "do", "!", "{"];

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Wrapper<'a> {
    pub(super) variables: Vec<&'a str>,
    /// The programs that it hands its arguments to, by name or by path.
    pub(super) programs: Vec<&'a str>,
    /// Whether it may read files that are none of its arguments.
    pub(super) reads_files: bool,
}

impl<'a> Wrapper<'a> {
    /// `text` starts with `#!`, and is the content of the file at `path`.
    pub(super) fn parse(path: &str, text: &'a str) -> Self {
        let mut lines = text.lines();
        let is_shell = lines.next().unwrap_or_default().split([' ', '/', '!']).any(|word| SHELLS.contains(&word));
        let (mut programs, mut reads_files) = (Vec::new(), !is_shell);
        for line in lines.filter(|line| is_shell && !line.trim_start().starts_with('#')) {
            reads_files |= line.contains(['`', '<']) || line.replace("$((", "").contains("$(");
            for command in line.split([';', '&', '|', '(', ')']) {
                let words = command.split_whitespace().map(|word| word.trim_matches(['"', '\'']));
                let is_prefix = |word: &&str| KEYWORDS.contains(word) || *word == "exec" || word.contains('=');
                let words: Vec<&str> = words.skip_while(is_prefix).collect();
                let [name, arguments @ ..] = &words[..] else { continue };
                let asks_for_a_file = arguments.iter().any(|word| FILE_TESTS.contains(word));
                reads_files |= READERS.contains(name) || (["[", "[[", "test"].contains(name) && asks_for_a_file);
                let is_next = arguments.iter().any(|word| word.contains("$@")) && !["echo", "printf"].contains(name);
                // A variable may name another wrapper.
                reads_files |= is_next && name.contains('$');
                reads_files |= arguments.iter().any(|word| word.starts_with('@') || word.starts_with("--config"));
                programs.extend((is_next && !name.contains('$')).then_some(*name));
            }
        }
        let is_packaged = PACKAGED.iter().any(|folder| path.starts_with(folder));
        Self { variables: variables::expanded_in(text), programs, reads_files: reads_files && !is_packaged }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrapper_that_reads_a_file_is_told_from_one_that_only_passes_on() {
        for (body, reads_files) in [
            ("exec g++ -I . $EXTRA \"$@\"", false),
            ("# uses $(nothing)\necho \"$@\" >> /log\nLC_ALL=C g++ \"$@\" || exit $((1 + 1))", false),
            ("if [ \"$1\" = -v ]; then g++ \"$@\"; fi", false),
            ("exec g++ $(cat flags) \"$@\"", true),
            ("exec g++ `cat flags` \"$@\"", true),
            ("read more < flags; exec g++ $more \"$@\"", true),
            ("exec g++ @/site/flags \"$@\"", true),
            ("REAL=/site/g++; exec \"$REAL\" \"$@\"", true),
            (". /site/env.sh\nexec g++ \"$@\"", true),
            ("if [ -f /fast ]; then set -- -DFAST; fi; exec g++ \"$@\"", true),
        ] {
            let text = format!("#!/usr/bin/env bash\n{body}\n");
            let wrapper = Wrapper::parse("/opt/bin/g++", &text);
            assert_eq!(wrapper.reads_files, reads_files, "{body}");
            assert!(reads_files || wrapper.programs == ["g++"], "{body}");
            assert!(!Wrapper::parse("/nix/store/a-gcc/bin/g++", &text).reads_files);
        }
        assert!(Wrapper::parse("/opt/bin/g++", "#!/usr/bin/python3\n").reads_files);
    }
}
