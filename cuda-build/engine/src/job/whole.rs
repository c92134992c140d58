//! Calling a program of the toolkit whole, directly or through a launcher such as sccache.

use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;

use cuda_build_toolkit::sync::lock;
use cuda_build_toolkit::{Layout, files};

use super::plan::{given_names, output_arguments};
use super::{Result, Task};
use crate::event::{Event, Message, Stop, Tool};
use crate::inputs::depfile;
use crate::nvcc::long_command::shortened;
use crate::request::{Call, Mode, Request};
use crate::scheduler::Allowance;

pub(super) fn ptxas(request: &Request) -> PathBuf {
    request.toolkit.tool("ptxas").unwrap_or_else(|| "ptxas".into())
}

impl Task<'_> {
    pub(super) fn whole_call(self, allowance: &mut dyn Allowance) -> Result<()> {
        let (request, failed) = (self.request, &self.job.context.wrapper_failed);
        self.job.state().called_at = Some(std::time::SystemTime::now());
        // nvlink appends to this file, which a try that was killed may have left.
        let _ = std::fs::remove_file(self.in_scratch("output.reg.c"));
        let message = match (&request.call, &request.mode) {
            (Call::Assemble { .. }, _) => {
                self.execute(Tool::Ptxas, None, &mut self.call(&ptxas(request), None, false)?)?
            }
            (Call::Link { .. }, _) => self.nvcc(Tool::DeviceLink, &self.linking_nvcc()?, allowance)?,
            (Call::Compile { source }, Mode::Wrapper(wrapper)) if !failed.load(Ordering::Relaxed) => {
                let mut command = self.call(wrapper, Some(request.toolkit.nvcc()), false)?;
                // A server that the launcher starts outlives the scratch folder, so it must not keep its files there.
                match self.execute(Tool::Wrapper, None, command.env("TMPDIR", std::env::temp_dir())) {
                    Ok(message) if self.read_complete(&self.made_output()).is_ok() => message,
                    Err(Stop::Cancelled) => return Err(Stop::Cancelled),
                    _ => {
                        let message = self.nvcc(Tool::Nvcc, request.toolkit.nvcc(), allowance)?;
                        if !failed.swap(true, Ordering::Relaxed) {
                            let (wrapper, source) =
                                (wrapper.display(), source.file_name().unwrap_or_default().to_string_lossy());
                            self.job.tell(Event::Notice(format!(
                                "{wrapper} failed on {source}, which nvcc alone compiles; going on without it"
                            )));
                        }
                        message
                    }
                }
            }
            (Call::Compile { .. }, _) if self.setup.is_portable => self.host_code()?,
            (Call::Compile { .. } | Call::Pack { .. }, _) => {
                self.nvcc(Tool::Nvcc, request.toolkit.nvcc(), allowance)?
            }
        };
        // A cut image is packed like any other, and no longer shows in the output.
        let given = given_names(request, &self.setup.scratch);
        for path in files::children(self.setup.scratch.as_ref()) {
            let is_image = path.extension().is_some_and(|extension| extension == "cubin" || extension == "ptx");
            if is_image && !given.iter().any(|name| path == Path::new(name)) {
                self.read_complete(&path)?;
            }
        }
        if cfg!(windows) {
            self.take_in_depfile();
        }
        self.job.state().messages[0].push(message);
        Ok(())
    }

    /// `program`, then `first` if it is a launcher, then the request's arguments.
    fn call(self, program: &Path, first: Option<&Path>, keep: bool) -> Result<std::process::Command> {
        let (folder, place) = self.place(self.job.state().in_folder);
        let (request, file) = (self.request, format!("{place}/options.txt"));
        let mut arguments = request.arguments.clone();
        if self.hides_toolkit() {
            let (root, tree) = (format!("-L{}/", request.toolkit.root().display()), format!("-L{place}/toolkit/"));
            arguments.iter_mut().for_each(|argument| *argument = argument.replace(&root, &tree));
        }
        let (mut arguments, options) = shortened(&arguments, &given_names(request, place), &file);
        arguments.extend(output_arguments(request, place, keep));
        if cfg!(windows) && request.call.source().is_some() {
            arguments.extend(["-MD".to_owned(), "-MF".to_owned(), format!("{place}/inputs.d")]);
        }
        if let Some(options) = options {
            files::write(self.in_scratch("options.txt").as_ref(), options.as_bytes())?;
        }
        let mut command = self.job.command(program, folder, &self.setup.scratch);
        command.args(first).args(arguments);
        Ok(command)
    }

    fn nvcc(self, tool: Tool, nvcc: &Path, allowance: &mut dyn Allowance) -> Result<Message> {
        let mut command = self.call(nvcc, None, true)?;
        if !cfg!(windows) {
            command.arg(format!("-Xcompiler=-fdebug-prefix-map={}=.", self.setup.scratch));
        }
        let commands = &self.setup.dry_run.commands;
        let count =
            allowance.threads(commands.iter().filter(|command| ["cicc", "nvlink"].contains(&command.name())).count());
        self.execute(tool, None, command.args((count > 1).then(|| format!("--threads={count}"))))
    }

    /// nvcc's one command for a C or C++ source.
    fn host_code(self) -> Result<Message> {
        let mut command = self.step_command(&self.setup.dry_run.commands[0], true);
        self.execute(Tool::Nvcc, None, &mut command)
    }

    /// nvlink writes its `-L` folders into its output.
    fn hides_toolkit(self) -> bool {
        matches!(self.request.call, Call::Link { .. }) && !self.request.naming.hidden.is_empty()
    }

    /// For `-dlto` nvlink loads `nvvm/lib64/libnvvm.so`, which the wheels lack. A tree of links supplies it, and also
    /// gives the toolkit a relative path.
    fn linking_nvcc(self) -> Result<PathBuf> {
        let toolkit = &self.request.toolkit;
        let (root, tree) = (toolkit.root(), PathBuf::from(self.in_scratch("toolkit")));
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
        Ok(Path::new(self.place(self.job.state().in_folder).1).join("toolkit/bin/nvcc"))
    }

    /// The files that were read, so that the caller can watch them.
    fn take_in_depfile(self) {
        let text = std::fs::read_to_string(self.in_scratch("inputs.d")).unwrap_or_default();
        let mut state = self.job.state();
        for path in depfile::prerequisites(&text, &|path| Path::new(path).exists()) {
            lock(&self.job.snapshot).file(&mut state.deps, &path);
        }
    }
}
