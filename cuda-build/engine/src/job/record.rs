//! What is noted of each output: enough to keep it, or to say why it had to be made again.

use std::path::Path;

use cuda_build_toolkit::digest::{Digest, Key};
use cuda_build_toolkit::{Result, files};

use crate::event::Message;
use crate::inputs::included::Included;
use crate::inputs::pass_text::PassText;
use crate::inputs::{Answer, Inputs};
use crate::nvcc::variables;
use crate::request::{Call, Request};
use crate::store::entry;

/// Everything that decides an output and is known before any program runs.
#[derive(Clone, Debug)]
pub(super) struct Invocation {
    toolkit: Digest,
    /// Also how paths are named.
    variables: Digest,
    /// The kind of call, and the content of the files that the engine adds to it.
    given: Digest,
    arguments: Vec<String>,
}

impl Invocation {
    /// `contents` has the answer for each of the call's given files.
    pub(super) fn new(request: &Request, contents: &[Answer]) -> Self {
        // The toolkit's place counts as well as its content: line tables name its headers.
        let toolkit = Key::new("toolkit").digest(request.toolkit.identity()).path(request.toolkit.root()).finish();
        let mut given = Key::new(if matches!(request.call, Call::Assemble { .. }) { "ptxas" } else { "nvcc" });
        for (path, content) in request.call.given_files().iter().zip(contents) {
            given.text(&format!("{:?} {content:?}", path.extension()));
        }
        let mut variables = Key::new("variables");
        request.naming.add_to(variables.digest(variables::digest(&request.env, &variables::all())));
        let variables = variables.finish();
        Self { toolkit, variables, given: given.finish(), arguments: request.arguments.clone() }
    }

    pub(super) fn key(&self) -> Digest {
        let mut key = Key::new("invocation");
        key.digest(self.toolkit).digest(self.variables).digest(self.given).texts(&self.arguments).finish()
    }

    pub(super) fn difference(&self, old: &Self) -> Option<String> {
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

/// What the compilers said besides the output.
pub(super) struct Log {
    pub(super) messages: Vec<Message>,
    pub(super) included: Included,
    pub(super) texts: Vec<PassText>,
}

pub(super) struct Record {
    pub(super) invocation: Invocation,
    pub(super) queries: String,
    pub(super) answers: String,
    pub(super) gap: Option<String>,
    pub(super) output: Digest,
    pub(super) log: Log,
}

/// A record has the form of a cache entry, which is far quicker than JSON to read in an unoptimised script.
fn key() -> Digest {
    Key::new("record").finish()
}

pub(super) fn text(part: &[u8]) -> String {
    String::from_utf8_lossy(part).into_owned()
}

impl Record {
    pub(super) fn write(path: &Path, call: &Invocation, inputs: &Inputs, output: &[u8], log: &Log) -> Result<()> {
        let (queries, answers, arguments) = (inputs.queries(), inputs.answers(), call.arguments.join("\0"));
        let (output, gap) = (Digest::of(output), inputs.gap.as_deref().unwrap_or_default());
        let mut parts: Vec<&[u8]> =
            vec![call.toolkit.bytes(), call.variables.bytes(), call.given.bytes(), output.bytes()];
        let log = encode(log);
        parts.extend([&arguments, &queries, &answers, gap].map(str::as_bytes));
        parts.extend(log.iter().map(String::as_bytes));
        let mut content = Vec::new();
        // Writing to memory does not fail.
        let _ = entry::write(&mut content, key(), &parts);
        files::write(path, &content)
    }

    pub(super) fn read(path: &Path) -> Option<Self> {
        let parts = entry::read(&std::fs::File::open(path).ok()?, key())?;
        let [toolkit, variables, given, output, arguments, queries, answers, gap, log @ ..] = &parts[..] else {
            return None;
        };
        let invocation = Invocation {
            toolkit: Digest::from_bytes(toolkit)?,
            variables: Digest::from_bytes(variables)?,
            given: Digest::from_bytes(given)?,
            arguments: text(arguments).split('\0').map(str::to_owned).collect(),
        };
        Some(Self {
            invocation,
            queries: text(queries),
            answers: text(answers),
            gap: (!gap.is_empty()).then(|| text(gap)),
            output: Digest::from_bytes(output)?,
            log: decode(log)?,
        })
    }
}

/// A log as the parts of an entry: four for each message, and then the headers and the texts.
pub(super) fn encode(log: &Log) -> Vec<String> {
    let mut parts = Vec::new();
    for Message { tool, arch, stdout, stderr } in &log.messages {
        parts.extend([
            tool.to_string(),
            arch.map(|arch| arch.to_string()).unwrap_or_default(),
            stdout.clone(),
            stderr.clone(),
        ]);
    }
    parts.push(log.included.0.clone());
    parts.push(log.texts.iter().map(PassText::encode).collect());
    parts
}

pub(super) fn decode(mut parts: &[Vec<u8>]) -> Option<Log> {
    let mut messages = Vec::new();
    while let [tool, arch, stdout, stderr, rest @ ..] = parts {
        let (tool, arch) = (text(tool).parse().ok()?, text(arch).parse().ok());
        messages.push(Message { tool, arch, stdout: text(stdout), stderr: text(stderr) });
        parts = rest;
    }
    let [included, texts] = parts else { return None };
    let texts = text(texts).lines().filter_map(PassText::decode).collect();
    Some(Log { messages, included: Included(text(included)), texts })
}
