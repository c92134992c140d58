//! The small part of the shell's language that nvcc's command lines use.

/// Splits a command line as `sh` would, or gives `None` if `sh` would do more than split it.
///
/// `variable` supplies the values of `$NAME` inside double quotes.
pub fn split(line: &str, variable: &dyn Fn(&str) -> Option<String>) -> Option<Vec<String>> {
    let mut words = Vec::new();
    let mut word: Option<String> = None;
    let mut chars = line.chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            ' ' | '\t' => words.extend(word.take()),
            '\\' => word.get_or_insert_default().push(chars.next()?),
            '\'' | '"' => {
                let word = word.get_or_insert_default();
                loop {
                    match chars.next()? {
                        end if end == c => break,
                        plain if c == '\'' => word.push(plain),
                        '\\' => word.push(chars.next_if(|next| "\\\"$`".contains(*next)).unwrap_or('\\')),
                        '$' => {
                            let name = std::iter::from_fn(|| chars.next_if(|c| c.is_ascii_alphanumeric() || *c == '_'));
                            word.push_str(&variable(&name.collect::<String>())?);
                        }
                        '`' => return None,
                        plain => word.push(plain),
                    }
                }
            }
            _ if "|&;<>()$`*?[{\n".contains(c) || (word.is_none() && "#~".contains(c)) => return None,
            _ => word.get_or_insert_default().push(c),
        }
    }
    words.extend(word);
    Some(words)
}

/// Splits at spaces outside double quotes. Backslashes are left alone, for Windows' paths.
pub fn quoted_words(line: &str) -> Vec<String> {
    let mut quoted = false;
    let boundary = |c: char| {
        quoted ^= c == '"';
        c.is_whitespace() && !quoted
    };
    line.split(boundary).filter(|word| !word.is_empty()).map(|word| word.replace('"', "")).collect()
}

/// `text` as one word for `sh`.
pub fn quote(text: &str) -> String {
    let plain = |c: char| c.is_ascii_alphanumeric() || "-_=+./:@%,".contains(c);
    match !text.is_empty() && text.chars().all(plain) {
        true => text.to_owned(),
        false => format!("'{}'", text.replace('\'', r"'\''")),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn nvcc_lines() {
        let variable = |name: &str| (name == "CICC_PATH").then(|| "/a b".to_owned());
        let words = split(r#""$CICC_PATH/cicc" "/usr"/c++  --id="x y" -D "V=\"\$\n" "" 'a"b'"#, &variable).unwrap();
        assert_eq!(words, ["/a b/cicc", "/usr/c++", "--id=x y", "-D", r#"V="$\n"#, "", "a\"b"]);
        for line in ["a > b", "a; b", "a \"$HOME\"", "a \"`b`\"", "a *.cu", "a \"open", "a #b"] {
            assert_eq!(split(line, &variable), None, "{line}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded::config())]

        #[test]
        fn quoted_words_come_back(words in prop::collection::vec("[ -~é]{0,8}", 0..5)) {
            let line = words.iter().map(|word| quote(word)).collect::<Vec<_>>().join(" ");
            prop_assert_eq!(split(&line, &|_| None), Some(words));
        }

        #[test]
        #[cfg(unix)]
        fn what_is_accepted_is_split_as_sh_splits_it(line in r#"[ab \\'"$#=,-]{0,10}"#) {
            if let Some(words) = split(&line, &|_| None) {
                let script = format!("printf '%s\\n' start {line}");
                let output = std::process::Command::new("sh").args(["-c", &script]).output().unwrap();
                let printed = String::from_utf8(output.stdout).unwrap();
                prop_assert_eq!(printed.lines().skip(1).collect::<Vec<_>>(), words);
            }
        }
    }
}
