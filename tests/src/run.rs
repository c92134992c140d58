//! Running a program and checking what it did.

use std::process::Command;

/// A program that has ended. Each check shows both outputs when it fails.
#[derive(Debug)]
pub struct Ran {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
}

/// Adds checked running to `Command`.
pub trait Run {
    /// Runs to the end.
    fn run(&mut self) -> Ran;

    /// Runs to the end, and checks the exit code.
    #[track_caller]
    fn exits(&mut self, code: i32) -> Ran {
        let ran = self.run();
        assert_eq!(ran.code, Some(code), "\n{}", ran.all());
        ran
    }

    /// Runs to the end, and checks that it succeeded.
    #[track_caller]
    fn ok(&mut self) -> Ran {
        self.exits(0)
    }
}

impl Run for Command {
    fn run(&mut self) -> Ran {
        let output = self.output().unwrap_or_else(|cause| panic!("could not run {self:?}: {cause}"));
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Ran { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }
}

impl Ran {
    /// Both outputs.
    pub fn all(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    /// Checks that either output holds `text`.
    #[track_caller]
    pub fn says(&self, text: &str) -> &Self {
        assert!(self.all().contains(text), "expected `{text}` in:\n{}", self.all());
        self
    }

    /// Checks that neither output holds `text`.
    #[track_caller]
    pub fn never_says(&self, text: &str) -> &Self {
        assert!(!self.all().contains(text), "did not expect `{text}` in:\n{}", self.all());
        self
    }

    /// The JSON messages with this `reason`. Every line of the standard output must be JSON.
    #[track_caller]
    pub fn messages(&self, reason: &str) -> Vec<serde_json::Value> {
        let parse =
            |line| serde_json::from_str::<serde_json::Value>(line).unwrap_or_else(|_| panic!("not JSON: {line}"));
        self.stdout.lines().map(parse).filter(|message| message["reason"] == reason).collect()
    }
}
