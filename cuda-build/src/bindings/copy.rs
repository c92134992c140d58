//! The copy of its bindings that a crate keeps for builds without a toolkit.

use std::path::Path;

use cuda_build_formats::bytes::{self, find};
use cuda_build_toolkit::arch::Arch;
use cuda_build_toolkit::{Error, Result, files};
use serde::{Deserialize, Serialize};

use super::interface::{Definition, Interface, Item, ItemKind, Notes};

const VERSION: u64 = 2;

/// How many differences a message names.
const NAMED: usize = 5;

pub(crate) const HOW_TO_UPDATE: &str = "build once with CUDA_BUILD_BINDINGS=update and a toolkit, and commit the file";

#[derive(Serialize, Deserialize)]
pub(crate) struct Saved {
    version: u64,
    /// The release of CUDA that made it.
    toolkit: String,
    archs: Vec<Arch>,
    pub(crate) bindings: Interface,
}

impl Saved {
    pub(crate) fn new(toolkit: String, archs: Vec<Arch>, bindings: Interface) -> Self {
        Self { version: VERSION, toolkit, archs, bindings }
    }

    pub(crate) fn read(path: &Path) -> Result<Self> {
        let content = files::read(path).map_err(|error| error.help(HOW_TO_UPDATE))?;
        let refusal = |cause: &str| {
            Error::setting(format!("{} is not a copy of bindings: {cause}", path.display())).help(HOW_TO_UPDATE)
        };
        let damaged = |cause: serde_json::Error| refusal(&cause.to_string());
        let json = bytes::text(&content).ok_or_else(|| refusal("it is UTF-16, and must be UTF-8"))?;
        let value: serde_json::Value = serde_json::from_slice(json).map_err(damaged)?;
        match value["version"].as_u64() {
            Some(version) if version > VERSION => Err(Error::setting(format!(
                "{} has format {version}, and this cuda-build reads up to {VERSION}",
                path.display()
            ))
            .help("update cuda-build")),
            _ => Self::deserialize(value).map(Self::migrated).map_err(damaged),
        }
    }

    /// Version 1 does not say which of its architectures have a kernel.
    fn migrated(mut self) -> Self {
        let kernels = self.bindings.items.iter_mut().filter(|item| self.version == 1 && item.kind == ItemKind::Kernel);
        kernels.for_each(|kernel| kernel.notes.archs.clone_from(&self.archs));
        self
    }

    /// Replaces no file but an earlier copy, which may be damaged.
    pub(crate) fn write(&self, path: &Path) -> Result<()> {
        if std::fs::read(path).is_ok_and(|old| !old.is_empty() && find(&old, b"\"bindings\"").is_none()) {
            return Err(Error::setting(format!("{} is not a copy of bindings, and was left as it is", path.display()))
                .help("give bindings_copy(…) a file of its own, or remove this one"));
        }
        let json = serde_json::to_string_pretty(self).map_err(|cause| Error::io("write", path, &cause.into()))?;
        files::write(path, format!("{json}\n").as_bytes())
    }

    /// Fails unless the copy at `path` has all that this build has, unchanged. It may have more, for architectures that
    /// this build lacks.
    pub(crate) fn verify(&self, path: &Path) -> Result<()> {
        let copy = Self::read(path)?;
        // A symbol may hold a hash of its path or the list of architectures, and CUDA's enums grow with each release.
        let parts = |saved: &Self| {
            let item = |item: &Item| {
                let (symbol, signature, notes) = Default::default();
                let all = format!("{:?}", Item { symbol, signature, notes, ..item.clone() });
                (format!("the {} `{}`", item.kind, item.path), all)
            };
            let definition = |own: &Definition| {
                let constants = if copy.toolkit == self.toolkit { own.constants.clone() } else { Vec::new() };
                let mut own = Definition { constants, notes: Notes::default(), ..own.clone() };
                // Version 1 has no defaults, and an older toolkit finds fewer.
                if copy.version == 1 || copy.toolkit != self.toolkit {
                    (own.default, own.fillers, own.is_comparable) = Default::default();
                }
                (format!("the type `{}`", own.name), format!("{own:?}"))
            };
            let Interface { items, types, .. } = &saved.bindings;
            std::collections::BTreeMap::from_iter(items.iter().map(item).chain(types.iter().map(definition)))
        };
        let (new, old) = (parts(self), parts(&copy));
        let mut changes = Vec::new();
        for (name, _) in new.iter().filter(|(name, all)| old.get(*name) != Some(all)) {
            changes.push(format!("{name} {}", if old.contains_key(name) { "has changed" } else { "is new" }));
        }
        if copy.archs.iter().all(|arch| self.archs.contains(arch)) {
            changes.extend(old.keys().filter(|name| !new.contains_key(*name)).map(|name| format!("{name} is gone")));
        }
        if changes.is_empty() {
            return Ok(());
        }
        if changes.len() > NAMED {
            let more = changes.split_off(NAMED).len();
            changes.push(format!("and {more} more"));
        }
        let error = Error::setting(format!("the bindings in {} are out of date", path.display()));
        Err(error.note(changes.join("\n")).help(HOW_TO_UPDATE))
    }
}
