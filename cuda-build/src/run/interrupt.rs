//! Putting off Ctrl-C until the compilers have ended and their files are gone.

use std::sync::atomic::{AtomicI32, Ordering};

static SIGNAL: AtomicI32 = AtomicI32::new(0);

pub(crate) fn requested() -> bool {
    SIGNAL.load(Ordering::Relaxed) != 0
}

/// While this lives, a signal that would end the process is only noted. Dropping it delivers the signal.
pub(crate) struct Deferred(#[cfg(unix)] Vec<libc::c_int>);

#[cfg(unix)]
impl Deferred {
    pub(crate) fn new() -> Self {
        extern "C" fn note(signal: libc::c_int) {
            SIGNAL.store(signal, Ordering::Relaxed);
        }
        // SAFETY: the first call only reads into a zeroed `sigaction`; the handler only stores to an atomic.
        let take_over = |signal: &libc::c_int| unsafe {
            let mut current: libc::sigaction = std::mem::zeroed();
            let is_default =
                libc::sigaction(*signal, std::ptr::null(), &mut current) == 0 && current.sa_sigaction == libc::SIG_DFL;
            is_default && libc::signal(*signal, note as *const () as libc::sighandler_t) != libc::SIG_ERR
        };
        Self([libc::SIGINT, libc::SIGTERM, libc::SIGHUP].into_iter().filter(take_over).collect())
    }
}

#[cfg(unix)]
impl Drop for Deferred {
    fn drop(&mut self) {
        // SAFETY: these restore the default action, and take it.
        unsafe {
            for &signal in &self.0 {
                libc::signal(signal, libc::SIG_DFL);
            }
            if requested() {
                libc::raise(SIGNAL.load(Ordering::Relaxed));
            }
        }
    }
}

#[cfg(not(unix))]
impl Deferred {
    pub(crate) fn new() -> Self {
        Self()
    }
}
