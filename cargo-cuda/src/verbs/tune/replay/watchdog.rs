//! Ends the replay when a kernel hangs. Only the driver's calls are timed, since comparing large outputs takes long too.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use cuda_build_toolkit::sync::lock;

/// The driver may have to compile much PTX.
const TO_LOAD: Duration = Duration::from_secs(600);
/// Any other call has hung after this, and so many times the recorded kernel's time.
const TO_RUN: (Duration, u32) = (Duration::from_secs(5), 200);

static LIMIT: Mutex<Duration> = Mutex::new(Duration::from_secs(120));
static DEADLINE: Mutex<Option<Instant>> = Mutex::new(None);

pub fn start(on_hang: fn()) {
    std::thread::spawn(move || {
        while lock(&DEADLINE).is_none_or(|deadline| Instant::now() < deadline) {
            std::thread::sleep(Duration::from_millis(100));
        }
        on_hang();
    });
}

pub fn expect_kernels_of(ns: u64) {
    *lock(&LIMIT) = TO_RUN.0 + Duration::from_nanos(ns) * TO_RUN.1;
}

pub fn watch<T>(function: &str, call: impl FnOnce() -> T) -> T {
    *lock(&DEADLINE) = Some(Instant::now() + if function.starts_with("cuModule") { TO_LOAD } else { *lock(&LIMIT) });
    let result = call();
    *lock(&DEADLINE) = None;
    result
}
