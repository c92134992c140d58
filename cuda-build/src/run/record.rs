//! What is noted in `OUT_DIR` of each output: enough to reuse it, or to say why it had to be made again.

use std::collections::HashMap;
use std::path::Path;

use super::Tools;
use crate::inputs::{Inputs, Snapshot};
use cuda_build_toolkit::digest::{Digest, Key};
use cuda_build_toolkit::files;

record! {
    /// Everything that decides an output, but for the files that it includes.
    #[derive(Clone, Debug, PartialEq, Eq)]
    pub(super) struct Invocation {
        toolkit: Digest,
        host: Digest,
        variables: Digest,
        arguments: Vec<String>,
        /// A hash of the inputs that are known beforehand, such as the objects of a link.
        given: Digest,
    }
}

impl Invocation {
    pub(super) fn new(tools: &Tools, arguments: &[String], given: Digest) -> Self {
        // The toolkit's place counts as well as its content: line tables name its headers.
        let toolkit = Key::new("toolkit").digest(tools.toolkit.identity()).path(tools.toolkit.root()).finish();
        Self { toolkit, host: tools.host.identity, variables: tools.variables, arguments: arguments.to_vec(), given }
    }

    pub(super) fn key(&self) -> Digest {
        let mut key = Key::new("invocation");
        key.digest(self.toolkit)
            .digest(self.host)
            .digest(self.variables)
            .digest(self.given)
            .texts(&self.arguments)
            .finish()
    }

    fn difference(&self, old: &Self) -> Option<String> {
        let only_in = |a: &Self, b: &Self, verb: &str| {
            let own = a.arguments.iter().filter(|flag| !b.arguments.contains(flag));
            // Of `-gencode=arch=compute_90,code=sm_90`, the end says it all.
            let own: Vec<&str> =
                own.map(|flag| flag.split_once(",code=").map_or(flag.as_str(), |(_, code)| code)).collect();
            Vec::from_iter((!own.is_empty()).then(|| format!("{verb} {}", own.join(" "))))
        };
        Some(match () {
            () if self.toolkit != old.toolkit => "the toolkit changed".into(),
            () if self.host != old.host => "the host compiler changed".into(),
            () if self.variables != old.variables => "a variable that the compilers read changed".into(),
            () if self.arguments != old.arguments => {
                match [only_in(self, old, "added"), only_in(old, self, "removed")].concat() {
                    changes if changes.is_empty() => "the order of the flags changed".into(),
                    changes => format!("the flags changed: {}", changes.join(", ")),
                }
            }
            () if self.given != old.given => "its inputs changed".into(),
            () => return None,
        })
    }
}

record! {
    pub(super) struct Record {
        pub(super) invocation: Invocation,
        /// One path a line. Text is far quicker to parse than a list, in an unoptimised script.
        pub(super) inputs: String,
        /// The start of each input's hash, one a line.
        digests: String,
        pub(super) fingerprint: Digest,
        pub(super) output: Digest,
        pub(super) log: String,
        /// Why the output may not be used again.
        pub(super) unrepeatable: Option<String>,
    }
}

impl Record {
    pub(super) fn new(
        invocation: Invocation,
        names: &str,
        inputs: Option<&Inputs>,
        output: Digest,
        log: String,
    ) -> Self {
        let digests: Vec<String> =
            inputs.iter().flat_map(|inputs| &inputs.files).map(|file| file.short_digest.clone()).collect();
        let fingerprint = inputs.map_or(output, |inputs| inputs.fingerprint);
        Self {
            invocation,
            inputs: names.to_owned(),
            digests: digests.join("\n"),
            fingerprint,
            output,
            log,
            unrepeatable: None,
        }
    }

    pub(super) fn read(path: &Path) -> Option<Self> {
        files::from_json(&std::fs::read(path).ok()?).ok()
    }

    /// Why the output that this describes will not do; `None` if it will. `inputs` are its inputs as they are now.
    pub(super) fn objection(
        &self,
        now: &Invocation,
        inputs: Option<&Inputs>,
        output: &Path,
        snapshot: &Snapshot,
    ) -> Option<String> {
        let changed_input = || {
            let old: HashMap<&str, &str> = self.inputs.lines().zip(self.digests.lines()).collect();
            let change = |name: &str| match snapshot.file(name) {
                Some(file) => (old.get(name) != Some(&file.short_digest.as_str()))
                    .then(|| format!("{} changed", file.path.display())),
                None => Some(format!("{name} is gone")),
            };
            self.inputs
                .lines()
                .find_map(change)
                .unwrap_or_else(|| "a header appeared on the search path, or left it".into())
        };
        (now.difference(&self.invocation))
            .or_else(|| self.unrepeatable.clone())
            .or_else(|| inputs.is_none_or(|inputs| inputs.fingerprint != self.fingerprint).then(changed_input))
            .or_else(|| {
                (Digest::of_file(output).ok() != Some(self.output)).then(|| "its output is missing or damaged".into())
            })
    }
}
