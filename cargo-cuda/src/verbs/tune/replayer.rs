//! The verb's end of the replaying process, which is started again after a fault or a hang.

use std::io::{BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::Duration;

use super::protocol::{Baseline, Reply, Request};
use super::replay;
use crate::failure::{At, Failure, Result};
use crate::hooks::launches::cupti;
use crate::process;

/// The addresses that a process has taken differ from one to the next.
const STARTS: usize = 5;

pub struct Replayer {
    command: Command,
    running: Option<Running>,
}

struct Running {
    child: Child,
    replies: Receiver<Reply>,
    baseline: Option<Baseline>,
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.try_wait();
    }
}

impl Running {
    fn reply(&self) -> Result<Reply> {
        loop {
            let reply = self.replies.recv_timeout(Duration::from_millis(50));
            process::stop_if_interrupted()?;
            match reply {
                Ok(reply) => return Ok(reply),
                Err(RecvTimeoutError::Disconnected) => return Ok(Reply::Fault("the replay crashed".to_owned())),
                Err(RecvTimeoutError::Timeout) => {}
            }
        }
    }
}

impl Replayer {
    /// It gets ready while the caller compiles.
    pub fn start(folder: &Path, tolerance: Option<f64>) -> Result<Self> {
        let mut command = Command::new(std::env::current_exe().at("find", Path::new("cargo-cuda"))?);
        command.arg(replay::VERB).arg(folder).arg(cupti()?).args(tolerance.map(|it| it.to_string()));
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .env_remove("CUDA_INJECTION64_PATH")
            .env_remove("CUDA_DISABLE_PTX_JIT");
        let mut replayer = Self { command, running: None };
        replayer.running = Some(replayer.spawn()?);
        Ok(replayer)
    }

    fn spawn(&mut self) -> Result<Running> {
        let (mut child, (sender, replies)) = (self.command.spawn().at("run", Path::new("cargo-cuda"))?, channel());
        let mut output = child.stdout.take().map(BufReader::new);
        std::thread::spawn(move || {
            let reply = |line: String| serde_json::from_str(line.split_once(replay::MARK)?.1).ok();
            output.iter_mut().flat_map(|it| process::lines(it)).filter_map(reply).all(|it| sender.send(it).is_ok())
        });
        Ok(Running { child, replies, baseline: None })
    }

    pub fn baseline(&mut self) -> Result<Baseline> {
        for _ in 0..STARTS {
            let mut running = self.running.take().map_or_else(|| self.spawn(), Ok)?;
            let cause = match running.baseline.clone().map_or_else(|| running.reply(), |it| Ok(Reply::Ready(it)))? {
                Reply::Ready(baseline) => {
                    running.baseline = Some(baseline.clone());
                    self.running = Some(running);
                    return Ok(baseline);
                }
                Reply::AddressTaken => continue,
                Reply::Fault(cause) => {
                    format!("{cause}; it may use a texture, or pointers that were not followed")
                }
                Reply::Refused(cause) | Reply::Unavailable(cause) => cause,
                _ => "it hangs, as a kernel does that waits for another stream or the host".to_owned(),
            };
            return Err(Failure::unavailable(format!("the recorded kernel cannot be replayed: {cause}"))
                .help("on another GPU or driver, give `--record`"));
        }
        Err(Failure::unavailable("the program's addresses could not be had for a replay").help("give `--record`"))
    }

    pub fn ask(&mut self, request: &Request) -> Result<Reply> {
        self.baseline()?;
        let Some(mut running) = self.running.take() else { return Ok(Reply::Hung) };
        _ = running.child.stdin.as_mut().map(|input| writeln!(input, "{}", serde_json::json!(request)));
        let reply = running.reply()?;
        self.running = Some(running).filter(|_| !matches!(reply, Reply::Hung | Reply::Fault(_)));
        Ok(reply)
    }
}
