//! Where and how the programs of one request run.

use std::path::Path;
use std::process;
use std::sync::Arc;
use std::time::SystemTime;

use cuda_build_toolkit::Error;
use cuda_build_toolkit::arch::Arch;
use cuda_build_toolkit::digest::Key;
use cuda_build_toolkit::files::{self, WorkDir};
use cuda_build_toolkit::sync::lock;

use super::complete;
use super::job::Job;
use crate::event::{Event, Failure, Message, Result, Stop};
use crate::graph::Cost;
use crate::inputs::{Dependencies, programs};
use crate::nvcc::dry_run::{Command, DryRun};
use crate::nvcc::ptx_lines;
use crate::nvcc::tools::Tool;
use crate::paths::ANY_FOLDER;

pub(crate) struct Site {
    pub(crate) job: Arc<Job>,
    /// The absolute path of the folder for intermediate files. It needs no quoting, and goes with this value.
    pub(crate) scratch: String,
    _work: WorkDir,
    /// Empty if nvcc's commands could not be had.
    pub(crate) dry_run: DryRun,
    /// Whether the output names files as the request's `naming` says, and so does not depend on where the folder is.
    pub(crate) is_portable: bool,
}

/// With the longest name that nvcc adds, a folder of this length stays within the 260 characters of Windows.
const LONGEST_ON_WINDOWS: usize = 160;

/// nvcc pastes paths into shell commands and splits them at commas, so a folder with any other name will not do.
fn scratch_folder(wanted: &Path) -> Result<WorkDir> {
    let is_plain = |path: &Path| {
        let bytes = path.as_os_str().as_encoded_bytes();
        let is_safe = |byte: &u8| byte.is_ascii_alphanumeric() || b"/._-+".contains(byte);
        match cfg!(windows) {
            true => bytes.len() <= LONGEST_ON_WINDOWS && !bytes.iter().any(|byte| b",%&^".contains(byte)),
            false => path.is_absolute() && bytes.iter().all(is_safe),
        }
    };
    if is_plain(wanted) {
        return Ok(WorkDir::new(wanted.to_owned())?);
    }
    let temporary = Some(std::env::temp_dir()).filter(|path| cfg!(windows) || is_plain(path));
    let temporary = temporary.unwrap_or_else(|| "/tmp".into());
    let unique = Key::new("scratch").path(wanted).text(&format!("{:?}", SystemTime::now())).finish();
    let path = temporary.join(format!("cuda-build-{}", unique.short()));
    // This fails if somebody else has made it first.
    std::fs::create_dir(&path).map_err(|cause| Error::io("create", &path, &cause))?;
    Ok(WorkDir::existing(path))
}

/// cl.exe and nvcc print the name of each file that they are given, alone on a line.
fn without_file_names(text: &str) -> String {
    let is_name = |line: &str| {
        let extension = line.rsplit_once('.').map_or("", |(_, extension)| extension).to_lowercase();
        !line.contains(':')
            && !line.starts_with(' ')
            && ["c", "cc", "cpp", "cu", "cxx", "lib", "obj", "stub"].contains(&&*extension)
    };
    text.lines().filter(|line| !is_name(line)).flat_map(|line| [line, "\n"]).collect()
}

impl Site {
    /// Makes the scratch folder.
    pub(crate) fn new(job: Arc<Job>) -> Result<Self> {
        let work = scratch_folder(&job.request.scratch)?;
        let scratch = work.path().to_string_lossy();
        let scratch = if cfg!(windows) { files::with_slashes(&scratch) } else { scratch.into_owned() };
        Ok(Self { job, scratch, _work: work, dry_run: DryRun::default(), is_portable: false })
    }

    /// The path of a file in the scratch folder.
    pub(crate) fn file(&self, name: &str) -> String {
        format!("{}/{name}", self.scratch)
    }

    /// Where the programs write the output.
    pub(crate) fn output(&self) -> String {
        let extension = self.job.request.output.extension().and_then(|extension| extension.to_str());
        let plain = extension.filter(|text| text.bytes().all(|byte| byte.is_ascii_alphanumeric()));
        self.file(&format!("output.{}", plain.unwrap_or("o")))
    }

    /// Whether the differential tests hold joined fatbins, moved lines and split kernels against nvcc's own.
    pub(crate) fn is_tested_release(&self) -> bool {
        let version = self.job.request.toolkit.version();
        matches!((version.major, version.minor), (12, 9) | (13, 0 | 2 | 5))
    }

    /// The folder that a program runs in, and how it names the scratch folder from there. In the scratch folder, no
    /// output depends on where either is.
    pub(crate) fn place(&self, in_folder: bool) -> (&Path, &str) {
        if in_folder { (&self.job.request.folder, &self.scratch) } else { (self.scratch.as_ref(), ".") }
    }

    /// What a compiler takes its folder for, where that shows in its output.
    pub(crate) fn recorded_folder(&self, in_folder: bool) -> &Path {
        match (in_folder, self.is_portable) {
            (false, _) => Path::new(""),
            (true, true) => Path::new(ANY_FOLDER),
            (true, false) => &self.job.request.folder,
        }
    }

    /// One of nvcc's commands, ready to start.
    pub(crate) fn command(&self, command: &Command, in_folder: bool) -> process::Command {
        let ((folder, place), naming) = (self.place(in_folder), &self.job.request.naming);
        let mut step = self.job.command(command.program.as_ref(), folder, &self.scratch);
        step.envs(self.dry_run.variables.iter().cloned()).envs(self.is_portable.then_some(("PWD", ANY_FOLDER)));
        if command.is_host_compiler() && in_folder {
            step.args(if self.is_portable { naming.host_options() } else { naming.absolute_host_options(folder) });
        }
        for argument in &command.arguments {
            let is_map = argument.contains("-prefix-map=");
            step.arg(if is_map { argument.clone() } else { argument.replace(&self.scratch, place) });
        }
        step
    }

    /// Adds the program that nvcc would find under this name.
    pub(crate) fn add_program(&self, deps: &mut Dependencies, name: &str) {
        programs::program(&mut lock(&self.job.snapshot), deps, name, self.dry_run.path());
    }

    /// What `tool` is expected to take. `millis` is a guess, for a source that has no history.
    pub(crate) fn cost(&self, tool: Tool, arch: Option<Arch>, millis: u64) -> Cost {
        self.job.history.cost(tool, arch, millis)
    }

    /// Runs a program that must succeed, and tells of it.
    pub(crate) fn run(&self, tool: Tool, arch: Option<Arch>, command: &mut process::Command) -> Result<Message> {
        self.job.tell(Event::StepStarted { tool, arch });
        let (finished, run) = self.job.batch.children.measure(command)?;
        self.job.tell(Event::StepFinished { tool, arch, run: Some(run) });
        self.job.history.add(tool, arch, &run);
        let stderr = ptx_lines::with_source_lines(finished.stderr, self.scratch.as_ref());
        let tidy = |text: String| if cfg!(windows) { without_file_names(&text) } else { text };
        let message = Message { tool, arch, stdout: tidy(finished.stdout), stderr: tidy(stderr) };
        match finished.status {
            status if status.success() => Ok(message),
            status => Err(Stop::Failed(vec![Failure { status, message }])),
        }
    }

    /// The content of a file that a program wrote.
    pub(crate) fn read_complete(&self, path: &Path) -> Result<Vec<u8>> {
        Ok(complete::read(path, self.job.request.subject())?)
    }
}
