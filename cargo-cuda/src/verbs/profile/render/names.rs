//! What each kernel is called in tables and sentences.

use std::collections::{BTreeMap, BTreeSet};

use cuda_build_formats::names::{demangle, signature};

use crate::ui::words::short_names;
use crate::verbs::profile::analysis::Profile;

/// By symbol.
pub struct Names<'a>(BTreeMap<&'a str, String>);

impl<'a> Names<'a> {
    /// Of every kernel that ran, since the timeline also shows those that were not asked for.
    pub fn of(profile: &'a Profile) -> Self {
        let traced = profile.timeline.iter().flat_map(|timeline| &timeline.kernels).map(|kernel| &*kernel.symbol);
        Self::new(profile.kernels.iter().chain(&profile.reference).map(|kernel| &*kernel.symbol).chain(traced))
    }

    pub fn new(symbols: impl Iterator<Item = &'a str>) -> Self {
        let mut by_name: BTreeMap<String, Vec<&str>> = BTreeMap::new();
        for symbol in BTreeSet::from_iter(symbols) {
            by_name.entry(demangle(symbol)).or_default().push(symbol);
        }
        let mut whole = BTreeMap::new();
        for (name, symbols) in by_name {
            // Only their parameters tell overloads apart.
            let is_overloaded = symbols.iter().any(|symbol| signature(symbol) != signature(symbols[0]));
            whole.extend(symbols.iter().map(|&it| (it, if is_overloaded { signature(it) } else { name.clone() })));
        }
        let short = short_names(whole.values());
        Self(whole.iter().map(|(&symbol, name)| (symbol, short.get(name).to_owned())).collect())
    }

    pub fn get<'s>(&'s self, symbol: &'s str) -> &'s str {
        self.0.get(symbol).map_or(symbol, String::as_str)
    }
}
