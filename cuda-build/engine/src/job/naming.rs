//! Having the steps name files as the request's [`Naming`](crate::Naming) says.

use std::path::Path;

use cuda_build_formats::bytes::find;
use cuda_build_toolkit::{Error, files};

use super::plan::HOST_CODE;
use super::{Job, Result, Task};
use crate::inputs::{Answer, Inputs, Query};
use crate::lines::ptx;
use crate::nvcc::dry_run::{Command, DryRun};
use crate::nvcc::steps::Steps;
use crate::paths::ANY_FOLDER;

impl Job {
    /// Whether the output's paths can be chosen. If not, they are nvcc's own, which is an error where they must be hidden.
    pub(super) fn can_name_paths(&self, dry_run: &DryRun, steps: &std::result::Result<Steps, String>) -> Result<bool> {
        let Some(source) = self.request.call.source() else { return Ok(false) };
        let has = |option| dry_run.commands.iter().any(|command| command.name() == "cicc" && command.has(option));
        let obstacle = match steps {
            _ if !Path::new(ANY_FOLDER).exists() => "this system has no /proc",
            _ if self.request.toolkit.version().major < 12 => "that needs CUDA 12",
            Err(reason) if reason != HOST_CODE => reason,
            _ if has("-g") => "it is built with -G",
            _ if has("-olto") => "it is built for LTO",
            _ => return Ok(self.request.naming.folder.is_some()),
        };
        if self.request.naming.hidden.is_empty() {
            return Ok(false);
        }
        let error = Error::setting(format!("the paths in {} cannot be trimmed: {obstacle}", source.display()));
        Err(error.help("change that, or set CUDA_BUILD_PATHS=relative").into())
    }
}

impl Task<'_> {
    /// What a compiler takes its folder for, where that shows in its output.
    pub(super) fn recorded_folder(&self, in_folder: bool) -> &Path {
        match (in_folder, self.setup.is_portable) {
            (false, _) => Path::new(""),
            (true, true) => Path::new(ANY_FOLDER),
            (true, false) => &self.request.folder,
        }
    }

    /// gcc may name a system header by its real path. Another checkout must not get line information that leads here.
    pub(super) fn reads_checkout_by_its_path(self, inputs: &Inputs) -> bool {
        inputs.states.iter().any(|state| match (&state.query, &state.answer) {
            (Query::Path(path), Answer::File(_)) => {
                self.request.naming.is_below_root(path) && !Path::new(path).starts_with(self.request.toolkit.root())
            }
            _ => false,
        })
    }

    pub(super) fn name_files_of(self, ptx_file: &str) -> Result<()> {
        if self.setup.is_portable {
            let named = ptx::with_files(&files::read(ptx_file.as_ref())?, &|path| self.request.naming.shown(path));
            files::write(ptx_file.as_ref(), &named)?;
        }
        Ok(())
    }

    /// fatbinary notes the source's name beside each image.
    pub(super) fn name_source_of(self, fatbinary: &mut Command) {
        for argument in fatbinary.arguments.iter_mut().filter(|_| self.setup.is_portable) {
            let path = argument.strip_prefix("--ident=").map(|path| Path::new(ANY_FOLDER).join(path));
            if let Some(shown) = path.and_then(|path| self.request.naming.shown(path.to_str()?)) {
                *argument = format!("--ident={shown}");
            }
        }
    }

    /// Images are searched before they are compressed.
    pub(super) fn check_hidden_folders(self) -> Result<()> {
        let hidden = &self.request.naming.hidden;
        for path in files::children(self.setup.scratch.as_ref()).iter().filter(|_| !hidden.is_empty()) {
            let is_shipped = path.extension().is_some_and(|end| end == "cubin" || end == "ptx");
            let content = if is_shipped || *path == self.made_output() { files::read(path)? } else { continue };
            if let Some((folder, _)) = hidden.iter().find(|(folder, _)| find(&content, folder.as_bytes()).is_some()) {
                let subject = self.request.call.source().unwrap_or(&self.request.output).display();
                return Err(Error::setting(format!(
                    "paths are to be trimmed, but the code of {subject} names {folder}"
                ))
                .help("take it out of the macro or string that holds it, or set CUDA_BUILD_PATHS=relative")
                .into());
            }
        }
        Ok(())
    }
}
