//! `cargo cuda sanitize`

mod analysis;
mod args;
mod check;
mod logs;
pub mod monitor;
mod plan;
mod render;
mod sanitizer;

use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use cuda_build_toolkit::sync::lock;
use rayon::prelude::*;

use self::analysis::{Outcome, Run, Summary};
use self::check::Checker;
use self::logs::Logs;
use self::plan::{Plan, Unit};
use self::render::{junit, show_status};
use crate::device_code::kernel_names;
use crate::failure::{At, Exit, Failure, Result};
use crate::nvidia::tools::{self, Tool};
use crate::source::Sources;
use crate::{files, process, ui};

pub use args::Args;

pub fn run(args: &Args) -> Result<Exit> {
    if let Some(exit) = plan::pass_listing_through(args)? {
        return Ok(exit);
    }
    let saved_logs = args.from.iter().filter_map(|report| check::log_beside(report));
    files::check_outputs(&args.outputs(), args.inputs().cloned().chain(saved_logs))?;
    if let Some(path) = &args.junit {
        files::check_writable(path)?;
        // An earlier run's passing report must not outlast a run that is killed. Another file may yet prove an input.
        if junit::is_report(path) {
            write_junit(path, &[], Some("the run did not finish"), &mut Sources::default())?;
        }
    }
    let mut session =
        Session { args, junit: args.junit.as_deref(), runs: Vec::new(), sources: Sources::of_workspace(None) };
    let result = if args.from.is_empty() { session.check_programs() } else { session.read_saved() };
    if let Some(path) = session.junit {
        let problem = result.as_ref().err().map(|failure| failure.message.as_str());
        write_junit(path, &session.runs, problem, &mut session.sources)?;
    }
    result
}

fn write_junit(path: &Path, runs: &[Run], problem: Option<&str>, sources: &mut Sources) -> Result<()> {
    files::write(path, &junit::document(runs, problem, sources).at("write", path)?)
}

struct Session<'a> {
    args: &'a Args,
    /// `None` too if the file turned out to be an input.
    junit: Option<&'a Path>,
    runs: Vec<Run>,
    sources: Sources,
}

impl Session<'_> {
    fn read_saved(&mut self) -> Result<Exit> {
        for path in &self.args.from {
            self.add(check::saved(path, self.args)?);
        }
        self.conclude(self.runs.len(), 0, None)
    }

    fn check_programs(&mut self) -> Result<Exit> {
        let mut options = self.args.options()?;
        let program = Tool::Sanitizer.require()?;
        tools::check_sanitizer(&program)?;
        options.check(&program)?;
        let plan = Plan::new(self.args)?;
        files::check_outputs(&self.args.outputs(), plan.inputs()).inspect_err(|_| self.junit = None)?;
        (options.only, options.excluded) = (plan.kernels(&self.args.kernel)?, plan.kernels(&self.args.skip_kernel)?);
        if !options.only.is_empty() && options.only.iter().all(|kernel| options.excluded.contains(kernel)) {
            return Err(Failure::bad_input("`--skip-kernel` leaves none of the kernels that `--kernel` names")
                .help("narrow it, or leave it out"));
        }
        self.sources = Sources::of_workspace(plan.workspace_root());

        let logs = Logs::create(self.args.log_dir.as_deref(), plan.target_folder())?;
        options.copy_suppressions(logs.suppressions())?;
        let checker = Checker::new(self.args, program, options, &plan, &logs);
        let planned = self.run_all(&plan, &checker)?;
        let keep = !self.args.is_runner()
            || self.args.log_dir.is_some()
            || self.runs.iter().any(|run| !run.report.outcome.passed());
        let folder = keep.then(|| logs.keep());
        self.conclude(planned, plan.ignored, folder.as_deref())
    }

    /// Runs every unit under every tool, and reports each as it ends. Returns how many runs were planned.
    fn run_all(&mut self, plan: &Plan, checker: &Checker<'_>) -> Result<usize> {
        let tools = self.args.tools();
        let work: Vec<_> = plan.units.iter().flat_map(|unit| tools.iter().map(move |&tool| (unit, tool))).collect();
        let bar = plan.capture.then(|| ui::progress("Sanitizing", Some(work.len() as u64)));
        let (stop, fail_fast, session) = (AtomicBool::new(false), self.args.fail_fast, Mutex::new(self));
        let check = |(number, &(unit, tool)): (usize, &(&Unit, sanitizer::Tool))| -> Result<()> {
            match &bar {
                Some(bar) => bar.set_message(format!("{tool} {}", unit.name())),
                None => ui::status("Sanitizing", format_args!("{} with {tool}", ui::one_line(&unit.name()))),
            }
            let run = checker.check(unit, tool, number)?;
            let is_last = match &run.report.outcome {
                Outcome::Unchecked(reason) if reason.affects_every_run() => true,
                outcome => fail_fast && !outcome.passed(),
            };
            stop.fetch_or(is_last, Ordering::Relaxed);
            // Printing before this thread starts the next program keeps that one's output out of the report.
            let mut session = lock(&session);
            bar.iter().for_each(|bar| bar.inc(1));
            show_status(&run, session.runs.len() + 1, work.len());
            match &bar {
                Some(bar) => bar.suspend(|| session.add(run)),
                None => session.add(run),
            }
            Ok(())
        };
        let pending = work.iter().enumerate().take_while(|_| !stop.load(Ordering::Relaxed) && !process::interrupted());
        // A bridge starts the runs in their order.
        process::thread_pool(plan.threads.min(work.len()))?.install(|| pending.par_bridge().try_for_each(check))?;
        Ok(work.len())
    }

    fn add(&mut self, run: Run) {
        self.args.message_format.run(&run, &mut self.sources);
        self.runs.push(run);
    }

    fn conclude(&self, planned: usize, ignored: usize, logs: Option<&Path>) -> Result<Exit> {
        let summary = Summary::new(&self.runs, planned, ignored);
        // A test runner calls us once for each test, and a single test need not use the GPU.
        let exit = summary.exit(!self.args.is_runner());
        let missed = self.kernel_never_launched().filter(|_| exit == Exit::Clean && !self.args.is_runner());
        if !self.runs.is_empty() {
            self.args.message_format.summary(&self.runs, &summary, exit == Exit::Clean && missed.is_none(), logs);
        }
        if exit == Exit::Unavailable && process::interrupted() {
            Err(Failure::interrupted())
        } else if exit == Exit::Unavailable && summary.no_cuda_call == summary.runs {
            Err(Failure::unavailable("nothing was checked: no CUDA call was made")
                .help("select the tests or features that use the GPU")
                .help("a runner or parent that clears the environment, such as `sudo`, hides the program from the sanitizer"))
        } else {
            missed.map_or(Ok(exit), Err)
        }
    }

    /// The sanitizer calls a run clean in which no launch passed its filter. Each pattern needs one, in some run.
    fn kernel_never_launched(&self) -> Option<Failure> {
        self.runs.first()?.kernels.as_ref()?;
        let checked = || self.runs.iter().flat_map(|run| run.kernels.iter().flatten());
        let is_missed = |pattern: &&String| !checked().any(|symbol| kernel_names::matches(pattern, symbol));
        let filter = match self.args.kernel.iter().find(is_missed) {
            Some(pattern) => format!("--kernel {}", ui::one_line(pattern)),
            None if checked().next().is_none() => "-X --kernel-name".to_owned(),
            None => return None,
        };
        let failure = Failure::unavailable(format!("`{filter}` checked nothing: such a kernel was never launched"));
        Some(
            failure.help("select a program or test that launches it; for one that a kernel launches, name that parent"),
        )
    }
}
