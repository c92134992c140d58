//! Reading lists of compiler flags.

/// The value that is part of `flag`: `-std=c++17`, or `-Iinclude` for a name of one letter.
pub fn joined_value<'a>(flag: &'a str, name: &str) -> Option<&'a str> {
    let rest = flag.strip_prefix(name).filter(|rest| !rest.is_empty())?;
    rest.strip_prefix('=').or((name.len() == 2).then_some(rest))
}

/// Every value given to an option with one of these names, joined to it or as the next flag.
pub fn values(flags: &[String], names: &[&str]) -> Vec<String> {
    let value = |(at, flag): (usize, &String)| match names.contains(&flag.as_str()) {
        true => flags.get(at + 1).cloned(),
        false => names.iter().find_map(|name| joined_value(flag, name)).map(str::to_owned),
    };
    flags.iter().enumerate().filter_map(value).collect()
}

/// A host compiler's flags without those for dependency files, with which each probe leaves a file in the package.
pub fn without_depfile_flags(mut host_flags: Vec<String>) -> Vec<String> {
    const WITH_VALUE: [&str; 3] = ["-MF", "-MT", "-MQ"];
    let mut is_value = false;
    host_flags.retain(|flag| {
        let is_dropped = is_value
            || ["-MD", "-MMD", "-MP"].contains(&flag.as_str())
            || WITH_VALUE.iter().any(|name| flag.starts_with(name));
        is_value = !is_value && WITH_VALUE.contains(&flag.as_str());
        !is_dropped
    });
    host_flags
}

/// A program's options: names separated by spaces, each ending in `=` if it takes a value.
pub struct Known(pub &'static str);

impl Known {
    /// The arguments that are neither these options nor their values: operands, and unknown options.
    pub fn others<'a>(&self, arguments: &'a [String]) -> Vec<&'a str> {
        let names: Vec<&str> = self.0.split_whitespace().collect();
        let (mut others, mut arguments) = (Vec::new(), arguments.iter());
        while let Some(argument) = arguments.next() {
            let is_joined =
                |name: &&str| name.strip_suffix('=').and_then(|name| joined_value(argument, name)).is_some();
            let is_known = match names.iter().any(|name| name.strip_suffix('=') == Some(argument)) {
                true => arguments.next().is_some(),
                false => names.contains(&argument.as_str()) || names.iter().any(is_joined),
            };
            if !is_known {
                others.push(argument.as_str());
            }
        }
        others
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::shell;

    #[test]
    fn the_host_compiler_is_asked_for_no_dependency_file() {
        assert_eq!(without_depfile_flags(shell::quoted_words("-MMD -O2 -MF a.d -MTb -MP -DX")), ["-O2", "-DX"]);
    }

    #[test]
    fn values_are_found_in_each_spelling() {
        let flags = shell::quoted_words(r#"-Ia -I "b c" -I=d -isystem e -isystem=f -isystemx"#);
        assert_eq!(values(&flags, &["-I", "-isystem"]), ["a", "b c", "d", "e", "f"]);
        assert_eq!(Known("-I= -isystem=").others(&flags), ["-isystemx"]);
        assert_eq!(Known("-I= -v").others(&shell::quoted_words("-v x -I -y z")), ["x", "z"]);
    }
}
