//! Reasons to doubt the times.

use super::tables::gpus;
use super::units::whole_time;
use crate::verbs::profile::analysis::Profile;
use crate::verbs::profile::analysis::baseline::Comparison;
use crate::verbs::profile::analysis::interference::{Interference, Kind};
use crate::verbs::profile::tools::nvml::Throttle;

pub fn warnings(profiles: &[Profile], comparison: Option<&Comparison>) -> Vec<String> {
    let mut warnings = Vec::new();
    for found in profiles.iter().flat_map(|profile| profile.interference.iter().flatten()) {
        let warning = format!("the times may be too long: {}", describe(found));
        if !warnings.contains(&warning) {
            warnings.push(warning);
        }
    }
    if let Some(Comparison { other_gpus, interference, .. }) = comparison {
        let other = |(before, after): &(Vec<_>, Vec<_>)| {
            format!("the baseline is from another GPU: {}, not {}", gpus(before), gpus(after))
        };
        warnings.extend(other_gpus.iter().map(other));
        warnings
            .extend(interference.iter().map(|it| format!("the baseline's times may be too long: {}", describe(it))));
    }
    warnings
}

fn describe(Interference { gpu, kind }: &Interference) -> String {
    match kind {
        Kind::OtherProcess { pid, name } => {
            let name = name.as_ref().filter(|name| !name.is_empty()).map_or(String::new(), |name| format!(", {name}"));
            format!("another process was using GPU {gpu} (process {pid}{name})")
        }
        Kind::Busy { load_percent } => format!("GPU {gpu} was already {load_percent}% busy before the run"),
        Kind::Throttled { cause, time_ns } => {
            let cause = match cause {
                Throttle::Power => "its power limit",
                Throttle::Temperature => "its temperature",
                Throttle::Hardware => "the board's protection against heat and power spikes",
            };
            let time = time_ns.map_or(String::new(), |ns| format!(" for {}", whole_time(ns)));
            format!("the clocks of GPU {gpu} were throttled{time} by {cause}")
        }
    }
}
