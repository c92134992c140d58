//! Asking nvcc for its commands, and finding what they read on account of their arguments.

use std::sync::Arc;

use cuda_build_formats::options::Argument;
use cuda_build_toolkit::files;
use cuda_build_toolkit::sync::lock;

use super::{naming, whole};
use crate::event::{Message, Result};
use crate::inputs::{Query, programs};
use crate::nvcc::dry_run::{Command, DryRun};
use crate::nvcc::tools::Tool;
use crate::plan::action::{Report, Step};
use crate::plan::{Goal, plan};
use crate::request::{Call, Mode};
use crate::run::job::Job;
use crate::run::site::Site;

/// The error is the reason to call nvcc whole.
type OrWhole<T> = std::result::Result<T, String>;

const HOST_CODE: &str = "it is host code";

pub(super) struct Prepared {
    pub(super) site: Arc<Site>,
    pub(super) steps: OrWhole<Vec<Step>>,
    /// All that nvcc is given, with the content of its variables and options files.
    pub(super) arguments: Vec<Argument>,
    /// nvcc's own warnings, and the dependencies so far.
    pub(super) report: Report,
}

pub(super) fn prepare(job: &Arc<Job>) -> Result<Prepared> {
    let (request, mut site, mut report) = (&job.request, Site::new(Arc::clone(job))?, Report::default());
    for (path, name) in request.call.given_files().iter().zip(whole::given_names(request, &site.scratch)) {
        files::link(&request.folder.join(path), name.as_ref())?;
    }
    // Options files are read before nvcc reads them, so that the last check covers the whole time.
    let (deps, words) = (&mut report.deps, request.env.with_nvcc_flags(&request.arguments));
    let arguments = programs::nvcc_arguments(&mut lock(&job.snapshot), deps, &words, 0);
    programs::toolkit(&mut lock(&job.snapshot), deps, &request.toolkit);
    if arguments.iter().any(Argument::is_native) {
        deps.add(&[lock(&job.snapshot).ask(&Query::Gpus(request.toolkit.nvcc().to_string_lossy().into_owned()))]);
    }

    let dry_run = dry_run(&site)?;
    let steps = steps(&site, &arguments, &dry_run);
    match dry_run {
        Ok(dry_run) => site.dry_run = dry_run,
        // There the inputs are found after the call.
        Err(_) if cfg!(windows) => {}
        Err(reason) => deps.set_uncacheable(reason),
    }
    site.is_portable = naming::can_name_paths(&site, steps.as_ref().err().filter(|reason| *reason != HOST_CODE))?;
    for command in site.dry_run.commands.iter().filter(|command| command.name() != "rm") {
        site.add_program(deps, &command.program);
        if !command.is_host_compiler() {
            programs::toolkit_command(&mut lock(&job.snapshot), deps, command, &site.scratch);
        }
    }
    if steps.is_ok() && !site.dry_run.warnings.is_empty() {
        let stderr = site.dry_run.warnings.clone();
        report.messages.insert((0, 0), Message { tool: Tool::Nvcc, arch: None, stdout: String::new(), stderr });
    }
    Ok(Prepared { site: Arc::new(site), steps, arguments, report })
}

fn dry_run(site: &Site) -> Result<OrWhole<DryRun>> {
    let (job, request, scratch) = (&site.job, &site.job.request, &site.scratch);
    if cfg!(windows) {
        return Ok(Err("nvcc's steps are not used on Windows".to_owned()));
    }
    if matches!(request.call, Call::Assemble { .. }) {
        let program = whole::ptxas(request).to_string_lossy().into_owned();
        let commands = vec![Command { program, arguments: request.arguments.clone() }];
        return Ok(Ok(DryRun { commands, ..DryRun::default() }));
    }
    let mut command = job.command(request.toolkit.nvcc(), &request.folder, scratch);
    command.arg("--dryrun").args(&request.arguments).args(whole::given_names(request, scratch));
    Ok(match job.batch.children.run(command.args(whole::output_arguments(site, scratch, true)))? {
        finished if finished.status.success() => DryRun::parse(&finished.log()),
        _ => Err("`nvcc --dryrun` failed".to_owned()),
    })
}

fn steps(site: &Site, arguments: &[Argument], dry_run: &OrWhole<DryRun>) -> OrWhole<Vec<Step>> {
    let commands = match &site.job.request.mode {
        Mode::Whole => return Err("CUDA_BUILD_STEPS=off".to_owned()),
        Mode::Wrapper(wrapper) => return Err(format!("the wrapper {} is set", wrapper.display())),
        Mode::Steps => &dry_run.as_ref().map_err(String::clone)?.commands,
    };
    match arguments.iter().find(|argument| !argument.role.shows_in_dry_run()) {
        Some(argument) => Err(format!("the flag `{}` is not understood", argument.words[0])),
        None if commands.len() == 1 => Err(HOST_CODE.to_owned()),
        None => {
            plan(&Goal { scratch: &site.scratch, output: &site.output(), can_join: site.is_tested_release() }, commands)
        }
    }
}
