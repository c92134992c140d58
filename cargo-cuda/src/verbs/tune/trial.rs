//! Compiling each variant, and having it replayed as soon as it is there.

use std::path::Path;
use std::sync::mpsc::channel;

use cuda_build_engine::Inputs;
use cuda_build_formats::names::demangle;
use cuda_build_toolkit::digest::Digest;

use super::analysis::sweep::Variant;
use super::args::Args;
use super::compile::{Compiler, spill_bytes};
use super::protocol::{Baseline, Check, Measured, Reply, Request};
use super::recording::{Recording, Shape};
use super::replayer::Replayer;
use crate::failure::{Exit, Failure, Result};

pub struct Trial {
    pub variant: Variant,
    pub outcome: Outcome,
    pub spill_bytes: Option<u64>,
    /// Of its code.
    pub image: Option<Digest>,
    pub inputs: Option<Inputs>,
}

pub enum Outcome {
    Measured(Measured),
    /// With the compilers' messages.
    NotCompiled(String),
    /// The source no longer has the kernel with the recorded parameters.
    Changed,
    Refused(String),
    Fault(String),
    Hung,
}

impl Trial {
    pub fn new(variant: &Variant, outcome: Outcome) -> Self {
        Self { variant: variant.clone(), outcome, spill_bytes: None, image: None, inputs: None }
    }

    /// Has `image` replayed.
    pub fn of(replayer: &mut Replayer, variant: &Variant, image: &Path, symbol: &str, shape: Shape) -> Result<Self> {
        let outcome =
            match replayer.ask(&Request::Trial { image: image.to_owned(), symbol: symbol.to_owned(), shape })? {
                Reply::Measured(measured) => Outcome::Measured(measured),
                Reply::OtherParameters => Outcome::Changed,
                Reply::Refused(cause) => Outcome::Refused(cause),
                Reply::Fault(cause) => Outcome::Fault(cause),
                Reply::Unavailable(cause) => {
                    return Err(Failure::unavailable(format!("{} cannot be timed: {cause}", demangle(symbol))));
                }
                _ => Outcome::Hung,
            };
        Ok(Self {
            spill_bytes: spill_bytes(image, symbol),
            image: Digest::of_file(image).ok(),
            ..Self::new(variant, outcome)
        })
    }

    pub fn measured(&self) -> Option<&Measured> {
        if let Outcome::Measured(measured) = &self.outcome { Some(measured) } else { None }
    }

    /// `None` where that is not known.
    pub fn has_same_output(&self, baseline: &Baseline) -> Option<bool> {
        match (&self.outcome, &baseline.check) {
            (Outcome::Measured(measured), Check::Reproduced) => Some(measured.difference.is_none()),
            (Outcome::Measured(measured), Check::NoEffect) => measured.difference.as_ref().map(|_| false),
            (Outcome::Fault(_) | Outcome::Hung, _) => Some(false),
            _ => None,
        }
    }
}

/// In the order of `variants`.
pub fn run(
    args: &Args,
    recording: &Recording,
    compiler: &Compiler<'_>,
    replayer: &mut Replayer,
    variants: &[Variant],
) -> Result<Vec<Trial>> {
    let (sender, compiled) = channel();
    std::thread::scope(|scope| {
        for (at, variant) in variants.iter().enumerate() {
            let sender = sender.clone();
            scope.spawn(move || sender.send((at, compiler.compile(at, variant))));
        }
        let mut trials = Vec::new();
        for (at, result) in compiled.iter().take(variants.len()) {
            let (variant, shape) = (&variants[at], args.shape(&variants[at], recording.launch.shape)?);
            trials.push((
                at,
                match result? {
                    Err(messages) => Trial::new(variant, Outcome::NotCompiled(messages)),
                    Ok(compiled) => {
                        let trial = compiled
                            .successor(&recording.symbol)
                            .map(|symbol| Trial::of(replayer, variant, &compiled.image, symbol, shape));
                        Trial {
                            inputs: Some(compiled.inputs),
                            ..trial.unwrap_or(Ok(Trial::new(variant, Outcome::Changed)))?
                        }
                    }
                },
            ));
        }
        trials.sort_by_key(|(at, _)| *at);
        Ok(trials.into_iter().map(|(_, trial)| trial).collect())
    })
}

/// A sweep may well go beyond what compiles or launches.
pub fn exit(trials: &[Trial], baseline: &Baseline) -> Exit {
    let any = |same| trials.iter().any(|trial| trial.has_same_output(baseline) == Some(same));
    match () {
        () if any(false) => Exit::Findings,
        () if any(true) => Exit::Clean,
        () if trials.iter().all(|trial| matches!(trial.outcome, Outcome::NotCompiled(_))) => Exit::BuildFailed,
        () => Exit::Unavailable,
    }
}
