//! Folds a stream of records into a few groups, in bounded memory.

use std::collections::{HashMap, HashSet};
use std::hash::BuildHasher;

use super::explain::{Finding, explain};
use super::frames::{OwnCrates, bare_name, fault_frame};
use super::group::{Group, address, thread_of, threads};
use crate::source::location::Location;
use crate::verbs::sanitize::sanitizer::{Access, ApiError, Fault, Frame, Impact, Problem, Record, Tool};

/// Records of further groups are only counted.
const MAX_GROUPS: usize = 1000;
/// Beyond this many, each record is taken to come from a new thread.
const MAX_THREADS: usize = 1_500_000;
/// The most notices, explanations and kinds of follow-on error that are kept.
const MAX_NOTES: usize = 16;
const MAX_FRAMES: usize = 128;

/// The records of one run, grouped.
#[derive(Debug, Default)]
pub struct Aggregator {
    own: OwnCrates,
    groups: Vec<Group>,
    index: HashMap<Key, usize>,
    threads: HashSet<u64>,
    /// The group whose fault ended the CUDA context.
    cause: Option<usize>,
    last_api: Option<usize>,
    /// The driver's explanations, which wait for the API error that they belong to.
    details: Vec<Record>,
    /// Records that were dropped because there were already `MAX_GROUPS` groups.
    pub(super) omitted: u64,
    /// What the tool said about itself.
    pub(super) notices: Vec<(String, Impact)>,
    pub(super) notice_records: u64,
    /// The records that the tool counts as errors, and that are no faults.
    pub excused: u64,
    pub has_pool: bool,
    /// The first API error that means there is no usable GPU.
    pub(super) no_gpu: Option<ApiError>,
}

/// What makes two records the same fault. It comes out the same from the XML and from the log.
#[derive(Debug, PartialEq, Eq, Hash)]
enum Key {
    Access { space: String, direction: String, problem: Option<Problem>, place: Vec<Place> },
    Race([(Place, bool); 2]),
    Api { call: String, code: u32, place: Vec<Place> },
    Named(String, Vec<Place>),
}

#[derive(Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Place {
    Line(Location),
    Function(String),
}

impl Aggregator {
    pub fn new(own: OwnCrates) -> Self {
        Self { own, ..Self::default() }
    }

    /// Adds the next record of a report.
    pub fn add(&mut self, mut record: Record) {
        shorten(&mut record.device);
        shorten(&mut record.host);
        match (&record.fault, self.cause) {
            (Fault::Notice { .. }, _) => {
                self.notice_records += 1;
                self.add_notice(&record);
            }
            (Fault::ApiDetail(_), _) if self.details.len() < MAX_NOTES => self.details.push(record),
            (Fault::Api(error), _) => self.add_api_error(error.clone(), record),
            (Fault::Leak { .. }, Some(cause)) => self.groups[cause].later_leaks += 1,
            (Fault::Leak { .. }, _) if self.own.is_dependencys_pool(&record.host) => {
                (self.has_pool, self.excused) = (true, self.excused + 1)
            }
            _ => drop(self.add_to_group(record)),
        }
    }

    /// Whether any record so far was a fault.
    pub fn has_faults(&self) -> bool {
        !self.groups.is_empty() || !self.details.is_empty()
    }

    /// Takes from a record of the text log what the XML report lacks.
    pub fn merge_details(&mut self, mut record: Record) {
        self.add_notice(&record);
        let Some(&group) = self.index.get(&self.key(&record)) else { return };
        let first = &mut self.groups[group].first;
        if thread_of(first) == thread_of(&record) && address(first) == address(&record) {
            shorten(&mut record.device);
            (first.fault, first.device) = (record.fault, record.device);
        }
    }

    /// One finding for each group. `tool` is for faults that any tool can report.
    pub(super) fn findings(&mut self, tool: Tool) -> Vec<Finding> {
        for detail in std::mem::take(&mut self.details) {
            self.add_to_group(detail);
        }
        // After the tool has failed, every CUDA call fails too, so those errors are not the program's.
        let tool_failed = self.no_gpu.is_some() || self.notices.iter().any(|&(_, impact)| impact == Impact::Fatal);
        let is_api = |group: &Group| matches!(group.first.fault, Fault::Api(_) | Fault::ApiDetail(_));
        let groups = self.groups.iter().filter(|group| !(tool_failed && is_api(group)));
        groups.map(|group| explain(group, tool, &self.own)).collect()
    }

    fn add_notice(&mut self, record: &Record) {
        if let Fault::Notice { text, impact } = &record.fault
            && !self.notices.iter().any(|(known, its)| its == impact && (known.contains(text) || text.contains(known)))
            && self.notices.iter().filter(|notice| notice.1 == *impact).count() < MAX_NOTES
        {
            self.notices.push((text.clone(), *impact));
        }
    }

    fn add_api_error(&mut self, error: ApiError, record: Record) {
        let details = std::mem::take(&mut self.details);
        if error.means_no_gpu() {
            self.no_gpu.get_or_insert(error);
        } else if error.is_an_answer() {
            self.excused += 1 + details.len() as u64;
        } else if let Some(cause) = self.cause_of(&error, &record) {
            let later = &mut self.groups[cause].later_errors;
            match later.iter().position(|(known, _)| *known == error) {
                Some(known) => later[known].1 += 1,
                None if later.len() < MAX_NOTES => later.push((error, 1)),
                None => later[MAX_NOTES - 1].1 += 1,
            }
        } else {
            self.last_api = self.add_to_group(record);
            if let Some(group) = self.last_api.map(|group| &mut self.groups[group])
                && group.details.is_empty()
            {
                let text = |detail: Record| match detail.fault {
                    Fault::ApiDetail(text) => Some(text),
                    _ => None,
                };
                group.details = details.into_iter().filter_map(text).collect();
            }
        }
    }

    /// The group that `error` merely repeats: the fault that ended the context, or the same
    /// failure as seen by `cudaGetLastError` or by an outer call.
    fn cause_of(&self, error: &ApiError, record: &Record) -> Option<usize> {
        if error.is_sticky() {
            return self.cause;
        }
        let last = &self.groups[self.last_api?].first;
        let Fault::Api(earlier) = &last.fault else { return None };
        let same_caller = || self.host_place(last) == self.host_place(record);
        let repeats = error.call.ends_with("LastError") || (earlier.call != error.call && same_caller());
        self.last_api.filter(|_| earlier.code == error.code && repeats)
    }

    fn add_to_group(&mut self, record: Record) -> Option<usize> {
        let key = self.key(&record);
        let index = match self.index.get(&key) {
            Some(&index) => index,
            None if self.groups.len() == MAX_GROUPS => {
                self.omitted += 1;
                return None;
            }
            None => {
                self.index.insert(key, self.groups.len());
                self.groups.push(Group::new(record.clone()));
                self.groups.len() - 1
            }
        };
        if record.fault.ends_context() {
            self.cause = Some(index);
        }
        let group = &mut self.groups[index];
        for thread in threads(&record) {
            let id = self.threads.hasher().hash_one((index, thread));
            let is_full = self.threads.len() == MAX_THREADS;
            group.threads += u64::from(if is_full { !self.threads.contains(&id) } else { self.threads.insert(id) });
        }
        group.add(record);
        Some(index)
    }

    fn key(&self, record: &Record) -> Key {
        let access = |access: &Access, problem| Key::Access {
            space: access.space.clone(),
            direction: access.direction.clone(),
            problem,
            place: device_place(record),
        };
        match &record.fault {
            Fault::Invalid { access: what, problem, .. } => access(what, Some(problem.clone())),
            Fault::Uninitialised(what) => access(what, None),
            Fault::Race(race) => {
                let mut sides = race.sides.each_ref().map(|side| (place(&side.frame), side.is_write));
                sides.sort();
                Key::Race(sides)
            }
            Fault::Api(error) => {
                Key::Api { call: error.call.clone(), code: error.code, place: self.host_place(record) }
            }
            Fault::Leak { device_heap, .. } => Key::Named(format!("leak {device_heap}"), self.host_place(record)),
            Fault::UninitialisedCopy { .. } => Key::Named("copy".into(), self.host_place(record)),
            Fault::Barrier(text)
            | Fault::Exception(text)
            | Fault::Other(text)
            | Fault::ApiDetail(text)
            | Fault::Notice { text, .. } => Key::Named(text.clone(), device_place(record)),
        }
    }

    fn host_place(&self, record: &Record) -> Vec<Place> {
        self.own.callers(&record.host).iter().map(|caller| place(&caller.frame)).collect()
    }
}

/// The faulting line, and the kernel that reached it.
fn device_place(record: &Record) -> Vec<Place> {
    let line = record.device.get(fault_frame(&record.device).unwrap_or(0)).map(place);
    let kernel = record.device.last().map(|kernel| Place::Function(bare_name(&kernel.function).into()));
    line.into_iter().chain(kernel).collect()
}

fn place(frame: &Frame) -> Place {
    frame.location.clone().map_or_else(|| Place::Function(bare_name(&frame.function).into()), Place::Line)
}

/// Cuts the middle out of a runaway recursion.
fn shorten(stack: &mut Vec<Frame>) {
    if stack.len() > MAX_FRAMES {
        stack.drain(MAX_FRAMES / 2..stack.len() - MAX_FRAMES / 2);
        stack.shrink_to_fit();
    }
}
