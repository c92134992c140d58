//! Running a program under a profiler, and stopping it so that a report is still written.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io::{BufRead, BufReader, IsTerminal, Read};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use crate::cargo::runner::Launch;
use crate::failure::{At, Failure, Result};
use crate::hooks::nvrtc::NvrtcHook;
use crate::process::supervisor::{Ended, StopPolicy, Supervisor};
use crate::process::tree::{self, Signal};
use crate::ui;

/// How long a program may take to end after SIGINT.
const PROGRAM_GRACE: Duration = Duration::from_secs(3);
/// How long a profiler may then take to write its report.
const REPORT_GRACE: Duration = Duration::from_secs(300);
/// Longer lines of the program's output are passed on in pieces.
const LINE_BYTES: u64 = 1 << 16;

pub struct Program<'a> {
    pub launch: &'a Launch,
    pub args: &'a [OsString],
    pub timeout: Option<Duration>,
    pub workspace: Option<&'a Path>,
    pub nvrtc: Option<NvrtcHook>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RunStatus {
    Finished,
    /// With how, such as "code 7".
    Failed(String),
    TimedOut,
    Interrupted,
}

/// Tells a profiler to stop early.
type Stop<'a> = &'a dyn Fn(&mut Child);

impl Program<'_> {
    /// `profiler`, the flags that `flags` adds, and then the program.
    pub fn under(&self, profiler: &Path, flags: impl FnOnce(&mut Command)) -> Command {
        let mut command = self.launch.command_for(profiler);
        flags(&mut command);
        self.nvrtc.iter().for_each(|hook| hook.apply(&mut command));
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
/// the profiler's own, which is returned. `own_from` gives where that starts in a line.
pub fn run(
    command: &mut Command,
    program: &Program,
    own_from: fn(&str) -> Option<usize>,
    stop: Stop,
) -> Result<(RunStatus, String)> {
    let (reader, writer) = std::io::pipe().at("run", &program.launch.program)?;
    command.stdout(writer.try_clone().at("run", &program.launch.program)?).stderr(writer);
    // A background process group would be stopped for reading the terminal.
    command.stdin(if std::io::stdin().is_terminal() { Stdio::null() } else { Stdio::inherit() });
    #[cfg(unix)]
    let _rewind = Rewind::here();
    let mut supervisor = Supervisor::spawn(command, KeepReport { stop, programs: HashMap::new() })?;
    // The pipe ends only once our own copies of its writing end are closed.
    command.stdout(Stdio::null()).stderr(Stdio::null());

    let (sender, own_lines) = mpsc::channel();
    std::thread::spawn(move || {
        let mut reader = BufReader::new(reader);
        let mut bytes = Vec::new();
        while reader.by_ref().take(LINE_BYTES).read_until(b'\n', &mut bytes).is_ok_and(|length| length > 0) {
            let line = String::from_utf8_lossy(&bytes);
            let line = line.trim_end_matches(['\r', '\n']);
            let (programs, own) = line.split_at(own_from(line).unwrap_or(line.len()));
            if !own.is_empty() {
                drop(sender.send(own.to_owned()))
            }
            if own.is_empty() || !programs.is_empty() {
                ui::err(programs)
            }
            bytes.clear();
        }
    });
    let status = match supervisor.wait(program.timeout)? {
        Ended::Exited(status) if status.success() => RunStatus::Finished,
        Ended::Exited(status) => RunStatus::Failed(status.code().map_or(status.to_string(), describe_exit_code)),
        Ended::TimedOut => RunStatus::TimedOut,
        Ended::Interrupted => RunStatus::Interrupted,
    };
    // A server that the program left behind may hold the pipe open for ever.
    let messages: Vec<_> = std::iter::from_fn(|| own_lines.recv_timeout(Duration::from_secs(1)).ok()).collect();
    Ok((status, messages.join("\n")))
}

/// Stops the program, and gives the profiler time to write its report.
///
/// Both profilers can start the program in a session of its own, which a signal to their group does not reach.
struct KeepReport<'a> {
    stop: Stop<'a>,
    /// The process groups below the profiler, each with the time at which it got SIGINT.
    programs: HashMap<u32, Option<Instant>>,
}

impl KeepReport<'_> {
    fn find_programs(&mut self, profiler: &Child) {
        for group in tree::groups_below(profiler.id()) {
            self.programs.entry(group).or_default();
        }
    }
}

impl StopPolicy for KeepReport<'_> {
    const OWN_GROUP: bool = true;

    fn request_stop(&mut self, profiler: &mut Child) -> Duration {
        ui::status("Stopping", "the program, and writing the report");
        // Once the profiler has exited, its descendants can no longer be found.
        self.find_programs(profiler);
        (self.stop)(profiler);
        REPORT_GRACE
    }

    fn while_stopping(&mut self, profiler: &Child) {
        self.find_programs(profiler);
        self.programs.retain(|&group, interrupted_at| {
            let since = interrupted_at.get_or_insert_with(|| {
                tree::signal_group(group, Signal::Interrupt);
                Instant::now()
            });
            if since.elapsed() > PROGRAM_GRACE {
                tree::signal_group(group, Signal::Kill);
            }
            // The number of a group that has gone may be given to another.
            tree::group_lives(group)
        });
    }

    fn kill_descendants(&mut self, _profiler: &Child, _has_exited: bool) {
        self.programs.keys().for_each(|&group| tree::signal_group(group, Signal::Kill));
    }
}

/// The profilers pass on a program's exit code, and turn a signal into 128 plus its number.
fn describe_exit_code(code: i32) -> String {
    match code {
        129..=192 => format!("signal {}", code - 128),
        _ => format!("code {code}"),
    }
}

/// Puts a standard input that is a file back where it was, so that the next run reads it too.
#[cfg(unix)]
struct Rewind(std::fs::File, u64);

#[cfg(unix)]
impl Rewind {
    fn here() -> std::io::Result<Self> {
        let mut input = std::fs::File::from(std::os::fd::AsFd::as_fd(&std::io::stdin()).try_clone_to_owned()?);
        std::io::Seek::stream_position(&mut input).map(|at| Self(input, at))
    }
}

#[cfg(unix)]
impl Drop for Rewind {
    fn drop(&mut self) {
        let _ = std::io::Seek::seek(&mut self.0, std::io::SeekFrom::Start(self.1));
    }
}
