//! Running a tool to its end, and reading its output.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::process::{Command, ExitStatus, Output, Stdio};
use std::time::Duration;

use super::supervisor::{Ended, InterruptGroup, Supervisor};
use crate::failure::{Failure, Result};

/// How long a tool may take to end after SIGINT.
const GRACE: Duration = Duration::from_secs(3);

/// Runs `command` with both outputs read by the given functions. An interrupt is an error.
pub fn with_readers<A: Send, B: Send>(
    command: &mut Command,
    stdout: impl FnOnce(&mut dyn BufRead) -> A + Send,
    stderr: impl FnOnce(&mut dyn BufRead) -> B + Send,
) -> Result<(ExitStatus, A, B)> {
    fn read<T>(pipe: Option<impl Read>, reader: impl FnOnce(&mut dyn BufRead) -> T) -> T {
        match pipe {
            Some(pipe) => reader(&mut BufReader::new(pipe)),
            None => reader(&mut std::io::empty()),
        }
    }
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut supervisor = Supervisor::spawn(command, InterruptGroup::with_grace(GRACE))?;
    let pipes = supervisor.take_pipes();
    std::thread::scope(|scope| {
        let readers = (scope.spawn(|| read(pipes.0, stdout)), scope.spawn(|| read(pipes.1, stderr)));
        match (supervisor.wait(None), readers.0.join(), readers.1.join()) {
            (_, Err(panic), _) | (_, _, Err(panic)) => std::panic::resume_unwind(panic),
            (Ok(Ended::Exited(status)), Ok(out), Ok(err)) => Ok((status, out, err)),
            (Err(failure), ..) => Err(failure),
            _ => Err(Failure::interrupted()),
        }
    })
}

/// Each line of `reader` without its line break. Bytes that are not UTF-8 are replaced.
pub fn lines(reader: &mut dyn BufRead) -> impl Iterator<Item = String> + '_ {
    reader
        .split(b'\n')
        .map_while(|line| line.ok())
        .map(|line| String::from_utf8_lossy(&line).trim_end_matches('\r').to_owned())
}

/// Like `Command::output`.
pub fn output(command: &mut Command) -> Result<Output> {
    let all = |reader: &mut dyn BufRead| {
        let mut bytes = Vec::new();
        let _ = reader.read_to_end(&mut bytes);
        bytes
    };
    with_readers(command, all, all).map(|(status, stdout, stderr)| Output { status, stdout, stderr })
}

/// The standard output of a tool that is expected to succeed.
pub fn stdout_of(command: &mut Command) -> Result<String> {
    let output = output(command)?;
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    if output.status.success() {
        return Ok(text(&output.stdout));
    }
    let messages = text(if output.stderr.is_empty() { &output.stdout } else { &output.stderr });
    let program = Path::new(command.get_program()).display();
    Err(Failure::unavailable(format!("{program} failed ({})", output.status)).note(crate::ui::plain(messages.trim())))
}
