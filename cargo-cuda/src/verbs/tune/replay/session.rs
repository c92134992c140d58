//! Launching kernels on the recording's memory, and comparing what they leave.

use std::fs::File;
use std::path::Path;
use std::time::{Duration, Instant};

use super::driver::{Result, Word};
use super::gpu::{Gpu, Kernel, miscounted};
use crate::verbs::tune::analysis::compare::Difference;
use crate::verbs::tune::analysis::memory::{Layout, State};
use crate::verbs::tune::analysis::ratio::{LEAST_PAIRS, Timing};
use crate::verbs::tune::protocol::{Baseline, Check, Measured, Reply};
use crate::verbs::tune::recording::{MODULE, Recording, Shape};

/// A race may not show in one launch.
const CHECKS: usize = 3;
/// Timing ends when it is settled after the first, and at the latest after the second.
const TIMED_FOR: [Duration; 2] = [Duration::from_millis(100), Duration::from_millis(600)];
const MOST_PAIRS: usize = 4096;

struct Loaded {
    kernel: Kernel,
    /// For each of the recording's variables that it has: the address, and the content at a launch.
    variables: Vec<Option<(Word, Vec<u8>)>>,
}

pub struct Session {
    gpu: Gpu,
    layout: Layout,
    tolerance: Option<f64>,
    recorded: Loaded,
    /// For each variable, whether the program changed it. The others keep the value that a source gives them.
    is_set: Vec<bool>,
    before: State,
    after: State,
    /// What the last run left. Fresh memory for each would take longer to map than to fill.
    now: State,
}

fn read(path: &Path) -> Result<Vec<u8>> {
    Ok(std::fs::read(path).map_err(|cause| Reply::Unavailable(format!("{}: {cause}", path.display())))?)
}

fn load(gpu: &Gpu, recording: &Recording, image: &Path, symbol: &str, shape: Shape) -> Result<Loaded> {
    let kernel = gpu.load(read(image)?, symbol, &recording.launch, shape)?;
    let variable = |(_, name)| {
        gpu.variable(&kernel, name).map(|(at, bytes)| gpu.read(at, bytes).map(|data| (at, data))).transpose()
    };
    Ok(Loaded { variables: recording.variables().map(variable).collect::<Result<_>>()?, kernel })
}

impl Loaded {
    fn set_variables(&mut self, is_set: &[bool], before: &State) -> Result<()> {
        for ((own, set), _) in
            self.variables.iter_mut().zip(&before.variables).zip(is_set).filter(|(_, is_set)| **is_set)
        {
            let same_size = own.as_mut().zip(set.as_ref()).filter(|((_, own), set)| own.len() == set.len());
            same_size.map(|((_, own), set)| own.clone_from(set)).ok_or(Reply::OtherParameters)?;
        }
        Ok(())
    }
}

impl Session {
    pub fn open(folder: &Path, cupti: &Path, tolerance: Option<f64>) -> Result<(Self, Baseline)> {
        let damaged = || Box::new(Reply::Unavailable("the recording is damaged".to_owned()));
        let layout = Layout::of(Recording::read(folder).ok_or_else(damaged)?);
        let (recording, saved) = (&layout.recording, |when: &str| {
            layout.state(|at| File::open(folder.join(format!("{when}-{at}")))).map_err(|_| damaged())
        });
        let gpu = Gpu::open(recording.launch.device, &layout.spans, cupti)?;
        let (before, after) = (saved("before")?, saved("after")?);
        let mut recorded = load(&gpu, recording, &folder.join(MODULE), &recording.symbol, recording.launch.shape)?;
        let initial = recorded.variables.iter().map(|it| it.as_ref().map(|(_, data)| data));
        let is_set = Vec::from_iter(
            initial.zip(&before.variables).map(|(initial, now)| initial.is_some() && initial != now.as_ref()),
        );
        recorded.set_variables(&is_set, &before)?;
        let now = State { spans: before.spans.iter().map(|span| vec![0; span.len()]).collect(), variables: Vec::new() };
        let mut session = Self { gpu, layout, tolerance, recorded, is_set, before, after, now };
        let check = session.check()?;
        let ns = session.gpu.times()?.into_iter().min().unwrap_or(0);
        let usage = session.gpu.usage(&session.recorded.kernel)?;
        Ok((session, Baseline { check, ns, usage }))
    }

    /// Then inverts the outputs. They often hold the result already, and a kernel that skipped some would pass.
    fn check(&mut self) -> Result<Check> {
        self.upload()?;
        for passed in 0..CHECKS {
            self.run(None)?;
            if let Some(difference) = self.difference(&self.recorded) {
                let first = self.now.clone();
                let again =
                    (0..CHECKS).map(|_| self.run(None).map(|()| self.now != first)).collect::<Result<Vec<_>>>()?;
                return Ok(if again.contains(&true) || passed > 0 {
                    Check::Varies(difference)
                } else {
                    Check::Differs(difference)
                });
            }
        }
        if !self.layout.recording.outputs.is_empty() {
            self.layout.recording.outputs.iter().for_each(|&piece| self.layout.invert(&mut self.before, piece));
            self.upload()?;
            self.run(None)?;
            std::mem::swap(&mut self.after, &mut self.now);
        }
        Ok(if self.after == self.before { Check::NoEffect } else { Check::Reproduced })
    }

    fn upload(&self) -> Result<()> {
        self.gpu.spans.iter().zip(&self.before.spans).try_for_each(|((_, copy), data)| self.gpu.write(*copy, data))
    }

    fn start(&self, loaded: &Loaded) -> Result<()> {
        loaded.variables.iter().flatten().try_for_each(|(address, data)| self.gpu.write(*address, data))?;
        self.gpu.restore()?;
        self.gpu.launch(&loaded.kernel, &self.layout.recording.launch)
    }

    /// Runs the `new` kernel, or else the recorded one.
    fn run(&mut self, new: Option<&Loaded>) -> Result<()> {
        let loaded = new.unwrap_or(&self.recorded);
        self.start(loaded).and_then(|()| self.gpu.wait())?;
        for ((span, _), data) in self.gpu.spans.iter().zip(&mut self.now.spans) {
            self.gpu.read_into(span.start as Word, data)?;
        }
        let variables =
            loaded.variables.iter().map(|it| it.as_ref().map(|(at, data)| self.gpu.read(*at, data.len())).transpose());
        self.now.variables = variables.collect::<Result<_>>()?;
        Ok(())
    }

    fn difference(&self, loaded: &Loaded) -> Option<Difference> {
        let started_with = Vec::from_iter(loaded.variables.iter().map(|it| it.as_ref().map(|(_, data)| &data[..])));
        self.layout.difference([&self.before, &self.after, &self.now], &started_with, self.tolerance)
    }

    /// A kernel that reads the piece may fault on it.
    pub fn probe(&mut self, piece: usize) -> Result<bool> {
        self.layout.invert(&mut self.before, piece);
        self.upload().and_then(|()| self.run(None))?;
        let is_output = self.layout.is_output(piece, &self.before, &self.after, &mut self.now);
        self.layout.invert(&mut self.before, piece);
        Ok(is_output)
    }

    pub fn trial(&mut self, image: &Path, symbol: &str, shape: Shape) -> Result<Measured> {
        let mut new = load(&self.gpu, &self.layout.recording, image, symbol, shape)?;
        new.set_variables(&self.is_set, &self.before)?;
        let check = |_| self.run(Some(&new)).map(|()| self.difference(&new)).transpose();
        let difference = (0..CHECKS).find_map(check).transpose()?;
        let measured =
            Measured { difference, timing: self.time([&self.recorded, &new])?, usage: self.gpu.usage(&new.kernel)? };
        self.gpu.unload(&new.kernel).map(|()| measured)
    }

    fn time(&self, kernels: [&Loaded; 2]) -> Result<Timing> {
        let (mut pairs, started) = (Vec::new(), Instant::now());
        self.gpu.timer.take()?;
        loop {
            // Each goes first as often as the other.
            [0, 1, 1, 0].iter().cycle().take(2 * LEAST_PAIRS).try_for_each(|&at| self.start(kernels[at]))?;
            let times = self.gpu.wait().and_then(|()| self.gpu.times())?;
            (times.len() == 2 * LEAST_PAIRS).then_some(()).ok_or_else(miscounted)?;
            pairs.extend(
                times
                    .as_chunks()
                    .0
                    .iter()
                    .flat_map(|&[old, new, second_new, second_old]| [[old, new], [second_old, second_new]]),
            );
            let (timing, elapsed) = (Timing::of(&pairs), started.elapsed());
            if (elapsed > TIMED_FOR[0] && timing.is_settled()) || elapsed > TIMED_FOR[1] || pairs.len() >= MOST_PAIRS {
                return Ok(timing);
            }
        }
    }
}
