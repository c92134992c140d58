//! Running a program under ncu.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::catalog::Catalog;
use super::log::{self, NcuError};
use super::request::Request;
use crate::failure::{At, Failure, Result};
use crate::nvidia::tools::Tool;
use crate::process::supervisor::interrupt_group;
use crate::verbs::profile::tools::flags;
use crate::verbs::profile::tools::run::{self, Program, RunStatus};
use crate::{files, process, ui};

/// The path of the program.
pub struct Ncu(pub PathBuf);

/// How a run under ncu went.
pub struct Collected {
    pub status: RunStatus,
    /// Why ncu itself gave up. It may have written a report of the launches before.
    pub failure: Option<Failure>,
    /// How many launches it replayed.
    pub replayed: usize,
    /// When no kernel matched, the symbols of those that ran.
    pub available: Vec<String>,
}

impl Ncu {
    /// ncu writes numbers as the locale does. The program under it keeps the user's locale.
    pub(super) fn query(&self) -> Command {
        let mut command = Command::new(&self.0);
        command.env("LC_ALL", "C").env_remove("LANGUAGE").arg("--config-file=off");
        command
    }

    /// ncu itself only warns of a set that it does not know.
    pub fn check_set(&self, set: &str) -> Result<()> {
        let listing = process::stdout_of(self.query().arg("--list-sets"))?;
        let rows = listing.lines().filter(|row| row.starts_with(|c: char| c.is_ascii_lowercase()));
        let sets: Vec<_> = rows.filter_map(|row| row.split_whitespace().next()).collect();
        if sets.contains(&set) {
            return Ok(());
        }
        Err(Failure::bad_input(format!("ncu has no set called `{set}`"))
            .help(format!("use one of: {}", sets.join(", "))))
    }

    /// The counters of the GPUs here, and the metrics that ncu works out from the code. Older releases cannot list those.
    fn catalog(&self) -> Catalog {
        let list = |flag: &str| process::stdout_of(self.query().arg(flag)).unwrap_or_default();
        let (counters, from_code) =
            rayon::join(|| list("--query-metrics"), || list("--query-metrics-collection=source"));
        Catalog::parse(&[counters, from_code])
    }

    /// Runs `program`, and writes `report` if any launch was profiled.
    pub fn collect(&self, program: &Program, request: &Request, report: &Path) -> Result<Collected> {
        let log_path = report.with_extension("log");
        let catalog = self.catalog();
        let no_sections = request.needs_no_sections().then(folder_without_sections).transpose()?;
        let mut command = program.under(&self.0, |command| {
            command.arg(flags::output("--export", report)).arg(format!("--log-file={}", log_path.display()));
            command.args(no_sections.iter().map(|folder| format!("--section-folder={}", folder.path().display())));
            command.args(request.arguments(&catalog));
            if let Some(workspace) = program.workspace.filter(|_| !request.names_folders()) {
                start_in(workspace, command);
            }
        });
        // ncu takes SIGINT, and ends the program itself.
        let (status, messages) =
            run::run(&mut command, program, |line| line.starts_with("==ERROR==").then_some(0), &interrupt_group)?;
        // Mistakes on the command line are printed before the log is opened.
        let written = if log_path.exists() { std::fs::read(&log_path).at("read", &log_path)? } else { Vec::new() };
        let log = log::parse(&format!("{messages}\n{}", String::from_utf8_lossy(&written)));
        let status = match (status, &log.error) {
            (RunStatus::Failed(_), Some(NcuError::LaunchFailed)) => RunStatus::Failed("a kernel faulted".into()),
            (RunStatus::Failed(_), Some(_)) => RunStatus::Finished,
            (RunStatus::Failed(how), None) => {
                RunStatus::Failed(log.program_code.map_or(how, |code| format!("code {code}")))
            }
            (status, _) => status,
        };
        let failure = log.error.and_then(|error| explain(error, written.is_empty()));
        Ok(Collected { status, failure, replayed: log.replayed, available: log.available })
    }
}

/// ncu imports a source with a relative name from its own folder, where a member of the workspace may have another file
/// of that name. So it starts in `workspace`, and a shell takes the program back to the folder that `command` had.
fn start_in(workspace: &Path, command: &mut Command) {
    if let Some(folder) = command.get_current_dir().filter(|folder| cfg!(unix) && *folder != workspace) {
        let folder = folder.to_owned();
        command.current_dir(workspace).args(["/bin/sh", "-c", r#"cd "$0" && exec "$@""#]).arg(folder);
    }
}

/// Loading its own sections and their Python rules is most of ncu's start-up. It needs at least one section file.
fn folder_without_sections() -> Result<tempfile::TempDir> {
    let folder = files::temp_dir()?;
    let file = folder.path().join("None.section");
    std::fs::write(&file, "Identifier: \"None\"\nDisplayName: \"None\"\n").at("write", &file)?;
    Ok(folder)
}

/// `at_start` is set if ncu gave up before it ran anything.
fn explain(error: NcuError, at_start: bool) -> Option<Failure> {
    let without = "or give `--tool nsys`, which needs no counters";
    Some(match error {
        NcuError::LaunchFailed => return None,
        NcuError::NoDriver => run::no_driver(),
        NcuError::NotPermitted => Failure::unavailable("this user may not read the GPU's counters (ERR_NVGPUCTRPERM)")
            .note("by default the driver keeps them for administrators")
            .help("run as root, or start the container with `--cap-add=SYS_ADMIN`")
            .help("or allow every user: put `options nvidia NVreg_RestrictProfilingToAdminUsers=0` in a file in /etc/modprobe.d, and reboot")
            .help(without),
        NcuError::CountersBusy => Failure::unavailable("another program holds the GPU's counters")
            .help("wait for the other profiler, or pause DCGM with `dcgmi profile --pause`")
            .help(without),
        NcuError::Other(messages) if at_start => Failure::bad_input("ncu refused its command line")
            .note(ui::plain(&messages))
            .help(format!("correct `--ncu-arg`; if you gave none, this ncu is too old: {}", Tool::Ncu.help())),
        NcuError::Other(messages) => Failure::unavailable("ncu could not collect the counters")
            .note(ui::plain(&messages))
            .help("check that this ncu supports the GPU and the driver: `cargo cuda doctor` shows them")
            .help(without),
    })
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn the_program_keeps_its_folder_when_the_profiler_starts_in_the_workspace() {
        let root = tempfile::tempdir().unwrap();
        let workspace = root.path().canonicalize().unwrap();
        let member = workspace.join("a $member");
        std::fs::create_dir(&member).unwrap();
        let mut command = Command::new("sh");
        command.current_dir(&member).args(["-c", r#"pwd -P && exec "$@""#, "profiler"]);
        start_in(&workspace, &mut command);
        let printed = process::stdout_of(command.args(["pwd", "-P"])).unwrap();
        assert_eq!(Vec::from_iter(printed.lines().map(Path::new)), [&workspace, &member]);
    }
}
