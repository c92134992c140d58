//! The toolkit's functions on a process's descendants, and those that keep orphans among them. Only Linux adopts orphans.

use std::process::ExitStatus;

pub use cuda_build_toolkit::process::tree::{
    Signal, group_lives, groups_below, kill_descendants, set_children_end_with_us, signal_group,
};

/// From now on, a descendant whose parent dies becomes our child.
pub fn adopt_orphans() {
    // SAFETY: this option takes no pointers.
    #[cfg(target_os = "linux")]
    unsafe {
        libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1)
    };
}

/// Collects children that have ended, and says whether none is left.
pub fn reap_orphans() -> bool {
    #[cfg(target_os = "linux")]
    {
        // SAFETY: a null pointer is allowed, and asks for no status.
        let reap = || unsafe { libc::waitpid(-1, std::ptr::null_mut(), libc::WNOHANG) };
        std::iter::repeat_with(reap).find(|&pid| pid <= 0) == Some(-1)
    }
    #[cfg(not(target_os = "linux"))]
    true
}

/// Lets `command` live through the signals that a terminal or a test runner sends to our group.
#[cfg(target_os = "linux")]
pub fn shield_from_interrupts(command: &mut std::process::Command) {
    // SAFETY: `signal` may be called between fork and exec.
    unsafe {
        std::os::unix::process::CommandExt::pre_exec(command, || {
            for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
                libc::signal(signal, libc::SIG_IGN);
            }
            Ok(())
        })
    };
}

/// The signal that ended a process, or 0.
#[cfg_attr(not(unix), allow(unused_variables))]
pub fn signal_of(status: ExitStatus) -> i32 {
    #[cfg(unix)]
    return std::os::unix::process::ExitStatusExt::signal(&status).unwrap_or(0);
    #[cfg(not(unix))]
    0
}
