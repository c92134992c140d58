//! Which metrics this ncu has for this machine's GPUs.

use std::collections::BTreeSet;

use super::metrics::Metric;
use super::tensor;

/// The names that `ncu --query-metrics` lists, which have no suffix.
#[derive(Debug, Default)]
pub struct Catalog(BTreeSet<String>);

impl Catalog {
    /// `listings` are tables whose rows start with a name. A description may run on over further, indented rows.
    pub fn parse(listings: &[String]) -> Self {
        let rows = listings.iter().flat_map(|listing| listing.lines());
        Self(rows.filter_map(|row| row.split(' ').next()).filter(|name| name.contains("__")).map(From::from).collect())
    }

    /// The value of `--metrics`.
    pub(super) fn to_collect(&self) -> String {
        let has_dram = self.first_name(Metric::DramBytesPerSecond).is_some();
        let is_needed = |metric: &&Metric| match metric {
            Metric::L2BytesPerSecond | Metric::L2PeakPerCycle | Metric::L2Hertz => !has_dram,
            _ => !metric.is_in_every_report(),
        };
        let plain = Metric::ALL.iter().filter(is_needed).filter_map(|&metric| self.first_name(metric));
        let plain = plain.chain(["group:smsp__pcsamp_warp_stall_reasons"]).map(str::to_owned);
        plain.chain(self.0.iter().flat_map(|name| tensor::to_collect(name))).collect::<Vec<_>>().join(",")
    }

    fn first_name(&self, metric: Metric) -> Option<&'static str> {
        metric.names().iter().copied().find(|name| match name.split_once('.') {
            // If ncu could not list its counters, its run will say why.
            Some((base, _)) => self.0.contains(base) || !self.0.contains("gpu__time_duration"),
            // An unknown name of this kind fails the whole run. Only these are newer than the means to list them.
            None => !name.starts_with("sass__") || self.0.contains(*name),
        })
    }
}
