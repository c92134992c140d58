//! `cargo cuda debug`

mod args;
mod gdb;
mod render;

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufReader, IsTerminal};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use cuda_build_toolkit::gpu::{self, NoGpu};

use self::gdb::{Stop, Transcript};
use crate::cargo::libtest::{self, TestArgs};
use crate::cargo::runner::{self, Benches, Launch};
use crate::failure::{At, Exit, Failure, Result};
use crate::files;
use crate::nvidia::tools::{self, Tool};
use crate::process::supervisor::{Ended, InterruptGroup, Supervisor};
use crate::process::termination::Termination;
use crate::process::{self, tree};
use crate::source::Sources;
use crate::ui::{self, Format};

pub use args::Args;

pub fn run(args: &Args) -> Result<Exit> {
    files::check_outputs(&[("--transcript", args.transcript.as_deref())], &args.file)?;
    args.transcript.as_deref().map(files::check_writable).transpose()?;
    let debugger = Tool::Gdb.require().map_err(tools::and_no_gpu)?;
    let (launches, root) = match &args.file {
        Some(path) => (vec![Launch::file(path)?], None),
        None => build(args).map(|(launches, root)| (launches, Some(root)))?,
    };
    let program_args: Vec<OsString> = args.test_name.iter().chain(&args.program_args).cloned().collect();
    let (launch, program_args) = choose(launches, program_args)?;
    files::check_outputs(&[("--transcript", args.transcript.as_deref())], launch.inputs(&program_args))?;
    let no_gpu = gpu::why_no_gpu();

    let scratch = files::temp_dir()?;
    let transcript = scratch.path().join("transcript");
    let mut commands = gdb::setup(&launch.runner, no_gpu.is_none())?;
    commands.extend(args.ex.iter().cloned());
    let mut command = launch.command_for(std::path::absolute(&debugger).at("find", &debugger)?);
    command.arg("-quiet");
    // Line information names the workspace's files from its root.
    let mut sources = Sources::of_workspace(root);
    if let Some(workspace) = sources.workspace() {
        command.arg("--directory").arg(workspace);
    }
    if args.batch {
        commands.extend(gdb::batch(&transcript)?);
        command.args(gdb::BATCH_FLAGS);
    }
    command.args(commands.iter().flat_map(|text| ["-ex", text]));
    command.arg("--args").arg(&launch.program).args(&launch.args).args(program_args);

    ui::status("Debugging", &launch.label);
    if !args.batch {
        drop(scratch);
        no_gpu.iter().for_each(|why| ui::warning(format_args!("only host code can be debugged: {why}")));
        // The debugger takes this process's place, and with it the terminal and its signals.
        return Err(process::exec(&mut command));
    }
    let ended = run_batch(command, args)?;
    if let Some(path) = &args.transcript {
        files::write(path, &std::fs::read(&transcript).unwrap_or_default())?;
    }
    let transcript = File::open(&transcript).map(|file| Transcript::parse(process::lines(&mut BufReader::new(file))));
    conclude(&transcript.unwrap_or_default(), ended, no_gpu, args, &mut sources)
}

/// Builds in a target folder of its own, since `-G` in the usual one would make the next build start over.
fn build(args: &Args) -> Result<(Vec<Launch>, PathBuf)> {
    let mut selection = args.selection.clone();
    selection.targets.tests |= args.test_name.is_some() && selection.targets.is_empty();
    let workspace = selection.metadata()?;
    let folder = workspace.target_directory.join("cuda/debug");
    selection.compilation.target_dir = Some(folder.clone().into());
    let variables = [("CUDA_BUILD_DEBUG", "full"), ("CARGO_BUILD_BUILD_DIR", folder.as_str())];
    let (launches, built) = runner::launches(&selection, Benches::AsTests, &variables)?;
    if built.scripts.is_empty() {
        ui::warning(
            "no build script here uses cuda-build or calls nvcc through the launcher, so `-G` was not added to any kernel",
        );
    }
    Ok((launches, workspace.workspace_root.into()))
}

/// The one program to debug, with its arguments. Test binaries in which the filters pick nothing do not count.
fn choose(launches: Vec<Launch>, args: Vec<OsString>) -> Result<(Launch, Vec<OsString>)> {
    let mut candidates = Vec::new();
    for launch in launches {
        if !libtest::has_harness(&launch)? {
            candidates.push((launch, args.clone()));
            continue;
        }
        let test_args = TestArgs::parse(&args)?;
        if !test_args.pick(&launch)?.tests.is_empty() {
            // One at a time, so that a fault stops its own test; and with their output in sight.
            let threads = test_args.threads.is_none().then(|| "--test-threads=1".into());
            let shown = (!test_args.no_capture).then(|| "--nocapture".into());
            candidates.push((launch, args.iter().cloned().chain(threads).chain(shown).collect()));
        }
    }
    if candidates.len() > 1 {
        let labels: Vec<&str> = candidates.iter().map(|(launch, _)| launch.label.as_str()).collect();
        return Err(Failure::bad_input("only one program can be debugged at a time")
            .note(format!("selected: {}", labels.join(", ")))
            .help("narrow it down with a test's name, or with `-p`, `--bin`, `--lib` or `--test`"));
    }
    candidates.pop().ok_or_else(|| {
        Failure::unavailable("there is no test or program to debug")
            .help("check the name filter; an ignored test needs `-- --ignored`")
    })
}

fn run_batch(mut command: Command, args: &Args) -> Result<Ended> {
    if io::stdin().is_terminal() {
        command.stdin(Stdio::null());
    }
    if args.message_format == Format::Json {
        command.stdout(io::stderr());
    }
    // The debugger puts the program in a process group of its own.
    tree::adopt_orphans();
    // On SIGINT it stops the program and goes on to the backtrace, which takes a while.
    let policy = InterruptGroup::with_grace(Duration::from_secs(15));
    let ended = Supervisor::spawn(&mut command, policy)?.wait(args.timeout);
    tree::kill_descendants(std::process::id());
    ended
}

fn conclude(
    seen: &Transcript,
    ended: Ended,
    no_gpu: Option<NoGpu>,
    args: &Args,
    sources: &mut Sources,
) -> Result<Exit> {
    let mut show = |message: String, exit| {
        render::stop(&message, seen, args.message_format, sources);
        Ok(exit)
    };
    let unchecked = |why: &str| {
        Failure::unavailable(format!("no kernel was debugged: {why}")).note(seen.debugger_errors.join("\n"))
    };
    match (&seen.stop, ended, no_gpu) {
        (Some(Stop::Exception(what)), ..) => show(format!("the GPU stopped: {what}"), Exit::Findings),
        (_, Ended::Interrupted, _) if seen.frames.is_empty() => Err(Failure::interrupted()),
        (_, Ended::Interrupted, _) => show("the program was interrupted".into(), Exit::Unavailable),
        (_, Ended::TimedOut, _) => show(
            format!("the program {}", Termination::TimedOut(args.timeout.unwrap_or_default())),
            Exit::ProgramFailed,
        ),
        (Some(Stop::Signal(name)), ..) if seen.thread.is_some() => {
            show(format!("the GPU stopped: {name}"), Exit::Findings)
        }
        (Some(Stop::Signal(name)), ..) => show(format!("the program received {name}"), Exit::ProgramFailed),
        // A breakpoint that `--ex` set.
        (None, ..) if !seen.frames.is_empty() => show("the program stopped before its end".into(), Exit::Findings),
        _ if seen.sticky_error.is_some() => {
            Err(Failure::new(Exit::Findings, "a kernel faulted, but cuda-gdb did not stop in it")
                .note(seen.sticky_error.clone().unwrap_or_default())
                .help("`cargo cuda sanitize` finds the line"))
        }
        (_, _, Some(why)) => Err(unchecked(&why.to_string()).help("run `cargo cuda doctor`")),
        (None, ..) => Err(unchecked("cuda-gdb did not run the program to its end")
            .help("a runner must end in `exec \"$@\"`, and a container must allow ptrace")),
        (Some(Stop::Exited(0)), ..) if !seen.saw_context => Err(unchecked(
            "cuda-gdb saw the program make no CUDA context",
        )
        .help("it does not follow child processes; and some containers and virtual GPUs do not allow debugging")),
        (Some(Stop::Exited(0)), ..) => {
            ui::status("Finished", "with no fault; small overruns, races and leaks show only in `cargo cuda sanitize`");
            if args.file.is_some() {
                ui::warning("cuda-gdb can miss a bad store in a kernel that was built without `-G`");
            }
            Ok(Exit::Clean)
        }
        (Some(Stop::Exited(code)), ..) => Err(Failure::new(
            Exit::ProgramFailed,
            format!("the program {}, with no fault on the GPU", Termination::Exited(*code)),
        )),
    }
}
