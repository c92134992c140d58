//! Calling a program of the toolkit whole, directly or through a launcher such as sccache.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::SystemTime;

use cuda_build_formats::options::Argument;
use cuda_build_toolkit::sync::lock;
use cuda_build_toolkit::{Layout, files};

use crate::event::{Event, Message, Result, Stop};
use crate::inputs::{depfile, msvc};
use crate::nvcc::long_command::shortened;
use crate::nvcc::tools::Tool;
use crate::plan::action::Report;
use crate::request::{Call, Mode, Request};
use crate::run::site::Site;
use crate::scheduler::Allowance;
use crate::scheduler::tasks::{Next, Tasks};

pub(super) fn ptxas(request: &Request) -> PathBuf {
    request.toolkit.tool("ptxas").unwrap_or_else(|| "ptxas".into())
}

/// The arguments that say where files go. `place` is how the scratch folder is named.
///
/// With `--keep`, intermediate files get plain names, and not random ones that would end up in the output.
pub(super) fn output_arguments(site: &Site, place: &str, keep: bool) -> Vec<String> {
    let output = site.output().replace(&site.scratch, place);
    ["-o", &output, "--keep", "--keep-dir", place].map(String::from)[..if keep { 5 } else { 2 }].to_vec()
}

/// The given files get short names: nvcc records them in a linked image, and cannot quote every path.
pub(super) fn given_names(request: &Request, place: &str) -> Vec<String> {
    let name = |(at, path): (usize, &PathBuf)| {
        format!("{place}/{at}.{}", path.extension().unwrap_or_default().to_string_lossy())
    };
    request.call.given_files().iter().enumerate().map(name).collect()
}

/// Makes the call, and adds to the `earlier` report. `millis` is a guess at its time.
pub(super) fn call(
    site: &Arc<Site>,
    arguments: Vec<Argument>,
    in_folder: bool,
    millis: u64,
    earlier: Report,
) -> Next<Report> {
    let (mut tasks, cost, site) = (Tasks::new(), site.cost(Tool::Nvcc, None, millis), Arc::clone(site));
    let report = tasks.add(cost, &[], move |allowance| {
        let mut report = Report { called_at: Some(SystemTime::now()), ..earlier.clone() };
        report.messages.insert((0, 0), Whole { site: &site, request: &site.job.request, in_folder }.run(allowance)?);
        // A cut image is packed like any other, and no longer shows in the output.
        let given = given_names(&site.job.request, &site.scratch);
        for path in files::children(site.scratch.as_ref()) {
            let is_image = path.extension().is_some_and(|extension| extension == "cubin" || extension == "ptx");
            if is_image && !given.iter().any(|name| path == Path::new(name)) {
                site.read_complete(&path)?;
            }
        }
        if cfg!(windows) {
            let rule = std::fs::read(site.file("inputs.d")).unwrap_or_default();
            let listed = depfile::prerequisites(&String::from_utf8_lossy(&rule), &|_| true);
            let call = msvc::Call { toolkit: &site.job.request.toolkit, arguments: &arguments, listed: &listed };
            msvc::add_dependencies(&mut lock(&site.job.snapshot), &mut report.deps, &call);
        }
        Ok(Next::Done(report))
    });
    Next::Then(tasks, report)
}

struct Whole<'a> {
    site: &'a Site,
    request: &'a Request,
    in_folder: bool,
}

impl Whole<'_> {
    fn run(&self, allowance: &mut dyn Allowance) -> Result<Message> {
        let (site, request, failed) = (self.site, self.request, &self.site.job.batch.wrapper_failed);
        // nvlink appends to this file, which a try that was killed may have left.
        let _ = std::fs::remove_file(site.file("output.reg.c"));
        match (&request.call, &request.mode) {
            (Call::Assemble { .. }, _) => site.run(Tool::Ptxas, None, &mut self.command(&ptxas(request), None, false)?),
            (Call::Link { .. }, _) => self.nvcc(Tool::DeviceLink, &self.linking_nvcc()?, allowance),
            (Call::Compile { source }, Mode::Wrapper(wrapper)) if !failed.load(Ordering::Relaxed) => {
                let mut command = self.command(wrapper, Some(request.toolkit.nvcc()), false)?;
                // A server that the launcher starts outlives the scratch folder, so it must not keep its files there.
                match site.run(Tool::Wrapper, None, command.env("TMPDIR", std::env::temp_dir())) {
                    Ok(message) if site.read_complete(site.output().as_ref()).is_ok() => return Ok(message),
                    Err(Stop::Cancelled) => return Err(Stop::Cancelled),
                    _ => {}
                }
                let message = self.nvcc(Tool::Nvcc, request.toolkit.nvcc(), allowance)?;
                if !failed.swap(true, Ordering::Relaxed) {
                    let (wrapper, name) = (wrapper.display(), source.file_name().unwrap_or_default().to_string_lossy());
                    let text = format!("{wrapper} failed on {name}, which nvcc alone compiles; going on without it");
                    site.job.tell(Event::Notice(text));
                }
                Ok(message)
            }
            // nvcc's one command for a C or C++ source.
            (Call::Compile { .. }, _) if site.is_portable => {
                site.run(Tool::Nvcc, None, &mut site.command(&site.dry_run.commands[0], true))
            }
            (Call::Compile { .. } | Call::Pack { .. }, _) => self.nvcc(Tool::Nvcc, request.toolkit.nvcc(), allowance),
        }
    }

    /// `program`, then `first` if it is a launcher, then the request's arguments.
    fn command(&self, program: &Path, first: Option<&Path>, keep: bool) -> Result<Command> {
        let (folder, place) = self.site.place(self.in_folder);
        let (request, file) = (self.request, format!("{place}/options.txt"));
        let mut arguments = request.arguments.clone();
        if self.hides_toolkit() {
            let (root, tree) = (format!("-L{}/", request.toolkit.root().display()), format!("-L{place}/toolkit/"));
            arguments.iter_mut().for_each(|argument| *argument = argument.replace(&root, &tree));
        }
        let (mut arguments, options) = shortened(&arguments, &given_names(request, place), &file);
        arguments.extend(output_arguments(self.site, place, keep));
        if cfg!(windows) && request.call.source().is_some() {
            arguments.extend(["-MD".to_owned(), "-MF".to_owned(), format!("{place}/inputs.d")]);
        }
        if let Some(options) = options {
            files::write(self.site.file("options.txt").as_ref(), options.as_bytes())?;
        }
        let mut command = self.site.job.command(program, folder, &self.site.scratch);
        command.args(first).args(arguments);
        Ok(command)
    }

    fn nvcc(&self, tool: Tool, nvcc: &Path, allowance: &mut dyn Allowance) -> Result<Message> {
        let mut command = self.command(nvcc, None, true)?;
        if !cfg!(windows) {
            command.arg(format!("-Xcompiler=-fdebug-prefix-map={}=.", self.site.scratch));
        }
        let commands = &self.site.dry_run.commands;
        let count =
            allowance.threads(commands.iter().filter(|command| ["cicc", "nvlink"].contains(&command.name())).count());
        self.site.run(tool, None, command.args((count > 1).then(|| format!("--threads={count}"))))
    }

    /// nvlink writes its `-L` folders into its output.
    fn hides_toolkit(&self) -> bool {
        matches!(self.request.call, Call::Link { .. }) && !self.request.naming.hidden.is_empty()
    }

    /// For `-dlto` nvlink loads `nvvm/lib64/libnvvm.so`, which the wheels lack. A tree of links supplies it, and also
    /// gives the toolkit a relative path.
    fn linking_nvcc(&self) -> Result<PathBuf> {
        let toolkit = &self.request.toolkit;
        let (root, tree) = (toolkit.root(), PathBuf::from(self.site.file("toolkit")));
        let needs_it = toolkit.layout() == Layout::Wheels
            && self.request.arguments.iter().any(|argument| argument == "-dlto")
            && !root.join("nvvm/lib64/libnvvm.so").exists();
        let library =
            files::children(&root.join("lib")).into_iter().find(|path| path.to_string_lossy().contains("libnvvm.so"));
        match library.filter(|_| needs_it) {
            Some(library) => files::link(&library, &tree.join("nvvm/lib64/libnvvm.so"))?,
            None if self.hides_toolkit() => {}
            None => return Ok(toolkit.nvcc().to_owned()),
        }
        for folder in ["bin", "nvvm", ""] {
            for path in files::children(&root.join(folder)) {
                let twin = tree.join(path.strip_prefix(root).unwrap_or(&path));
                if !twin.exists() {
                    files::link(&path, &twin)?;
                }
            }
        }
        Ok(Path::new(self.site.place(self.in_folder).1).join("toolkit/bin/nvcc"))
    }
}
