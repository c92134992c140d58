//! Using the result of cicc or ptxas for the same code at other positions.

use cuda_build_toolkit::files;

use super::device::{STUB, SYNTAX_ONLY};
use super::{Result, Task};
use crate::event::{Message, Stop, Tool};
use crate::lines::{CodeAndLines, cubin, ptx, text};
use crate::nvcc::dry_run::Command;
use crate::nvcc::steps::Steps;

/// Where the code of a step's input is now.
pub(super) struct Positions<'a> {
    pub(super) new: &'a [u8],
    /// The host stub, if the step writes one that is compiled. It is the second output.
    pub(super) stub: Option<&'a str>,
}

impl Task<'_> {
    /// `None` where positions show in more than `.loc` and `.file`, and for a check, which has only messages.
    pub(super) fn part_text(self, cicc: &Command, file: &str) -> Result<Option<CodeAndLines>> {
        if !self.is_tested_release() || cicc.has("-g") || cicc.has("-olto") || cicc.has(SYNTAX_ONLY) {
            return Ok(None);
        }
        Ok(text::part(&files::read(file.as_ref())?, &self.request.toolkit.root().to_string_lossy()))
    }

    /// A relocatable image has a hash of its whole PTX in a section's name.
    pub(super) fn part_ptx(self, ptxas: &Command, file: &str) -> Result<Option<CodeAndLines>> {
        if !self.is_tested_release() || ptxas.has("-g") || ptxas.has("--compile-only") {
            return Ok(None);
        }
        Ok(Some(ptx::part(&files::read(file.as_ref())?)))
    }

    pub(super) fn used_stub<'a>(self, steps: &Steps, cicc: &'a Command) -> Option<&'a str> {
        let used = self.setup.dry_run.commands[steps.host_pass?.1].value(STUB)?;
        cicc.value(STUB).filter(|stub| *stub == self.in_scratch(used))
    }

    /// Changes the `message` and the `outputs` of a step at `old` positions into those at the new ones, if it can.
    pub(super) fn bring_up_to_date(
        self,
        command: &Command,
        positions: &Positions<'_>,
        old: &[u8],
        message: &mut Message,
        outputs: &mut [Vec<u8>],
        read: &dyn Fn(&str) -> Result<Vec<u8>>,
    ) -> Result<bool> {
        if message.tool == Tool::Ptxas {
            // Any other line is a warning with a position.
            let has_no_position =
                message.text().lines().all(|line| line.starts_with(' ') || line.starts_with("ptxas "));
            let [code] = outputs else { return Ok(has_no_position) };
            let moved = cubin::move_lines(code, old, positions.new).filter(|_| has_no_position);
            return Ok(moved.map(|moved| *code = moved).is_some());
        }

        let in_folder = self.job.state().in_folder;
        let (folder, toolkit) = (self.recorded_folder(in_folder), self.request.toolkit.root());
        let Some(moved) =
            text::move_ptx(&outputs[0], old, positions.new, &folder.to_string_lossy(), &toolkit.to_string_lossy())
        else {
            return Ok(false);
        };
        outputs[0] = moved;
        if positions.stub.is_none() && message.text().is_empty() {
            return Ok(true);
        }
        let mut front_end = self.step_command(command, in_folder);
        let said = match self.execute(Tool::FrontEnd, message.arch, front_end.arg(SYNTAX_ONLY)) {
            Err(Stop::Failed(_)) => return Ok(false),
            said => said?,
        };
        // Any lines that are missing came from the back end.
        if said.text().lines().count() != message.text().lines().count() {
            return Ok(false);
        }
        (message.stdout, message.stderr) = (said.stdout, said.stderr);
        if let Some(stub) = positions.stub {
            outputs[1] = read(stub)?;
        }
        Ok(true)
    }
}
