//! What both ways of running a call know, and what they leave behind.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use cuda_build::manifest::SourceRecord;
use cuda_build_toolkit::digest::Key;
use cuda_build_toolkit::usage::is_usage_line;
use cuda_build_toolkit::{Env, Toolkit};

use super::caller::Caller;
use super::rewrite::Rewritten;
use crate::failure::Result;
use crate::launcher::record::{self, Record, SETTINGS_VARIABLE, Stored};

pub struct Context<'a> {
    pub env: &'a Env,
    pub caller: &'a Caller,
    pub toolkit: &'a Arc<Toolkit>,
    pub rewritten: &'a Rewritten,
    pub started: SystemTime,
}

/// One thing that a call made.
pub struct Made {
    /// An absolute path, where it is known.
    pub output: Option<PathBuf>,
    /// `None` for a link.
    pub source: Option<SourceRecord>,
    /// The files that it depends on, as the engine saves them.
    pub inputs: String,
    /// What the compilers printed.
    pub messages: String,
}

impl Context<'_> {
    /// A record that cannot be written fails the call: without it, a changed header would go unseen.
    pub fn record(&self, made: Made) -> Result<()> {
        let (Some(out_dir), folder) = (&self.caller.out_dir, &self.caller.folder) else { return Ok(()) };
        let name = match &made.output {
            Some(output) => Key::new("output").path(output).finish(),
            None => Key::new("call").path(folder).texts(&self.rewritten.call.words()).finish(),
        };
        let record = Record {
            settings: self.env.text(SETTINGS_VARIABLE),
            time: [self.started, SystemTime::now()],
            nvcc: self.toolkit.nvcc().to_owned(),
            folder: folder.clone(),
            output: made.output.and_then(|path| record::stamp(&path).map(|stamp| (path, stamp))),
            source: made.source,
            messages: made.messages.lines().filter(|line| !is_usage_line(line)).flat_map(|line| [line, "\n"]).collect(),
            debug_info: self.rewritten.debug_info,
            keeps_device_debug: self.rewritten.keeps_device_debug,
            pins: self.rewritten.pins.clone(),
            temporary: None,
        };
        Stored::create(out_dir, name, record, &made.inputs)
    }
}
