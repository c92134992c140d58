//! Running a program under ncu.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::log::{self, Trouble};
use super::request::Request;
use crate::failure::{At, Failure, Result};
use crate::nvidia::tools::Tool;
use crate::profile::tools::flags;
use crate::profile::tools::run::{self, Ending, Program, Stop};
use crate::{files, process, ui};

pub struct Ncu {
    path: PathBuf,
}

/// How a run under ncu went.
pub struct Collected {
    pub ending: Ending,
    /// Why ncu itself gave up. It may have written a report of the launches before.
    pub failure: Option<Failure>,
    /// How many launches it replayed.
    pub replayed: usize,
    /// When no kernel matched, the symbols of those that ran.
    pub available: Vec<String>,
}

impl Ncu {
    pub fn new(path: PathBuf) -> Self {
        Self { path }
    }

    /// ncu writes numbers as the locale does. The program under it keeps the user's locale.
    pub(super) fn query(&self) -> Command {
        let mut command = Command::new(&self.path);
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

    /// Runs `program`, and writes `report` if any launch was profiled.
    pub fn collect(&self, program: &Program, request: &Request, report: &Path) -> Result<Collected> {
        let messages = report.with_extension("log");
        let no_sections = request.needs_no_sections().then(folder_without_sections).transpose()?;
        let mut command = program.under(&self.path, |command| {
            command.arg(flags::output("--export", report)).arg(format!("--log-file={}", messages.display()));
            command.args(no_sections.iter().map(|folder| format!("--section-folder={}", folder.path().display())));
            command.args(request.arguments());
        });
        let (ending, said) = run::run(&mut command, program, |line| line.starts_with("==ERROR=="), Stop::Interrupt)?;
        // Mistakes on the command line are printed before the log is opened.
        let written = if messages.exists() { std::fs::read(&messages).at("read", &messages)? } else { Vec::new() };
        let log = log::parse(&format!("{said}\n{}", String::from_utf8_lossy(&written)));
        let ending = match (ending, &log.trouble) {
            (Ending::Failed(_), Some(Trouble::LaunchFailed)) => Ending::Failed("a kernel faulted".into()),
            (Ending::Failed(_), Some(_)) => Ending::Finished,
            (Ending::Failed(how), None) => Ending::Failed(log.program_code.map_or(how, |code| format!("code {code}"))),
            (ending, _) => ending,
        };
        let failure = log.trouble.and_then(|trouble| explain(trouble, written.is_empty()));
        Ok(Collected { ending, failure, replayed: log.replayed, available: log.available })
    }
}

/// Loading its own sections and their Python rules is most of ncu's start-up. It wants one file.
fn folder_without_sections() -> Result<tempfile::TempDir> {
    let folder = files::temp_dir()?;
    let file = folder.path().join("None.section");
    std::fs::write(&file, "Identifier: \"None\"\nDisplayName: \"None\"\n").at("write", &file)?;
    Ok(folder)
}

/// `at_start` is set if ncu gave up before it ran anything.
fn explain(trouble: Trouble, at_start: bool) -> Option<Failure> {
    let without = "or give `--tool nsys`, which needs no counters";
    Some(match trouble {
        Trouble::LaunchFailed => return None,
        Trouble::NoDriver => run::no_driver(),
        Trouble::NotPermitted => Failure::unavailable("this user may not read the GPU's counters (ERR_NVGPUCTRPERM)")
            .note("by default the driver keeps them for administrators")
            .help("run as root, or start the container with `--cap-add=SYS_ADMIN`")
            .help("or allow every user: put `options nvidia NVreg_RestrictProfilingToAdminUsers=0` in a file in /etc/modprobe.d, and reboot")
            .help(without),
        Trouble::CountersBusy => Failure::unavailable("another program holds the GPU's counters")
            .help("wait for the other profiler, or pause DCGM with `dcgmi profile --pause`")
            .help(without),
        Trouble::Other(said) if at_start => Failure::bad_input("ncu refused its command line")
            .note(ui::plain(&said))
            .help(format!("correct `--ncu-arg`; if you gave none, this ncu is too old: {}", Tool::Ncu.cure())),
        Trouble::Other(said) => Failure::unavailable("ncu could not collect the counters")
            .note(ui::plain(&said))
            .help("check that this ncu supports the GPU and the driver: `cargo cuda doctor` shows them")
            .help(without),
    })
}
