//! What both ways of running a call know, and what they leave behind.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use cuda_build::manifest::SourceRecord;
use cuda_build_engine::{CallRecord, Machine, Query, SavedInputs, Script, Store};
use cuda_build_formats::usage::is_usage_line;
use cuda_build_toolkit::digest::Digest;
use cuda_build_toolkit::{Env, Toolkit};

use super::caller::Caller;
use super::rewrite::Rewritten;
use crate::failure::{At, Result};
use crate::launcher::log;
use crate::launcher::outputs::Code;
use crate::launcher::record::{Lasting, Notes, Origin, SETTINGS_VARIABLE, Served, Stored};

pub struct Context<'a> {
    pub env: &'a Env,
    pub caller: &'a Caller,
    pub toolkit: &'a Arc<Toolkit>,
    pub rewritten: &'a Rewritten,
    pub started: SystemTime,
    /// What the launcher's changes to the call depend on.
    pub chosen_by: SavedInputs,
}

/// One thing that a call made.
pub struct Made {
    /// An absolute path, where it is known.
    pub output: Option<PathBuf>,
    /// `None` for a link.
    pub source: Option<SourceRecord>,
    pub inputs: SavedInputs,
    /// Why those are not all that it depends on.
    pub uncacheable: Option<String>,
    /// What the compilers printed.
    pub messages: String,
}

impl Context<'_> {
    /// The state of `paths`, which the call has read. Relative ones start at its folder.
    pub fn save(&self, paths: impl Iterator<Item = String>) -> Result<SavedInputs> {
        let queries = paths.map(|path| Query::Path(self.caller.folder.join(path).to_string_lossy().into_owned()));
        let mut machine = Machine::new(Arc::default(), Arc::new(Store::from_env(self.env)?));
        Ok(machine.save(&Vec::from_iter(queries), Some(self.started)))
    }

    /// A record that cannot be written fails the call: without it, a changed header would go unseen.
    /// `ready` has the output's content, if that is not in its place yet.
    pub fn record(&self, made: Made, ready: Option<&Path>) -> Result<()> {
        // Only a plain file may ever be removed, and not `/dev/null`.
        let is_plain = |path: &&Path| path.symlink_metadata().is_ok_and(|data| data.is_file());
        let content = ready.or(made.output.as_deref()).filter(is_plain);
        let (Some((package, out_dir)), folder) = (self.caller.script.clone(), &self.caller.folder) else {
            return Ok(());
        };
        // The script may have read its own inputs long before this call.
        let started = log::build_started(self.env).unwrap_or(self.started);
        let script = Script { package, out_dir, started, inputs: self.chosen_by.clone() };
        let mut record = CallRecord::new(script, folder.clone(), self.rewritten.call.words());
        (record.inputs, record.uncacheable) = (made.inputs, made.uncacheable);
        record.inputs.extend(&self.save(self.rewritten.call.options_files.iter().cloned())?);
        record.outputs.extend(made.output.clone().zip(content.and_then(|path| Digest::of_file(path).ok())));
        let with_value = |name: &str| Some((name.to_owned(), self.env.text(name)?));
        let served = Served {
            settings: self.env.text(SETTINGS_VARIABLE),
            time: [self.started, SystemTime::now()],
            nvcc: self.toolkit.nvcc().to_owned(),
            source: made.source,
            messages: made.messages.lines().filter(|line| !is_usage_line(line)).flat_map(|line| [line, "\n"]).collect(),
            debug_info: self.rewritten.debug_info,
            keeps_device_debug: self.rewritten.keeps_device_debug,
            pins: self.rewritten.pins.clone(),
            overruled: self.rewritten.overruled.clone(),
            is_from_make: self.caller.is_make,
            from_dependencies: self
                .env
                .names()
                .filter(|name| name.starts_with("DEP_"))
                .filter_map(with_value)
                .collect(),
        };
        let code = content.map(Code::hashes).unwrap_or_default();
        let mut call = Stored::new(record, Notes { origin: Origin::Launcher(served.into()), code, ..Notes::default() });
        call.save()?;
        // A verb may be killed before it copies the record. Plain Cargo never tidies the copies, so it gets few.
        if self.env.os(SETTINGS_VARIABLE).is_none() && call.outputs_elsewhere().next().is_none() {
            return Ok(());
        }
        let ourselves = std::env::current_exe().at("find", Path::new("nvcc"))?;
        ourselves.ancestors().nth(2).iter().try_for_each(|tree| Lasting::new(tree, &self.caller.package).save(&call))
    }
}
