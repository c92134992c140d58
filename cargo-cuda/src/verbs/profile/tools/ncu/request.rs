//! The command line that makes ncu collect what is wanted.

use std::collections::BTreeSet;

use super::catalog::Catalog;
use crate::verbs::profile::tools::flags;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kernels {
    /// Exactly these mangled names.
    Symbols(Vec<String>),
    /// At least those whose demangled name fits one of these globs, or all if there is none.
    /// ncu demangles in a way of its own, so the exact match is left to the caller.
    Globs(Vec<String>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Launches {
    /// These launches of each kernel, counted from 1.
    Numbered(BTreeSet<u64>),
    /// For each kernel and each shape of its launches.
    OfEachShape { skip: u32, count: u32 },
    /// Over all the kernels together.
    InAll { skip: u32, count: u32 },
}

#[derive(Debug)]
pub struct Request<'a> {
    pub kernels: Kernels,
    pub launches: Launches,
    /// `range` or `domain@range`.
    pub range: Option<&'a str>,
    /// One of ncu's named sets, collected as well.
    pub set: Option<&'a str>,
    pub lock_clocks: bool,
    /// The user's own flags, which replace ours.
    pub extra: &'a [String],
}

/// Flags with which the user takes over the choice of kernels and launches.
const FILTERS: [&str; 10] = [
    "-k",
    "--kernel-name",
    "--kernel-name-base",
    "--kernel-id",
    "--filter-mode",
    "-c",
    "--launch-count",
    "-s",
    "--launch-skip",
    "--launch-skip-before-match",
];

/// Flags that would send the report or the messages where they cannot be read.
pub const RESERVED: [&str; 7] = ["-o", "--export", "-i", "--import", "--log-file", "--mode", "--quiet"];

impl Request<'_> {
    /// Our own metrics need none of ncu's sections, but a set or the user's flags may.
    pub(super) fn needs_no_sections(&self) -> bool {
        self.set.is_none() && self.extra.is_empty()
    }

    /// Whether the user's flags may hold paths that start at the program's folder.
    pub(super) fn names_folders(&self) -> bool {
        let of_folders = ["--section-folder", "--section-folder-recursive", "--source-folders", "--config-file-path"];
        of_folders.iter().any(|flag| flags::has(self.extra, flag))
    }

    pub(super) fn arguments(&self, catalog: &Catalog) -> Vec<String> {
        let mut ours = vec![
            // ncu's default locks the clocks, which slows everyone who shares the GPU.
            ("--clock-control", if self.lock_clocks { "base" } else { "none" }.to_owned()),
            ("--import-source", "yes".to_owned()),
            ("--target-processes", "all".to_owned()),
            ("--print-kernel-base", "mangled".to_owned()),
        ];
        ours.extend(self.set.map(|set| ("--set", set.to_owned())));
        if !FILTERS.iter().any(|flag| flags::has(self.extra, flag)) {
            ours.extend(self.filters());
        }
        ours.retain(|(flag, _)| !flags::has(self.extra, flag));
        let mut extra = self.extra.to_vec();
        ours.push(("--metrics", [vec![catalog.to_collect()], flags::take(&mut extra, "--metrics")].concat().join(",")));
        ours.extend(self.range.into_iter().flat_map(range_filters).map(|range| ("--nvtx-include", range)));

        let mut arguments: Vec<_> = ours.into_iter().map(|(flag, value)| format!("{flag}={value}")).collect();
        if self.range.is_some() && !flags::has(self.extra, "--nvtx") {
            arguments.push("--nvtx".into());
        }
        arguments.extend(extra);
        arguments
    }

    fn filters(&self) -> Vec<(&'static str, String)> {
        let names = self.kernels.regex();
        let mut filters = vec![("--kernel-name-base", "mangled".to_owned())];
        match &self.launches {
            Launches::Numbered(numbers) => {
                let numbers: Vec<_> = numbers.iter().map(u64::to_string).collect();
                filters.push(("--kernel-id", format!("::regex:{names}:^({})$", numbers.join("|"))));
            }
            Launches::OfEachShape { skip, count } | Launches::InAll { skip, count } => {
                if matches!(self.launches, Launches::OfEachShape { .. }) {
                    filters.push(("--filter-mode", "per-launch-config".into()));
                }
                filters.push(("--kernel-name", format!("regex:{names}")));
                filters.push(("--launch-skip", skip.to_string()));
                filters.push(("--launch-count", count.to_string()));
            }
        }
        filters
    }
}

impl Kernels {
    fn regex(&self) -> String {
        match self {
            Self::Symbols(symbols) => {
                // Any other character stands for itself as `.`; a colon would end the field.
                let plain = |symbol: &String| symbol.replace(|c| !is_identifier(c), ".");
                format!("^({})$", symbols.iter().map(plain).collect::<Vec<_>>().join("|"))
            }
            Self::Globs(globs) => {
                let words: Option<Vec<_>> = globs.iter().map(|glob| word_in_symbol(glob)).collect();
                words.filter(|words| !words.is_empty()).map_or(".".into(), |words| words.join("|"))
            }
        }
    }
}

fn is_identifier(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// The longest piece of a glob that every matching kernel's mangled name must contain. Mangling
/// keeps identifiers, but abbreviates the language's own words.
fn word_in_symbol(glob: &str) -> Option<&str> {
    const ABBREVIATED: &str = "void bool signed unsigned char8_t char16_t char32_t wchar_t short \
        __int128 long __float128 _Float16 double const volatile restrict true false decltype nullptr_t \
        std allocator basic_string anonymous namespace lambda operator unnamed type";
    let words = glob.split(|c| !is_identifier(c));
    let kept = |word: &&str| !word.starts_with(|c: char| c.is_ascii_digit()) && !ABBREVIATED.contains(word);
    words.filter(kept).max_by_key(|word| word.len())
}

/// ncu matches a push/pop range only with a slash after its name, and a start/end range only
/// without one. An `@` may end a domain or be part of the name.
pub(super) fn range_filters(range: &str) -> Vec<String> {
    let escaped = |text: &str| -> String {
        let escape = |c| match c {
            '\\' => r"\\\\".to_owned(),
            '@' | ',' | '[' | ']' | '/' | '*' | '+' => format!("\\{c}"),
            _ => c.to_string(),
        };
        text.chars().map(escape).collect()
    };
    let in_domain = range.split_once('@').filter(|(domain, name)| !domain.is_empty() && !name.is_empty());
    let in_domain = in_domain.map(|(domain, name)| format!("{}@{}", escaped(domain), escaped(name)));
    [escaped(range)].into_iter().chain(in_domain).flat_map(|name| [format!("{name}/"), name]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn arguments(extra: &[&str]) -> Vec<String> {
        let extra: Vec<String> = extra.iter().map(|&flag| flag.into()).collect();
        let kernels = Kernels::Symbols(vec!["_Z1kv".into(), "a$b".into()]);
        let launches = Launches::Numbered([1, 12].into());
        Request { kernels, launches, range: None, set: None, lock_clocks: false, extra: &extra }
            .arguments(&Catalog::default())
    }

    #[test]
    fn the_users_flags_replace_ours() {
        let has = |arguments: &[String], wanted: &str| arguments.iter().any(|given| given == wanted);
        let (clocks, filter) = ("--clock-control=none", "--kernel-id=::regex:^(_Z1kv|a.b)$:^(1|12)$");
        assert!(has(&arguments(&[]), clocks) && has(&arguments(&[]), filter));
        assert!(!has(&arguments(&["--clock-control", "base"]), clocks));
        assert!(!has(&arguments(&["-c5"]), filter));
        assert!(has(&arguments(&["--cache-control=none"]), filter));
    }

    #[test]
    fn the_users_metrics_join_ours() {
        let arguments = arguments(&["--metrics", "a,b", "--metrics=c"]);
        let lists: Vec<_> = arguments.iter().filter(|argument| argument.starts_with("--metrics")).collect();
        assert_eq!(lists, [&format!("--metrics={},a,b,c", Catalog::default().to_collect())]);
    }

    #[test]
    fn a_glob_becomes_a_word_that_mangling_keeps() {
        assert_eq!(word_in_symbol("ops::scale<double, 2>"), Some("scale"));
        assert_eq!(word_in_symbol("gemm_*"), Some("gemm_"));
        assert_eq!(word_in_symbol("*<flo*, 128>"), None);
        assert_eq!(Kernels::Globs(vec!["gemm*".into(), "*".into()]).regex(), ".");
    }

    #[test]
    fn a_range_is_matched_in_every_form() {
        assert_eq!(range_filters("hot_loop"), ["hot_loop/", "hot_loop"]);
        assert_eq!(range_filters("d@a/b"), [r"d\@a\/b/", r"d\@a\/b", r"d@a\/b/", r"d@a\/b"]);
    }
}
