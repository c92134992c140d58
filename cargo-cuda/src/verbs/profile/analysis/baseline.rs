//! Saved profiles, and each kernel's change since one.

use serde::{Deserialize, Serialize};

use super::Profile;
use super::interference::Interference;
use super::timing::Timing;
use super::verdict::{Bound, Problem};
use crate::verbs::profile::tools::launch::Gpu;

/// The GPU's timer cannot be trusted for less.
const RESOLUTION_NS: f64 = 250.0;

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Saved {
    pub gpus: Vec<Gpu>,
    pub kernels: Vec<SavedKernel>,
    /// Absent if the driver was not asked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub interference: Option<Vec<Interference>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SavedKernel {
    pub program: String,
    pub name: String,
    pub symbol: String,
    pub traced: Option<Timing>,
    pub replayed: Option<Timing>,
    pub bound: Option<Bound>,
    pub problems: Vec<Problem>,
}

#[derive(Debug)]
pub struct Comparison {
    /// Before and after, where they differ.
    pub other_gpus: Option<(Vec<Gpu>, Vec<Gpu>)>,
    /// What disturbed the baseline's run.
    pub interference: Vec<Interference>,
    pub changes: Vec<Change>,
}

#[derive(Debug)]
pub struct Change {
    pub before: Option<SavedKernel>,
    pub after: Option<SavedKernel>,
    pub outcome: Outcome,
    pub times: Option<Times>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Slower,
    Faster,
    Same,
    New,
    Gone,
    /// One side was timed by nsys alone and the other by ncu alone.
    Incomparable,
}

/// The time of a typical launch.
#[derive(Clone, Copy, Debug)]
pub struct Times {
    pub before_ns: f64,
    pub after_ns: f64,
    /// The threshold plus the spread: a change within this is no change.
    pub allowed_ns: f64,
}

impl Saved {
    pub fn of(profiles: &[Profile]) -> Self {
        let mut saved = Self::default();
        for profile in profiles {
            saved.gpus.extend(profile.gpus.iter().cloned());
            if let Some(found) = &profile.interference {
                let all = saved.interference.get_or_insert_default();
                all.extend(Vec::from_iter(found.iter().filter(|one| !all.contains(one)).cloned()));
            }
            saved.kernels.extend(profile.kernels.iter().map(|kernel| {
                let verdict = kernel.counters.as_ref().map(|counters| &counters.verdict);
                SavedKernel {
                    program: profile.program.clone(),
                    name: kernel.name.clone(),
                    symbol: kernel.symbol.clone(),
                    traced: kernel.traced,
                    replayed: kernel.replayed,
                    bound: verdict.and_then(|verdict| verdict.bound),
                    problems: verdict.map(|verdict| verdict.problems.clone()).unwrap_or_default(),
                }
            }));
        }
        saved.gpus.sort();
        saved.gpus.dedup();
        saved
    }
}

impl Comparison {
    pub fn of(before: Saved, after: Saved, threshold_percent: f64) -> Self {
        // From the surest match to the loosest. A symbol changes with the kernel's parameters, and
        // for one in an anonymous namespace with the path of its source.
        let lone = before.kernels.len() == 1 && after.kernels.len() == 1;
        type Matcher<'a> = &'a dyn Fn(&SavedKernel, &SavedKernel) -> bool;
        let matchers: [Matcher; 5] = [
            &|a, b| a.symbol == b.symbol && a.program == b.program,
            &|a, b| a.name == b.name && a.program == b.program,
            &|a, b| a.symbol == b.symbol,
            &|a, b| a.name == b.name,
            &|_, _| lone,
        ];
        let mut unmatched = before.kernels;
        let mut pairs: Vec<_> = after.kernels.into_iter().map(|kernel| (None, Some(kernel))).collect();
        for matches in matchers {
            for (before, after) in pairs.iter_mut().filter(|(before, _)| before.is_none()) {
                let at = unmatched.iter().position(|old| after.as_ref().is_some_and(|new| matches(old, new)));
                *before = at.map(|at| unmatched.remove(at));
            }
        }
        pairs.extend(unmatched.into_iter().map(|kernel| (Some(kernel), None)));
        Self {
            other_gpus: (before.gpus != after.gpus).then_some((before.gpus, after.gpus)),
            interference: before.interference.unwrap_or_default(),
            changes: pairs.into_iter().map(|(old, new)| Change::of(old, new, threshold_percent)).collect(),
        }
    }

    pub fn count(&self, outcome: Outcome) -> usize {
        self.changes.iter().filter(|change| change.outcome == outcome).count()
    }

    pub fn compared_nothing(&self) -> bool {
        self.changes.iter().all(|change| change.times.is_none())
    }
}

impl Change {
    fn of(before: Option<SavedKernel>, after: Option<SavedKernel>, threshold_percent: f64) -> Self {
        // ncu empties the caches and nsys does not, so their times are never set against each other.
        let timings = before.as_ref().zip(after.as_ref());
        let timings = timings.and_then(|(a, b)| a.traced.zip(b.traced).or(a.replayed.zip(b.replayed)));
        let times = timings.map(|(a, b)| Times {
            before_ns: a.typical_ns,
            after_ns: b.typical_ns,
            allowed_ns: a.typical_ns * threshold_percent / 100.0
                + ((a.spread_ns + b.spread_ns) / 2.0).max(RESOLUTION_NS),
        });
        let outcome = match (times, &before, &after) {
            (Some(t), ..) if t.after_ns - t.before_ns > t.allowed_ns => Outcome::Slower,
            (Some(t), ..) if t.before_ns - t.after_ns > t.allowed_ns => Outcome::Faster,
            (Some(_), ..) => Outcome::Same,
            (None, None, _) => Outcome::New,
            (None, _, None) => Outcome::Gone,
            (None, Some(_), Some(_)) => Outcome::Incomparable,
        };
        Self { before, after, outcome, times }
    }

    /// The kernel as it is now, or as it last was.
    pub fn kernel(&self) -> &SavedKernel {
        self.after.as_ref().or(self.before.as_ref()).expect("a change has a side")
    }
}

impl Times {
    pub fn percent(self, ns: f64) -> f64 {
        ns * 100.0 / self.before_ns.max(1.0)
    }

    pub fn change_percent(self) -> f64 {
        self.percent(self.after_ns - self.before_ns)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use Outcome::*;

    fn kernel(name: &str, typical_ns: f64, spread_ns: f64) -> SavedKernel {
        SavedKernel {
            program: "app".into(),
            name: name.into(),
            symbol: format!("_Z{name}"),
            traced: Some(Timing { typical_ns, spread_ns, ..Timing::default() }),
            replayed: None,
            bound: None,
            problems: Vec::new(),
        }
    }

    fn outcomes(before: &[SavedKernel], after: &[SavedKernel]) -> Vec<Outcome> {
        let saved = |kernels: &[SavedKernel]| Saved { kernels: kernels.to_vec(), ..Saved::default() };
        let changes = Comparison::of(saved(before), saved(after), 5.0).changes;
        changes.iter().map(|change| change.outcome).collect()
    }

    #[test]
    fn the_threshold_allows_for_the_spread() {
        for (before, after, spread, expected) in [
            (100e3, 104e3, 0.0, Same),
            (100e3, 107e3, 0.0, Slower),
            (100e3, 107e3, 4e3, Same),
            (100e3, 110e3, 4e3, Slower),
            (100e3, 90e3, 0.0, Faster),
            (800.0, 960.0, 0.0, Same),
        ] {
            let found = outcomes(&[kernel("k", before, spread)], &[kernel("k", after, spread)]);
            assert_eq!(found, [expected], "{before} to {after}, spread {spread}");
        }
    }

    #[test]
    fn kernels_are_followed_through_a_change_of_symbol() {
        let moved = SavedKernel { symbol: "_Zother".into(), ..kernel("a", 2e6, 0.0) };
        let before = [kernel("a", 1e6, 0.0), kernel("b", 1e6, 0.0)];
        assert_eq!(outcomes(&before, &[moved, kernel("c", 1e6, 0.0)]), [Slower, New, Gone]);
    }

    #[test]
    fn times_from_different_tools_are_not_compared() {
        let traced = kernel("k", 1e6, 0.0);
        let replayed = SavedKernel { traced: None, replayed: traced.traced, ..traced.clone() };
        assert_eq!(outcomes(&[traced], &[replayed]), [Incomparable]);
    }
}
