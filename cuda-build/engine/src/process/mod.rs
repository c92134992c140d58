//! The programs that the engine starts, and ending them.

pub mod interrupt;

use std::process::Command;
use std::sync::Mutex;

use cuda_build_toolkit::process::{self, Finished, Run, tree};
use cuda_build_toolkit::sync::lock;

use crate::event::Stop;

/// The running children, by process number; `None` once no more may start.
pub(crate) struct Children(Mutex<Option<Vec<u32>>>);

impl Children {
    pub(crate) fn new() -> Self {
        Self(Mutex::new(Some(Vec::new())))
    }

    pub(crate) fn run(&self, command: &mut Command) -> Result<Finished, Stop> {
        Ok(self.measure(command)?.0)
    }

    pub(crate) fn measure(&self, command: &mut Command) -> Result<(Finished, Run), Stop> {
        let child = match lock(&self.0).as_mut().filter(|_| !interrupt::requested()) {
            Some(running) => process::start(command).inspect(|child| running.push(child.id()))?,
            None => return Err(Stop::Cancelled),
        };
        let id = child.id();
        let measured = child.wait();
        match lock(&self.0).as_mut() {
            Some(running) => running.retain(|&other| other != id),
            None => return Err(Stop::Cancelled),
        }
        Ok(measured?)
    }

    /// Kills every child with all that it started, and lets no other start. The children stay in our process group so
    /// that Ctrl-C reaches them, and so have no group of their own to kill.
    pub(crate) fn kill_all(&self) {
        lock(&self.0).take().unwrap_or_default().into_iter().for_each(tree::kill);
    }
}
