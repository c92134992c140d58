//! Locks that a panic elsewhere does not spoil, and a table of answers worked out once.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

/// Locks `mutex`, whether or not a thread panicked while it held it.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Each key's value is made once. A second thread that wants it meanwhile waits for the first.
pub struct Once<T>(Mutex<HashMap<String, Arc<OnceLock<T>>>>);

impl<T> Default for Once<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone> Once<T> {
    /// The value for `key`. `make` runs only if it is the first to be asked.
    pub fn get(&self, key: &str, make: impl FnOnce() -> T) -> T {
        let cell = Arc::clone(lock(&self.0).entry(key.to_owned()).or_default());
        cell.get_or_init(make).clone()
    }
}
