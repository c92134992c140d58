//! What a program and its children asked of the machine, as seen from outside, and whether a record covers it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Component, Path, PathBuf};
use std::process::Command;

use cuda_build_engine::{Answer, Inputs, Query};
use cuda_build_toolkit::files::{children, reset_dir, tidy};
use cuda_tests::{Run, program, repository};

/// One path that a program named.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Access {
    /// The file name of the program.
    pub program: String,
    pub path: PathBuf,
    /// Whether it was opened as a folder, to list it.
    pub is_listing: bool,
}

#[derive(Debug, Default)]
pub struct Trace {
    pub accesses: BTreeSet<Access>,
    pub variables: BTreeSet<String>,
}

impl Trace {
    /// Runs `command`'s program under strace and the getenv logger. Their files go into `scratch`.
    pub fn of(command: &Command, scratch: &Path) -> Self {
        let (logger, log, calls) = (scratch.join("logger.so"), scratch.join("variables"), scratch.join("calls"));
        reset_dir(&calls).unwrap();
        fs::write(&log, "").unwrap();
        if !logger.exists() {
            let source = repository().join("tests/fixtures/getenv_logger.c");
            Command::new("gcc")
                .args(["-shared", "-fPIC", &format!("-DLOG={log:?}"), "-o"])
                .args([&logger, &source])
                .ok();
        }
        let (mut strace, folder) = (Command::new(program("strace")), command.get_current_dir().unwrap());
        strace.env_clear().envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        strace
            .args(["-ff", "-qq", "-xx", "-s4096", "--seccomp-bpf", "-e", "trace=%file", "-o"])
            .arg(calls.join("process"));
        strace.arg("-E").arg(format!("LD_PRELOAD={}", logger.display())).current_dir(folder);
        strace.arg(command.get_program()).args(command.get_args()).ok();

        let variables = fs::read_to_string(log).unwrap().lines().map(String::from).collect();
        let mut trace = Self { variables, ..Self::default() };
        for process in children(&calls) {
            let mut program = String::new();
            for line in fs::read_to_string(process).unwrap().lines() {
                let Some(path) = strings(line).next().filter(|path| !path.is_empty() && !line.starts_with("getcwd("))
                else {
                    continue;
                };
                assert!(!line.starts_with("chdir("), "relative paths would start elsewhere");
                let (path, is_listing) = (folder.join(path), line.contains("O_DIRECTORY"));
                let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
                if line.starts_with("execve(") && is_probe(line) {
                    break;
                }
                trace.accesses.insert(Access { program: program.clone(), path, is_listing });
                if line.starts_with("execve(") && line.ends_with("= 0") {
                    program = name;
                }
            }
        }
        trace
    }
}

/// With `-xx`, strace writes every byte of a string as `\x2f`.
fn strings(line: &str) -> impl Iterator<Item = String> {
    let bytes = |text: &str| text.split("\\x").skip(1).map(|byte| u8::from_str_radix(byte, 16).unwrap()).collect();
    line.split('"').skip(1).step_by(2).map(move |text| String::from_utf8(bytes(text)).unwrap())
}

/// nvcc learns the host compiler's version by preprocessing a file of its own, without any of the call's flags.
fn is_probe(execve: &str) -> bool {
    strings(execve).any(|word| word == "-E") && !strings(execve).any(|word| word.contains("__NVCC__"))
}

/// The paths of a record, made absolute.
pub struct Record {
    pub answers: BTreeMap<PathBuf, Answer>,
    /// Those that are known to lead nowhere, through any links.
    unreachable: BTreeSet<PathBuf>,
}

impl Record {
    /// `path` is the call's `PATH`.
    pub fn new(inputs: &Inputs, folder: &Path, path: &str) -> Self {
        let mut record = Self { answers: BTreeMap::new(), unreachable: BTreeSet::new() };
        for state in &inputs.states {
            match &state.query {
                Query::Path(path) => _ = record.answers.insert(tidy(&folder.join(path)), state.answer.clone()),
                // A compiler looks for a missing folder once, and then never below it.
                Query::Exists(path) => record.unreachable.extend(folder.join(path).ancestors().map(Path::to_owned)),
                Query::Program(name) => record.unreachable.extend(path.split(':').map(|at| Path::new(at).join(name))),
                _ => {}
            }
        }
        record
    }

    /// Whether the record has each link on the way to `path`, and the file or the absence at its end.
    pub fn covers(&self, path: &Path) -> bool {
        if !path.exists() && self.unreachable.contains(path) {
            return true;
        }
        let (mut reached, mut rest) = (PathBuf::new(), path.components());
        while let Some(part) = rest.next() {
            if part == Component::ParentDir {
                reached.pop();
                continue;
            }
            reached.push(part);
            let answer = self.answers.get(&reached);
            match fs::symlink_metadata(&reached) {
                Ok(data) if data.is_dir() => {}
                Ok(data) if data.is_symlink() => {
                    let onward = reached.parent().unwrap().join(reached.read_link().unwrap()).join(rest.as_path());
                    return matches!(answer, Some(Answer::Link(_))) && self.covers(&onward);
                }
                Ok(_) => return matches!(answer, Some(Answer::File(_))),
                Err(_) => return answer == Some(&Answer::Absent),
            }
        }
        true
    }
}
