//! How long each step of a source took the last time that it ran, and how much memory. It only guides the scheduler.

use cuda_build_toolkit::arch::Arch;
use cuda_build_toolkit::digest::{Digest, Key};

use crate::event::Tool;
use crate::graph::Cost;
use crate::nvcc::variables;
use crate::request::Request;
use crate::store::entry::text;
use crate::store::{Kind, Store};

#[derive(Clone, Copy, Debug)]
pub(super) struct Measurement {
    pub(super) tool: Tool,
    pub(super) arch: Option<Arch>,
    pub(super) millis: u64,
    pub(super) peak_bytes: u64,
}

#[derive(Clone, Debug, Default)]
pub(super) struct History(Vec<Measurement>);

/// The end of the source's path, so that edits, other flags and other checkouts all find it.
fn key(request: &Request) -> Digest {
    // The step of a split source is one of its groups.
    let is_split = variables::splits_kernels(&request.env).unwrap_or(false);
    let mut key = Key::new(if is_split { "history of groups" } else { "history" });
    for part in request.call.source().unwrap_or(&request.output).iter().rev().take(3) {
        key.bytes(part.as_encoded_bytes());
    }
    key.finish()
}

impl History {
    pub(super) fn read(store: &Store, request: &Request) -> Self {
        let mut history = Self::default();
        for part in store.get(Kind::History, key(request)).unwrap_or_default() {
            let line = text(&part);
            let mut fields = line.split(',');
            let mut parse = || {
                let (tool, arch) = (fields.next()?.parse().ok()?, fields.next()?.parse().ok());
                Some(Measurement {
                    tool,
                    arch,
                    millis: fields.next()?.parse().ok()?,
                    peak_bytes: fields.next()?.parse().ok()?,
                })
            };
            if let Some(measurement) = parse() {
                history.0.push(measurement);
            }
        }
        history
    }

    pub(super) fn write(&self, store: &Store, request: &Request) {
        let mut lines = Vec::new();
        for Measurement { tool, arch, millis, peak_bytes } in &self.0 {
            lines.push(format!("{tool},{},{millis},{peak_bytes}", arch.map(Arch::short_name).unwrap_or_default()));
        }
        store.put(Kind::History, key(request), &lines.iter().map(String::as_bytes).collect::<Vec<_>>());
    }

    pub(super) fn add(&mut self, new: Measurement) {
        match self.0.iter().position(|old| (old.tool, old.arch) == (new.tool, new.arch)) {
            Some(at) => self.0[at] = new,
            None => self.0.push(new),
        }
    }

    /// What was measured for this architecture, or else for another, or else a guess from `millis`.
    pub(super) fn cost(&self, tool: Tool, arch: Option<Arch>, millis: u64) -> Cost {
        let mut cost = Cost::estimate(millis);
        for measured in self.0.iter().filter(|measured| measured.tool == tool) {
            cost = Cost::long(measured.millis, measured.peak_bytes);
            if measured.arch == arch {
                break;
            }
        }
        cost
    }

    /// The longest chain of its steps, or else `millis`.
    pub(super) fn chain_millis(&self, millis: u64) -> u64 {
        let time = |tool| self.cost(tool, None, 0).millis;
        Some(u64::max(time(Tool::Cicc) + time(Tool::Ptxas), time(Tool::Nvcc)))
            .filter(|&known| known > 0)
            .unwrap_or(millis)
    }
}
