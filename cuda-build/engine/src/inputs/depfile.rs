//! Reading the Make rule that `-MD` writes.

/// The prerequisites of the first rule.
///
/// gcc and clang escape spaces, `#` and `$`; nvcc escapes only spaces. `exists` settles what `$$` means.
pub fn prerequisites(text: &str, exists: &dyn Fn(&str) -> bool) -> Vec<String> {
    // No path holds a NUL, so it can stand for an escaped space while the rule is split.
    let joined = text.replace("\r\n", "\n").replace("\\\n", " ").replace("\\ ", "\0").replace("\\#", "#");
    let rule = joined.lines().next().unwrap_or_default();
    let words = rule.split_once(": ").map_or("", |(_, rest)| rest).split(' ').filter(|word| !word.is_empty());
    let path = |word: &str| match word.replace('\0', " ") {
        path if path.contains("$$") && !exists(&path) => path.replace("$$", "$"),
        path => path,
    };
    words.map(path).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn windows_paths_keep_their_colons_and_backslashes() {
        let text = "C:/out.obj : C:\\Program\\ Files\\a.h \\\r\n    D:/b.h\r\n\r\nD:/b.h:\r\n";
        assert_eq!(prerequisites(text, &|_| false), ["C:\\Program Files\\a.h", "D:/b.h"]);
    }

    proptest! {
        #![proptest_config(crate::seeded::config())]

        #[test]
        fn paths_come_back_in_either_dialect(paths in prop::collection::vec("/[a-c #$:,'é]{0,8}h", 1..6), from_gcc: bool) {
            let escape = |path: &String| match path.replace(' ', "\\ ") {
                path if from_gcc => path.replace('#', "\\#").replace('$', "$$"),
                path => path,
            };
            let text = format!("out.o: {}\n", paths.iter().map(escape).collect::<Vec<_>>().join(" \\\n  "));
            let exists = |path: &str| !from_gcc && paths.iter().any(|known| known == path);
            prop_assert_eq!(&prerequisites(&text, &exists), &paths);
        }
    }
}
