//! Reading lists of compiler flags.

use super::env::Env;
use super::shell;

/// The flags that nvcc ends up with: `flags` between those of its two variables.
pub fn with_nvcc_variables(env: &Env, flags: &[String]) -> Vec<String> {
    let of = |name| shell::quoted_words(&env.text(name).unwrap_or_default());
    [of("NVCC_PREPEND_FLAGS"), flags.to_vec(), of("NVCC_APPEND_FLAGS")].concat()
}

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

/// A program's options: names separated by spaces, each ending in `=` if it takes a value.
pub struct Known(pub &'static str);

impl Known {
    /// The arguments that are not options or their values; or else the first option that is not known.
    pub fn operands<'a>(&self, arguments: &'a [String]) -> Result<Vec<&'a str>, &'a str> {
        let mut operands = Vec::new();
        let mut arguments = arguments.iter().map(String::as_str);
        while let Some(argument) = arguments.next() {
            let with_value = || self.0.split_whitespace().filter_map(|name| name.strip_suffix('='));
            if !argument.starts_with('-') {
                operands.push(argument);
            } else if with_value().any(|name| name == argument) {
                arguments.next().ok_or(argument)?;
            } else if !self.0.split_whitespace().any(|name| name == argument)
                && !with_value().any(|name| joined_value(argument, name).is_some())
            {
                return Err(argument);
            }
        }
        Ok(operands)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_found_in_each_spelling() {
        let flags = shell::quoted_words(r#"-Ia -I "b c" -I=d -isystem e -isystem=f -isystemx"#);
        assert_eq!(values(&flags, &["-I", "-isystem"]), ["a", "b c", "d", "e", "f"]);
        assert_eq!(Known("-I= -isystem=").operands(&flags), Err("-isystemx"));
        assert_eq!(Known("-I= -v").operands(&shell::quoted_words("-v x -I -y z")), Ok(vec!["x", "z"]));
    }
}
