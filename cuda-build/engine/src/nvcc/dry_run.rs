//! Reading `nvcc --dryrun`. Its lines are no public interface, so anything unfamiliar is a reason not to use them.

use cuda_build_formats::shell;

/// One program that nvcc would run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Command {
    pub(crate) program: String,
    pub(crate) arguments: Vec<String>,
}

impl Command {
    pub(crate) fn has(&self, option: &str) -> bool {
        self.arguments.iter().any(|argument| argument == option)
    }

    /// The argument after `option`, or what follows it and `=`.
    pub(crate) fn value(&self, option: &str) -> Option<&str> {
        let value = |(at, argument): (usize, &'_ String)| match argument.strip_prefix(option)? {
            "" => self.arguments.get(at + 1).map(String::as_str),
            rest => rest.starts_with('=').then(|| &self.arguments[at][option.len() + 1..]),
        };
        self.arguments.iter().enumerate().rev().find_map(value)
    }

    /// Replaces the argument after `option`.
    pub(crate) fn set(&mut self, option: &str, value: String) {
        let at = self.arguments.iter().rposition(|argument| argument == option);
        if let Some(place) = at.and_then(|at| self.arguments.get_mut(at + 1)) {
            *place = value;
        }
    }

    /// Takes out the first `option` that stands alone, with its value.
    pub(crate) fn remove(&mut self, option: &str) {
        if let Some(at) = self.arguments.iter().position(|argument| argument == option) {
            self.arguments.drain(at..self.arguments.len().min(at + 2));
        }
    }

    pub(crate) fn output(&self) -> &str {
        self.value("-o").unwrap_or_default()
    }

    /// The file that a command of the host compiler compiles. nvcc puts it just before `-o`.
    pub(crate) fn source(&self) -> &str {
        let at = self.arguments.iter().rposition(|argument| argument == "-o");
        at.and_then(|at| self.arguments.get(at.checked_sub(1)?)).map_or("", String::as_str)
    }

    pub(crate) fn name(&self) -> &str {
        self.program.rsplit('/').next().unwrap_or_default()
    }

    pub(crate) fn is_preprocessor(&self) -> bool {
        self.is_host_compiler() && self.has("-E")
    }

    pub(crate) fn is_host_compiler(&self) -> bool {
        self.has("-x") && self.has("-o") && (self.has("-E") || self.has("-c"))
    }
}

#[derive(Debug, Default)]
pub(crate) struct DryRun {
    /// What nvcc adds to the environment of its commands.
    pub(crate) variables: Vec<(String, String)>,
    /// nvcc's own warnings.
    pub(crate) warnings: String,
    pub(crate) commands: Vec<Command>,
}

impl DryRun {
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let mut dry_run = Self::default();
        for line in text.lines().filter(|line| !line.trim().is_empty()) {
            let strange = || format!("a line of `nvcc --dryrun` is not understood: {line:.200}");
            if line.starts_with("nvcc warning") {
                dry_run.warnings.extend([line, "\n"]);
                continue;
            }
            let command = line.strip_prefix("#$ ").ok_or_else(strange)?;
            let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            match command.split_once('=').filter(|(name, _)| is_name(name)) {
                // A setting between commands would hold only for those after it.
                Some(_) if !dry_run.commands.is_empty() => return Err(strange()),
                Some((name, value)) => dry_run.variables.push((name.to_owned(), value.to_owned())),
                None => {
                    let words = shell::split(command, &|name| dry_run.variable(name).map(str::to_owned));
                    let (program, arguments) = words.as_deref().and_then(<[_]>::split_first).ok_or_else(strange)?;
                    dry_run.commands.push(Command { program: program.clone(), arguments: arguments.to_vec() });
                }
            }
        }
        Ok(dry_run)
    }

    /// Where its programs are looked for.
    pub(crate) fn path(&self) -> &str {
        self.variable("PATH").unwrap_or_default()
    }

    fn variable(&self, name: &str) -> Option<&str> {
        self.variables.iter().rfind(|(other, _)| other == name).map(|(_, value)| value.as_str())
    }
}
