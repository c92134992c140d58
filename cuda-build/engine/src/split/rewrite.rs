//! Replacing a pass's cicc and ptxas by the same for each group of its kernels.
//!
//! ```text
//! front end ─ cicc… ─ join ┬ ptxas… ─ nvlink
//!                          └ the pass as it was, if the groups cannot be joined
//! ```
//!
//! The front end reads the whole text, and gives the messages, the host stub and the module's name.

use std::sync::{Arc, OnceLock};

use cuda_build_formats::bytes::find;
use cuda_build_toolkit::files;

use super::contents::Contents;
use super::group::Grouping;
use super::join::Joined;
use super::ptx::Module;
use super::source::Source;
use super::{OrWhole, cubin};
use crate::event::{Event, Result, Stop};
use crate::graph::Cost;
use crate::nvcc::dry_run::Command;
use crate::nvcc::tools::{DEVICE_CODE, HOST_CODE, MAKES_MODULE_ID, MODULE_ID, STUB, SYNTAX_ONLY, Tool};
use crate::nvcc::variables;
use crate::plan::action::{Action, Report, Step};
use crate::plan::execute::{Address, execute};
use crate::plan::schedule::{PTX_BYTES_PER_MILLI, gather, schedule};
use crate::run::site::Site;
use crate::scheduler::Allowance;
use crate::scheduler::tasks::{Edge, Next, Tasks};

/// The options of cicc that name what it writes besides PTX.
const GENERATED: [(&str, &str); 3] = [(STUB, "stub.c"), (HOST_CODE, "c"), (DEVICE_CODE, "gpu")];

struct Pass {
    /// As it runs once the module's name is settled.
    cicc: Action,
    ptxas: Vec<Action>,
    /// It is scanned when the pass begins, so that all passes are at once.
    source: OnceLock<OrWhole<Arc<Source>>>,
}

pub(crate) fn rewrite(site: &Site, steps: &mut Vec<Step>) -> Result<()> {
    if !variables::splits_kernels(&site.job.request.env)? {
        return Ok(());
    }
    let is_pass = |action: &Action| action.tool == Tool::Cicc && !action.command.has(SYNTAX_ONLY);
    let mut before = steps.len();
    while let Some(last) = steps[..before].iter_mut().rposition(|step| step.action().is_some_and(|it| is_pass(it))) {
        let Some(mut cicc) = steps[last].action().cloned() else { break };
        let obstacle = match () {
            () if !site.is_tested_release() => Some("splitting is not tested with this release of CUDA"),
            () if cicc.command.has("--device-c") || cicc.command.has("-olto") => Some("its device code is relocatable"),
            () => cicc.command.has("-g").then_some("it is built with -G"),
        };
        if let Some(reason) = obstacle {
            site.job.tell(Event::NotSplit(reason));
            break;
        }
        // Other passes may be reading the module's name, so it is not made again.
        let (ptx, module_id) = (cicc.command.output().to_owned(), cicc.command.value(MODULE_ID).map(str::to_owned));
        cicc.set_module_id(&module_id.unwrap_or_default(), false);
        cicc.unless_equal = None;
        let mut ptxas = Vec::new();
        steps.retain_mut(|step| {
            let own = step.action().filter(|action| action.tool == Tool::Ptxas && action.inputs[0] == ptx);
            own.map(|action| ptxas.push(action.clone())).is_none()
        });
        let outputs = ptxas.iter().flat_map(|action| action.outputs.clone()).chain([ptx.clone()]).collect();
        let (millis, pass) = (cicc.millis, Arc::new(Pass { cicc, ptxas, source: OnceLock::new() }));
        for step in &mut steps[..=last] {
            let (inputs, pass) = (step.reads().into_iter().cloned().collect(), Arc::clone(&pass));
            if let Some(cicc) = step.action().filter(|action| action.command.output() == ptx).cloned() {
                let outputs = cicc.outputs.clone();
                let work = Arc::new(move |site: &Arc<Site>| Ok(run(site, &[pass.first_step(site, &cicc)])));
                *step = Step::Own { inputs, outputs, millis: 0, work };
            }
        }
        let work = Arc::new(move |site: &Arc<Site>| Arc::clone(&pass).compile(site));
        steps.insert(last + 1, Step::Own { inputs: vec![ptx], outputs, millis, work });
        before = last;
    }
    Ok(())
}

fn run(site: &Arc<Site>, actions: &[Action]) -> Next<Report> {
    schedule(site, &Vec::from_iter(actions.iter().cloned().map(Step::from)), Report::default())
}

/// `None` if the program rejected its input. The step that takes its place gives the error, if it is the source's.
fn unless_rejected<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(Stop::Failed(failures)) if !failures[0].is_for_memory() => Ok(None),
        result => result.map(Some),
    }
}

fn file(site: &Site, owner: &Action, number: usize, extension: &str) -> String {
    site.file(&format!("split-{}-{number}.{extension}", owner.order.0))
}

fn front_end(site: &Site, cicc: &Action) -> Action {
    let mut action = Action { tool: Tool::FrontEnd, millis: cicc.millis / 4, ..cicc.clone() };
    // With `-ptx` nvcc asks for none of these.
    for (option, extension) in GENERATED.into_iter().filter(|(option, _)| !cicc.command.has(option)) {
        action.command.arguments.extend([option.to_owned(), file(site, cicc, 0, extension)]);
        action.unkeyed.push(file(site, cicc, 0, extension));
    }
    action.command.arguments.push(SYNTAX_ONLY.to_owned());
    let written = [DEVICE_CODE, STUB].into_iter().chain(cicc.command.has(MAKES_MODULE_ID).then_some(MODULE_ID));
    action.outputs = written.filter_map(|option| action.command.value(option)).map(str::to_owned).collect();
    action
}

impl Pass {
    fn source(&self, site: &Site) -> OrWhole<Arc<Source>> {
        let scan = || {
            let text = std::fs::read(&self.cicc.inputs[0]).map_err(|_| "its text cannot be read")?;
            Source::scan(text, &site.job.request.toolkit.root().to_string_lossy()).map(Arc::new)
        };
        self.source.get_or_init(scan).clone()
    }

    /// What runs in place of one of the pass's own runs of cicc.
    fn first_step(&self, site: &Site, cicc: &Action) -> Action {
        if self.source(site).is_ok() { front_end(site, cicc) } else { cicc.clone() }
    }

    /// The pass as it was. cicc has run already unless the front end took its place.
    fn refuse(&self, site: &Arc<Site>, reason: &'static str) -> Next<Report> {
        site.job.tell(Event::NotSplit(reason));
        let cicc = self.source(site).is_ok().then(|| self.cicc.clone());
        run(site, &Vec::from_iter(cicc.into_iter().chain(self.ptxas.iter().cloned())))
    }

    fn grouping(&self, site: &Site) -> Result<OrWhole<Grouping>> {
        let source = match self.source(site) {
            Ok(source) => source,
            Err(reason) => return Ok(Err(reason)),
        };
        let written = front_end(site, &self.cicc).outputs;
        let (lowered, stub) = (files::read(written[0].as_ref())?, files::read(written[1].as_ref())?);
        Ok(Contents::read(&stub, &lowered).and_then(|contents| Grouping::new(source, contents)))
    }

    fn compile(self: Arc<Self>, site: &Arc<Site>) -> Result<Next<Report>> {
        let grouping = match self.grouping(site)? {
            Ok(grouping) => Arc::new(grouping),
            Err(reason) => return Ok(self.refuse(site, reason)),
        };
        let cost = site.cost(Tool::Cicc, self.cicc.arch, self.cicc.millis / grouping.count as u64);
        let (mut tasks, mut groups, site) = (Tasks::new(), Vec::new(), Arc::clone(site));
        for group in 0..grouping.count {
            let (pass, site, grouping) = (Arc::clone(&self), Arc::clone(&site), Arc::clone(&grouping));
            groups.push(tasks.add(cost, &[], move |_| pass.compile_group(&site, &grouping, group).map(Next::Done)));
        }
        Ok(tasks.finally(cost.millis, move || {
            let groups = groups.iter().map(|group| group.get().cloned()).collect::<Result<OrWhole<Vec<_>>>>()?;
            let join = |(modules, reports): (_, Vec<Report>)| Ok((Joined::new(modules, &grouping.contents)?, reports));
            match groups.map(|groups| groups.into_iter().unzip()).and_then(join) {
                Ok((joined, reports)) => self.assemble(&site, &joined, &reports),
                Err(reason) => Ok(self.refuse(&site, reason)),
            }
        }))
    }

    fn compile_group(&self, site: &Site, grouping: &Grouping, group: usize) -> Result<OrWhole<(Module, Report)>> {
        let mut cicc = self.cicc.clone();
        let [input, output] = ["ii", "group.ptx"].map(|extension| file(site, &cicc, group, extension));
        files::write(input.as_ref(), &grouping.text(group))?;
        GENERATED.iter().for_each(|(option, _)| cicc.command.remove(option));
        cicc.rename(&self.cicc.inputs[0], &input);
        cicc.rename(self.cicc.command.output(), &output);
        (cicc.outputs, cicc.order.1) = (vec![output.clone()], 1 + group);
        // The front end has given its warnings, and would now find much unused. The back end's still show.
        cicc.command.arguments.retain(|argument| argument != "--promote_warnings");
        cicc.command.arguments.push("--no_warnings".to_owned());
        let compiled = match unless_rejected(execute(site, &cicc, &Address::of(site, &cicc)?))? {
            Some(report) => {
                Module::parse(group, &files::read(output.as_ref())?, &grouping.contents).map(|it| (it, report))
            }
            None => Err("one of its groups does not compile by itself"),
        };
        // Every group has all the headers, so these would fill the disk.
        let _ = [input, output].map(std::fs::remove_file);
        Ok(compiled)
    }

    /// `groups` are the reports so far.
    fn assemble(&self, site: &Arc<Site>, joined: &Joined, groups: &[Report]) -> Result<Next<Report>> {
        let (mut earlier, mut tasks, mut links) = (Report::default(), Tasks::new(), Vec::new());
        groups.iter().for_each(|report| earlier.merge(report));
        files::write(self.cicc.command.output().as_ref(), &joined.ptx(None))?;
        if joined.parts.len() == 1 || self.ptxas.is_empty() {
            return Ok(schedule(site, &Vec::from_iter(self.ptxas.iter().cloned().map(Step::from)), earlier));
        }
        let mut sizes = Vec::new();
        for &part in &joined.parts {
            let ptx = joined.ptx(Some(part));
            files::write(file(site, &self.cicc, part, "ptx").as_ref(), &ptx)?;
            sizes.push((part, ptx.len() as u64));
        }
        for whole in &self.ptxas {
            let (mut parts, mut cubins) = (Vec::new(), Vec::new());
            for &(part, size) in &sizes {
                let (mut ptxas, site) = (whole.clone(), Arc::clone(site));
                ptxas.rename(&whole.inputs[0], &file(&site, &self.cicc, part, "ptx"));
                ptxas.order.1 = parts.len();
                // For a target that is PTX alone, ptxas only checks it, and has no output.
                if let [cubin] = &whole.outputs[..] {
                    cubins.push(file(&site, whole, part, "cubin"));
                    ptxas.rename(cubin, &cubins[parts.len()]);
                    // This gives a whole program's machine code, in a file that nvlink takes.
                    ptxas.command.arguments.push("--extensible-whole-program".to_owned());
                }
                let assemble = move |_: &mut dyn Allowance| {
                    unless_rejected(execute(&site, &ptxas, &Address::of(&site, &ptxas)?)).map(Next::Done)
                };
                parts.push(tasks.add(Cost::estimate(size / PTX_BYTES_PER_MILLI), &[], assemble));
            }
            let (after, whole, site) =
                (Vec::from_iter(parts.iter().map(|it| it.index)), whole.clone(), Arc::clone(site));
            links.push(tasks.add(Cost::short(0), &after, move |_| {
                let linked = link(&site, &whole, &parts, &cubins)?;
                Ok(linked.map_or_else(|| assemble_whole(&site, &whole), Next::Done))
            }));
        }
        Ok(gather(tasks, earlier, links))
    }
}

fn assemble_whole(site: &Arc<Site>, ptxas: &Action) -> Next<Report> {
    site.job.tell(Event::NotSplit("ptxas needs all its kernels at once, as it does for recursion"));
    run(site, std::slice::from_ref(ptxas))
}

/// Writes the output of `ptxas` from the parts' `cubins`, if it can. Storing it would cost more than it saves.
fn link(site: &Site, ptxas: &Action, parts: &[Edge<Option<Report>>], cubins: &[String]) -> Result<Option<Report>> {
    let mut report = Report::default();
    for part in parts {
        let Some(part) = part.get()? else { return Ok(None) };
        report.merge(part);
    }
    // Unlike a whole program, a part with recursion is marked as having no known stack size.
    if report.messages.values().any(|message| message.text().contains("cannot be statically determined")) {
        return Ok(None);
    }
    let [output] = &ptxas.outputs[..] else { return Ok(Some(report)) };
    let arch = ptxas.command.arguments.iter().filter(|argument| argument.starts_with("-arch="));
    let arguments = arch.chain(cubins).cloned().chain(["-o".to_owned(), output.clone()]).collect();
    let nvlink = Command { program: "nvlink".to_owned(), arguments };
    site.add_program(&mut report.deps, &nvlink.program);
    let ran = unless_rejected(site.run(Tool::Nvlink, ptxas.arch, &mut site.command(&nvlink, false)))?;
    if !ran.is_some_and(|message| message.text().is_empty()) {
        return Ok(None);
    }
    let (linked, is_sm_90) =
        (site.read_complete(output.as_ref())?, nvlink.has("-arch=sm_90") || nvlink.has("-arch=sm_90a"));
    // Offsets into this bank are part of the machine code, and hold for one part alone.
    let mended = cubin::mended(&linked, is_sm_90).filter(|_| find(&linked, b".nv.constant4\0").is_none());
    Ok(mended.map(|cubin| files::write(output.as_ref(), &cubin)).transpose()?.map(|()| report))
}
