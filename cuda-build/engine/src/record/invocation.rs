//! The part of a call that its caller chooses.

use cuda_build_toolkit::digest::{Digest, Key};

use crate::inputs::Answer;
use crate::nvcc::variables;
use crate::request::{Call, Request};

/// Everything that decides an output and is known before any program runs.
#[derive(Clone, Debug)]
pub(crate) struct Invocation {
    pub(super) toolkit: Digest,
    /// Also how paths are named.
    pub(super) variables: Digest,
    /// The kind of call, and the content of the files that the engine adds to it.
    pub(super) given: Digest,
    pub(super) arguments: Vec<String>,
}

fn settings(request: &Request) -> Vec<u8> {
    [request.naming.describe().into_bytes(), variables::values(&request.env, &variables::all())].concat()
}

impl Invocation {
    /// `contents` has the answer for each of the call's given files.
    pub(crate) fn new(request: &Request, contents: &[Answer]) -> Self {
        // The toolkit's place counts as well as its content: line tables name its headers.
        let toolkit = Key::new("toolkit").digest(request.toolkit.identity()).path(request.toolkit.root()).finish();
        let mut given = Key::new(if matches!(request.call, Call::Assemble { .. }) { "ptxas" } else { "nvcc" });
        for (path, content) in request.call.given_files().iter().zip(contents) {
            given.text(&format!("{:?} {content:?}", path.extension()));
        }
        let mut variables = Key::new("variables");
        let variables = variables.bytes(&settings(request)).finish();
        Self { toolkit, variables, given: given.finish(), arguments: request.arguments.clone() }
    }

    /// For a call that the engine did not make. It equals that of no request.
    pub(super) fn of_arguments(arguments: Vec<String>) -> Self {
        let unknown = Digest::of(b"");
        Self { toolkit: unknown, variables: unknown, given: unknown, arguments }
    }

    /// The same for any machine, as a text with the names of `request`'s folders.
    pub(crate) fn portable(&self, request: &Request) -> Vec<u8> {
        let start = format!(
            "{} {} {}\0{}\0",
            request.toolkit.identity(),
            self.given,
            self.arguments.len(),
            self.arguments.join("\0")
        );
        request.naming.folders.named(&[start.into_bytes(), settings(request)].concat())
    }

    pub(crate) fn difference(&self, old: &Self) -> Option<String> {
        let only_in = |one: &Self, other: &Self, verb: &str| {
            let mut text = String::new();
            for flag in one.arguments.iter().filter(|flag| !other.arguments.contains(flag)) {
                // Of `-gencode=arch=compute_90,code=sm_90`, the end says it all.
                text.extend([" ", flag.split_once(",code=").map_or(flag.as_str(), |(_, code)| code)]);
            }
            if text.is_empty() { text } else { format!(", {verb}{text}") }
        };
        Some(match () {
            () if self.toolkit != old.toolkit => "the toolkit changed".into(),
            () if self.variables != old.variables => "a variable that the compilers read changed".into(),
            () if self.arguments != old.arguments => {
                match (only_in(self, old, "added") + &only_in(old, self, "removed")).strip_prefix(", ") {
                    Some(changes) => format!("the flags changed: {changes}"),
                    None => "the order of the flags changed".into(),
                }
            }
            () if self.given != old.given => "its inputs changed".into(),
            () => return None,
        })
    }
}
