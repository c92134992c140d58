//! The steps of a pass whose kernels are compiled in groups.
//!
//! ```text
//! Cicc, front end only ─ Assemble ─ Group… ─ Join ┬ Part… ─ Link
//!                                                 └ Cicc ─ Assemble, if the groups cannot be joined
//! ```
//!
//! The front end reads the whole text, and gives the messages, the host stub and the module's name.

use std::sync::Arc;

use cuda_build_formats::bytes::find;
use cuda_build_toolkit::files;
use cuda_build_toolkit::sync::lock;

use super::device::{DEVICE_CODE, HOST_CODE, PTX_BYTES_PER_MILLI, STUB, SYNTAX_ONLY};
use super::{Action, Result, Step, Task};
use crate::event::{Event, Message, Stop, Tool};
use crate::graph::{Cost, Graph};
use crate::inputs::programs;
use crate::nvcc::dry_run::Command;
use crate::nvcc::steps::Steps;
use crate::nvcc::variables;
use crate::split::contents::Contents;
use crate::split::group::Grouping;
use crate::split::join::Joined;
use crate::split::ptx::Module;
use crate::split::source::Source;
use crate::split::{MOST_GROUPS, OrWhole, cubin};

/// The options of cicc that name what it writes besides PTX.
const GENERATED: [(&str, &str); 3] = [(STUB, "stub.c"), (HOST_CODE, "c"), (DEVICE_CODE, "gpu")];

/// A `command` is one of the pass's runs of ptxas.
#[derive(Clone, Copy, Debug)]
pub(crate) enum SplitStep {
    Group(usize),
    Join,
    Part { command: usize, part: usize },
    Link { command: usize },
}

/// How far the splitting of one pass has come.
#[derive(Default)]
pub(super) struct Split {
    /// From the front end's run until the groups are joined.
    grouping: Option<Arc<Grouping>>,
    groups: [Option<OrWhole<(Module, Message)>>; MOST_GROUPS],
    is_refused: bool,
    /// The parts of the joined PTX.
    parts: Vec<usize>,
    /// What ptxas printed for each part that it assembled, by the command and the part.
    assembled: Vec<((usize, usize), Message)>,
}

/// `None` if a program rejected its input. The step that takes its place gives the error, if it is the source's.
fn unless_rejected(result: Result<Message>) -> Result<Option<Message>> {
    match result {
        Err(Stop::Failed(failures)) if !failures[0].is_for_memory() => Ok(None),
        result => result.map(Some),
    }
}

impl Task<'_> {
    /// `owner` is a pass, or for a cubin its command.
    fn split_file(self, owner: usize, number: usize, extension: &str) -> String {
        self.in_scratch(&format!("split-{owner}-{number}.{extension}"))
    }

    fn refuse(self, pass: usize, reason: &'static str) {
        self.job.tell(Event::NotSplit(reason));
        self.job.state().splits[pass] = Split { is_refused: true, ..Split::default() };
    }

    /// Runs cicc's front end, and returns what it printed, if the pass is to be split.
    pub(super) fn form_groups(self, steps: &Steps, pass: usize, agrees: bool) -> Result<Option<Message>> {
        let (commands, own) = (&self.setup.dry_run.commands, &steps.passes[pass]);
        let is_wanted = variables::splits_kernels(&self.request.env)? && !commands[own.cicc].has(SYNTAX_ONLY);
        if !is_wanted || self.job.state().splits[pass].is_refused {
            return Ok(None);
        }
        let (mut command, text) = (commands[own.cicc].clone(), commands[own.preprocess].output());
        let source = match () {
            () if !self.is_tested_release() => Err("splitting is not tested with this release of CUDA"),
            () if command.has("--device-c") || command.has("-olto") => Err("its device code is relocatable"),
            () if command.has("-g") => Err("it is built with -G"),
            () => Source::scan(files::read(text.as_ref())?, &self.request.toolkit.root().to_string_lossy()),
        };
        let Ok(source) = source.inspect_err(|reason| self.refuse(pass, reason)) else { return Ok(None) };

        // With `-ptx` nvcc asks for none of these.
        for (option, extension) in GENERATED {
            if !command.has(option) {
                command.arguments.extend([option.to_owned(), self.split_file(pass, 0, extension)]);
            }
        }
        command.arguments.push(SYNTAX_ONLY.to_owned());
        let message = self.run_cicc(steps, pass, Tool::FrontEnd, command.clone(), text, agrees)?;
        let read = |option| files::read(command.value(option).unwrap_or_default().as_ref());
        let grouping = Contents::read(&read(STUB)?, &read(DEVICE_CODE)?).and_then(|it| Grouping::new(source, it));
        let Ok(grouping) = grouping.inspect_err(|reason| self.refuse(pass, reason)) else { return Ok(None) };
        self.job.state().splits[pass].grouping = Some(Arc::new(grouping));
        Ok(Some(message))
    }

    /// Adds the groups of a pass, and returns whether it has any.
    pub(super) fn plan_groups(self, steps: &Steps, pass: usize, graph: &mut Graph<Action>) -> bool {
        let state = self.job.state();
        let Some(grouping) = &state.splits[pass].grouping else { return false };
        let (own, mut groups) = (&steps.passes[pass], Vec::new());
        let millis = state.texts[own.preprocess].map_or(0, |text| text.millis) / grouping.count as u64;
        let cost = state.history.cost(Tool::Cicc, Some(own.arch), millis);
        for group in 0..grouping.count {
            groups.push(self.job.add(graph, Step::Split { pass, step: SplitStep::Group(group) }, cost, &[]));
        }
        self.job.add(graph, Step::Split { pass, step: SplitStep::Join }, Cost::short(cost.millis), &groups);
        true
    }

    pub(super) fn split_step(
        self,
        steps: &Steps,
        pass: usize,
        step: SplitStep,
        more: &mut Graph<Action>,
    ) -> Result<()> {
        match step {
            SplitStep::Group(group) => self.compile_group(steps, pass, group),
            SplitStep::Join => self.join_groups(steps, pass, more),
            SplitStep::Part { command, part } => self.assemble_part(steps, pass, command, part),
            SplitStep::Link { command } => self.link_parts(steps, pass, command, more),
        }
    }

    fn grouping(self, pass: usize) -> Result<Arc<Grouping>> {
        self.job.state().splits[pass].grouping.clone().ok_or(Stop::Cancelled)
    }

    fn compile_group(self, steps: &Steps, pass: usize, group: usize) -> Result<()> {
        let (commands, own, grouping) = (&self.setup.dry_run.commands, &steps.passes[pass], self.grouping(pass)?);
        let (input, output) = (self.split_file(pass, group, "ii"), self.split_file(pass, group, "group.ptx"));
        files::write(input.as_ref(), &grouping.text(group))?;

        let mut command = commands[own.cicc].clone();
        for (option, _) in GENERATED {
            if let Some(at) = command.arguments.iter().position(|argument| argument == option) {
                command.arguments.drain(at..at + 2);
            }
        }
        command.replace(commands[own.preprocess].output(), &input);
        command.set("-o", output.clone());
        // The front end has given its warnings, and would now find much unused. The back end's still show.
        command.arguments.retain(|argument| argument != "--promote_warnings");
        command.arguments.push("--no_warnings".to_owned());
        let compiled = match unless_rejected(self.run_cicc(steps, pass, Tool::Cicc, command, &input, true))? {
            Some(message) => {
                Module::parse(group, &files::read(output.as_ref())?, &grouping.contents).map(|module| (module, message))
            }
            None => Err("one of its groups does not compile by itself"),
        };
        self.job.state().splits[pass].groups[group] = Some(compiled);
        // Every group has all the headers, so these would fill the disk.
        let _ = [input, output].map(std::fs::remove_file);
        Ok(())
    }

    fn join_groups(self, steps: &Steps, pass: usize, graph: &mut Graph<Action>) -> Result<()> {
        let (commands, own, job) = (&self.setup.dry_run.commands, &steps.passes[pass], self.job);
        let (grouping, Split { groups, .. }) = (self.grouping(pass)?, std::mem::take(&mut job.state().splits[pass]));
        let (mut modules, mut messages, mut refusal) = (Vec::new(), Vec::new(), None);
        for group in groups.into_iter().flatten() {
            match group {
                Ok((module, message)) => {
                    modules.push(module);
                    messages.push(message);
                }
                Err(reason) => refusal = refusal.or(Some(reason)),
            }
        }
        let joined = refusal.map_or_else(|| Joined::new(modules, &grouping.contents), Err);
        let Ok(joined) = joined.inspect_err(|reason| self.refuse(pass, reason)) else {
            let millis = job.state().texts[own.preprocess].map_or(0, |text| text.millis);
            // Other passes may be reading the module's name, so it is not made again.
            let agrees = steps.host_pass.is_some() || steps.passes.len() > 1;
            let cicc = job.add(graph, Step::Cicc { pass, agrees }, Cost::estimate(millis), &[]);
            job.add(graph, Step::Assemble { pass }, Cost::short(millis), &[cicc]);
            return Ok(());
        };
        job.state().messages[own.cicc].append(&mut messages);

        let (whole, mut sizes) = (joined.ptx(None), Vec::new());
        files::write(commands[own.cicc].output().as_ref(), &whole)?;
        for &part in joined.parts.iter().filter(|_| !own.ptxas.is_empty()) {
            let ptx = joined.ptx(Some(part));
            files::write(self.split_file(pass, part, "ptx").as_ref(), &ptx)?;
            sizes.push((part, ptx.len() as u64));
        }
        for &command in &own.ptxas {
            if sizes.len() == 1 {
                let cost = Cost::estimate(whole.len() as u64 / PTX_BYTES_PER_MILLI);
                job.add(graph, Step::Ptxas { pass, command }, cost, &[]);
                continue;
            }
            let mut assembled = Vec::new();
            for &(part, size) in &sizes {
                let step = Step::Split { pass, step: SplitStep::Part { command, part } };
                assembled.push(job.add(graph, step, Cost::estimate(size / PTX_BYTES_PER_MILLI), &[]));
            }
            job.add(graph, Step::Split { pass, step: SplitStep::Link { command } }, Cost::short(0), &assembled);
        }
        job.state().splits[pass].parts = joined.parts;
        Ok(())
    }

    fn assemble_part(self, steps: &Steps, pass: usize, at: usize, part: usize) -> Result<()> {
        let (commands, own) = (&self.setup.dry_run.commands, &steps.passes[pass]);
        let (mut command, input) = (commands[at].clone(), self.split_file(pass, part, "ptx"));
        command.replace(commands[own.cicc].output(), &input);
        command.set("-o", self.split_file(at, part, "cubin"));
        // This gives a whole program's machine code, in a file that nvlink takes.
        command.arguments.extend(command.has("-o").then(|| "--extensible-whole-program".to_owned()));
        let message = unless_rejected(self.run_ptxas(own, &command, &input, None))?;
        // Unlike a whole program, a part with recursion is marked as having no known stack size.
        let message = message.filter(|message| !message.text().contains("cannot be statically determined"));
        self.job.state().splits[pass].assembled.extend(message.map(|message| ((at, part), message)));
        Ok(())
    }

    fn link_parts(self, steps: &Steps, pass: usize, at: usize, graph: &mut Graph<Action>) -> Result<()> {
        let (ptxas, own) = (&self.setup.dry_run.commands[at], &steps.passes[pass]);
        let (parts, mut messages) = (self.job.state().splits[pass].parts.clone(), Vec::new());
        for &part in &parts {
            let assembled = &self.job.state().splits[pass].assembled;
            messages.extend(assembled.iter().find(|(made, _)| *made == (at, part)).map(|(_, it)| it.clone()));
        }
        // For a target that is PTX alone, ptxas only checks it, and has no output.
        if messages.len() == parts.len() && (!ptxas.has("-o") || self.link(steps, pass, at, &parts)?) {
            self.job.state().messages[at] = messages;
            return Ok(());
        }
        self.job.tell(Event::NotSplit("ptxas needs all its kernels at once, as it does for recursion"));
        let ptx = std::fs::metadata(self.setup.dry_run.commands[own.cicc].output());
        let cost = Cost::estimate(ptx.map_or(0, |data| data.len()) / PTX_BYTES_PER_MILLI);
        self.job.add(graph, Step::Ptxas { pass, command: at }, cost, &[]);
        Ok(())
    }

    /// Writes the output of the command `at`, and returns whether it could. Storing it would cost more than it saves.
    fn link(self, steps: &Steps, pass: usize, at: usize, parts: &[usize]) -> Result<bool> {
        let (ptxas, path) = (&self.setup.dry_run.commands[at], self.setup.dry_run.variable("PATH"));
        let mut nvlink = Command { program: "nvlink".to_owned(), arguments: ptxas.arguments.clone() };
        let mut reads = Default::default();
        programs::program(&mut lock(&self.job.snapshot), &mut reads, &nvlink.program, path.unwrap_or_default());
        self.job.state().deps.merge(&reads);

        nvlink.arguments.retain(|argument| argument.starts_with("-arch="));
        let is_sm_90 = nvlink.has("-arch=sm_90") || nvlink.has("-arch=sm_90a");
        nvlink.arguments.extend(parts.iter().map(|&part| self.split_file(at, part, "cubin")));
        nvlink.arguments.extend(["-o".to_owned(), ptxas.output().to_owned()]);
        let ran = self.execute(Tool::Nvlink, Some(steps.passes[pass].arch), &mut self.step_command(&nvlink, false));
        if !unless_rejected(ran)?.is_some_and(|message| message.text().is_empty()) {
            return Ok(false);
        }
        let mut linked = self.read_complete(ptxas.output().as_ref())?;
        // Offsets into this bank are part of the machine code, and hold for one part alone.
        if find(&linked, b".nv.constant4\0").is_some() || cubin::mend(&mut linked, is_sm_90).is_none() {
            return Ok(false);
        }
        files::write(ptxas.output().as_ref(), &linked)?;
        Ok(true)
    }
}
