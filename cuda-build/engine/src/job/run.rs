//! Running one command of a job, or taking its outputs from the store.

use std::path::Path;
use std::process;

use cuda_build_formats::bytes::replaced;
use cuda_build_toolkit::arch::Arch;
use cuda_build_toolkit::digest::Key;
use cuda_build_toolkit::files;
use cuda_build_toolkit::sync::lock;

use super::history::Measurement;
use super::moved::Positions;
use super::{Job, Result, Task};
use crate::event::{Event, Failure, Message, Stop, Tool};
use crate::inputs::{Dependencies, Inputs, programs};
use crate::nvcc::dry_run::Command;
use crate::nvcc::{ptx_lines, variables};
use crate::paths::{ANY_FOLDER, MODULE_PATH};
use crate::scheduler::Allowance;
use crate::store::Kind;
use crate::store::entry::text;

/// Stands for a stub's own name in the store, since that name depends on the list of architectures.
const OWN_NAME: &[u8] = b"\0own name\0";

const MOST_PTXAS_THREADS: usize = 16;

/// A step whose outputs follow from its key.
pub(super) struct Cached<'a> {
    pub(super) tool: Tool,
    pub(super) arch: Option<Arch>,
    pub(super) command: &'a Command,
    /// Has the content of its input files and the arguments that matter.
    pub(super) key: Key,
    /// What else it reads. Its program is added here.
    pub(super) reads: Dependencies,
    pub(super) outputs: &'a [&'a str],
}

impl Job {
    pub(super) fn command(&self, program: &Path, folder: &Path, scratch: &str) -> process::Command {
        let mut command = process::Command::new(program);
        command.env_clear().envs(self.request.env.all()).current_dir(folder).env("PWD", folder).env("TMPDIR", scratch);
        command
    }
}

impl Task<'_> {
    /// The folder that a program runs in, and how it names the scratch folder from there.
    pub(super) fn place(&self, in_folder: bool) -> (&Path, &str) {
        if in_folder { (&self.request.folder, &self.setup.scratch) } else { (self.setup.scratch.as_ref(), ".") }
    }

    pub(super) fn step_command(self, command: &Command, in_folder: bool) -> process::Command {
        let ((folder, place), scratch) = (self.place(in_folder), &self.setup.scratch);
        let mut step = self.job.command(command.program.as_ref(), folder, scratch);
        for (name, value) in &self.setup.dry_run.variables {
            step.env(name, value);
        }
        if self.setup.is_portable {
            step.env("PWD", ANY_FOLDER);
            if command.is_host_compiler() {
                step.args(self.request.naming.host_options());
            }
        } else if command.is_host_compiler() && in_folder {
            step.args(self.request.naming.absolute_host_options(folder));
        }
        for argument in &command.arguments {
            step.arg(if argument.contains("-prefix-map=") {
                argument.clone()
            } else {
                argument.replace(scratch, place)
            });
        }
        step
    }

    pub(super) fn execute(self, tool: Tool, arch: Option<Arch>, command: &mut process::Command) -> Result<Message> {
        self.job.tell(Event::StepStarted { tool, arch });
        let (finished, run) = self.job.context.children.measure(command)?;
        self.job.tell(Event::StepFinished { tool, arch, run: Some(run) });
        // Processor time does not depend on the threads that a step got, or on what ran beside it.
        let (millis, peak_bytes) = (run.cpu_time.unwrap_or(run.time).as_millis() as u64, run.peak_bytes.unwrap_or(0));
        self.job.state().history.add(Measurement { tool, arch, millis, peak_bytes });
        let stderr = ptx_lines::with_source_lines(finished.stderr, self.setup.scratch.as_ref());
        let message = Message { tool, arch, stdout: finished.stdout, stderr };
        match finished.status {
            status if status.success() => Ok(message),
            status => Err(Stop::Failed(vec![Failure { status, message }])),
        }
    }

    /// A key with the arguments of `command`. The names of `files` are left out: they only say where things go.
    pub(super) fn key(self, command: &Command, files: &[&str]) -> Key {
        let mut key = Key::new("step");
        key.digest(self.request.toolkit.identity())
            .digest(variables::digest(&self.request.env, &variables::of_steps()));
        // A second value of this option replaces nvcc's own, which is an absolute path.
        let is_replaced = command.arguments.iter().any(|argument| argument.starts_with(&format!("{MODULE_PATH}=")));
        let mut is_unused = false;
        for argument in &command.arguments {
            let is_module_path = std::mem::replace(&mut is_unused, is_replaced && argument == MODULE_PATH);
            key.text(&if is_module_path || files.contains(&argument.as_str()) {
                String::new()
            } else {
                argument.replace(&self.setup.scratch, ".")
            });
        }
        key
    }

    /// Puts the step's outputs in the scratch folder, from the store or by running it. With an `allowance`, ptxas takes the tokens that would idle.
    pub(super) fn cached(self, step: Cached<'_>, allowance: Option<&mut dyn Allowance>) -> Result<Message> {
        self.cached_or_moved(step, None, allowance)
    }

    /// With `positions`, the key has only the code of the step's input, and a result for other positions may serve.
    pub(super) fn cached_or_moved(
        self,
        step: Cached<'_>,
        positions: Option<Positions<'_>>,
        allowance: Option<&mut dyn Allowance>,
    ) -> Result<Message> {
        let Cached { tool, arch, command, mut key, mut reads, outputs } = step;
        let (kind, in_folder) = match tool {
            Tool::Cudafe => (Kind::Cudafe, self.job.state().in_folder),
            Tool::Cicc | Tool::FrontEnd => (Kind::Cicc, self.job.state().in_folder),
            Tool::HostCompiler => (Kind::Host, self.job.state().in_folder),
            Tool::Ptxas => (Kind::Ptxas, false),
            _ => (Kind::Fatbinary, false),
        };
        let inputs: Inputs = {
            let (snapshot, path) = (&mut *lock(&self.job.snapshot), self.setup.dry_run.variable("PATH"));
            programs::program(snapshot, &mut reads, &command.program, path.unwrap_or_default());
            snapshot.inputs(&reads)
        };
        match (self.setup.is_portable, tool) {
            (true, Tool::HostCompiler) => self.request.naming.add_to(&mut key),
            _ => _ = key.path(self.recorded_folder(in_folder)),
        }
        let key = key.digest(inputs.fingerprint()).finish();
        let (store, scratch) = (&self.job.context.store, &self.setup.scratch);
        let write = |name: &str, content: &[u8]| match name.ends_with(".stub.c") {
            true => files::write(name.as_ref(), &replaced(content, OWN_NAME, name.replace(scratch, ".").as_bytes())),
            false => files::write(name.as_ref(), content),
        };

        let read = |name: &str| -> Result<Vec<u8>> {
            let mut content = self.read_complete(name.as_ref())?;
            if name.ends_with(".stub.c") {
                content = replaced(&content, name.replace(scratch, self.place(in_folder).1).as_bytes(), OWN_NAME);
                write(name, &content)?;
            }
            Ok(content)
        };

        if let Some([stdout, stderr, contents @ ..]) =
            store.get(kind, key).filter(|_| inputs.uncacheable.is_none()).as_deref_mut()
        {
            let mut message = Message { tool, arch, stdout: text(stdout), stderr: text(stderr) };
            let holds = match (&positions, &mut *contents) {
                (Some(positions), [code @ .., old]) if old != positions.new => {
                    self.bring_up_to_date(command, positions, old, &mut message, code, &read)?
                }
                _ => true,
            };
            if holds {
                for (name, content) in outputs.iter().zip(contents) {
                    write(name, content)?;
                }
                self.job.tell(Event::StepFinished { tool, arch, run: None });
                return Ok(message);
            }
        }
        let threads = allowance.map_or(1, |allowance| allowance.threads(MOST_PTXAS_THREADS));
        let split = (threads > 1).then(|| format!("--split-compile={threads}"));
        let message = self.execute(tool, arch, self.step_command(command, in_folder).args(split))?;
        let mut contents = Vec::new();
        for name in outputs {
            contents.push(read(name)?);
        }
        let is_sound = inputs.uncacheable.is_none() && inputs.changed(&self.request.folder).is_none();
        if is_sound && !files::is_nearly_full(scratch.as_ref()) {
            let mut parts = vec![message.stdout.as_bytes(), message.stderr.as_bytes()];
            parts.extend(contents.iter().map(Vec::as_slice));
            parts.extend(positions.map(|positions| positions.new));
            store.put(kind, key, &parts);
        }
        Ok(message)
    }
}
