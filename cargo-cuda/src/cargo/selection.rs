//! Cargo's own flags, passed on as they were given.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Mutex};

use cargo_metadata::Metadata;
use cuda_build::Toolkit;
use cuda_build_toolkit::Platform;
use cuda_build_toolkit::sync::lock;

use super::flags::{Compilation, Features, Lock, Packages, Targets, forward};
use super::message_format::{MessageFormat, Reporting};
use crate::failure::{Failure, Result};
use crate::project::config::host_triple;
use crate::project::{Part, Workspace, executable};
use crate::{process, project, ui};

const CARGOS: &str = "Cargo's options";
const CUDAS: &str = "CUDA's options";

/// Adds parts to a toolkit, and returns whether it could.
pub type Installer = fn(&[Part], &Toolkit) -> Result<bool>;

/// What to build. With `--file`, a verb declares `conflicts_with = "Selection"`.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = CARGOS, mut_args(join_group))]
pub struct Selection {
    /// The GPU architectures to build, as in CUDA_ARCHS
    #[arg(long = "archs", value_name = "LIST", help_heading = CUDAS)]
    pub arch_lists: Vec<String>,
    /// Leave build scripts that call nvcc themselves alone
    #[arg(long, help_heading = CUDAS)]
    pub no_launcher: bool,
    /// For an entry of the matrix, the files and kernels that may lack code.
    #[arg(skip)]
    pub matrix_except: Option<Vec<String>>,
    /// For `--setup`, what installs the parts of CUDA that the build turns out to lack.
    #[arg(skip)]
    pub installer: Option<Installer>,
    /// Whether libraries are loaded late, and from a bundle's folder.
    #[arg(skip)]
    pub is_bundle: bool,
    /// For `cargo install`, the manifest that stands for its workspace.
    #[arg(skip)]
    pub installs_from: Option<PathBuf>,
    /// For a build that needs no device code, the folder that its scripts work in.
    #[arg(skip)]
    pub check_folder: Option<PathBuf>,
    /// For the verbs that have such flags, what the build reports.
    #[arg(skip)]
    pub reporting: Reporting,
    #[command(flatten)]
    pub packages: Packages,
    #[command(flatten)]
    pub targets: Targets,
    #[command(flatten)]
    pub features: Features,
    #[command(flatten)]
    pub compilation: Compilation,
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
    #[command(flatten)]
    pub lock: Lock,
}

/// clap leaves the group of a struct empty if it has flattened fields.
fn join_group(arg: clap::Arg) -> clap::Arg {
    if matches!(arg.get_help_heading(), Some(CARGOS | CUDAS)) { arg.group("Selection") } else { arg }
}

/// The flags of the verbs that stand for one of Cargo's.
#[derive(Debug, clap::Args)]
pub struct CargoFlags {
    #[command(flatten)]
    message_format: MessageFormat,
    /// Write Cargo's web page of where the build time went
    #[arg(long)]
    timings: bool,
    #[command(flatten)]
    selection: Selection,
}

impl CargoFlags {
    pub fn selection(&self) -> Result<Selection> {
        Ok(Selection { reporting: Reporting::new(&self.message_format, self.timings)?, ..self.selection.clone() })
    }
}

impl Selection {
    /// The same, for a build whose warnings a second run of Cargo prints.
    pub fn repeated(&self) -> Self {
        let mut reporting = Reporting::default();
        reporting.is_repeated = true;
        Self { reporting, ..self.clone() }
    }

    fn workspace(&self) -> Workspace {
        let Self { manifest_path, config, unstable, compilation, .. } = self.clone();
        Workspace { manifest_path, config, unstable, target_dir: compilation.target_dir }
    }

    /// The flags that decide which packages are in the graph.
    pub(super) fn graph_flags(&self) -> Vec<OsString> {
        let own = forward(&self.lock).into_iter().chain(forward(&self.features));
        self.workspace().flags().into_iter().chain(own.map(OsString::from)).collect()
    }

    /// The targets of `--target`, or else of `build.target`.
    pub(super) fn triples(&self) -> Vec<String> {
        let given = &self.compilation.target;
        let targets = if given.is_empty() { project::config().targets() } else { given.clone() };
        targets.into_iter().filter_map(|it| if it == "host-tuple" { host_triple().ok() } else { Some(it) }).collect()
    }

    /// The one platform that is built for.
    pub fn platform(&self) -> Result<Platform> {
        let (host, mut triples) = (host_triple()?, self.triples());
        if triples.len() > 1 {
            return Err(Failure::bad_input("several targets are named").help("choose one with `--target`"));
        }
        Ok(Platform { target: triples.pop().unwrap_or_else(|| host.clone()), host, crt_static: false })
    }

    /// The variable that gives rustc the user's flags, and then `ours`. Cargo reads only one source of them.
    pub(super) fn with_rustflags(&self, ours: Vec<String>) -> Result<(String, OsString)> {
        let mut flags = project::config().rustflags(&self.platform()?.target)?;
        flags.retain(|flag| !ours.contains(flag));
        Ok(("CARGO_ENCODED_RUSTFLAGS".to_owned(), [flags, ours].concat().join("\x1f").into()))
    }

    /// The workspace with the dependencies that these features give it. `None` if Cargo cannot tell.
    pub(super) fn graph(&self) -> Result<Option<Arc<Metadata>>> {
        static KNOWN: Mutex<BTreeMap<String, Option<Arc<Metadata>>>> = Mutex::new(BTreeMap::new());
        let (key, mut known) = (format!("{:?}", (self.graph_flags(), self.triples())), lock(&KNOWN));
        // `cargo install` resolves a graph of its own.
        if self.installs_from.is_none() && !known.contains_key(&key) {
            known.insert(key.clone(), self.resolve()?.map(Arc::new));
        }
        Ok(known.get(&key).cloned().flatten())
    }

    fn resolve(&self) -> Result<Option<Metadata>> {
        let mut command = executable::command()?;
        command.args(["metadata", "--format-version=1", "--color=always"]).args(self.graph_flags());
        let platforms = host_triple().into_iter().chain(self.triples());
        command.args(platforms.map(|triple| format!("--filter-platform={triple}")));
        command.envs(self.compilation.target_dir.iter().map(|folder| ("CARGO_TARGET_DIR", folder)));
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
        let mut compilation = self.compilation.clone();
        // A verb may run several of Cargo's, and not each has these. `cargo bench` is optimised already.
        compilation.keep_going &= !["test", "bench"].contains(&subcommand);
        compilation.future_incompat_report &= !["run", "bench"].contains(&subcommand);
        compilation.release &= subcommand != "bench";
        let mut command = executable::command()?;
        command.arg(subcommand).args(self.graph_flags());
        command.args([forward(&self.packages), forward(&self.targets), forward(&compilation)].concat());
        let joined = |folder: &PathBuf| OsString::from_iter(["--target-dir=".as_ref(), folder.as_os_str()]);
        command.args(compilation.target_dir.iter().map(joined));
        command.args(self.ignore_rust_version.then_some("--ignore-rust-version"));
        command.args(ui::common().quiet.then_some("--quiet")).args((ui::common().verbose > 1).then_some("--verbose"));
        Ok(command)
    }

    /// How many jobs Cargo runs at once: `--jobs`, or else `build.jobs`. A negative number counts back from the cores.
    pub fn job_count(&self) -> usize {
        let jobs = self.compilation.jobs.clone().or_else(|| project::config().text(&["build", "jobs"]));
        let jobs: Option<i32> = jobs.and_then(|text| text.parse().ok());
        match jobs.unwrap_or(0) {
            count @ 1.. => count as usize,
            fewer => process::cores().saturating_sub(fewer.unsigned_abs() as usize).max(1),
        }
    }

    /// The workspace's own packages. Its target folder allows for `--target-dir`.
    pub fn metadata(&self) -> Result<Metadata> {
        let manifest_path = self.installs_from.clone().or_else(|| self.manifest_path.clone());
        let metadata = Workspace { manifest_path, ..self.workspace() }.metadata()?;
        metadata.map_err(|failure| failure.help("run this in a Cargo project, or give `--manifest-path`"))
    }
}

#[cfg(test)]
mod tests {
    use clap::{Arg, Args, FromArgMatches};

    use super::*;

    #[test]
    fn every_flag_of_cargos_is_forwarded_and_excludes_a_file() {
        let verb = clap::Command::new("verb").arg(Arg::new("file").long("file").conflicts_with("Selection"));
        let verb = Selection::augment_args(verb);
        for arg in verb.get_arguments().filter(|arg| arg.get_id() != "file") {
            let flag = match arg.get_long() {
                Some(name) if arg.get_action().takes_values() => format!("--{name}=-x"),
                Some(name) => format!("--{name}"),
                None => format!("-{}x", arg.get_short().unwrap()),
            };
            assert!(verb.clone().try_get_matches_from(["verb", "--file=f", &flag]).is_err(), "{flag}");
            let matches = verb.clone().try_get_matches_from(["verb", &flag]).unwrap();
            let cargo = Selection::from_arg_matches(&matches).unwrap().command("build").unwrap();
            let expected = if arg.get_help_heading() == Some(CARGOS) { vec!["build", &flag] } else { vec!["build"] };
            assert_eq!(Vec::from_iter(cargo.get_args()), expected);
        }
    }
}
