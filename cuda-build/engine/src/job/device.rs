//! The steps that compile: cudafe++, cicc, ptxas and the host compiler.

use cuda_build_formats::bytes::find;
use cuda_build_formats::flags;
use cuda_build_toolkit::digest::{Digest, Key};
use cuda_build_toolkit::{Error, files};

use super::account::includes_only_the_usual;
use super::moved::Positions;
use super::run::Cached;
use super::{Action, Result, Step, Task};
use crate::event::{Message, Tool};
use crate::graph::{Cost, Graph};
use crate::inputs::{Dependencies, headers};
use crate::nvcc::dry_run::Command;
use crate::nvcc::steps::{MAKES_MODULE_ID, Pass, Steps};
use crate::nvcc::variables;
use crate::scheduler::Allowance;

const MODULE_ID: &str = "--module_id_file_name";
pub(super) const STUB: &str = "--stub_file_name";
const SOURCE_NAME: &str = "--orig_src_file_name";
pub(super) const HOST_CODE: &str = "--gen_c_file_name";
pub(super) const DEVICE_CODE: &str = "--gen_device_file_name";
pub(super) const SYNTAX_ONLY: &str = "--device-syntax-only";

/// How fast ptxas goes, for a source that has no history.
pub(super) const PTX_BYTES_PER_MILLI: u64 = 500;
/// PTX smaller than this takes ptxas a fraction of a second.
const WORTH_THREADS: usize = 100_000;

/// On threads, ptxas can give other registers and instructions to a kernel that calls a function of its module.
fn suits_threads(ptx: &[u8]) -> bool {
    let defines_a_function =
        || ["\n.func", "\n.visible .func", "\n.weak .func"].iter().any(|it| find(ptx, it.as_bytes()).is_some());
    ptx.len() >= WORTH_THREADS && !defines_a_function()
}

pub(super) fn digest_of(path: &str) -> Result<Digest> {
    Ok(Digest::of_file(path.as_ref()).map_err(|cause| Error::io("read", path.as_ref(), &cause))?)
}

impl Task<'_> {
    fn add_text(self, key: &mut Key, preprocessor: usize) -> Result<()> {
        key.digest(self.job.state().texts[preprocessor].ok_or(crate::event::Stop::Cancelled)?.digest);
        Ok(())
    }

    fn run_cached(self, at: usize, step: Cached<'_>) -> Result<()> {
        let message = self.cached(step, None)?;
        self.job.state().messages[at] = vec![message];
        Ok(())
    }

    pub(super) fn cudafe(self, steps: &Steps) -> Result<()> {
        let (commands, (preprocessor, at)) = (&self.setup.dry_run.commands, steps.host_pass.unwrap_or_default());
        let command = &commands[at];
        let mut key = self.key(command, &[commands[preprocessor].output()]);
        self.add_text(&mut key, preprocessor)?;
        let outputs = &[HOST_CODE, MODULE_ID].map(|option| command.value(option).unwrap_or_default());
        self.run_cached(
            at,
            Cached { tool: Tool::Cudafe, arch: None, command, key, reads: Dependencies::default(), outputs },
        )
    }

    /// The file of a pass's module name, which makes the source's private symbols unique. All passes must agree on it.
    ///
    /// nvcc has one step make the name while the others wait. Where that is a cicc, each pass makes its own, so that
    /// all start at once under keys that do not depend on the list. They nearly always agree.
    fn module_id_file(self, pass: usize) -> String {
        self.in_scratch(&format!("pass-{pass}.module_id"))
    }

    fn agreed_module_id(self, steps: &Steps) -> Result<Vec<u8>> {
        let commands = &self.setup.dry_run.commands;
        let file = match steps.passes.iter().position(|pass| commands[pass.cicc].has(MAKES_MODULE_ID)) {
            Some(maker) => self.module_id_file(maker),
            None => commands[steps.passes[0].cicc].value(MODULE_ID).unwrap_or_default().to_owned(),
        };
        Ok(files::read(file.as_ref())?)
    }

    /// Whether a pass only checks a text that an earlier pass checks too. The host code needs the last pass's stub.
    fn repeats_a_check(self, steps: &Steps, index: usize) -> bool {
        let text = |pass: &Pass| self.job.state().texts[pass.preprocess].map(|text| text.digest);
        let pass = &steps.passes[index];
        self.setup.dry_run.commands[pass.cicc].has(SYNTAX_ONLY)
            && (steps.host_pass.is_none() || index + 1 < steps.passes.len())
            && steps.passes[..index].iter().any(|earlier| text(earlier) == text(pass))
    }

    pub(super) fn cicc(self, steps: &Steps, index: usize, agrees: bool) -> Result<()> {
        let (commands, pass) = (&self.setup.dry_run.commands, &steps.passes[index]);
        let message = match self.form_groups(steps, index, agrees)? {
            Some(message) => message,
            None => self.run_cicc(
                steps,
                index,
                Tool::Cicc,
                commands[pass.cicc].clone(),
                commands[pass.preprocess].output(),
                agrees,
            )?,
        };
        self.job.state().messages[pass.cicc] = vec![message];
        Ok(())
    }

    /// Runs the pass's cicc, or the front end or a group of a split pass, on the preprocessed file `text`.
    pub(super) fn run_cicc(
        self,
        steps: &Steps,
        index: usize,
        tool: Tool,
        mut command: Command,
        text: &str,
        agrees: bool,
    ) -> Result<Message> {
        let (id_file, is_front_end) = (self.module_id_file(index), tool == Tool::FrontEnd);
        command.arguments.retain(|argument| argument != MAKES_MODULE_ID);
        command.arguments.extend((!agrees).then(|| MAKES_MODULE_ID.to_owned()));
        command.set(MODULE_ID, id_file.clone());
        let values =
            |options: &[&str]| -> Vec<&str> { options.iter().filter_map(|option| command.value(option)).collect() };

        let mut places = values(&["-o", "-olto", STUB, MODULE_ID, HOST_CODE, DEVICE_CODE]);
        let parted = if is_front_end { None } else { self.part_text(&command, text)? };
        // Without `-G` the source's own folder shows only in the line markers.
        let source = command.value(SOURCE_NAME).filter(|_| parted.is_some()).unwrap_or_default();
        places.extend([text, source]);
        let mut key = self.key(&command, &places);
        key.text(&tool.to_string()).text(source.rsplit('/').next().unwrap_or_default());
        match &parted {
            Some(parted) => _ = key.digest(parted.code),
            // cicc still runs, since the later steps need the empty PTX that a check writes.
            None if self.repeats_a_check(steps, index) => files::write(text.as_ref(), b"")?,
            None => _ = key.digest(digest_of(text)?),
        }
        if agrees {
            let id = self.agreed_module_id(steps)?;
            key.bytes(&id);
            files::write(id_file.as_ref(), &id)?;
        }
        let outputs = match command.has(STUB) {
            true if is_front_end => values(&[DEVICE_CODE, STUB, MODULE_ID]),
            true => values(&["-o", "-olto", STUB, MODULE_ID]),
            // With `-ptx` there is one pass and no host stub, and cicc does not write the module's name down.
            false => values(&["-o", "-olto"]),
        };
        let (arch, reads) = (Some(steps.passes[index].arch), Dependencies::default());
        let positions =
            parted.as_ref().map(|parted| Positions { new: &parted.positions, stub: self.used_stub(steps, &command) });
        let step = Cached { tool, arch, command: &command, key, reads, outputs: &outputs };
        let message = self.cached_or_moved(step, positions, None)?;
        if !is_front_end {
            self.name_files_of(command.output())?;
        }
        Ok(message)
    }

    pub(super) fn plan_ptxas(self, steps: &Steps, pass: usize, graph: &mut Graph<Action>) -> Result<()> {
        let ptx = self.setup.dry_run.commands[steps.passes[pass].cicc].output();
        let (size, arch) = (std::fs::metadata(ptx).map_or(0, |data| data.len()), Some(steps.passes[pass].arch));
        let cost = self.job.state().history.cost(Tool::Ptxas, arch, size / PTX_BYTES_PER_MILLI);
        let must_agree =
            steps.passes.len() > 1 && !self.setup.dry_run.commands[steps.passes[pass].cicc].has(SYNTAX_ONLY);
        if must_agree && files::read(self.module_id_file(pass).as_ref())? != self.agreed_module_id(steps)? {
            let cicc = self.job.add(graph, Step::Cicc { pass, agrees: true }, cost, &[]);
            self.job.add(graph, Step::Assemble { pass }, Cost::short(cost.millis), &[cicc]);
        } else if !self.plan_groups(steps, pass, graph) {
            for &command in &steps.passes[pass].ptxas {
                self.job.add(graph, Step::Ptxas { pass, command }, cost, &[]);
            }
        }
        Ok(())
    }

    pub(super) fn ptxas(self, pass: &Pass, at: usize, allowance: &mut dyn Allowance) -> Result<()> {
        let commands = &self.setup.dry_run.commands;
        let ptx = commands[pass.cicc].output();
        let takes_threads = variables::ptxas_may_use_threads(&self.request.env)?
            && self.is_tested_release()
            && suits_threads(&files::read(ptx.as_ref())?);
        let message = self.run_ptxas(pass, &commands[at], ptx, takes_threads.then_some(allowance))?;
        self.job.state().messages[at] = vec![message];
        Ok(())
    }

    pub(super) fn run_ptxas(
        self,
        pass: &Pass,
        command: &Command,
        ptx: &str,
        allowance: Option<&mut dyn Allowance>,
    ) -> Result<Message> {
        let mut key = self.key(command, &[ptx, command.output()]);
        let parted = self.part_ptx(command, ptx)?;
        key.digest(parted.as_ref().map_or_else(|| digest_of(ptx), |parted| Ok(parted.code))?);
        // For a target that is PTX alone, ptxas only checks it, and has no output.
        let (outputs, reads) = (command.value("-o"), Dependencies::default());
        let step =
            Cached { tool: Tool::Ptxas, arch: Some(pass.arch), command, key, reads, outputs: outputs.as_slice() };
        let positions = parted.as_ref().map(|parted| Positions { new: &parted.positions, stub: None });
        self.cached_or_moved(step, positions, allowance)
    }

    /// Its source is cudafe++'s output, which includes the stub, and the stub the fatbin's C form.
    pub(super) fn host_compile(self, steps: &Steps) -> Result<()> {
        let (commands, at) = (&self.setup.dry_run.commands, steps.host_compile.unwrap_or_default());
        let mut command = commands[at].clone();
        let stub =
            steps.host_pass.and_then(|(_, cudafe)| commands[cudafe].value(STUB)).map(|name| self.in_scratch(name));
        let fatbin =
            steps.fatbinary.and_then(|at| flags::values(&commands[at].arguments, &["--embedded-fatbin"]).pop());
        let (mut key, mut reads) = (self.key(&command, &[]), self.job.state().host_account.clone());
        key.digest(variables::digest(&self.request.env, &variables::all()));
        for path in [Some(command.source()), stub.as_deref(), fatbin.as_deref()] {
            let code = path.map(|path| files::read(path.as_ref())).transpose()?.unwrap_or_default();
            if path.is_none() || !includes_only_the_usual(&code) || headers::assembler_reads_a_file(&code) {
                reads.set_uncacheable("the host code reads files that the preprocessor does not".to_owned());
            }
            key.bytes(&code);
        }
        self.job.state().deps.merge(&reads);

        command.arguments.push(format!("-fdebug-prefix-map={}=.", self.setup.scratch));
        let outputs = &[commands[at].output()];
        self.run_cached(at, Cached { tool: Tool::HostCompiler, arch: None, command: &command, key, reads, outputs })
    }
}
