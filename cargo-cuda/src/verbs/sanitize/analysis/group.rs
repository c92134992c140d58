//! The records of one fault, added up.

use crate::nvidia::runtime::Thread;
use crate::verbs::sanitize::sanitizer::{ApiError, Fault, Race, Record};

/// The records of one fault.
#[derive(Debug)]
pub(super) struct Group {
    /// The record of the lowest-numbered thread.
    pub first: Record,
    pub records: u64,
    pub threads: u64,
    /// The total of a race's summing records.
    pub hazards: u64,
    pub leaked_bytes: u64,
    pub details: Vec<String>,
    /// Later calls that failed because of this fault, and how often.
    pub later_errors: Vec<(ApiError, u64)>,
    /// Allocations that could not be freed after it.
    pub later_leaks: u64,
}

impl Group {
    pub fn new(first: Record) -> Self {
        let (details, later_errors) = (Vec::new(), Vec::new());
        Self { first, records: 0, threads: 0, hazards: 0, leaked_bytes: 0, details, later_errors, later_leaks: 0 }
    }

    pub fn add(&mut self, record: Record) {
        match &record.fault {
            Fault::Race(Race { hazards: Some(hazards), .. }) => {
                self.hazards = self.hazards.saturating_add(*hazards);
                return;
            }
            Fault::Leak { bytes, .. } => self.leaked_bytes = self.leaked_bytes.saturating_add(*bytes),
            _ => {}
        }
        self.records += 1;
        if let Some(thread) = thread_of(&record)
            && thread_of(&self.first).is_none_or(|first| thread.rank() < first.rank())
        {
            self.first = record;
        }
    }
}

pub(super) fn threads(record: &Record) -> impl Iterator<Item = Thread> {
    let threads = match &record.fault {
        Fault::Race(race) => race.sides.each_ref().map(|side| side.thread),
        _ => [record.thread, None],
    };
    threads.into_iter().flatten()
}

pub(super) fn thread_of(record: &Record) -> Option<Thread> {
    threads(record).next()
}

pub(super) fn address(record: &Record) -> Option<u64> {
    match &record.fault {
        Fault::Invalid { access, .. } | Fault::Uninitialised(access) => Some(access.address),
        _ => None,
    }
}
