//! The device link: relocatable objects in, one image per architecture out.

use std::path::{Path, PathBuf};

use cuda_build_engine::Message;
use cuda_build_formats::bytes::find;
use cuda_build_formats::usage::{Assembled, Kernel, KernelIndex, linked_kernels, parse_ptxas};
use cuda_build_toolkit::{Error, ErrorKind, Family, Result, files};

use super::exports::DeviceCode;
use super::private;
use crate::plan::DeviceLink;
use crate::report::messages::distinct;
use crate::tools::Tools;

/// The module of `cudadevrt`. Its name is part of each of its symbols.
const DEVICE_RUNTIME: &str = "cuda_device_runtime";

pub(crate) struct Link<'a> {
    pub(crate) plan: &'a DeviceLink,
    /// This build's relocatable outputs.
    pub(crate) own: Vec<PathBuf>,
    pub(crate) imported: &'a [DeviceCode],
    pub(crate) prebuilt: &'a [PathBuf],
    pub(crate) lto: bool,
}

impl Link<'_> {
    fn imported_objects(&self) -> impl Iterator<Item = &PathBuf> {
        self.imported.iter().flat_map(|code| &code.objects)
    }

    pub(crate) fn inputs(&self) -> Vec<PathBuf> {
        self.own.iter().chain(self.imported_objects()).chain(self.prebuilt).cloned().collect()
    }

    /// The resource usage after the link, of this build's own kernels. `assembled` is what ptxas said of its objects.
    pub(crate) fn kernels(&self, messages: &[Message], mut assembled: Assembled) -> Result<Vec<Kernel>> {
        let log = &messages.iter().map(Message::text).collect::<String>();
        let Some(first) = self.plan.targets.iter().find(|target| target.machine_code) else { return Ok(Vec::new()) };
        let expected = assembled.kernels.clone();
        assembled.functions.extend(self.imported.iter().flat_map(|code| code.functions.clone()));
        if self.lto {
            assembled.kernels = parse_ptxas(log);
        }
        let mut kernels = linked_kernels(log, first.arch, &assembled);
        if self.lto {
            // Where nothing is left to link after optimising, nvlink is silent and ptxas's numbers are final.
            let linked = KernelIndex::new(&kernels);
            assembled.kernels.retain(|kernel| linked.find(&kernel.symbol, Some(kernel.arch)).is_none());
            kernels.append(&mut assembled.kernels);
        }

        let linked = KernelIndex::new(&kernels);
        if let Some(lost) = expected.iter().find(|kernel| linked.find(&kernel.symbol, Some(kernel.arch)).is_none()) {
            let what = if kernels.iter().any(|kernel| kernel.arch == lost.arch) {
                format!("lost `{}`", lost.name)
            } else {
                "yielded no kernels".into()
            };
            return Err(lost_kernels(&format!("{what} for {}", lost.arch), messages));
        }
        let own = KernelIndex::new(&expected);
        let is_foreign = |symbol: &String| self.imported.iter().any(|code| code.kernels.contains(symbol));
        kernels.retain(|kernel| match self.lto {
            true => !is_foreign(&kernel.symbol) && !kernel.symbol.contains(DEVICE_RUNTIME),
            false => own.find(&kernel.symbol, None).is_some(),
        });
        // Nothing says whether prebuilt functions spill, unless the kernel has no stack to spill to.
        let may_hide_spills =
            |kernel: &&mut Kernel| !self.prebuilt.is_empty() && kernel.stack_bytes > 0 && kernel.spill_bytes() == 0;
        for kernel in kernels.iter_mut().filter(may_hide_spills) {
            (kernel.spill_store_bytes, kernel.spill_load_bytes) = (None, None);
        }
        // No ptxas has listed the kernels of LTO objects, but their host code registers any that there are.
        let registers_kernels =
            |path: &PathBuf| files::read(path).is_ok_and(|object| find(&object, b"__cudaRegisterFunction").is_some());
        if self.lto && kernels.is_empty() && self.own.iter().any(registers_kernels) {
            return Err(lost_kernels("yielded no kernels", messages));
        }
        Ok(kernels)
    }

    /// What the library needs besides its own objects, and whether it must still be linked to `cudadevrt`.
    /// `tag` is unique to the library; copies go in `folder`.
    pub(crate) fn members(&self, tools: &Tools, tag: &str, folder: &Path) -> Result<(Vec<PathBuf>, bool)> {
        let needs_runtime = find(&files::read(&self.plan.output)?, DEVICE_RUNTIME.as_bytes()).is_some();
        let mut foreign: Vec<PathBuf> = self.imported_objects().cloned().collect();
        if tools.host.family == Family::Msvc {
            return match self.imported.first() {
                Some(code) => {
                    Err(Error::setting(format!("the device code of {} cannot be imported with MSVC", code.owner))
                        .help("compile its sources in this build, or keep the functions in headers"))
                }
                None => Ok((vec![self.plan.output.clone()], needs_runtime)),
            };
        }
        let runtime = tools.folders.find("libcudadevrt.a").filter(|_| needs_runtime);
        let is_missing = needs_runtime && runtime.is_none();
        foreign.extend(runtime);
        if foreign.is_empty() {
            return Ok((vec![self.plan.output.clone()], is_missing));
        }
        Ok((private::copies(&tools.host, &foreign, &self.plan.output, tag, folder)?, is_missing))
    }
}

fn lost_kernels(what: &str, messages: &[Message]) -> Error {
    Error::new(ErrorKind::Compile, format!("the device link {what}"))
        .note(distinct(messages).join("\n"))
        .help("remove any flag that narrows the link, such as `--kernels-used` or `--use-host-info`")
}
