//! What changed between a saved report and this one, and which changes are regressions.

use std::collections::{BTreeMap, BTreeSet};

use cuda_build::Arch;
use serde::Serialize;

use crate::device_code::usage::ResourceUsage;

/// A kind of regression.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Rule {
    /// More registers
    Registers,
    /// More static shared memory
    Shared,
    /// A larger stack
    Stack,
    /// More spills, or a new kernel that spills
    Spills,
    /// A lower theoretical occupancy
    Occupancy,
    /// A kernel that lost an architecture
    Archs,
    /// A kernel that is no longer built at all
    Removed,
}

impl Rule {
    /// Kernels are removed on purpose too, so that fails only if asked for.
    pub const DEFAULT: &[Self] =
        &[Self::Registers, Self::Shared, Self::Stack, Self::Spills, Self::Occupancy, Self::Archs];
}

/// What fails a comparison.
#[derive(Debug, Clone, Copy)]
pub struct Criteria<'a> {
    pub rules: &'a [Rule],
    /// In percent of the baseline's value.
    pub tolerance: f64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Changed,
    Added,
    Removed,
    /// The kernel is still there, but not for this architecture.
    LostArch,
}

/// What happened to one kernel on one architecture.
#[derive(Debug, Serialize)]
pub struct Change {
    pub name: String,
    pub signature: String,
    pub arch: Arch,
    pub status: Status,
    pub regression: bool,
    pub deltas: Vec<Delta>,
}

#[derive(Debug, Serialize)]
pub struct Delta {
    /// The value's field in a `kernel` message, or `occupancy_percent`.
    #[serde(rename = "figure")]
    pub field: &'static str,
    pub before: u64,
    pub after: u64,
    pub regression: bool,
    /// Whether it would be a regression without `--tolerance`.
    pub tolerated: bool,
}

#[derive(Debug, Default)]
pub struct Comparison {
    /// Regressions first.
    pub changes: Vec<Change>,
    /// How many kernels and architectures both reports have.
    pub compared: usize,
    pub other_toolkit: Option<OtherToolkit>,
}

/// The CUDA releases that made the code, where they are not the baseline's.
#[derive(Debug, Serialize)]
pub struct OtherToolkit {
    pub before: BTreeSet<String>,
    pub after: BTreeSet<String>,
}

impl OtherToolkit {
    /// An older baseline names none. With `is_narrowed`, some of the baseline's may just not be selected.
    pub fn between(before: BTreeSet<String>, after: BTreeSet<String>, is_narrowed: bool) -> Option<Self> {
        let is_same = if is_narrowed { after.is_subset(&before) } else { after == before };
        (!is_same && !before.is_empty() && !after.is_empty()).then_some(Self { before, after })
    }
}

impl Comparison {
    pub fn regressions(&self) -> usize {
        self.changes.iter().filter(|change| change.regression).count()
    }

    pub fn used_tolerance(&self) -> bool {
        self.changes.iter().flat_map(|change| &change.deltas).any(|delta| delta.tolerated)
    }

    /// The kernels of the baseline that are gone, where that is no regression.
    pub fn tolerated_removals(&self) -> BTreeSet<&str> {
        let removed = self.changes.iter().filter(|change| change.status == Status::Removed && !change.regression);
        removed.map(|change| &*change.name).collect()
    }
}

/// `elsewhere` has the kernels on architectures that are not being compared.
pub fn compare(
    before: &[ResourceUsage],
    after: &[ResourceUsage],
    elsewhere: &[ResourceUsage],
    occupancy: Estimator<'_>,
    criteria: Criteria<'_>,
) -> Comparison {
    let rules = criteria.rules;
    let mut by_key = BTreeMap::<_, [Vec<&ResourceUsage>; 2]>::new();
    for (side, all) in [before, after].into_iter().enumerate() {
        for usage in all {
            by_key.entry((&usage.signature, usage.arch)).or_default()[side].push(usage);
        }
    }
    let present: BTreeSet<_> = after.iter().chain(elsewhere).map(|usage| &usage.signature).collect();
    let mut comparison = Comparison::default();
    for ((signature, _), [old, new]) in by_key {
        let lost_arch = new.is_empty() && present.contains(signature);
        for (old, new) in pairs(old, new) {
            let (usage, status, deltas) = match (old, new) {
                (Some(old), Some(new)) => (new, Status::Changed, deltas(old, new, occupancy, criteria)),
                (None, Some(new)) => {
                    let without_spills =
                        ResourceUsage { spill_store_bytes: Some(0), spill_load_bytes: Some(0), ..new.clone() };
                    (new, Status::Added, deltas(&without_spills, new, occupancy, criteria))
                }
                (Some(old), None) => (old, if lost_arch { Status::LostArch } else { Status::Removed }, Vec::new()),
                (None, None) => continue,
            };
            comparison.compared += usize::from(status == Status::Changed);
            if status != Status::Changed || !deltas.is_empty() {
                let regression = deltas.iter().any(|delta| delta.regression)
                    || (lost_arch && rules.contains(&Rule::Archs))
                    || (status == Status::Removed && rules.contains(&Rule::Removed));
                let (name, signature) = (usage.name.clone(), signature.clone());
                comparison.changes.push(Change { name, signature, arch: usage.arch, status, regression, deltas });
            }
        }
    }
    comparison.changes.sort_by_key(|change| !change.regression);
    comparison
}

/// Several files can have a kernel of one name. Those from the same file go together, then the rest by rank.
fn pairs<'a>(
    mut old: Vec<&'a ResourceUsage>,
    mut new: Vec<&'a ResourceUsage>,
) -> Vec<(Option<&'a ResourceUsage>, Option<&'a ResourceUsage>)> {
    let worst_first =
        |usage: &&ResourceUsage| std::cmp::Reverse((usage.spill_bytes(), usage.stack_bytes, usage.registers));
    old.sort_by_key(worst_first);
    new.sort_by_key(worst_first);
    let mut pairs = Vec::new();
    new.retain(|&new| {
        let partner = old.iter().position(|old| old.source == new.source).map(|at| old.remove(at));
        pairs.extend(partner.map(|old| (Some(old), Some(new))));
        partner.is_none()
    });
    pairs.extend((0..old.len().max(new.len())).map(|at| (old.get(at).copied(), new.get(at).copied())));
    pairs
}

fn deltas(old: &ResourceUsage, new: &ResourceUsage, occupancy: Estimator<'_>, criteria: Criteria<'_>) -> Vec<Delta> {
    let read = |usage: &ResourceUsage| {
        let percent = occupancy(usage).map(|share| (share * 100.0).round() as u64);
        [
            ("registers", Some(Rule::Registers), Some(usage.registers.into())),
            ("shared_bytes", Some(Rule::Shared), Some(usage.shared_bytes)),
            ("constant_bytes", None, Some(usage.constant_bytes)),
            ("module_constant_bytes", None, Some(usage.module_constant_bytes)),
            ("stack_bytes", Some(Rule::Stack), Some(usage.stack_bytes)),
            ("spill_store_bytes", Some(Rule::Spills), usage.spill_store_bytes),
            ("spill_load_bytes", Some(Rule::Spills), usage.spill_load_bytes),
            ("occupancy_percent", Some(Rule::Occupancy), percent),
        ]
    };
    let both = read(old).into_iter().zip(read(new));
    both.filter_map(|((field, rule, before), (_, _, after))| {
        let (before, after) = before.zip(after).filter(|(before, after)| before != after)?;
        let is_worse = (after > before) != (rule == Some(Rule::Occupancy));
        let counts = is_worse && rule.is_some_and(|rule| criteria.rules.contains(&rule));
        // A kernel that can no longer launch has lost more than a share of its occupancy.
        let is_small = after > 0 && after.abs_diff(before) as f64 * 100.0 <= criteria.tolerance * before as f64;
        Some(Delta { field, before, after, regression: counts && !is_small, tolerated: counts && is_small })
    })
    .collect()
}

/// Gives a kernel's occupancy, from 0 to 1.
type Estimator<'a> = &'a dyn Fn(&ResourceUsage) -> Option<f64>;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::device_code::usage::sample;

    fn spilling(name: &str, bytes: u64) -> ResourceUsage {
        ResourceUsage { spill_store_bytes: Some(bytes), ..sample(name, 80, 32) }
    }

    fn outcome(before: &[ResourceUsage], after: &[ResourceUsage], rules: &[Rule]) -> Vec<(Status, bool)> {
        let changes = compare(
            before,
            after,
            &[],
            &|it| Some(it.estimate(&Default::default(), "")?.occupancy),
            Criteria { rules, tolerance: 0.0 },
        )
        .changes;
        changes.iter().map(|change| (change.status, change.regression)).collect()
    }

    #[test]
    fn old_spills_pass_and_new_ones_fail() {
        let (all, before) = (Rule::DEFAULT, [spilling("a", 8)]);
        assert_eq!(outcome(&before, &before, all), []);
        assert_eq!(outcome(&before, &[spilling("a", 4)], all), [(Status::Changed, false)]);
        assert_eq!(outcome(&before, &[spilling("a", 12)], all), [(Status::Changed, true)]);
        assert_eq!(outcome(&before, &[spilling("a", 8), spilling("b", 4)], all), [(Status::Added, true)]);
        assert_eq!(outcome(&before, &[spilling("b", 0)], all), [(Status::Removed, false), (Status::Added, false)]);
    }

    #[test]
    fn only_the_chosen_rules_fail() {
        let registers = |count, rule| outcome(&[sample("a", 80, 26)], &[sample("a", 80, count)], &[rule])[0].1;
        assert!(registers(30, Rule::Registers) && !registers(30, Rule::Occupancy) && registers(33, Rule::Occupancy));
    }

    #[test]
    fn a_tolerance_is_a_share_of_the_old_value() {
        let fails = |before: ResourceUsage, after, tolerance| {
            let criteria = Criteria { rules: Rule::DEFAULT, tolerance };
            compare(&[before], &[after], &[], &|it| Some(it.estimate(&Default::default(), "")?.occupancy), criteria)
                .regressions()
                > 0
        };
        let registers = |before, after, tolerance| fails(sample("a", 80, before), sample("a", 80, after), tolerance);
        assert!(!registers(20, 22, 10.0) && registers(20, 23, 10.0));
        // One more register here costs a quarter of the occupancy.
        assert!(registers(32, 33, 10.0) && !registers(32, 33, 25.0));
        assert!(fails(spilling("a", 0), spilling("a", 4), 1000.0));
    }

    #[test]
    fn a_lost_architecture_is_a_regression() {
        let before = [sample("a", 80, 32), sample("a", 90, 32)];
        assert_eq!(outcome(&before, &before[..1], &[Rule::Archs]), [(Status::LostArch, true)]);
    }

    #[test]
    fn kernels_of_one_name_are_paired_by_source() {
        let from = |source: &str, bytes| ResourceUsage { source: Some(source.into()), ..spilling("k", bytes) };
        let before = [from("a.cu", 100), from("b.cu", 0)];
        let swapped = [from("a.cu", 0), from("b.cu", 100)];
        assert_eq!(outcome(&before, &swapped, &[Rule::Spills]), [(Status::Changed, true), (Status::Changed, false)]);
        assert_eq!(outcome(&before, &[from("renamed.cu", 100), from("b.cu", 0)], &[Rule::Spills]), []);
    }
}
