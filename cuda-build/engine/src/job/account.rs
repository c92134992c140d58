//! The preprocessor's step, which also finds out what the call reads.

use std::time::SystemTime;

use cuda_build_toolkit::digest::Digest;
use cuda_build_toolkit::files;
use cuda_build_toolkit::sync::lock;

use super::{Result, Task, Text};
use crate::event::{Message, Stop, Tool};
use crate::inputs::directives::{self, Directive};
use crate::inputs::headers::{self, Preprocessed};
use crate::inputs::included::Included;
use crate::inputs::pass_text::{PassText, own_digest};
use crate::inputs::verbose::Verbose;
use crate::inputs::{Dependencies, host_flags, programs};
use crate::nvcc::dry_run::Command;

/// Stands in for the host code that nvcc generates, in which the user's headers are already expanded.
/// That code includes `host_runtime.h` twice, and gets another half of it each time.
const GENERATED_CODE: &str = "#define __CUDA_INCLUDE_COMPILER_INTERNAL_HEADERS__\n#include \"crt/host_runtime.h\"\n\
                              #include \"crt/host_runtime.h\"\n#include \"fatbinary_section.h\"\n";
const GENERATED_FATBIN: &str = "#include \"fatbinary_section.h\"\n";

/// The generated files that a command of the host compiler reads, each with a text that includes the same headers.
fn stand_ins<'a>(command: &'a Command, scratch: &str) -> Vec<(&'a str, &'static str)> {
    let mut files = vec![(command.source(), GENERATED_CODE)];
    // A device link compiles a fixed source, which includes the files that two macros name.
    for argument in &command.arguments {
        files.extend(argument.split_once("FILE=\"").map(|(_, path)| (path.trim_end_matches('"'), GENERATED_FATBIN)));
    }
    files.retain(|(path, _)| path.starts_with(scratch));
    files
}

/// Whether generated code includes nothing but its own parts and what its stand-in does.
pub(super) fn includes_only_the_usual(code: &[u8]) -> bool {
    directives::take(&mut code.to_vec()).iter().all(|directive| match directive {
        Directive::Include { name, .. } => {
            ["crt/host_runtime.h", "fatbinary_section.h", ".stub.c", ".fatbin.c"].iter().any(|end| name.ends_with(end))
        }
        _ => true,
    })
}

impl Task<'_> {
    pub(super) fn preprocess(self, at: usize) -> Result<()> {
        let original = &self.setup.dry_run.commands[at];
        let (command, is_step) = (self.as_preprocessor(at)?, self.setup.steps.is_ok() && original.is_preprocessor());
        let mut deps = Dependencies::default();
        let (text, message) = match self.preprocess_and_account(at, &command, &mut deps) {
            Ok(Some(both)) => both,
            Err(stop @ (Stop::Cancelled | Stop::Error(_))) => return Err(stop),
            Err(Stop::Failed(failures)) if failures[0].status.code().is_none() => return Err(Stop::Failed(failures)),
            // The plain command gives the error as nvcc would, or shows that only the account is impossible.
            Ok(None) | Err(Stop::Failed(_)) => {
                deps.set_uncacheable(format!("{} gave no account of its search for headers", command.name()));
                if !is_step {
                    self.take_in(original, &deps);
                    return Ok(());
                }
                let message = self.run_preprocessor(&command, &[])?;
                let digest = Digest::of(&files::read(command.output().as_ref())?);
                (Text { digest, own: digest, millis: 1000 }, message)
            }
        };
        self.take_in(original, &deps);
        let mut state = self.job.state();
        state.texts[at] = Some(text);
        if is_step {
            state.messages[at].push(message);
        }
        Ok(())
    }

    /// In nvcc's commands, each cicc follows its preprocessor.
    pub(super) fn pass_texts(self, texts: &[Option<Text>]) -> Vec<PassText> {
        let next_commands = self.setup.dry_run.commands.iter().skip(1);
        let of_pass = |(text, cicc): (&Option<Text>, &Command)| {
            Some(PassText { own: text.as_ref()?.own, arch: cicc.value("-arch")?.parse().ok()? })
        };
        texts.iter().zip(next_commands).filter_map(of_pass).collect()
    }

    fn take_in(self, original: &Command, deps: &Dependencies) {
        // nvlink appends to its file, so no stand-in may stay.
        stand_ins(original, &self.setup.scratch).iter().for_each(|(path, _)| drop(std::fs::remove_file(path)));
        let mut state = self.job.state();
        state.deps.merge(deps);
        if !original.is_preprocessor() {
            state.host_account.merge(deps);
        }
    }

    /// The command itself, or for one that compiles, its first half. Generated sources get stand-ins.
    fn as_preprocessor(self, at: usize) -> Result<Command> {
        let (mut command, scratch) = (self.setup.dry_run.commands[at].clone(), &self.setup.scratch);
        if command.is_preprocessor() {
            return Ok(command);
        }
        for (path, text) in stand_ins(&command, scratch) {
            files::write(path.as_ref(), text.as_bytes())?;
        }
        command.set("-o", self.in_scratch(&format!("host-{at}.ii")));
        command.arguments.insert(0, "-E".to_owned());
        Ok(command)
    }

    fn run_preprocessor(self, command: &Command, more: &[&str]) -> Result<Message> {
        let arch = command.arguments.iter().find_map(|argument| argument.strip_prefix("-D__CUDA_ARCH__="));
        let arch = arch.filter(|_| !command.has("-c")).and_then(|number| number.strip_suffix('0')?.parse().ok());
        self.execute(Tool::Preprocess, arch, self.untranslated(command).args(more))
    }

    /// gcc would translate the headings of its account into the user's language.
    fn untranslated(self, command: &Command) -> std::process::Command {
        let mut step = self.step_command(command, true);
        step.env("LANGUAGE", "C");
        step
    }

    /// `None` if the compiler gives no account.
    fn preprocess_and_account(
        self,
        at: usize,
        command: &Command,
        deps: &mut Dependencies,
    ) -> Result<Option<(Text, Message)>> {
        let (snapshot, folder, output) = (&self.job.snapshot, &self.request.folder, command.output().as_ref());
        let options = host_flags::expanded(&mut lock(snapshot), deps, &command.arguments, 0);
        let started = SystemTime::now();
        let mut message = self.run_preprocessor(command, &["-v", "-dI"])?;
        let Some(verbose) = Verbose::parse(&message.stderr) else { return Ok(None) };
        let mut text = files::read(output)?;
        let (as_printed, is_ambiguous) = (Digest::of(&text), directives::may_be_in_a_string(&text));
        let directives = directives::take(&mut text);
        if !text.starts_with(b"# ") {
            return Ok(None);
        }

        let (source, scratch, compiles) = (command.source(), &self.setup.scratch[..], command.has("-c"));
        let run =
            Preprocessed { source, verbose: &verbose, directives: &directives, options: &options, scratch, compiles };
        let search_dirs = self.gcc_search_dirs(at, command, &verbose)?;
        let inputs = {
            let (snapshot, path) = (&mut *lock(snapshot), self.setup.dry_run.variable("PATH").unwrap_or_default());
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
        if inputs.may_have_changed_since(started, folder) {
            let again = self.job.context.children.run(self.untranslated(command).args(["-v", "-dI"]))?;
            if !again.status.success() || Digest::of_file(output).ok() != Some(as_printed) {
                deps.set_uncacheable("a file changed during the last build".to_owned());
            }
        }

        let own =
            if is_ambiguous { as_printed } else { own_digest(&text, &directives, self.request.toolkit.include_dirs()) };
        if is_ambiguous {
            self.run_preprocessor(command, &[])?;
            text = files::read(output)?;
        } else {
            files::write(output, &text)?;
        }
        if !source.starts_with(scratch) {
            // In a dependency file, nvcc lists the host pass after the others.
            let is_device = command.arguments.iter().any(|argument| argument.starts_with("-D__CUDA_ARCH__="));
            let place = if is_device { at } else { self.setup.dry_run.commands.len() - 1 };
            self.job.state().included[place].0.push_str(&Included::of(&directives).0);
        }
        message.stderr = verbose.messages;
        let millis = self.own_bytes(&directives, text.len()) / 10 + text.len() as u64 / 2000;
        Ok(Some((Text { digest: Digest::of(&text), own, millis }, message)))
    }

    /// Asked once for each request, beside the last command of the host compiler. Empty for the others, and for clang.
    fn gcc_search_dirs(self, at: usize, command: &Command, verbose: &Verbose) -> Result<String> {
        if verbose.gcc.is_none() || self.setup.dry_run.commands[at + 1..].iter().any(Command::is_host_compiler) {
            return Ok(String::new());
        }
        let mut question = command.clone();
        question.arguments.retain(|argument| argument != command.source());
        Ok(self.job.context.children.run(self.untranslated(&question).arg("-print-search-dirs"))?.stdout)
    }

    /// How much of a text is the project's own. It says more of cicc's time than the headers' share does.
    fn own_bytes(self, directives: &[Directive], length: usize) -> u64 {
        let toolkit = self.request.toolkit.root().to_string_lossy();
        let (mut is_own, mut bytes, mut from) = (vec![true], 0, 0);
        for directive in directives {
            let (Directive::Enter { offset, .. } | Directive::Leave { offset }) = directive else { continue };
            bytes += if is_own.last() == Some(&true) { offset - from } else { 0 };
            from = *offset;
            match directive {
                Directive::Enter { path, is_system, .. } => is_own.push(!is_system && !path.starts_with(&*toolkit)),
                _ => _ = is_own.pop(),
            }
        }
        (bytes + length.saturating_sub(from)) as u64
    }
}
