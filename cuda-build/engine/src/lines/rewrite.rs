//! Having cicc's and ptxas's actions use the result for the same code at other positions.

use std::sync::Arc;

use super::{CodeAndLines, cubin, ptx, text};
use crate::event::{Result, Stop};
use crate::nvcc::tools::{STUB, SYNTAX_ONLY, Tool};
use crate::plan::action::{Action, Keyed, Shortcut, Step, Stored, read_by};
use crate::plan::execute::read_output;
use crate::run::site::Site;

const SOURCE_NAME: &str = "--orig_src_file_name";

pub(crate) fn rewrite(site: &Site, steps: &mut [Step]) {
    let read = read_by(steps);
    for action in steps.iter_mut().filter_map(Step::action).filter(|_| site.is_tested_release()) {
        let has = |options: &[&str]| options.iter().any(|option| action.command.has(option));
        action.shortcut = match action.tool {
            // With these, positions show in more than `.loc` and `.file`.
            Tool::Cicc if !has(&["-g", "-olto"]) => {
                Some(Arc::new(Cicc { is_stub_read: action.command.value(STUB).is_some_and(|it| read.contains(it)) }))
            }
            // A relocatable image has a hash of its whole PTX in a section's name.
            Tool::Ptxas if !has(&["-g", "--compile-only"]) => Some(Arc::new(Ptxas)),
            _ => None,
        };
    }
}

struct Cicc {
    is_stub_read: bool,
}

impl Shortcut for Cicc {
    fn keyed(&self, site: &Site, action: &Action, input: &[u8]) -> Option<Keyed> {
        // A check has only messages.
        let mut command = Some(action.command.clone()).filter(|command| !command.has(SYNTAX_ONLY))?;
        let CodeAndLines { code, positions } =
            text::part(input, &format!("{}/", site.job.request.toolkit.root().display()))?;
        // The source's own folder shows only in the line markers.
        command.set(SOURCE_NAME, command.value(SOURCE_NAME)?.rsplit('/').next()?.to_owned());
        Some(Keyed { command, input: code, rest: positions })
    }

    fn adapt(&self, site: &Site, action: &Action, old: &[u8], new: &[u8], result: &mut Stored) -> Result<bool> {
        if old == new {
            return Ok(true);
        }
        let folder = site.recorded_folder(action.in_folder).to_string_lossy();
        let Some(moved) = result.files.first().and_then(|ptx| text::move_ptx(ptx, old, new, &folder)) else {
            return Ok(false);
        };
        result.files[0] = moved;
        let stub = action.outputs.iter().position(|file| self.is_stub_read && action.command.value(STUB) == Some(file));
        if stub.is_none() && result.message.text().is_empty() {
            return Ok(true);
        }
        let mut front_end = site.command(&action.command, action.in_folder);
        let said = match site.run(Tool::FrontEnd, action.arch, front_end.arg(SYNTAX_ONLY)) {
            Err(Stop::Failed(_)) => return Ok(false),
            said => said?,
        };
        // Any lines that are missing came from the back end.
        if said.text().lines().count() != result.message.text().lines().count() {
            return Ok(false);
        }
        (result.message.stdout, result.message.stderr) = (said.stdout, said.stderr);
        if let Some(stub) = stub {
            result.files[stub] = read_output(site, action, &action.outputs[stub])?;
        }
        Ok(true)
    }
}

struct Ptxas;

impl Shortcut for Ptxas {
    fn keyed(&self, _: &Site, action: &Action, input: &[u8]) -> Option<Keyed> {
        let CodeAndLines { code, positions } = ptx::part(input);
        Some(Keyed { command: action.command.clone(), input: code, rest: positions })
    }

    fn adapt(&self, _: &Site, _: &Action, old: &[u8], new: &[u8], result: &mut Stored) -> Result<bool> {
        if old == new {
            result.files.iter_mut().for_each(cubin::update_times);
            return Ok(true);
        }
        // Any other line is a warning with a position.
        let has_no_position =
            result.message.text().lines().all(|line| line.starts_with(' ') || line.starts_with("ptxas "));
        let mut moved = |code: &mut Vec<u8>| cubin::move_lines(code, old, new).map(|moved| *code = moved).is_some();
        Ok(has_no_position && result.files.iter_mut().all(&mut moved))
    }
}
