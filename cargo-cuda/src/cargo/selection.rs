//! Cargo's own flags, passed on as they were given.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::process::Command;

use cargo_metadata::Metadata;

use super::message_format::{MessageFormat, Reporting};
use crate::failure::Result;
use crate::project::config::host_triple;
use crate::project::{Workspace, executable};
use crate::{process, project, ui};

/// What to build. With `--file`, a verb declares `conflicts_with = "Selection"`.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Cargo's options")]
pub struct Selection {
    /// The GPU architectures to build, as in CUDA_ARCHS
    #[arg(long = "archs", value_name = "LIST", help_heading = "CUDA's options")]
    pub arch_lists: Vec<String>,
    /// Leave build scripts that call nvcc themselves alone
    #[arg(long, help_heading = "CUDA's options")]
    pub no_launcher: bool,
    /// For an entry of the matrix, the files and kernels that may lack code.
    #[arg(skip)]
    pub matrix_except: Option<Vec<String>>,
    /// For the verbs that have such flags, what the build reports.
    #[arg(skip)]
    pub reporting: Reporting,
    /// The package to build
    #[arg(short, long, value_name = "SPEC")]
    pub package: Vec<String>,
    /// Every package of the workspace
    #[arg(long, alias = "all")]
    pub workspace: bool,
    /// A package to leave out
    #[arg(long, value_name = "SPEC")]
    pub exclude: Vec<String>,
    /// The library
    #[arg(long)]
    pub lib: bool,
    /// This binary
    #[arg(long, value_name = "NAME")]
    pub bin: Vec<String>,
    /// Every binary
    #[arg(long)]
    pub bins: bool,
    /// This example
    #[arg(long, value_name = "NAME")]
    pub example: Vec<String>,
    /// Every example
    #[arg(long)]
    pub examples: bool,
    /// This test target
    #[arg(long, value_name = "NAME")]
    pub test: Vec<String>,
    /// Every test target
    #[arg(long)]
    pub tests: bool,
    /// This benchmark
    #[arg(long, value_name = "NAME")]
    pub bench: Vec<String>,
    /// Every benchmark
    #[arg(long)]
    pub benches: bool,
    /// Every target
    #[arg(long)]
    pub all_targets: bool,
    /// Features to turn on
    #[arg(short = 'F', long)]
    pub features: Vec<String>,
    /// Turn on every feature
    #[arg(long)]
    pub all_features: bool,
    /// Leave the `default` feature off
    #[arg(long)]
    pub no_default_features: bool,
    /// Build with the release profile
    #[arg(short, long, conflicts_with = "profile")]
    pub release: bool,
    /// Build with this profile
    #[arg(long, value_name = "NAME")]
    pub profile: Option<String>,
    /// Build for this target triple
    #[arg(long, value_name = "TRIPLE")]
    pub target: Vec<String>,
    /// The folder for everything that is built
    #[arg(long, value_name = "DIR")]
    pub target_dir: Option<PathBuf>,
    /// The number of parallel jobs
    #[arg(short, long, value_name = "N", allow_negative_numbers = true)]
    pub jobs: Option<String>,
    /// Build as much as possible after an error
    #[arg(long)]
    pub keep_going: bool,
    /// Report code that a later Rust will refuse
    #[arg(long)]
    pub future_incompat_report: bool,
    /// The path of Cargo.toml
    #[arg(long, value_name = "PATH")]
    pub manifest_path: Option<PathBuf>,
    /// Override a value of Cargo's configuration
    #[arg(long, value_name = "KEY=VALUE")]
    pub config: Vec<String>,
    /// An unstable flag for Cargo
    #[arg(short = 'Z', value_name = "FLAG")]
    pub unstable: Vec<String>,
    /// Ignore `rust-version`
    #[arg(long)]
    pub ignore_rust_version: bool,
    /// Require Cargo.lock to stay as it is
    #[arg(long)]
    pub locked: bool,
    /// Do not use the network
    #[arg(long)]
    pub offline: bool,
    /// Both --locked and --offline
    #[arg(long)]
    pub frozen: bool,
}

/// The further flags of the verbs that stand for one of Cargo's.
#[derive(Debug, clap::Args)]
pub struct CargoReports {
    #[command(flatten)]
    message_format: MessageFormat,
    /// Write Cargo's web page of where the build time went
    #[arg(long)]
    timings: bool,
}

impl CargoReports {
    pub fn add_to(&self, selection: &Selection) -> Result<Selection> {
        Ok(Selection { reporting: Reporting::new(&self.message_format, self.timings)?, ..selection.clone() })
    }
}

#[derive(Default)]
struct Flags(Vec<OsString>);

impl Flags {
    fn switch(mut self, name: &str, on: bool) -> Self {
        self.0.extend(on.then(|| name.into()));
        self
    }

    /// The value is joined to its flag, so that it can never be read as a flag itself.
    fn each(mut self, prefix: &str, values: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.0.extend(values.into_iter().map(|value| [prefix.as_ref(), value.as_ref()].into_iter().collect()));
        self
    }
}

impl Selection {
    /// The flags that choose targets within a package, such as `--bin`.
    pub fn target_flags(&self) -> Vec<OsString> {
        let flags = Flags::default().switch("--lib", self.lib).switch("--all-targets", self.all_targets);
        let flags = flags.each("--bin=", &self.bin).switch("--bins", self.bins);
        let flags = flags.each("--example=", &self.example).switch("--examples", self.examples);
        let flags = flags.each("--test=", &self.test).switch("--tests", self.tests);
        flags.each("--bench=", &self.bench).switch("--benches", self.benches).0
    }

    /// The flags that every Cargo command takes.
    fn general_flags(&self) -> Flags {
        let flags = Flags::default().each("--manifest-path=", &self.manifest_path);
        let flags = flags.each("--config=", &self.config).each("-Z", &self.unstable);
        flags.switch("--locked", self.locked).switch("--offline", self.offline).switch("--frozen", self.frozen)
    }

    /// The flags that decide which packages are in the graph.
    pub(super) fn graph_flags(&self) -> Vec<OsString> {
        let flags = self.general_flags().each("--features=", &self.features);
        flags.switch("--all-features", self.all_features).switch("--no-default-features", self.no_default_features).0
    }

    /// The targets of `--target`, or else of `build.target`.
    pub(super) fn targets(&self) -> Vec<String> {
        let targets = if self.target.is_empty() { project::config().targets() } else { self.target.clone() };
        targets.into_iter().filter_map(|it| if it == "host-tuple" { host_triple().ok() } else { Some(it) }).collect()
    }

    /// The workspace with the dependencies that these features give it. `None` if Cargo cannot tell.
    pub(super) fn graph(&self) -> Result<Option<Metadata>> {
        let targets = self.targets();
        let platforms = Flags::default().each("--filter-platform=", host_triple().ok().iter().chain(&targets));
        let mut command = executable::command()?;
        command.args(["metadata", "--format-version=1", "--color=always"]).args(self.graph_flags()).args(platforms.0);
        command.envs(self.target_dir.iter().map(|folder| ("CARGO_TARGET_DIR", folder)));
        // Cargo may download now, which the user should see. The build that follows repeats any warning or error.
        let is_progress =
            |line: &String| anstream::adapter::strip_str(line).to_string().starts_with(' ') && line.starts_with('\x1b');
        let (_, text, ()) = process::with_readers(
            &mut command,
            |stdout| process::lines(stdout).collect::<String>(),
            |stderr| process::lines(stderr).filter(|line| is_progress(line) && !ui::common().quiet).for_each(ui::err),
        )?;
        Ok(cargo_metadata::MetadataCommand::parse(text).ok())
    }

    /// `cargo <subcommand>` with all of these flags, and none of our variables.
    pub(super) fn command(&self, subcommand: &str) -> Result<Command> {
        let flags = (self.general_flags())
            .each("--package=", &self.package)
            .switch("--workspace", self.workspace)
            .each("--exclude=", &self.exclude)
            .each("--features=", &self.features)
            .switch("--all-features", self.all_features)
            .switch("--no-default-features", self.no_default_features)
            .switch("--release", self.release)
            .each("--profile=", &self.profile)
            .each("--target=", &self.target)
            .each("--target-dir=", &self.target_dir)
            .each("--jobs=", &self.jobs)
            // A verb may run several of Cargo's, and not each has these two.
            .switch("--keep-going", self.keep_going && !["test", "bench"].contains(&subcommand))
            .switch("--future-incompat-report", self.future_incompat_report && !["run", "bench"].contains(&subcommand))
            .switch("--ignore-rust-version", self.ignore_rust_version)
            .switch("--quiet", ui::common().quiet)
            .switch("--verbose", ui::common().verbose > 1);
        let mut command = executable::command()?;
        command.arg(subcommand).args(flags.0).args(self.target_flags());
        Ok(command)
    }

    /// How many jobs Cargo runs at once: `--jobs`, or else `build.jobs`. A negative number counts back from the cores.
    pub fn job_count(&self) -> usize {
        let jobs = self.jobs.clone().or_else(|| project::config().text(&["build", "jobs"]));
        let jobs: Option<i32> = jobs.and_then(|text| text.parse().ok());
        match jobs.unwrap_or(0) {
            count @ 1.. => count as usize,
            fewer => process::parallel::cores().saturating_sub(fewer.unsigned_abs() as usize).max(1),
        }
    }

    /// The workspace's own packages. Its target folder allows for `--target-dir`.
    pub fn metadata(&self) -> Result<Metadata> {
        let Self { manifest_path, config, unstable, target_dir, .. } = self.clone();
        let metadata = Workspace { manifest_path, config, unstable, target_dir }.metadata()?;
        metadata.map_err(|failure| failure.help("run this in a Cargo project, or give `--manifest-path`"))
    }
}
