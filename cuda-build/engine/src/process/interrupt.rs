//! Putting off Ctrl-C until the compilers have ended and their files are gone.

use std::sync::Mutex;
use std::sync::atomic::{AtomicI32, Ordering};

use cuda_build_toolkit::sync::lock;

static SIGNAL: AtomicI32 = AtomicI32::new(0);
/// How many [`Deferred`]s live, and the signals that the first took over.
static HOLDERS: Mutex<(usize, Vec<i32>)> = Mutex::new((0, Vec::new()));

pub(crate) fn requested() -> bool {
    SIGNAL.load(Ordering::Relaxed) != 0
}

/// While one of these lives, a signal that would end the process only stops new steps from starting. Dropping the
/// last delivers the signal.
pub struct Deferred(());

/// Starts to put signals off.
pub fn defer() -> Deferred {
    let mut holders = lock(&HOLDERS);
    if holders.0 == 0 {
        holders.1 = install_handlers();
    }
    holders.0 += 1;
    Deferred(())
}

impl Drop for Deferred {
    fn drop(&mut self) {
        let mut holders = lock(&HOLDERS);
        holders.0 -= 1;
        if holders.0 == 0 {
            restore_handlers(&holders.1);
        }
    }
}

#[cfg(unix)]
fn install_handlers() -> Vec<i32> {
    extern "C" fn record(signal: libc::c_int) {
        SIGNAL.store(signal, Ordering::Relaxed);
    }
    let mut taken = vec![libc::SIGINT, libc::SIGTERM, libc::SIGHUP];
    // SAFETY: the first call only reads into a zeroed `sigaction`; the handler only stores to an atomic.
    taken.retain(|&signal| unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        let is_default =
            libc::sigaction(signal, std::ptr::null(), &mut current) == 0 && current.sa_sigaction == libc::SIG_DFL;
        is_default && libc::signal(signal, record as *const () as libc::sighandler_t) != libc::SIG_ERR
    });
    taken
}

#[cfg(unix)]
fn restore_handlers(signals: &[i32]) {
    // SAFETY: these restore the default action, and take it.
    unsafe {
        for &signal in signals {
            libc::signal(signal, libc::SIG_DFL);
        }
        if requested() {
            libc::raise(SIGNAL.load(Ordering::Relaxed));
        }
    }
}

#[cfg(not(unix))]
fn install_handlers() -> Vec<i32> {
    Vec::new()
}

#[cfg(not(unix))]
fn restore_handlers(_: &[i32]) {}
