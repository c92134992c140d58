//! Asking nvcc for its commands, and making steps of them.

use std::path::Path;
use std::time::SystemTime;

use cuda_build_formats::options::{Argument, Role};
use cuda_build_toolkit::Error;
use cuda_build_toolkit::files::{self, WorkDir};
use cuda_build_toolkit::sync::lock;

use super::{Action, Job, Result, Setup, Step, Task, output_name, pack};
use crate::event::{Event, Message, Tool};
use crate::graph::{Cost, Graph};
use crate::inputs::{Dependencies, Inputs, Query, programs};
use crate::nvcc::dry_run::DryRun;
use crate::nvcc::steps::{MAKES_MODULE_ID, Steps};
use crate::record::invocation::Invocation;
use crate::request::{Call, Mode, Request};

pub(super) const HOST_CODE: &str = "it is host code";

/// The arguments that say where files go. `place` is how the scratch folder is named.
///
/// With `--keep`, intermediate files get plain names, and not random ones that would end up in the output.
pub(super) fn output_arguments(request: &Request, place: &str, keep: bool) -> Vec<String> {
    let mut arguments = vec!["-o".to_owned(), format!("{place}/{}", output_name(request))];
    if keep {
        arguments.extend(["--keep", "--keep-dir", place].map(String::from));
    }
    arguments
}

/// The given files get short names: nvcc records them in a linked image, and cannot quote every path.
pub(super) fn given_names(request: &Request, place: &str) -> Vec<String> {
    let name = |(at, path): (usize, &std::path::PathBuf)| {
        format!("{place}/{at}.{}", path.extension().unwrap_or_default().to_string_lossy())
    };
    request.call.given_files().iter().enumerate().map(name).collect()
}

/// nvcc pastes paths into shell commands and splits them at commas, so a folder with any other name will not do.
fn scratch_folder(wanted: &Path) -> Result<WorkDir> {
    let is_plain = |path: &Path| {
        let is_safe = |byte: &u8| byte.is_ascii_alphanumeric() || b"/._-+".contains(byte);
        path.is_absolute() && path.as_os_str().as_encoded_bytes().iter().all(is_safe)
    };
    if cfg!(windows) || is_plain(wanted) {
        return Ok(WorkDir::new(wanted.to_owned())?);
    }
    let temporary = Some(std::env::temp_dir()).filter(|path| is_plain(path)).unwrap_or_else(|| "/tmp".into());
    let unique =
        cuda_build_toolkit::digest::Key::new("scratch").path(wanted).text(&format!("{:?}", SystemTime::now())).finish();
    let path = temporary.join(format!("cuda-build-{}", unique.short()));
    // This fails if somebody else has made it first.
    std::fs::create_dir(&path).map_err(|cause| Error::io("create", &path, &cause))?;
    Ok(WorkDir::existing(path))
}

impl Job {
    pub(super) fn set_up(&self, invocation: Invocation, given: Inputs, more: &mut Graph<Action>) -> Result<()> {
        let request = &self.request;
        let work = scratch_folder(&request.scratch)?;
        let scratch = work.path().to_string_lossy().into_owned();
        self.state().work = Some(work);
        for (path, name) in request.call.given_files().iter().zip(given_names(request, &scratch)) {
            files::link(&request.folder.join(path), name.as_ref())?;
        }

        // Options files are read before nvcc reads them, so that the last check covers the whole time.
        let mut deps = Dependencies::default();
        let words = request.env.with_nvcc_flags(&request.arguments);
        let arguments = programs::nvcc_arguments(&mut lock(&self.snapshot), &mut deps, &words, 0);
        programs::toolkit(&mut lock(&self.snapshot), &mut deps, &request.toolkit);
        if arguments.iter().any(Argument::is_native) {
            let nvcc = request.toolkit.nvcc().to_string_lossy().into_owned();
            deps.add(&[lock(&self.snapshot).ask(&Query::Gpus(nvcc))]);
        }
        let dry_run = self.dry_run(&scratch)?;
        let steps = self.steps(&arguments, &dry_run);
        if let (Err(reason), false) = (&dry_run, cfg!(windows)) {
            deps.set_uncacheable(reason.clone());
        }
        let dry_run = dry_run.unwrap_or_default();
        let is_portable = self.can_name_paths(&dry_run, &steps)?;

        let mut preprocessors = Vec::new();
        for (at, command) in dry_run.commands.iter().enumerate().filter(|(_, command)| command.name() != "rm") {
            let mut snapshot = lock(&self.snapshot);
            programs::program(&mut snapshot, &mut deps, &command.program, dry_run.variable("PATH").unwrap_or_default());
            match command.is_host_compiler() {
                true => preprocessors.push(self.add(more, Step::Preprocess { command: at }, Cost::short(0), &[])),
                false => programs::toolkit_command(&mut snapshot, &mut deps, command, &scratch),
            }
        }
        self.add(more, Step::Plan, Cost::short(0), &preprocessors);

        let mut state = self.state();
        // The first place holds nvcc's own messages where there is no command.
        let places = dry_run.commands.len().max(1);
        (state.deps, state.texts, state.messages) = (deps, vec![None; places], vec![Vec::new(); places]);
        state.included.resize(places, Default::default());
        state.splits.resize_with(steps.as_ref().map_or(0, |steps| steps.passes.len()), Default::default);
        if steps.is_ok() && !dry_run.warnings.is_empty() {
            let stderr = dry_run.warnings.clone();
            state.messages[0].push(Message { tool: Tool::Nvcc, arch: None, stdout: String::new(), stderr });
        }
        self.setup.get_or_init(|| Setup { invocation, given, scratch, dry_run, steps, is_portable });
        Ok(())
    }

    /// The inner error says why nvcc's commands cannot be had.
    fn dry_run(&self, scratch: &str) -> Result<std::result::Result<DryRun, String>> {
        let request = &self.request;
        if cfg!(windows) {
            return Ok(Err("nvcc's steps are not used on Windows".to_owned()));
        }
        if matches!(request.call, Call::Assemble { .. }) {
            let program = super::whole::ptxas(request).to_string_lossy().into_owned();
            let command = crate::nvcc::dry_run::Command { program, arguments: request.arguments.clone() };
            return Ok(Ok(DryRun { commands: vec![command], ..DryRun::default() }));
        }
        let mut command = self.command(request.toolkit.nvcc(), &request.folder, scratch);
        command.arg("--dryrun").args(&request.arguments).args(given_names(request, scratch));
        command.args(output_arguments(request, scratch, true));
        Ok(match self.context.children.run(&mut command)? {
            finished if finished.status.success() => DryRun::parse(&finished.log()),
            _ => Err("`nvcc --dryrun` failed".to_owned()),
        })
    }

    fn steps(
        &self,
        arguments: &[Argument],
        dry_run: &std::result::Result<DryRun, String>,
    ) -> std::result::Result<Steps, String> {
        match &self.request.mode {
            Mode::Whole => return Err("CUDA_BUILD_STEPS=off".to_owned()),
            Mode::Wrapper(wrapper) => return Err(format!("the wrapper {} is set", wrapper.display())),
            Mode::Steps => {}
        }
        let dry_run = dry_run.as_ref().map_err(String::clone)?;
        match arguments.iter().find(|argument| matches!(argument.role, Role::Other | Role::Output | Role::Depfile)) {
            Some(argument) => Err(format!("the flag `{}` is not understood", argument.words[0])),
            None if dry_run.commands.len() == 1 => Err(HOST_CODE.to_owned()),
            None => Steps::of(dry_run),
        }
    }
}

impl Task<'_> {
    pub(super) fn plan(self, graph: &mut Graph<Action>) {
        let job = self.job;
        let mut state = job.state();
        let mut snapshot = lock(&job.snapshot);
        let inputs = snapshot.inputs(&state.deps);
        let is_portable = self.setup.is_portable;
        state.in_folder = is_portable || inputs.uses_working_folder() || inputs.uncacheable.is_some() || cfg!(windows);
        if if is_portable { self.reads_checkout_by_its_path(&inputs) } else { state.in_folder } {
            let folder = snapshot.ask(&Query::WorkingFolder);
            state.deps.add(&[folder]);
            state.host_account.add(&[folder]);
        }
        let millis: Vec<u64> = state.texts.iter().map(|text| text.map_or(0, |text| text.millis)).collect();
        drop((state, snapshot));

        let last = match &self.setup.steps {
            Ok(steps) => self.plan_steps(steps, &millis, graph),
            Err(reason) => {
                if self.request.call.source().is_some() {
                    job.tell(Event::WholeCall(reason.clone()));
                }
                let cost = job.state().history.cost(Tool::Nvcc, None, 2 * millis.iter().sum::<u64>());
                vec![job.add(graph, Step::WholeCall, cost, &[])]
            }
        };
        job.add(graph, Step::Finish, Cost::short(0), &last);
    }

    /// Returns the steps that nothing waits for yet. `millis` has cicc's estimates, by preprocessor.
    fn plan_steps(self, steps: &Steps, millis: &[u64], graph: &mut Graph<Action>) -> Vec<usize> {
        let (job, commands) = (self.job, &self.setup.dry_run.commands);
        let history = job.state().history.clone();
        let cudafe: Vec<usize> = steps
            .host_pass
            .map(|(text, _)| job.add(graph, Step::Cudafe, history.cost(Tool::Cudafe, None, millis[text] / 4), &[]))
            .into_iter()
            .collect();
        let first_cicc = graph.steps.len();
        for (pass, own) in steps.passes.iter().enumerate() {
            job.add(
                graph,
                Step::Cicc { pass, agrees: !cudafe.is_empty() },
                history.cost(Tool::Cicc, Some(own.arch), millis[own.preprocess]),
                &cudafe,
            );
        }
        let maker = steps.passes.iter().position(|pass| commands[pass.cicc].has(MAKES_MODULE_ID));
        let mut last = Vec::new();
        for (pass, own) in steps.passes.iter().enumerate() {
            let after = [first_cicc + pass, first_cicc + maker.unwrap_or(pass)];
            let ptxas =
                own.ptxas.len() as u64 * history.cost(Tool::Ptxas, Some(own.arch), millis[own.preprocess]).millis;
            last.push(job.add(graph, Step::Assemble { pass }, Cost::short(ptxas), &after));
        }

        if let Some(fatbinary) = steps.fatbinary.map(|at| &commands[at]) {
            last = match self.packs_apart(fatbinary) {
                false => vec![job.add(graph, Step::Pack { image: None }, Cost::long(0, 0), &last)],
                true => {
                    let mut packs = Vec::new();
                    for (image, (_, file)) in pack::images(fatbinary).into_iter().enumerate() {
                        let makes = |at: &usize| commands[*at].has(file);
                        let pass =
                            steps.passes.iter().position(|pass| makes(&pass.cicc) || pass.ptxas.iter().any(makes));
                        let after = pass.map_or(&last[..], |pass| &last[pass..=pass]);
                        packs.push(job.add(graph, Step::Pack { image: Some(image) }, Cost::long(0, 0), after));
                    }
                    packs.extend(last);
                    vec![job.add(graph, Step::Join, Cost::short(0), &packs)]
                }
            };
        }
        if steps.host_compile.is_some() {
            last = vec![job.add(graph, Step::HostCompile, history.cost(Tool::HostCompiler, None, 300), &last)];
        }
        last
    }
}
