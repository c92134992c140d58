//! Running a program under a profiler, and stopping it so that a report is still written.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io::{BufRead, BufReader, IsTerminal, Read};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use crate::cargo::runner::Launch;
use crate::failure::{At, Failure, Result};
use crate::process::{self, Running};
use crate::ui;

/// How long a program may take to end after SIGINT.
const PROGRAM_GRACE: Duration = Duration::from_secs(3);
/// How long a profiler may then take to write its report.
const REPORT_GRACE: Duration = Duration::from_secs(300);
const POLL: Duration = Duration::from_millis(10);
/// Longer lines of the program's output are passed on in pieces.
const LINE_BYTES: u64 = 1 << 16;

pub struct Program<'a> {
    pub launch: &'a Launch,
    pub args: &'a [OsString],
    pub timeout: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    Finished,
    /// With how, such as "code 7".
    Failed(String),
    TimedOut,
    Interrupted,
}

/// How a profiler is told to stop early.
pub enum Stop<'a> {
    /// It takes SIGINT, and ends the program itself.
    Interrupt,
    /// This ends the collection, and the program is left to us.
    With(&'a dyn Fn()),
}

impl Program<'_> {
    /// `profiler`, the flags that `flags` adds, and then the program.
    pub fn under(&self, profiler: &Path, flags: impl FnOnce(&mut Command)) -> Command {
        let mut command = self.launch.surround(profiler);
        flags(&mut command);
        // Tests that run side by side would share the GPU, and spoil each other's times.
        if std::env::var_os("RUST_TEST_THREADS").is_none() {
            command.env("RUST_TEST_THREADS", "1");
        }
        command.args(self.launch.command_line()).args(self.args);
        command
    }
}

pub fn no_driver() -> Failure {
    Failure::unavailable("there is no NVIDIA driver or GPU here, so nothing can be profiled")
        .help("run this where `nvidia-smi` works; a container needs `--gpus all`")
        .help(
            "or profile a copy of the program on such a machine with `--file`, and read its reports here with `--from`",
        )
}

/// Runs `command` to its end. Its output goes to stderr, which keeps stdout for results, but for
/// the lines that `is_own` claims for the profiler: those are returned.
pub fn run(command: &mut Command, program: &Program, is_own: fn(&str) -> bool, stop: Stop) -> Result<(Ending, String)> {
    let (reader, writer) = std::io::pipe().at("run", &program.launch.program)?;
    command.stdout(writer.try_clone().at("run", &program.launch.program)?).stderr(writer);
    // A background process group would be stopped for reading the terminal.
    command.stdin(if std::io::stdin().is_terminal() { Stdio::null() } else { Stdio::inherit() });
    let _rewind = Rewind::here();
    let mut running = Running::spawn(command)?;
    // The pipe ends only once our own copies of its writing end are closed.
    command.stdout(Stdio::null()).stderr(Stdio::null());

    let (sender, own_lines) = mpsc::channel();
    std::thread::spawn(move || {
        let mut reader = BufReader::new(reader);
        let mut bytes = Vec::new();
        while reader.by_ref().take(LINE_BYTES).read_until(b'\n', &mut bytes).is_ok_and(|length| length > 0) {
            let line = String::from_utf8_lossy(&bytes);
            let line = line.trim_end_matches(['\r', '\n']);
            if is_own(line) {
                drop(sender.send(line.to_owned()))
            } else {
                ui::err(line)
            }
            bytes.clear();
        }
    });
    let ending = wait(&mut running, program.timeout, stop);
    // A server that the program left behind may hold the pipe open for ever.
    let said: Vec<_> = std::iter::from_fn(|| own_lines.recv_timeout(Duration::from_secs(1)).ok()).collect();
    Ok((ending, said.join("\n")))
}

fn wait(running: &mut Running, timeout: Option<Duration>, stop: Stop) -> Ending {
    let started = Instant::now();
    let ending = loop {
        match running.child.try_wait() {
            Ok(Some(status)) if status.success() => return Ending::Finished,
            Ok(Some(status)) => return Ending::Failed(status.code().map_or(status.to_string(), exit_words)),
            Err(cause) => return Ending::Failed(cause.to_string()),
            Ok(None) if process::interrupted() => break Ending::Interrupted,
            Ok(None) if timeout.is_some_and(|timeout| started.elapsed() > timeout) => break Ending::TimedOut,
            Ok(None) => std::thread::sleep(POLL),
        }
    };
    ui::status("Stopping", "the program, and writing the report");
    // Both profilers can start the program in a session of its own, out of reach of their group.
    let profiler = running.child.id();
    let mut programs: HashMap<u32, Instant> = HashMap::new();
    let mut others = process::groups_below(profiler);
    match stop {
        Stop::Interrupt => process::signal_group(profiler, false),
        Stop::With(stop) => stop(),
    }
    let asked = Instant::now();
    while matches!(running.child.try_wait(), Ok(None)) && asked.elapsed() < REPORT_GRACE {
        for group in std::mem::take(&mut others).into_iter().chain(process::groups_below(profiler)) {
            let since = programs.entry(group).or_insert_with(|| {
                process::signal_group(group, false);
                Instant::now()
            });
            if since.elapsed() > PROGRAM_GRACE {
                process::signal_group(group, true);
            }
        }
        std::thread::sleep(POLL * 5);
    }
    for group in others.into_iter().chain(programs.into_keys()).chain([profiler]) {
        process::signal_group(group, true);
    }
    ending
}

/// The profilers pass on a program's exit code, and turn a signal into 128 plus its number.
fn exit_words(code: i32) -> String {
    match code {
        129..=192 => format!("signal {}", code - 128),
        _ => format!("code {code}"),
    }
}

/// Puts a standard input that is a file back where it was, so that the next run reads it too.
struct Rewind(Option<(std::fs::File, u64)>);

impl Rewind {
    #[cfg(unix)]
    fn here() -> Self {
        let input = std::os::fd::AsFd::as_fd(&std::io::stdin()).try_clone_to_owned().map(std::fs::File::from);
        Self(input.and_then(|mut file| std::io::Seek::stream_position(&mut file).map(|at| (file, at))).ok())
    }

    #[cfg(not(unix))]
    fn here() -> Self {
        Self(None)
    }
}

impl Drop for Rewind {
    fn drop(&mut self) {
        if let Some((file, at)) = &mut self.0 {
            let _ = std::io::Seek::seek(file, std::io::SeekFrom::Start(*at));
        }
    }
}
