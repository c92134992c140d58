//! Permission to run a compiler: Cargo's job tokens, handed to the most urgent waiter first.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use jobserver::{Acquired, Client, HelperThread};

use cuda_build_toolkit::sync::lock;

/// How long a call that could use further tokens waits for each.
const PATIENCE: Duration = Duration::from_millis(30);

/// Higher goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Urgency {
    /// A further thread for a call that is about to start.
    Spare,
    /// The last long step of a chain, with a measure of its size.
    Assemble(u64),
    /// A long step that has others after it.
    Compile(u64),
    /// A short step that others wait for.
    Unblock,
}

#[derive(Default)]
struct State {
    /// Tokens from Cargo. The script's own token makes one more.
    held: Vec<Acquired>,
    requested: usize,
    running: usize,
    waiting: BTreeSet<(Urgency, Reverse<u64>)>,
    arrivals: u64,
}

impl State {
    /// Cargo gets back at once whatever nobody here is waiting for.
    fn give_back(&mut self) {
        self.held.truncate((self.running + self.waiting.len()).saturating_sub(1));
    }
}

pub(super) struct Tokens {
    shared: Arc<(Mutex<State>, Condvar)>,
    /// `None` outside Cargo, where `limit` alone decides.
    helper: Option<HelperThread>,
    pub(super) limit: usize,
}

pub(super) struct Token<'a>(&'a Tokens);

impl Tokens {
    pub(super) fn new(limit: usize) -> Self {
        static CLIENT: OnceLock<Option<Client>> = OnceLock::new();
        // SAFETY: Cargo opened the descriptors that its variables name, and they stay open for the whole process.
        Self::with_client(limit, CLIENT.get_or_init(|| unsafe { Client::from_env() }).clone())
    }

    fn with_client(limit: usize, client: Option<Client>) -> Self {
        let shared = Arc::<(Mutex<State>, Condvar)>::default();
        let receiver = Arc::clone(&shared);
        let receive = move |token: std::io::Result<Acquired>| {
            let mut state = lock(&receiver.0);
            // After an error the request stays counted, so that it is not made again and again.
            if let Ok(token) = token {
                state.requested -= 1;
                state.held.push(token);
                state.give_back();
                receiver.1.notify_all();
            }
        };
        Self { shared, helper: client.and_then(|client| client.into_helper_thread(receive).ok()), limit }
    }

    pub(super) fn acquire(&self, urgency: Urgency) -> Token<'_> {
        loop {
            if let Some(token) = self.wait(urgency, Duration::from_secs(3600)) {
                return token;
            }
        }
    }

    /// Up to `count` tokens that nobody else wants.
    pub(super) fn spare(&self, count: usize) -> Vec<Token<'_>> {
        (0..count.min(self.limit - 1)).map_while(|_| self.wait(Urgency::Spare, PATIENCE)).collect()
    }

    fn wait(&self, urgency: Urgency, patience: Duration) -> Option<Token<'_>> {
        let (mutex, changed) = &*self.shared;
        let mut state = lock(mutex);
        state.arrivals += 1;
        let ticket = (urgency, Reverse(state.arrivals));
        state.waiting.insert(ticket);
        if let Some(helper) = &self.helper {
            while 1 + state.held.len() + state.requested < self.limit.min(state.running + state.waiting.len()) {
                state.requested += 1;
                helper.request_token();
            }
        }
        let must_wait = |state: &mut State| {
            let allowed = if self.helper.is_some() { self.limit.min(1 + state.held.len()) } else { self.limit };
            state.running >= allowed || state.waiting.last() != Some(&ticket)
        };
        let (mut state, waited) =
            changed.wait_timeout_while(state, patience, must_wait).unwrap_or_else(PoisonError::into_inner);
        state.waiting.remove(&ticket);
        state.running += usize::from(!waited.timed_out());
        state.give_back();
        changed.notify_all();
        (!waited.timed_out()).then(|| Token(self))
    }
}

impl Drop for Token<'_> {
    fn drop(&mut self) {
        let mut state = lock(&self.0.shared.0);
        state.running -= 1;
        state.give_back();
        self.0.shared.1.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_most_urgent_waiter_goes_first() {
        let (tokens, order) = (Tokens::with_client(4, Some(Client::new(0).unwrap())), Mutex::new(Vec::new()));
        let urgencies = [Urgency::Assemble(1), Urgency::Unblock, Urgency::Assemble(9), Urgency::Compile(0)];
        std::thread::scope(|scope| {
            let only = tokens.acquire(Urgency::Unblock);
            for urgency in urgencies {
                let (tokens, order) = (&tokens, &order);
                scope.spawn(move || {
                    let _token = tokens.acquire(urgency);
                    lock(order).push(urgency);
                });
            }
            while lock(&tokens.shared.0).waiting.len() < urgencies.len() {
                std::thread::yield_now();
            }
            drop(only);
        });
        assert_eq!(*lock(&order), [Urgency::Unblock, Urgency::Compile(0), Urgency::Assemble(9), Urgency::Assemble(1)]);
    }
}
