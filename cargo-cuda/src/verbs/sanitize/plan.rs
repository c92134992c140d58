//! From the arguments to the processes to run: one for each program, and one for each test.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use cargo_metadata::Metadata;

use super::analysis::OwnCrates;
use super::args::Args;
use crate::cargo::libtest::{self, TestArgs};
use crate::cargo::runner::{self, Benches, Launch};
use crate::device_code::inventory::{Filter, Inventory};
use crate::failure::{At, Exit, Failure, Result};
use crate::files::binary::Binary;
use crate::ui::words::count;

/// One process to run.
pub struct Unit {
    pub launch: Launch,
    pub test: Option<String>,
    pub args: Vec<OsString>,
}

#[derive(Default)]
pub struct Plan {
    pub units: Vec<Unit>,
    /// Tests that match the filters, and are marked `#[ignore]`.
    pub ignored: usize,
    pub threads: usize,
    /// Whether the programs' output goes to files, to be shown only when a run does not pass.
    pub capture: bool,
    workspace: Option<Metadata>,
    symbols: BTreeSet<String>,
    built_files: Vec<PathBuf>,
}

impl Unit {
    pub fn name(&self) -> String {
        self.test.as_ref().map_or_else(|| self.launch.label.clone(), |test| format!("{} {test}", self.launch.label))
    }
}

impl Plan {
    pub fn new(args: &Args) -> Result<Self> {
        let mut plan = Self { threads: 1, ..Self::default() };
        let (launches, program_args) = match args.runner.split_first() {
            Some((program, rest)) => (vec![Launch::file(program.as_ref())?], rest),
            None if args.file.is_empty() => (plan.build(args)?, &args.program_args[..]),
            None => (args.file.iter().map(|path| Launch::file(path)).collect::<Result<_>>()?, &args.program_args[..]),
        };
        for launch in launches {
            plan.add(launch, args.test_name.as_ref(), program_args)?;
        }
        if plan.units.is_empty() && !args.is_runner() {
            let failure = Failure::unavailable("nothing was checked: there is no test or program to run");
            return Err(match plan.ignored as u64 {
                0 => failure.help("check the name filters, and the choice of package and targets"),
                ignored => failure.note(format!("{} ignored", count(ignored, "test"))).help("add `-- --ignored`"),
            });
        }
        Ok(plan)
    }

    fn build(&mut self, args: &Args) -> Result<Vec<Launch>> {
        let mut selection = args.selection.clone();
        selection.targets.tests |= args.test_name.is_some() && selection.targets.is_empty();
        self.workspace = Some(selection.metadata()?);
        let (launches, built) = runner::launches(&selection, Benches::AsTests, &[])?;
        self.symbols =
            built.builds().flat_map(|(_, build)| &build.kernels).map(|kernel| kernel.symbol.clone()).collect();
        self.built_files = built.files().collect();
        Ok(launches)
    }

    fn add(&mut self, launch: Launch, test_name: Option<&OsString>, program_args: &[OsString]) -> Result<()> {
        let args: Vec<OsString> = test_name.into_iter().chain(program_args).cloned().collect();
        if !libtest::has_harness(&launch)? {
            if let Some(name) = test_name.filter(|_| !launch.is_test_target()) {
                return Err(Failure::bad_input(format!(
                    "{} has no tests for `{}` to pick",
                    launch.label,
                    name.display()
                ))
                .help("a program's own arguments go after `--`"));
            }
            self.units.push(Unit { launch, test: None, args });
            return Ok(());
        }
        let test_args = TestArgs::parse(&args)?;
        if test_args.list {
            return Err(Failure::bad_input("`--list` would check nothing").help("use `cargo test -- --list`"));
        }
        let picked = test_args.pick(&launch)?;
        self.ignored += picked.ignored;
        self.capture = !test_args.no_capture;
        self.threads = test_args.threads.map_or(1, Into::into);
        let unit = |test: String| Unit { launch: launch.clone(), args: test_args.for_test(&test), test: Some(test) };
        self.units.extend(picked.tests.into_iter().map(unit));
        Ok(())
    }

    /// The symbols that `patterns` pick. The sanitizer would call a run clean whose filter matches nothing.
    pub fn kernels(&self, patterns: &[String]) -> Result<Vec<String>> {
        if patterns.is_empty() || self.units.is_empty() {
            return Ok(Vec::new());
        }
        // Build scripts also know of kernels that end up in a shared library or a file of their own.
        let mut symbols = self.symbols.clone();
        for program in BTreeSet::from_iter(self.units.iter().map(|unit| &unit.launch.program)) {
            let binary = Binary::open(program)?;
            // A script has no device code to read.
            let modules = binary.modules().unwrap_or_default();
            let inventory = Inventory::open(&binary, &modules, &Filter::default(), true)?;
            symbols.extend(inventory.kernels().into_keys().map(str::to_owned));
        }
        let filter = Filter { kernels: patterns.to_vec(), ..Filter::default() };
        filter.check_kernels(&symbols).map_err(|failure| {
            failure.help("for a kernel that is compiled or loaded at run time, pass `-X --kernel-name=kns=PART`")
        })?;
        Ok(symbols.into_iter().filter(|symbol| filter.wants_symbol(symbol)).collect())
    }

    pub fn inputs(&self) -> BTreeSet<PathBuf> {
        self.units.iter().flat_map(|unit| unit.launch.inputs(&unit.args)).chain(self.built_files.clone()).collect()
    }

    /// rustc names a workspace's files from its root.
    pub fn workspace_root(&self) -> Option<PathBuf> {
        Some(self.workspace.as_ref()?.workspace_root.clone().into())
    }

    pub fn target_folder(&self) -> Option<&Path> {
        Some(self.workspace.as_ref()?.target_directory.as_std_path())
    }

    pub fn own_crates(&self) -> OwnCrates {
        let targets =
            self.workspace.iter().flat_map(|workspace| &workspace.packages).flat_map(|package| &package.targets);
        OwnCrates(targets.map(|target| target.name.replace('-', "_")).collect())
    }
}

/// nextest also lists tests through its runner. That is left to the program, with nothing added.
pub fn pass_listing_through(args: &Args) -> Result<Option<Exit>> {
    // A program with a `--list` of its own must still be checked.
    let is_listing =
        |rest: &[std::ffi::OsString]| ["--list", "terse"].iter().all(|word| rest.iter().any(|arg| arg == word));
    let Some((program, rest)) = args.runner.split_first().filter(|(_, rest)| is_listing(rest)) else {
        return Ok(None);
    };
    let status = Command::new(program).args(rest).status().at("run", program.as_ref())?;
    Ok(Some(if status.success() { Exit::Clean } else { Exit::ProgramFailed }))
}
