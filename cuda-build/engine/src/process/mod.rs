//! The programs that the engine starts, and ending them.

pub mod interrupt;

use std::process::Command;
use std::sync::Mutex;

use cuda_build_toolkit::process::{self, Finished};
use cuda_build_toolkit::sync::lock;

use crate::event::Stop;

/// The running children, by process number; `None` once no more may start.
pub(crate) struct Children(Mutex<Option<Vec<u32>>>);

impl Children {
    pub(crate) fn new() -> Self {
        Self(Mutex::new(Some(Vec::new())))
    }

    pub(crate) fn run(&self, command: &mut Command) -> Result<Finished, Stop> {
        let child = match lock(&self.0).as_mut().filter(|_| !interrupt::requested()) {
            Some(running) => process::start(command).inspect(|child| running.push(child.id()))?,
            None => return Err(Stop::Cancelled),
        };
        let id = child.id();
        let finished = process::wait(child, command);
        match lock(&self.0).as_mut() {
            Some(running) => running.retain(|&other| other != id),
            None => return Err(Stop::Cancelled),
        }
        Ok(finished?)
    }

    /// Kills every child with all that it started, and lets no other start.
    pub(crate) fn kill_all(&self) {
        lock(&self.0).take().unwrap_or_default().into_iter().for_each(kill_tree);
    }
}

/// The children stay in our process group so that Ctrl-C reaches them, and so have no group of their own to kill.
#[cfg(unix)]
fn kill_tree(id: u32) {
    // SAFETY: `kill` touches no memory. A stopped process can start no child while its children are listed.
    unsafe { libc::kill(id as libc::pid_t, libc::SIGSTOP) };
    for process in cuda_build_toolkit::files::children("/proc".as_ref()) {
        // The line is "number (name) state parent …".
        let status = std::fs::read_to_string(process.join("stat")).unwrap_or_default();
        let number = |field: Option<&str>| field?.parse::<u32>().ok();
        if number(status.rsplit_once(") ").and_then(|(_, rest)| rest.split(' ').nth(1))) == Some(id) {
            number(status.split(' ').next()).into_iter().for_each(kill_tree);
        }
    }
    // SAFETY: as above.
    unsafe { libc::kill(id as libc::pid_t, libc::SIGKILL) };
}

#[cfg(not(unix))]
fn kill_tree(id: u32) {
    let _ = process::run(Command::new("taskkill").args(["/F", "/T", "/PID", &id.to_string()]));
}
