//! The preprocessor's step, which also finds out what the call reads.

use std::path::Path;
use std::time::SystemTime;

use cuda_build_toolkit::digest::Digest;
use cuda_build_toolkit::files;
use cuda_build_toolkit::sync::lock;

use crate::event::{Message, Result, Stop};
use crate::inputs::directives::{self, Directive};
use crate::inputs::included::Included;
use crate::inputs::pass_text::{PassText, own_digest};
use crate::inputs::verbose::Verbose;
use crate::inputs::{generated, headers, host_flags, programs};
use crate::nvcc::dry_run::Command;
use crate::nvcc::tools::Tool;
use crate::plan::action::Report;
use crate::record::log::Log;
use crate::run::site::Site;

const DEVICE_PASS: &str = "-D__CUDA_ARCH__=";

/// What came of one command of the host compiler.
pub(super) struct Preprocessed {
    /// Where the text is.
    pub(super) file: String,
    pub(super) digest: Option<Digest>,
    /// An estimate of cicc's time on it.
    pub(super) millis: u64,
    pub(super) report: Report,
    /// Whether the command compiles, and only its first half was run.
    pub(super) is_of_host_compile: bool,
    is_device: bool,
    included: Included,
    /// See [`PassText::own`].
    own: Option<Digest>,
    pass: Option<PassText>,
}

/// For the command at this index of the dry run. With `has_steps`, the text and the messages are needed too.
pub(super) fn run(site: &Site, at: usize, has_steps: bool) -> Result<Preprocessed> {
    let (original, mut command) = (&site.dry_run.commands[at], site.dry_run.commands[at].clone());
    let (is_of_host_compile, substitutes) =
        (!command.is_preprocessor(), generated::substitutes(original, &site.scratch));
    if is_of_host_compile {
        substitutes.iter().try_for_each(|(path, text)| files::write(path.as_ref(), text.as_bytes()))?;
        command.set("-o", site.file(&format!("host-{at}.ii")));
        command.arguments.insert(0, "-E".to_owned());
    }
    let mut text = Preprocessed {
        file: command.output().to_owned(),
        digest: None,
        millis: 0,
        report: Report::default(),
        is_of_host_compile,
        is_device: command.arguments.iter().any(|argument| argument.starts_with(DEVICE_PASS)),
        included: Included::default(),
        own: None,
        pass: None,
    };
    let is_step = has_steps && !is_of_host_compile;
    let message = match with_lookups(site, at, &command, &mut text) {
        Ok(Some(message)) => Some(message),
        Err(stop @ (Stop::Cancelled | Stop::Error(_))) => return Err(stop),
        Err(Stop::Failed(failures)) if failures[0].status.code().is_none() => return Err(Stop::Failed(failures)),
        // The plain command gives the error as nvcc would, or shows that only the list is impossible.
        Ok(None) | Err(Stop::Failed(_)) => {
            text.report.deps.set_uncacheable(format!("{} cannot list its search for headers", command.name()));
            let message = is_step.then(|| preprocess(site, &command, &[])).transpose()?;
            text.digest = message.as_ref().and_then(|_| Digest::of_file(text.file.as_ref()).ok());
            (text.own, text.millis) = (text.digest, 1000);
            message
        }
    };
    // nvlink appends to its file, so no substitute may stay.
    substitutes.iter().for_each(|(path, _)| drop(std::fs::remove_file(path)));
    text.report.messages.extend(message.filter(|_| is_step).map(|message| ((at + 1, 0), message)));
    // In nvcc's commands, each cicc follows its preprocessor.
    let arch = site.dry_run.commands.get(at + 1).and_then(|cicc| cicc.value("-arch")?.parse().ok());
    text.pass = arch.zip(text.own).map(|(arch, own)| PassText { arch, own });
    Ok(text)
}

/// All of the log but the messages.
pub(super) fn log(texts: &[&Preprocessed]) -> Log {
    // In a dependency file, nvcc lists the host pass after the others.
    let ordered = [true, false].into_iter().flat_map(|device| texts.iter().filter(move |it| it.is_device == device));
    let included = Included(ordered.map(|text| text.included.0.as_str()).collect());
    Log { messages: Vec::new(), included, texts: texts.iter().filter_map(|text| text.pass).collect() }
}

fn preprocess(site: &Site, command: &Command, more: &[&str]) -> Result<Message> {
    let arch = command.arguments.iter().find_map(|argument| argument.strip_prefix(DEVICE_PASS));
    let arch = arch.filter(|_| !command.has("-c")).and_then(|number| number.strip_suffix('0')?.parse().ok());
    site.run(Tool::Preprocess, arch, untranslated(site, command).args(more))
}

/// gcc would translate the headings of its list into the user's language.
fn untranslated(site: &Site, command: &Command) -> std::process::Command {
    let mut step = site.command(command, true);
    step.env("LANGUAGE", "C");
    step
}

/// Preprocesses, and fills in `result`. `None` if the compiler does not list its search path and its `#include`s.
fn with_lookups(site: &Site, at: usize, command: &Command, result: &mut Preprocessed) -> Result<Option<Message>> {
    let (job, output, deps) = (&site.job, command.output().as_ref(), &mut result.report.deps);
    let options = host_flags::expanded(&mut lock(&job.snapshot), deps, &command.arguments, 0);
    let started = SystemTime::now();
    let mut message = preprocess(site, command, &["-v", "-dI"])?;
    let Some(verbose) = Verbose::parse(&message.stderr) else { return Ok(None) };
    let mut text = files::read(output)?;
    let (as_printed, is_ambiguous) = (Digest::of(&text), directives::may_be_in_a_string(&text));
    let directives = directives::take(&mut text);
    if !text.starts_with(b"# ") {
        return Ok(None);
    }

    let (source, scratch, compiles) = (command.source(), &site.scratch[..], command.has("-c"));
    let run = headers::Preprocessed {
        source,
        verbose: &verbose,
        directives: &directives,
        options: &options,
        scratch,
        compiles,
    };
    let search_dirs = gcc_search_dirs(site, at, command, &verbose)?;
    let inputs = {
        let (snapshot, path) = (&mut *lock(&job.snapshot), site.dry_run.path());
        headers::add_dependencies(snapshot, deps, &run);
        headers::add_working_folder(snapshot, deps, &text);
        host_flags::add_dependencies(snapshot, deps, &options, source);
        host_flags::add_dependencies(snapshot, deps, &verbose.driver_options, source);
        programs::host_compiler(snapshot, deps, &command.program, &verbose, path);
        let has_assembler = programs::gcc_parts(snapshot, deps, &search_dirs, &verbose, compiles);
        if compiles && verbose.gcc.is_some() && !has_assembler {
            programs::program(snapshot, deps, "as", path);
        }
        snapshot.inputs(deps)
    };
    // The answers were taken after the preprocessor asked. If it gives the same text now, they are its answers.
    if inputs.may_have_changed_since(started, &job.request.folder) {
        let again = job.batch.children.run(untranslated(site, command).args(["-v", "-dI"]))?;
        if !again.status.success() || Digest::of_file(output).ok() != Some(as_printed) {
            deps.set_uncacheable("a file changed during the last build".to_owned());
        }
    }

    if is_ambiguous {
        preprocess(site, command, &[])?;
        (result.own, text) = (Some(as_printed), files::read(output)?);
    } else {
        result.own = Some(own_digest(&text, &directives, job.request.toolkit.include_dirs()));
    }
    // Behind the launcher, `CUDA_PATH` is a tree of links to the toolkit.
    let tree = job.request.env.unwatched("CUDA_PATH").map(Path::new).filter(|tree| tree.is_absolute());
    let toolkit = Vec::from_iter(tree.into_iter().chain([job.request.toolkit.root()]));
    for root in toolkit.iter().filter(|_| site.is_portable) {
        text = crate::relocate::with_toolkit_named(&text, root);
    }
    files::write(output, &text)?;
    result.report.not_portable = crate::relocate::path_in_code(&text, &job.request.naming.folders, &toolkit);
    if !source.starts_with(scratch) {
        result.included = Included::of(&directives);
    }
    result.millis = own_bytes(site, &directives, text.len()) / 10 + text.len() as u64 / 2000;
    (result.digest, message.stderr) = (Some(Digest::of(&text)), verbose.messages);
    Ok(Some(message))
}

/// Asked once for each request, beside the last command of the host compiler. Empty for the others, and for clang.
fn gcc_search_dirs(site: &Site, at: usize, command: &Command, verbose: &Verbose) -> Result<String> {
    if verbose.gcc.is_none() || site.dry_run.commands[at + 1..].iter().any(Command::is_host_compiler) {
        return Ok(String::new());
    }
    let mut question = command.clone();
    question.arguments.retain(|argument| argument != command.source());
    Ok(site.job.batch.children.run(untranslated(site, &question).arg("-print-search-dirs"))?.stdout)
}

/// How much of a text is the project's own. It says more of cicc's time than the headers' share does.
fn own_bytes(site: &Site, directives: &[Directive], length: usize) -> u64 {
    let toolkit = site.job.request.toolkit.root().to_string_lossy();
    let ranges = directives::ranges(directives, length, &|path, is_system| !is_system && !path.starts_with(&*toolkit));
    ranges.iter().map(|range| range.len() as u64).sum()
}
