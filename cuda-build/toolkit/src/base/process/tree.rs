//! Listing, signalling and killing a process's descendants, including those that left its group.
//!
//! Only Linux can list them; elsewhere the lists are empty. Only Unix has process groups.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use crate::files;

/// A process that is stuck in the GPU driver may take this long to die.
const KILL_TIMEOUT: Duration = Duration::from_secs(5);

/// What is sent to a process group.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Signal {
    /// SIGINT.
    Interrupt,
    /// SIGKILL.
    Kill,
}

struct Process {
    id: u32,
    parent: u32,
    group: u32,
}

/// Every process of this machine that has not ended.
fn living() -> Vec<Process> {
    let read = |folder: PathBuf| {
        let id = folder.file_name()?.to_str()?.parse().ok()?;
        let stat = String::from_utf8_lossy(&std::fs::read(folder.join("stat")).ok()?).into_owned();
        // After the program's name come its state, its parent and its group.
        let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
        fields.next().filter(|&state| state != "Z")?;
        Some(Process { id, parent: fields.next()?.parse().ok()?, group: fields.next()?.parse().ok()? })
    };
    files::children("/proc".as_ref()).into_iter().filter_map(read).collect()
}

fn children(parent: u32) -> Vec<u32> {
    living().iter().filter(|process| process.parent == parent).map(|process| process.id).collect()
}

/// The process groups that descendants of `root` have started.
pub fn groups_below(root: u32) -> Vec<u32> {
    let (all, mut parents, mut groups) = (living(), vec![root], Vec::new());
    while let Some(parent) = parents.pop() {
        for child in all.iter().filter(|process| process.parent == parent) {
            parents.push(child.id);
            groups.extend((child.group == child.id).then_some(child.group));
        }
    }
    groups
}

/// Kills a process with all that it started.
pub fn kill(id: u32) {
    // SAFETY: `kill` takes no pointers. A stopped process can start no child while its children are listed.
    #[cfg(unix)]
    unsafe {
        libc::kill(id as libc::pid_t, libc::SIGSTOP);
        children(id).into_iter().for_each(kill);
        libc::kill(id as libc::pid_t, libc::SIGKILL);
    }
    #[cfg(not(unix))]
    let _ = std::process::Command::new("taskkill").args(["/F", "/T", "/PID", &id.to_string()]).output();
}

/// Kills everything below `root`, and waits until it has no child left.
pub fn kill_descendants(root: u32) {
    let started = Instant::now();
    loop {
        let children = children(root);
        if children.is_empty() || started.elapsed() > KILL_TIMEOUT {
            return;
        }
        children.into_iter().for_each(kill);
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Sends `signal` to each member of a process group.
#[cfg_attr(not(unix), allow(unused_variables))]
pub fn signal_group(group: u32, signal: Signal) {
    // SAFETY: `killpg` takes no pointers.
    #[cfg(unix)]
    unsafe {
        libc::killpg(group as libc::pid_t, if signal == Signal::Kill { libc::SIGKILL } else { libc::SIGINT })
    };
}

/// Whether a process group still has a member.
#[cfg_attr(not(unix), allow(unused_variables))]
pub fn group_lives(group: u32) -> bool {
    // SAFETY: signal 0 only asks whether the group exists.
    #[cfg(unix)]
    return unsafe { libc::killpg(group as libc::pid_t, 0) } == 0;
    #[cfg(not(unix))]
    false
}

/// Says whether all that this process starts is killed when it ends, however that comes. Only Windows can do that.
#[cfg_attr(not(windows), allow(unused_variables))]
pub fn set_children_end_with_us(they_do: bool) {
    #[cfg(windows)]
    crate::base::windows::set_children_end_with_us(they_do);
}
