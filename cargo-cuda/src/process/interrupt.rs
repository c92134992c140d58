//! Ctrl-C, SIGTERM and SIGHUP, as a flag that long work checks.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use crate::failure::{Failure, Result};

static INTERRUPTED: OnceLock<Arc<AtomicBool>> = OnceLock::new();

/// From the first call on, Ctrl-C and SIGTERM only set a flag, so that we can end children, report and tidy up.
fn interrupt_flag() -> &'static AtomicBool {
    INTERRUPTED.get_or_init(|| {
        let flag = Arc::new(AtomicBool::new(false));
        #[cfg(unix)]
        let hang_up = Some(signal_hook::consts::SIGHUP);
        #[cfg(not(unix))]
        let hang_up = None;
        for signal in [signal_hook::consts::SIGINT, signal_hook::consts::SIGTERM].into_iter().chain(hang_up) {
            let _ = signal_hook::flag::register(signal, Arc::clone(&flag));
        }
        flag
    })
}

/// Whether the user has asked us to stop. Long loops check this.
pub fn interrupted() -> bool {
    interrupt_flag().load(Ordering::Relaxed)
}

/// From its first call on, an interrupt unwinds through the callers, which lets them tidy up.
pub fn stop_if_interrupted() -> Result<()> {
    if interrupted() { Err(Failure::interrupted()) } else { Ok(()) }
}
