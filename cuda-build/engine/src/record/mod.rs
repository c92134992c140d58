//! What is noted of each call, whoever made it: enough to keep its outputs, or to say what has changed.

mod freshness;
pub(crate) mod invocation;
pub(crate) mod log;

use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

pub(crate) use self::freshness::Asker;
pub use self::freshness::{Freshness, Machine};
use self::invocation::Invocation;
use self::log::Log;
use crate::inputs::saved::SavedInputs;
use crate::request::Script;
use crate::store::entry::{self, text};
use cuda_build_toolkit::digest::Digest;
use cuda_build_toolkit::{Result, files};

/// One call of the toolkit.
#[derive(Clone, Debug)]
pub struct CallRecord {
    /// The script that made it.
    pub script: Script,
    /// Where it ran.
    pub folder: PathBuf,
    /// What its programs read or looked for.
    pub inputs: SavedInputs,
    /// Why the inputs are not all that it depends on, if they are not.
    pub uncacheable: Option<String>,
    /// The files that it wrote, by absolute paths, with the hashes of their content.
    pub outputs: Vec<(PathBuf, Digest)>,
    /// Whatever else the caller wants to keep. The engine does not read it.
    pub notes: String,
    pub(crate) invocation: Invocation,
    pub(crate) log: Log,
}

impl CallRecord {
    /// The extension of a record's file. Releases that cannot read each other's records have different ones.
    pub const EXTENSION: &str = "call-1";

    /// A call that has read and written nothing yet.
    pub fn new(script: Script, folder: PathBuf, arguments: Vec<String>) -> Self {
        Self {
            script,
            folder,
            inputs: SavedInputs::default(),
            uncacheable: None,
            outputs: Vec::new(),
            notes: String::new(),
            invocation: Invocation::of_arguments(arguments),
            log: Log::default(),
        }
    }

    /// Its arguments, as nvcc got them.
    pub fn arguments(&self) -> &[String] {
        &self.invocation.arguments
    }

    /// Writes it in the form of a cache entry, which is far quicker than JSON to read in an unoptimised script.
    pub fn write(&self, path: &Path) -> Result<()> {
        let Self { script, invocation: call, .. } = self;
        let started = script.started.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos().to_string();
        let outputs: String = self.outputs.iter().map(|(path, hash)| format!("{hash} {}\0", path.display())).collect();
        let (arguments, log) = (call.arguments.join("\0"), log::encode(&self.log));
        let mut parts: Vec<&[u8]> = vec![call.toolkit.bytes(), call.variables.bytes(), call.given.bytes()];
        parts.extend([&script.package, &script.out_dir, &self.folder].map(|it| it.as_os_str().as_encoded_bytes()));
        for inputs in [&script.inputs, &self.inputs] {
            parts.extend([inputs.queries.as_bytes(), inputs.answers.as_bytes()]);
        }
        let uncacheable = self.uncacheable.as_deref().unwrap_or_default();
        parts.extend([&arguments, &started, &outputs, uncacheable, &self.notes].map(str::as_bytes));
        parts.extend(log.iter().map(String::as_bytes));
        files::write(path, &entry::to_bytes(key(), &parts))
    }

    /// `None` if the file is missing or damaged.
    pub fn read(path: &Path) -> Option<Self> {
        let parts = entry::read_file(&std::fs::File::open(path).ok()?, key())?;
        let ([toolkit, variables, given, package, out_dir, folder], rest) = parts.split_first_chunk()?;
        let ([script_queries, script_answers, queries, answers], rest) = rest.split_first_chunk()?;
        let ([arguments, started, outputs, uncacheable, notes], log) = rest.split_first_chunk()?;
        let output = |line: &str| line.split_once(' ').and_then(|(hash, path)| Some((path.into(), hash.parse().ok()?)));
        Some(Self {
            script: Script {
                package: text(package).into(),
                out_dir: text(out_dir).into(),
                started: UNIX_EPOCH + Duration::from_nanos(text(started).parse().ok()?),
                inputs: SavedInputs { queries: text(script_queries), answers: text(script_answers) },
            },
            folder: text(folder).into(),
            inputs: SavedInputs { queries: text(queries), answers: text(answers) },
            uncacheable: (!uncacheable.is_empty()).then(|| text(uncacheable)),
            outputs: text(outputs).split_terminator('\0').map(output).collect::<Option<_>>()?,
            notes: text(notes),
            invocation: Invocation {
                toolkit: Digest::from_bytes(toolkit)?,
                variables: Digest::from_bytes(variables)?,
                given: Digest::from_bytes(given)?,
                arguments: text(arguments).split('\0').map(str::to_owned).collect(),
            },
            log: log::decode(log)?,
        })
    }
}

fn key() -> Digest {
    Digest::of(CallRecord::EXTENSION.as_bytes())
}
